package gateway

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kaon-faas/kaon/storage/resource"
)

func TestTheIndexFindsWhatTryingEveryRouteWould(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	path := func(segments ...string) (p string) {
		for i := range 1 + random.IntN(3) {
			p += "/" + fmt.Sprintf(pick(segments...)+"%.0[1]s", fmt.Sprint("v", i))
		}
		return p
	}
	matched := 0
	for range 200 {
		var triggers []*resource.HTTPTrigger
		for i := range 12 {
			trigger := &resource.HTTPTrigger{Spec: resource.HTTPTriggerSpec{Method: pick("GET", "PUT"), Host: pick("", "", "h"), FunctionRef: resource.FunctionRef{Name: "f"}}}
			trigger.Name, trigger.UID = fmt.Sprint("r", i), types.UID(fmt.Sprint(i))
			*[]*string{&trigger.Spec.RelativeURL, &trigger.Spec.Prefix}[random.IntN(2)] = path("a", "ab", "", "{%s}", "a{%s}", "{%s:.*}")
			trigger.Default()
			triggers = append(triggers, trigger)
		}
		routes := newTable(1, triggers, &table{})
		for range 50 {
			host, method, asked := pick("h", "other"), pick("GET", "PUT"), path("a", "ab", "b", "")
			var want *route
			for _, r := range routes.byStamp {
				if r == nil || r.trigger.Spec.Host != "" && r.trigger.Spec.Host != host || !slices.Contains(r.methods, method) {
					continue
				}
				if _, _, ok := r.pattern.Match(asked); ok && (want == nil || compare(r, want) < 0) {
					want = r
				}
			}
			if got, _ := routes.find(host, method, asked); got.route != want {
				t.Fatalf("%s %s%s: got %+v, want %+v", method, host, asked, got.route, want)
			} else if want != nil {
				matched++
			}
		}
	}
	if matched < 2000 {
		t.Errorf("only %d of the requests matched a route", matched)
	}
}
