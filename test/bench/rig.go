package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/kaon-faas/kaon/executor/runtimes"
	"github.com/kaon-faas/kaon/router/controller/client"
	"github.com/kaon-faas/kaon/storage/disk"
	"github.com/kaon-faas/kaon/storage/resource"
)

var sources = map[string]string{
	"noop.js":  `module.exports = async () => ({ status: 200, body: "ok" });`,
	"count.js": `let n = 0; module.exports = async ({request}) => ({ status: 200, body: request.method === "GET" ? String(n) : (n++, "ok") });`,
	"noop.py":  "def main():\n    return 'ok'\n",
	"flask.py": "from flask import request\ndef main():\n    return 'ok' if request.method else ''\n",
}

// rig is the processes that are measured.
type rig struct {
	ctx     context.Context
	dir     string
	started []*exec.Cmd
	api     *client.Client
	gateway string
	// variables point the command line at a server that is not the rig's own.
	variables []string
}

func newRig(ctx context.Context) (r *rig, err error) {
	r = &rig{ctx: ctx}
	if r.dir, err = os.MkdirTemp("", "kaon-bench-"); err != nil {
		return nil, err
	}
	for name, source := range sources {
		err = errors.Join(err, os.WriteFile(filepath.Join(r.dir, name), []byte(source), 0o600))
	}
	if err == nil && *onCluster {
		err = r.findRelease()
	} else if err == nil {
		err = r.startKaon()
	}
	if err != nil {
		r.close()
	}
	return r, err
}

func (r *rig) close() {
	if *onCluster {
		cleanCluster()
	}
	for _, cmd := range r.started {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_ = cmd.Wait() // it was told to end
	}
	_ = os.RemoveAll(r.dir)
}

func (r *rig) start(cmd *exec.Cmd) error {
	cmd.Stderr = os.Stderr
	if err := cmd.Start(); err != nil {
		return err
	}
	r.started = append(r.started, cmd)
	return nil
}

// serve starts a command that listens on the socket it inherits, and returns that address.
func (r *rig) serve(cmd *exec.Cmd) (string, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return "", err
	}
	defer listener.Close()
	file, err := listener.File()
	if err != nil {
		return "", err
	}
	defer file.Close()
	cmd.ExtraFiles = []*os.File{file}
	return listener.Addr().String(), r.start(cmd)
}

func (r *rig) command(args ...string) *exec.Cmd {
	cmd := exec.Command(*kaonPath, append(args, "--data-dir", filepath.Join(r.dir, "data"))...)
	for _, variable := range os.Environ() {
		if !strings.HasPrefix(variable, "KAON_") { // the defaults are what is measured
			cmd.Env = append(cmd.Env, variable)
		}
	}
	cmd.Env = append(cmd.Env, r.variables...)
	return cmd
}

func (r *rig) kaon(args ...string) error {
	if out, err := r.command(args...).CombinedOutput(); err != nil {
		return fmt.Errorf("kaon %s: %w: %s", strings.Join(args, " "), err, out)
	}
	return nil
}

func (r *rig) until(what string, done func() bool) error {
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if r.ctx.Err() != nil || time.Now().After(deadline) {
			return errors.New("gave up waiting for " + what)
		}
	}
	return nil
}

func (r *rig) startKaon() error {
	const anyPort = "127.0.0.1:0"
	if err := r.start(r.command("up", "--gateway-addr", anyPort, "--api-addr", anyPort, "--bus-addr", anyPort)); err != nil {
		return err
	}
	return r.until("kaon up", func() bool {
		data := filepath.Join(r.dir, "data")
		r.api = &client.Client{URL: disk.ReadAddress(data), Token: disk.ReadToken(data)}
		info, err := r.api.Info(r.ctx)
		r.gateway = strings.TrimPrefix(info.GatewayURL, "http://")
		return err == nil
	})
}

func (r *rig) deploy(name, file string, flags ...string) error {
	return r.kaon(append([]string{"fn", "create", "--name", name, "--code", filepath.Join(r.dir, file), "--url", "/" + name, "--method", "POST"}, flags...)...)
}

