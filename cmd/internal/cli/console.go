package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/kaon-faas/kaon/router/console"
)

func (a *app) consoleCommand() *cobra.Command {
	var onlyPrint bool
	cmd := command("console", "Open the web console, signed in", func(ctx context.Context) error {
		ticket, err := a.client().ConsoleTicket(ctx)
		if err != nil {
			return err
		}
		base, forwarding := strings.TrimSuffix(a.client().URL, "/"), a.client().URL == "http://"+clusterAPI
		if forwarding { // a browser cannot use the kubeconfig. Requests still need their pass.
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				return err
			}
			server := &http.Server{ReadHeaderTimeout: 10 * time.Second, Handler: &httputil.ReverseProxy{
				Transport: a.transport, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
				Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: "http", Host: clusterAPI}) },
			}}
			defer server.Close()
			go func() { _ = server.Serve(listener) }() // which ends with the command
			base = "http://" + listener.Addr().String()
		}
		address := base + console.Path + "#ticket=" + ticket.Token + "&namespace=" + a.namespace
		if a.say("%s", address); onlyPrint || openBrowser(address) != nil {
			fmt.Fprintln(a.errOut, "Open this in a browser. It signs in once, within a minute.")
		}
		if forwarding {
			fmt.Fprintln(a.errOut, "Forwarding to the cluster until you press Ctrl-C.")
			<-ctx.Done()
		}
		return nil
	})
	cmd.Flags().BoolVar(&onlyPrint, "print", false, "only print the address")
	return cmd
}

func openBrowser(address string) error {
	opener := cmp.Or(os.Getenv("BROWSER"), map[string]string{"darwin": "open"}[runtime.GOOS])
	if opener == "" && os.Getenv("DISPLAY")+os.Getenv("WAYLAND_DISPLAY") == "" {
		return errors.New("there is no screen")
	}
	cmd := exec.Command(cmp.Or(opener, "xdg-open"), address)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd.Start()
}
