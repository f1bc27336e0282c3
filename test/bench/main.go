// Command bench measures Kaon against a bare reverse proxy and a plain work
// queue, in one interleaved run. Run it with "make bench".
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/kaon-faas/kaon/storage/resource"
)

var (
	kaonPath    = flag.String("kaon", "", "the kaon binary to measure")
	rounds      = flag.Int("rounds", 15, "rounds of each measurement")
	duration    = flag.Duration("duration", time.Second, "length of one round")
	colds       = flag.Int("cold-starts", 30, "cold starts to time in each language")
	proxyTo     = flag.String("proxy-to", "", "be the bare proxy, in front of this address")
	parts       = flag.String("parts", "calls,events,cold-starts", "what to measure")
	queueDir    = flag.String("queue-dir", "", "with -proxy-to, be the plain work queue, which is kept in this folder")
	listen      = flag.String("listen", "", "as the proxy, listen here and not on an inherited socket")
	onCluster   = flag.Bool("cluster", false, "measure the release that \"make cluster-install\" made")
	poolBuffers = flag.Bool("pool-buffers", false, "as the proxy, reuse buffers")
)

func main() {
	flag.Parse()
	run := measure
	if *queueDir != "" {
		run = serveWorkQueue
	} else if *proxyTo != "" {
		run = serveProxy
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// A path is one way to reach the function.
type path struct{ name, addr, target, header string }

// warmUps is the rounds that are not counted.
const warmUps = 3

func measure() error {
	if *kaonPath == "" {
		return errors.New("give -kaon, or run \"make bench\"")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	r, err := newRig(ctx)
	if err != nil {
		return err
	}
	defer r.close()
	fmt.Printf("No-op Node.js function, 1 KiB POSTs, %d cores shared with the load. Medians of %d rounds of %v (lowest-highest).\n", runtime.NumCPU(), *rounds, *duration)
	for name := range strings.SplitSeq(*parts, ",") {
		switch name {
		case "calls":
			fmt.Print("\nCalls that wait for their answer.\n\n")
			err = r.compareCalls()
		case "events":
			fmt.Print("\nEvents accepted on disk and delivered, from 64 publishers.\n\n")
			err = r.compareEvents()
		case "cold-starts":
			fmt.Printf("\nWhat a cold start from a warm pool adds to a call, over %d functions each.\n\n", *colds)
			err = r.coldStarts()
		default:
			err = fmt.Errorf("-parts has no %q", name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *rig) compareCalls() error {
	paths, err := r.paths()
	if err == nil {
		err = compare(paths)
	}
	if err != nil {
		return err
	}
	instances, err := r.api.Instances(r.ctx, resource.KindFunction, resource.Key{Name: "default"})
	fmt.Printf("\nWith the defaults, Kaon came to %d instances.\n", len(instances))
	return err
}

// compare takes turns between the paths, so that whatever else the machine does falls on all alike.
func compare(paths []path) error {
	const bare, tuned = 1, 2
	rates, latencies := make([][]float64, len(paths)), make([][]float64, len(paths))
	for round := -warmUps; round < *rounds; round++ {
		for i, p := range paths {
			busy, busyErr := load(p, http.StatusOK, 64, *duration)
			alone, aloneErr := load(p, http.StatusOK, 1, *duration/4)
			if err := errors.Join(busyErr, aloneErr); err != nil {
				return fmt.Errorf("%s: %w", p.name, err)
			}
			if round >= 0 {
				rates[i], latencies[i] = append(rates[i], busy.rate), append(latencies[i], alone.p50.Seconds()*1e6)
			}
		}
	}
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintln(w, "Path\tCalls/s, 64 connections\tAgainst the bare proxy\tAgainst the tuned one\tp50 in µs, 1 connection")
	for i, p := range paths {
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\n", p.name, summary(rates[i], 0), ratio(rates[i], rates[bare]), ratio(rates[i], rates[tuned]), summary(latencies[i], 0))
	}
	return w.Flush()
}

// ratio compares within each round.
func ratio(rates, baseline []float64) string {
	ratios := make([]float64, len(rates))
	for round := range ratios {
		ratios[round] = rates[round] / baseline[round]
	}
	return summary(ratios, 2)
}

func quantile(values []float64, q float64) float64 {
	return slices.Sorted(slices.Values(values))[min(len(values)-1, int(q*float64(len(values))))]
}

func summary(values []float64, digits int) string {
	return fmt.Sprintf("%.*f (%.*f-%.*f)", digits, quantile(values, 0.5), digits, slices.Min(values), digits, slices.Max(values))
}
