package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"text/tabwriter"
	"time"
)

// An eventPath is one way to have an event stored and then delivered.
type eventPath struct {
	path
	// counter is the URL at which its function says how many events it has had.
	counter string
	idle    func() bool
}

func number(url string) (int, error) {
	response, err := http.Get(url)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(string(text))
}

func (r *rig) eventPaths() ([]eventPath, error) {
	alone, err := r.serveFunction("count.js")
	if err != nil {
		return nil, err
	}
	queue, err := r.serve(exec.Command(os.Args[0], "-proxy-to", alone, "-queue-dir", filepath.Join(r.dir, "queue")))
	queueIdle := func() bool { n, err := number("http://" + queue); return err == nil && n == 0 }
	kaonIdle := func() bool { backlogs, err := r.api.Backlogs(r.ctx, ""); return err == nil && len(backlogs) == 0 }
	counter := "http://" + r.gateway + "/count"
	return []eventPath{
			{path{name: "Plain JetStream work queue", addr: queue, target: "/"}, "http://" + alone, queueIdle},
			{path{"Kaon, published to a topic", r.gateway, "/_kaon/default/topics/bench", "Authorization: Bearer " + r.api.Token + "\r\n"}, counter, kaonIdle},
			{path{"Kaon, asynchronous calls", r.gateway, "/count", "Prefer: respond-async\r\n"}, counter, kaonIdle},
		}, errors.Join(err,
			r.deploy("count", "count.js", "--method", "GET", "--requestsperpod", "64", "--concurrency", "1", "--retainpods", "1"),
			r.kaon("mqt", "create", "--function", "count", "--topic", "bench"))
}

// deliveryRate publishes for a round, and times until the function has had every event that was accepted.
func (r *rig) deliveryRate(p eventPath) (rate float64, accept time.Duration, _ error) {
	before, err := number(p.counter)
	if err != nil {
		return 0, 0, err
	}
	began := time.Now()
	sent, err := load(p.path, http.StatusAccepted, 64, *duration)
	if err != nil {
		return 0, 0, err
	}
	if err := r.until("the events to be delivered", func() bool { n, _ := number(p.counter); return n >= before+sent.calls }); err != nil {
		return 0, 0, err
	}
	took := time.Since(began)
	if err := r.until("the queue to be empty", p.idle); err != nil {
		return 0, 0, err
	}
	if after, err := number(p.counter); err != nil || after != before+sent.calls {
		return 0, 0, errors.Join(err, fmt.Errorf("%d events were accepted, and %d delivered", sent.calls, after-before))
	}
	return float64(sent.calls) / took.Seconds(), sent.p50, nil
}

func (r *rig) compareEvents() error {
	paths, err := r.eventPaths()
	if err != nil {
		return err
	}
	rates, latencies := make([][]float64, len(paths)), make([][]float64, len(paths))
	for round := -warmUps; round < *rounds; round++ {
		for i, p := range paths {
			rate, accept, err := r.deliveryRate(p)
			if err != nil {
				return fmt.Errorf("%s: %w", p.name, err)
			} else if round >= 0 {
				rates[i], latencies[i] = append(rates[i], rate), append(latencies[i], accept.Seconds()*1e3)
			}
		}
	}
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintln(w, "Path\tEvents/s\tAgainst the work queue\tp50 to the 202, in ms")
	for i, p := range paths {
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\n", p.name, summary(rates[i], 0), ratio(rates[i], rates[0]), summary(latencies[i], 1))
	}
	return w.Flush()
}
