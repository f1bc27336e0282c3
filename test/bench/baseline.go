package main

import (
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"sync"
)

func serveBaseline() error {
	open := func() (net.Listener, error) { return net.FileListener(os.NewFile(3, "listener")) }
	if *listen != "" {
		open = func() (net.Listener, error) { return net.Listen("tcp", *listen) }
	}
	listener, err := open()
	switch {
	case err != nil:
		return err
	case *be == "function":
		return http.Serve(listener, http.HandlerFunc(Handler))
	case *be == "queue":
		return serveWorkQueue(listener)
	}
	// The proxy keeps its connections to the function, without which it would be an easy mark.
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: *proxyTo})
	proxy.Transport = &http.Transport{MaxIdleConnsPerHost: 256, DisableCompression: true}
	if *be == "tuned-proxy" {
		proxy.BufferPool = &buffers{sync.Pool{New: func() any { return new([32 << 10]byte) }}}
	}
	return http.Serve(listener, proxy)
}

type buffers struct{ pool sync.Pool }

func (b *buffers) Get() []byte    { return b.pool.Get().(*[32 << 10]byte)[:] }
func (b *buffers) Put(buf []byte) { b.pool.Put((*[32 << 10]byte)(buf)) }
