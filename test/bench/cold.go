package main

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/kaon-faas/kaon/router/controller/client"
	"github.com/kaon-faas/kaon/storage/resource"
)

type coldCase struct {
	name, env, file string
	// settled waits until the cluster has done away with the pods of the deployment and of the last function.
	settled bool
}

func (r *rig) coldStarts() error {
	languages := []coldCase{{"Node.js", "node", "noop.js", false}, {"Go", "go", "", false}, {"Python", "python", "noop.py", false}, {"Python with Flask", "python", "flask.py", false}}
	if *onCluster { // each takes seconds there
		languages = []coldCase{{"Node.js", "node", "noop.js", true}, {"The same, while pods are deleted", "node", "noop.js", false}}
	}
	took := make([]series, len(languages))
	for i, language := range languages {
		env := fmt.Sprint("cold", i)
		if err := r.kaon("env", "create", "--name", env, "--image", "fission/"+language.env+"-env"); err != nil {
			return err
		}
		for n := range *colds {
			first, err := r.coldStart(env, fmt.Sprint(env, "-", n), language)
			if err != nil {
				return err
			}
			took[i] = append(took[i], first.Seconds()*1e3)
		}
	}
	return printTable("Language\tp50 in ms\tp99 in ms\tHighest in ms", len(languages), func(i int) []string {
		return []string{languages[i].name, fmt.Sprintf("%.1f\t%.1f\t%.1f", took[i].quantile(0.5), took[i].quantile(0.99), took[i].quantile(1))}
	})
}

func (r *rig) coldStart(env, name string, language coldCase) (time.Duration, error) {
	if err := r.deploy(name, language.file, "--env", env); err != nil {
		return 0, err
	}
	// Its three instances being all that the environment has shows that the function has none.
	if err := r.until("the pool to fill", func() bool {
		instances, _ := r.api.Instances(r.ctx, resource.KindEnvironment, resource.Key{Name: env})
		return len(instances) == 3 && !slices.ContainsFunc(instances, func(in client.Instance) bool { return in.State != "Warm" }) &&
			(!language.settled || noPodIsEnding())
	}); err != nil {
		return 0, err
	}
	c, err := dial(r.gateway)
	if err != nil {
		return 0, err
	}
	defer c.Close()
	took, err := c.call(r.through("", name, "").post(0), http.StatusOK)
	return took, cmp.Or(err, r.kaon("fn", "delete", "--name", name))
}
