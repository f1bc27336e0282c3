package cli

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kaon-faas/kaon/logging"
	"github.com/kaon-faas/kaon/router/controller/client"
	"github.com/kaon-faas/kaon/storage/resource"
)

func (a *app) noWaitFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&a.noWait, "no-wait", false, "return once the change is stored, without waiting for the build or the load")
}

func onTerminal() bool {
	info, err := os.Stderr.Stat()
	return err == nil && info.Mode()&os.ModeCharDevice != 0
}

// awaitBuild shows a build's log as it grows, and says now and then that a quiet one is still going.
func (a *app) awaitBuild(ctx context.Context, api *client.Client, key resource.Key) error {
	if pkg, err := client.Get[*resource.Package](ctx, api, key); err != nil || !pkg.Spec.Source.HasContent() || a.noWait {
		return err
	}
	began, spoke, announced := time.Now(), time.Now(), false
	tell := func(format string, args ...any) {
		if spoke = time.Now(); a.verbosity > 0 {
			fmt.Fprintf(a.errOut, format+"\n", args...)
		}
	}
	err := api.WaitBuilt(ctx, key, func(status, log string) {
		if !announced {
			announced = true
			tell("Building package '%s'", key.Name)
		}
		for line := range strings.Lines(log) {
			tell("  %s", logging.Printable(strings.TrimRight(line, "\r\n")))
		}
		if time.Since(spoke) > 5*time.Second {
			tell("  (%s, %v)", status, time.Since(began).Round(time.Second))
		}
	})
	if err == nil && announced {
		tell("Built in %v", time.Since(began).Round(100*time.Millisecond))
	}
	return err
}
