package controller

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/kaon-faas/kaon/router/controller/client"
	"github.com/kaon-faas/kaon/router/observe"
	"github.com/kaon-faas/kaon/storage/resource"
)

const (
	// A backlog is a problem once its oldest event is this old, and a store once it is this full.
	tooOld  = 5 * time.Minute
	tooFull = 0.7
	// mostProblems keeps the answer within a message.
	mostProblems = 200
)

func (c *Controller) readStatus(_ http.ResponseWriter, r *http.Request) (client.Status, error) {
	ctx, cancel := context.WithTimeout(r.Context(), 2*askTimeout)
	defer cancel()
	status := client.Status{Functions: map[string]int{}, Problems: []client.Problem{}}
	if answer, err := c.Bus.AskPatiently(ctx, askStatus, marshal(grantOf(r).Namespaces), askTimeout); err != nil && !c.Bus.Connected() {
		status.Problems = append(status.Problems, client.Problem{Subject: "bus", Message: "it cannot be reached", Advice: "check the NATS server of --nats-url; calls wait, and no event is accepted"})
	} else if err = cmp.Or(err, json.Unmarshal(answer, &status)); err != nil {
		status.Problems = append(status.Problems, client.Problem{Subject: "lease", Message: "no server is running functions: " + err.Error(), Advice: "read the servers' own output; with three replicas, two must be up"})
	}
	listing, cancel := context.WithTimeout(r.Context(), time.Second)
	defer cancel()
	members, _ := c.Bus.Members(listing) // if the bus is away, that has been said
	if status.Info, status.Servers, status.LogStore = c.Info, max(len(members), 1), "bus"; c.Influx != nil {
		status.LogStore = "influxdb"
	}
	if c.Peers > status.Servers {
		status.Problems = append(status.Problems, client.Problem{
			Subject: "servers", Message: fmt.Sprintf("%d of %d are up", status.Servers, c.Peers), Advice: "start the others; nothing works without a majority",
		})
	}
	namespaces := map[string]bool{}
	for _, name := range append(slices.Clip(grantOf(r).Namespaces), resource.DefaultNamespace) {
		if grantOf(r).Covers(name) {
			namespaces[name] = true
		}
	}
	for _, kind := range resource.Kinds() {
		for _, obj := range c.Cache.List(kind) {
			if !grantOf(r).Covers(obj.GetNamespace()) {
				continue
			}
			switch obj := obj.(type) {
			case resource.Values:
				continue
			case *resource.Function:
				status.Functions[cmp.Or(obj.Status.Phase, "Pending")]++
			case resource.Trigger:
				status.Triggers++
			}
			namespaces[obj.GetNamespace()] = true
		}
	}
	status.Namespaces = slices.Sorted(maps.Keys(namespaces))
	return status, nil
}

