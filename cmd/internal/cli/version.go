package cli

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/spf13/cobra"
)

func (a *app) versionCommand() *cobra.Command {
	var clientOnly bool
	var format outputFormat
	cmd := command("version", "Show the versions of this program and of the server", func(ctx context.Context) error {
		versions := map[string]string{"client": version()}
		if !clientOnly {
			ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
			defer cancel()
			if info, err := a.client().Info(ctx); err != nil {
				a.warn("no server version: " + err.Error())
			} else {
				versions["server"] = info.Version
			}
		}
		if format != "json" {
			format = "yaml"
		}
		return a.encode(format, versions)
	})
	cmd.Flags().BoolVar(&clientOnly, "client-only", false, "do not ask the server")
	format.register(cmd)
	return cmd
}

type tracer struct {
	to   io.Writer
	next http.RoundTripper
}

func (t tracer) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	if err == nil {
		fmt.Fprintln(t.to, request.Method, request.URL.Redacted(), response.Status)
	}
	return response, err
}
