package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/kaon-faas/kaon/logging"
	"github.com/kaon-faas/kaon/logging/agent"
	"github.com/kaon-faas/kaon/router/controller/client"
	"github.com/kaon-faas/kaon/storage/kube"
	"github.com/kaon-faas/kaon/storage/resource"
)

func functionLogs(n functions) *cobra.Command {
	var q client.LogQuery
	var detail, reverse, follow bool
	var format outputFormat
	var cmd *cobra.Command
	cmd = command("log", "Print a function's output", func(ctx context.Context) error {
		if q.Namespace = n.namespace; q.Function+q.EventID+q.RequestID+q.TraceID == "" {
			return errors.New("--name is required, unless --event, --request-id or --trace-id says whose lines are wanted")
		} else if follow && (reverse || q.Until != "") {
			return errors.New("--follow cannot go with --reverse or --until")
		} else if format != "" && format != "json" {
			return errors.New("lines can be printed with -o json, or with --detail")
		}
		if q.Store != "bus" && q.Store != "influxdb" {
			if q.Store != "kubernetes" {
				n.warn("--dbtype has no effect unless it is bus or influxdb")
			}
			q.Store = ""
		}
		narrowed := q.Since+q.Grep+q.EventID+q.RequestID+q.TraceID != "" && !cmd.Flags().Changed("recordcount")
		if q.Limit <= 0 || narrowed {
			q.Limit = 1000
		}
		page, err := n.client().SearchLogs(ctx, q)
		if err == nil && len(page.Items) == 0 && q.Function != "" { // a deleted function's lines are still there, but a wrong name should not be silent
			_, err = n.client().Read(ctx, resource.KindFunction, n.key(q.Function))
		}
		if err != nil {
			return err
		} else if narrowed && len(page.Items) == q.Limit {
			n.warn("these are the latest 1000 lines; --recordcount shows more")
		}
		show := func(line client.LogLine) error {
			if format == "json" {
				return json.NewEncoder(n.out).Encode(line)
			} else if detail {
				line.Message = fmt.Sprintf("%s %s %s %s %s", line.Time.Format(time.RFC3339Nano), line.Instance, line.Stream, cmp.Or(line.EventID, "-"), line.Message)
			}
			if q.Function == "" {
				line.Message = "[" + line.Function + "] " + line.Message
			}
			_, err := fmt.Fprintln(n.out, logging.Printable(line.Message))
			return err
		}
		if reverse {
			slices.Reverse(page.Items)
		}
		for _, line := range page.Items {
			err = cmp.Or(err, show(line))
		}
		if err == nil && follow {
			if err = n.client().FollowLogs(ctx, q, page.Cursor, show); ctx.Err() != nil {
				return nil
			}
		}
		return err
	}, "logs")
	cmd.Example = "  kaon fn logs --name hello --follow\n  kaon fn logs --name hello --since 1h --grep timeout\n  kaon fn logs --event ID"
	flags := cmd.Flags()
	n.optionalName(cmd, &q.Function)
	flags.BoolVarP(&follow, "follow", "f", false, "go on printing lines as they are written")
	flags.IntVar(&q.Limit, "recordcount", 20, "how many of the latest lines, up to 100000; with --since, --grep or an ID, the default is 1000")
	flags.StringVar(&q.Since, "since", "", "only lines from this RFC 3339 time on, or younger than an age such as 2h")
	flags.StringVar(&q.Until, "until", "", "only lines before this time, or older than this age")
	flags.StringVar(&q.Grep, "grep", "", "only lines with this text in them; it is not a pattern")
	flags.StringVar(&q.EventID, "event", "", "only lines that were written for this event")
	flags.StringVar(&q.RequestID, "request-id", "", "only lines that were written for this request")
	flags.StringVar(&q.TraceID, "trace-id", "", "only lines that were written within this trace")
	flags.StringVar(&q.Level, "level", "", "only lines that name this level: debug, info, warn or error")
	flags.StringVar(&q.Instance, "pod", "", "only this instance's lines")
	flags.BoolVarP(&detail, "detail", "d", false, "add each line's time, instance, stream and event")
	flags.BoolVarP(&reverse, "reverse", "r", false, "newest first")
	flags.Bool("all-pods", true, "every instance's lines, which is the default")
	flags.StringVar(&q.Store, "dbtype", "kubernetes", "bus or influxdb, to read that store alone; the default reads both")
	flags.VarP(&format, "output", "o", "json, for one object on each line")
	idle(flags, "pod-namespace", "", "a function's pods are in its own namespace")
	unsupported(flags, whyAbsent, "alias", "version")
	complete(cmd, "level", choices("debug", "info", "warn", "error"))
	return cmd
}

func (a *app) logAgentCommand() *cobra.Command {
	cfg := agent.Config{Token: os.Getenv("KAON_LOG_TOKEN")}
	cmd := command("log-agent", "Send a node's pod logs to a server; the Helm chart runs this", func(ctx context.Context) (err error) {
		if cfg.Client, err = kube.Connect("", ""); err != nil {
			return err
		}
		cfg.HTTP = &http.Client{Transport: a.newTransport(false)}
		cfg.Log = slog.New(slog.NewTextHandler(a.errOut, nil))
		return agent.Run(ctx, cfg)
	})
	cmd.Hidden = true
	flags := cmd.Flags()
	flags.StringVar(&cfg.URL, "url", "", "the server's API")
	flags.StringVar(&cfg.Installation, "installation", "", "as for the server")
	flags.StringSliceVar(&cfg.Namespaces, "namespaces", nil, "as for the server")
	flags.StringVar(&cfg.Node, "node", "", "this node's name")
	flags.StringVar(&cfg.Logs, "pod-logs", "/var/log/pods", "where the node keeps pods' logs")
	flags.StringVar(&cfg.State, "state", "", "a folder that outlasts the agent")
	required(cmd, "url", "installation", "node", "state")
	return cmd
}
