package server

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
)

// listeners are the server's ports. They are bound before anything is written,
// so that a port in use changes nothing.
type listeners struct {
	gateway, api net.Listener
	// inner is a second gateway, on loopback, for processes that could not check the first one's certificate.
	inner net.Listener
}

func listen(cfg Config) (l listeners, err error) {
	if l.gateway, err = bind(cfg.GatewayAddr, "--gateway-addr"); err == nil {
		l.api, err = bind(cfg.APIAddr, "--api-addr")
	}
	if err == nil && cfg.TLSCert != "" && !cfg.Kubernetes {
		l.inner, err = net.Listen("tcp", "127.0.0.1:0")
	}
	if err == nil && cfg.NATSURL == "" {
		var probe net.Listener // the bus binds its port itself
		if probe, err = bind(cfg.BusAddr, "--bus-addr"); err == nil {
			err = probe.Close()
		}
	}
	if err != nil {
		l.close()
	}
	return l, err
}

func (l listeners) close() {
	for _, listener := range []net.Listener{l.gateway, l.api, l.inner} {
		if listener != nil {
			_ = listener.Close() // its server usually has
		}
	}
}

func bind(addr, flag string) (net.Listener, error) {
	listener, err := net.Listen("tcp", addr)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("address %s is already in use; stop what listens there, or pick another with %s", addr, flag)
	}
	if cause := new(os.SyscallError); errors.As(err, &cause) {
		err = cause.Err
	}
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %s (%w); pick another with %s", addr, err, flag)
	}
	return listener, nil
}

// urlOf is how a client on this machine reaches a listener.
func urlOf(listener net.Listener, secure *tls.Config) string {
	addr := *listener.Addr().(*net.TCPAddr)
	if addr.IP.IsUnspecified() {
		addr.IP = net.IPv4(127, 0, 0, 1)
	}
	if secure != nil {
		return "https://" + addr.String()
	}
	return "http://" + addr.String()
}
