package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kaon-faas/kaon/storage/kube"
)

// clusterAPI stands for the API of the server that the kubeconfig leads to. Any other host stands for its gateway.
const clusterAPI = "kaon-api"

// A tunnel reaches a server in a cluster through the Kubernetes API.
type tunnel struct {
	transport *http.Transport
	token     string
}

// openTunnel fails with kube.ErrNoCluster if there is no kubeconfig.
func openTunnel(contextName string) (*tunnel, error) {
	cluster, err := kube.Connect("", contextName)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	pod, err := findServer(ctx, cluster)
	if err != nil {
		return nil, err
	}
	t, server := &tunnel{token: os.Getenv("KAON_TOKEN")}, &pod.Spec.Containers[0]
	for _, v := range server.Env {
		if v.Name == "KAON_TOKEN" && v.ValueFrom != nil && v.ValueFrom.SecretKeyRef != nil && t.token == "" {
			var secret corev1.Secret
			if err := cluster.Get(ctx, kube.Secrets.Path(pod.Namespace, v.ValueFrom.SecretKeyRef.Name), &secret); err != nil {
				return nil, fmt.Errorf("read the token, which KAON_TOKEN can give instead: %w", err)
			}
			t.token = string(secret.Data[v.ValueFrom.SecretKeyRef.Key])
		}
	}
	dial, err := cluster.Forward(pod.Namespace, pod.Name)
	if err != nil {
		return nil, fmt.Errorf("forward ports to pod %s: %w", pod.Name, err)
	}
	ports := map[string]int32{}
	for _, port := range server.Ports {
		ports[port.Name] = port.ContainerPort
	}
	connect := func(_ context.Context, _, address string) (net.Conn, error) {
		port := ports["gateway"]
		if address == clusterAPI+":80" {
			port = ports["api"]
		}
		conn, err := dial(port)
		if err == nil && slices.ContainsFunc(server.Args, func(arg string) bool { return strings.HasPrefix(arg, "--tls-cert") }) {
			conn = tls.Client(conn, &tls.Config{InsecureSkipVerify: true}) // it is the Kubernetes API that says which pod this is
		}
		return conn, err
	}
	t.transport = &http.Transport{DisableCompression: true, DialContext: connect, DialTLSContext: connect}
	return t, nil
}

// findServer looks in the namespace that is named, or else in "kaon" and then in all.
func findServer(ctx context.Context, cluster *kube.Client) (found *corev1.Pod, _ error) {
	namespaces := []string{"kaon", ""}
	if named := os.Getenv("KAON_SYSTEM_NAMESPACE"); named != "" {
		namespaces = []string{named}
	}
	failure := errors.New("it has no Kaon server that is ready; KAON_SYSTEM_NAMESPACE can say where to look")
	for _, namespace := range namespaces {
		servers := kube.Selection{Kind: kube.Pods, Namespace: namespace, Labels: "app.kubernetes.io/name=kaon,app.kubernetes.io/component=server"}
		_, err := cluster.List(ctx, servers, func(item *kube.Item) error {
			pod := new(corev1.Pod)
			err := json.Unmarshal(item.JSON, pod)
			if found != nil && found.Namespace != pod.Namespace {
				return fmt.Errorf("it has Kaon in both %s and %s; pick one with KAON_SYSTEM_NAMESPACE", found.Namespace, pod.Namespace)
			} else if pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue }) {
				found = cmp.Or(found, pod)
			}
			return err
		})
		if apierrors.IsForbidden(err) {
			failure = err
		} else if err != nil || found != nil {
			return found, err
		}
	}
	return nil, failure
}

// refusing is the transport of a client that has no server.
type refusing struct{ err error }

func (r refusing) RoundTrip(*http.Request) (*http.Response, error) { return nil, r.err }
