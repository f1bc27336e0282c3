package main

import (
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"sync"
)

// serveProxy is the baseline: the standard library's reverse proxy, on the
// listener that it inherits. It keeps its connections to the function, without
// which it would be an easy mark.
func serveProxy() error {
	open := func() (net.Listener, error) { return net.FileListener(os.NewFile(3, "listener")) }
	if *listen != "" {
		open = func() (net.Listener, error) { return net.Listen("tcp", *listen) }
	}
	listener, err := open()
	if err != nil {
		return err
	}
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: *proxyTo})
	proxy.Transport = &http.Transport{MaxIdleConnsPerHost: 256, DisableCompression: true}
	if *poolBuffers {
		proxy.BufferPool = &buffers{sync.Pool{New: func() any { return new([32 << 10]byte) }}}
	}
	return http.Serve(listener, proxy)
}

type buffers struct{ pool sync.Pool }

func (b *buffers) Get() []byte    { return b.pool.Get().(*[32 << 10]byte)[:] }
func (b *buffers) Put(buf []byte) { b.pool.Put((*[32 << 10]byte)(buf)) }