// diagnose is the part of the status that the holder of the lease knows, of the platform and of the namespaces that are covered.
func (c *Controller) diagnose(v *observe.Vitals, covered func(namespace string) bool) (status client.Status) {
	status.Functions, status.Problems = map[string]int{}, []client.Problem{}
	add := func(namespace, subject, message, advice string) {
		if namespace != "" && !covered(namespace) {
			return
		} else if namespace != "" && namespace != resource.DefaultNamespace { // every command in the advice is in quotes
			advice = commandEnd.ReplaceAllString(advice, `$1 -n `+namespace+`"`)
		}
		status.Problems = append(status.Problems, client.Problem{Namespace: namespace, Subject: subject, Message: strings.ToValidUTF8(message[:min(len(message), 500)], ""), Advice: advice})
	}
	for _, in := range v.Instances {
		if !covered(in.Namespace) {
			continue
		} else if in.Function == "" {
			status.Warm++
		} else {
			status.Instances++
		}
	}
	if status.Instances >= v.MaxInstances {
		add("", "instances", fmt.Sprintf("all %d are in use, so functions take each other's", v.MaxInstances), "raise --max-instances, or functions' --requestsperpod")
	}
	for subject, used := range map[string]float64{"backlog": v.BacklogUsed, "topics": v.TopicsUsed} {
		if used > tooFull {
			add("", subject, fmt.Sprintf("%.0f%% of the room is taken; when it is full, events are refused", 100*used), "resume paused triggers, purge dead letters, or raise --max-storage")
		}
	}
	if v.InfluxFailure != nil {
		add("", "influxdb", fmt.Sprintf("%v; %d batches of lines wait on the bus", v.InfluxFailure, v.InfluxBehind),
			"check that it runs, that its bucket exists, and the --influx flags; lines are lost only past --max-log-size or --history")
	}
	if v.AgentSilence > time.Minute {
		add("", "log agent", fmt.Sprintf("none has been heard for %v, so pods' lines are not collected", v.AgentSilence.Round(time.Second)), "look at the pods of the chart's DaemonSet, which needs to mount the node's /var/log/pods")
	}

	for _, obj := range observe.NotReady(c.Cache) {
		kind, name, ready := obj.ResourceKind(), obj.GetName(), resource.Ready(obj)
		advice := fmt.Sprintf(`put that right with "kaon %s update --name %s"`, cmp.Or(commandOf[kind], kind.Singular()), name)
		switch {
		case kind == resource.KindFunction:
			advice = fmt.Sprintf(`see "kaon fn logs --name %s", and update its code or settings`, name)
		case kind == resource.KindPackage:
			advice = fmt.Sprintf(`see "kaon pkg info --name %s", and update or rebuild it`, name)
		case ready.Reason == "FunctionMissing":
			advice = fmt.Sprintf(`create the function, or "kaon %s delete --name %s"`, cmp.Or(commandOf[kind], kind.Singular()), name)
		case ready.Reason == "RolledBack":
			advice = fmt.Sprintf(`see "kaon invocation history --failed", and then "kaon canary delete --name %s"`, name)
		}
		add(obj.GetNamespace(), kind.Singular()+" "+name, cmp.Or(ready.Message, ready.Reason), advice)
	}
	dead := map[resource.Key]int{}
	for _, t := range v.Tallies {
		if !covered(t.Origin.Namespace) {
			continue
		}
		status.Waiting, status.DeadLetters = status.Waiting+t.Queued+t.Running+t.Retrying+t.Answers, status.DeadLetters+t.Dead
		dead[resource.Key{Namespace: t.Origin.Namespace, Name: t.Function}] += t.Dead
	}
	for trigger, unread := range v.Unread {
		if covered(trigger.Namespace) {
			status.Waiting += int(unread)
		}
	}
	for function, n := range dead {
		if n > 0 {
			add(function.Namespace, "function "+function.Name, fmt.Sprintf("%d of its events %s", n, map[bool]string{true: "is a dead letter", false: "are dead letters"}[n == 1]),
				fmt.Sprintf(`see "kaon fn dlq list --name %s", and then "kaon fn dlq redrive --all --name %[1]s" or purge them`, function.Name))
		}
	}
	for lane, since := range v.Oldest {
		if age := time.Since(since); age > tooOld {
			add(lane.Namespace, "function "+lane.Function, fmt.Sprintf("an event has been waiting for %v", age.Round(time.Second)),
				`see "kaon invocation backlog"; resume a paused trigger, fix what makes it retry, or raise its --concurrency`)
		}
	}
	slices.SortFunc(status.Problems, func(a, b client.Problem) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Subject, b.Subject), cmp.Compare(a.Message, b.Message))
	})
	status.Problems = status.Problems[:min(len(status.Problems), mostProblems)]
	return status
}

var commandEnd = regexp.MustCompile(`("kaon [^"]*)"`)

var commandOf = map[resource.Kind]string{
	resource.KindHTTPTrigger: "route", resource.KindMessageQueueTrigger: "mqt", resource.KindKubernetesWatchTrigger: "watch", resource.KindCanaryConfig: "canary",
}
