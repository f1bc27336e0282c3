package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/kaon-faas/kaon/router/controller/client"
	"github.com/kaon-faas/kaon/storage/disk"
	"github.com/kaon-faas/kaon/storage/kube"
)

// client finds the server: by --kube-context, by KAON_URL, on this machine, or by the kubeconfig, in that order.
// The data folder's token is sent to that folder's server only.
func (a *app) client() *client.Client {
	if a.api != nil {
		return a.api
	}
	announced := disk.ReadAddress(a.dataDir)
	local := cmp.Or(announced, "http://"+defaultAPIAddr)
	address := cmp.Or(os.Getenv("KAON_URL"), local)
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	a.api = &client.Client{URL: address, Token: os.Getenv("KAON_TOKEN"), Warn: a.warn}
	if a.api.Token == "" && hostOf(address) == hostOf(local) {
		a.api.Token = disk.ReadToken(a.dataDir)
	}
	a.transport = &http.Transport{Proxy: http.ProxyFromEnvironment, DisableCompression: true}
	if a.seeksCluster() {
		switch t, err := openTunnel(a.kubeContext); {
		case err == nil:
			a.api.URL, a.api.Token, a.transport = "http://"+clusterAPI, t.token, t.transport
		case a.kubeContext != "":
			a.transport = refusing{fmt.Errorf("context %q: %w", a.kubeContext, err)}
		case !errors.Is(err, kube.ErrNoCluster):
			a.transport = refusing{fmt.Errorf(`no server runs on this machine, where "kaon up" starts one; nor was one found in the kubeconfig's cluster: %w`, err)}
		}
	}
	if a.api.HTTP = (&http.Client{Transport: a.transport}); a.verbosity > 1 {
		a.api.HTTP.Transport = tracer{a.errOut, a.transport}
	}
	return a.api
}

// seeksCluster is false if a server of this machine has crashed, so that its commands do not go to a cluster instead.
func (a *app) seeksCluster() bool {
	if a.kubeContext != "" || os.Getenv("KAON_URL") != "" || disk.ReadAddress(a.dataDir) != "" {
		return a.kubeContext != ""
	}
	conn, err := net.DialTimeout("tcp", defaultAPIAddr, time.Second)
	return err != nil || conn.Close() != nil
}

// contextNamespace is that of the kubeconfig if that is how the server is found, and otherwise "".
func (a *app) contextNamespace() string {
	if cluster, err := kube.Connect("", a.kubeContext); err == nil && a.seeksCluster() {
		return cluster.Namespace
	}
	return ""
}

func hostOf(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return address
	}
	return strings.Replace(u.Host, "localhost:", "127.0.0.1:", 1)
}
