package kube

import (
	"cmp"
	"io"
	"net"
	"net/http"
	"strconv"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/transport/spdy"
)

// Forward returns a way to connect to a pod's ports through the API server, as "kubectl port-forward" does.
func (c *Client) Forward(namespace, pod string) (dial func(port int32) (net.Conn, error), _ error) {
	transport, upgrader, err := spdy.RoundTripperFor(c.config)
	if err != nil {
		return nil, err
	}
	address := c.rest.Post().AbsPath(Pods.Path(namespace, pod, "portforward")).URL()
	tunnel, _, err := spdy.NewDialerForStreaming(upgrader, &http.Client{Transport: transport}, http.MethodPost, address).Dial("portforward.k8s.io")
	if err != nil {
		return nil, err
	}
	var connections atomic.Int64
	return func(port int32) (net.Conn, error) {
		id := strconv.FormatInt(connections.Add(1), 10)
		header := func(streamType string) http.Header {
			h := http.Header{}
			h.Set(corev1.StreamType, streamType)
			h.Set(corev1.PortHeader, strconv.Itoa(int(port)))
			h.Set(corev1.PortForwardRequestIDHeader, id)
			return h
		}
		problems, problemsErr := tunnel.CreateStream(header(corev1.StreamTypeError))
		data, err := tunnel.CreateStream(header(corev1.StreamTypeData))
		if err := cmp.Or(problemsErr, err); err != nil {
			return nil, err
		}
		near, far := net.Pipe()
		// Whatever breaks, the caller finds its connection closed.
		go func() { _, _ = io.Copy(io.Discard, problems) }()
		go func() { _, _ = io.Copy(data, far); _ = data.Close() }()
		go func() { _, _ = io.Copy(far, data); _ = far.Close() }()
		return near, nil
	}, nil
}