// serveFunction runs a function in Kaon's Node.js runtime, with no Kaon, and returns its address.
func (r *rig) serveFunction(file string) (string, error) {
	set, err := runtimes.Unpack(filepath.Join(r.dir, "runtimes-"+file), runtimes.Config{Node: "node", Log: slog.Default()})
	if err != nil {
		return "", err
	}
	node, err := set.Command(r.ctx, &resource.Runtime{Image: "fission/node-env"}, 0)
	if err != nil {
		return "", err
	}
	node.Env = append(node.Env, "KAON_LISTEN_FD=3")
	alone, err := r.serve(node)
	if err != nil {
		return "", err
	}
	body, _ := json.Marshal(map[string]string{"filepath": filepath.Join(r.dir, file)}) // strings always marshal
	response, err := http.Post("http://"+alone+"/v2/specialize", "application/json", bytes.NewReader(body))
	if err != nil {
		return "", err
	}
	return alone, response.Body.Close()
}

// paths runs the same function in the same runtime alone, behind the proxy, and in Kaon.
func (r *rig) paths() ([]path, error) {
	if *onCluster {
		return r.clusterPaths()
	}
	alone, err := r.serveFunction("noop.js")
	if err != nil {
		return nil, err
	}
	proxy, err := r.serve(exec.Command(os.Args[0], "-proxy-to", alone))
	tuned, tunedErr := r.serve(exec.Command(os.Args[0], "-proxy-to", alone, "-pool-buffers"))
	return r.pathsBy(alone, proxy, tuned), errors.Join(err, tunedErr, r.deploy("shared", "noop.js", "--requestsperpod", "64"), r.deploy("default", "noop.js"))
}

func (r *rig) pathsBy(alone, proxy, tuned string) []path {
	return []path{
		{"The function alone", alone, "/", ""},
		{"Bare net/http reverse proxy", proxy, "/", ""},
		{"The same, tuned with a buffer pool", tuned, "/", ""},
		{"Kaon, one instance (requestsPerPod 64)", r.gateway, "/shared", ""},
		{"Kaon, defaults (requestsPerPod 1)", r.gateway, "/default", ""},
	}
}

// coldStarts times each new function's first call, less its second.
func (r *rig) coldStarts() error {
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintln(w, "Language\tp50 in ms\tp90 in ms\tHighest in ms")
	for i, language := range []struct{ name, image, file string }{
		{"Node.js", "fission/node-env", "noop.js"}, {"Python", "fission/python-env", "noop.py"}, {"Python with Flask", "fission/python-env", "flask.py"},
	} {
		if *onCluster && i > 0 { // each takes seconds there
			break
		}
		env := "cold" + strconv.Itoa(i)
		if err := r.kaon("env", "create", "--name", env, "--image", language.image); err != nil {
			return err
		}
		var added []float64
		for n := range *colds {
			took, err := r.coldStart(env, env+"-"+strconv.Itoa(n), language.file)
			if err != nil {
				return err
			}
			added = append(added, took.Seconds()*1e3)
		}
		fmt.Fprintf(w, "%s\t%.1f\t%.1f\t%.1f\n", language.name, quantile(added, 0.5), quantile(added, 0.9), quantile(added, 1))
	}
	return w.Flush()
}

func (r *rig) coldStart(env, name, file string) (time.Duration, error) {
	if err := r.deploy(name, file, "--env", env); err != nil {
		return 0, err
	}
	// Its three instances being all that the environment has shows that the function has none.
	err := r.until("the pool to fill", func() bool {
		instances, _ := r.api.Instances(r.ctx, resource.KindEnvironment, resource.Key{Name: env})
		for _, in := range instances {
			if in.State != "Warm" {
				return false
			}
		}
		return len(instances) == 3
	})
	if err != nil {
		return 0, err
	}
	c, err := dial(r.gateway)
	if err != nil {
		return 0, err
	}
	defer c.Close()
	cold, coldErr := c.call(path{target: "/" + name}.post(), http.StatusOK)
	warm, warmErr := c.call(path{target: "/" + name}.post(), http.StatusOK)
	return cold - warm, errors.Join(coldErr, warmErr, r.kaon("fn", "delete", "--name", name))
}
