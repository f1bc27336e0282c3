package gateway

import (
	"net/http"
	"strings"

	"github.com/kaon-faas/kaon/bus/topics"
	"github.com/kaon-faas/kaon/router/auth"
	"github.com/kaon-faas/kaon/storage/resource"
)

// serveByName serves the holder of a token: functions with no route, topics and outcomes.
func (g *Gateway) serveByName(r *request) {
	grant := g.identify(r)
	if grant == nil {
		return
	}
	namespace, collection, name, rest := g.parsePath(r.path)
	needs := auth.Call
	switch collection {
	case "invocations":
		needs |= auth.Read
	case "topics":
		if needs = auth.Publish; r.method == http.MethodGet {
			needs = auth.Subscribe
		}
	}
	switch {
	case !resource.ValidName(namespace), collection != "functions" && (rest != "" || collection != "topics" && collection != "invocations"):
		r.text(http.StatusNotFound, "404 page not found: under /_kaon/NAMESPACE/ there are functions/NAME, topics/NAME and invocations/ID")
	case !r.may(grant, needs, namespace):
	case collection == "topics":
		g.begin(r, "/_kaon/{namespace}/topics/{topic}")
		g.serveTopic(r, topics.Name{Namespace: namespace, Topic: name})
	case collection == "invocations":
		g.begin(r, "/_kaon/{namespace}/invocations/{id}")
		g.serveOutcome(r, namespace, name)
	default:
		g.begin(r, "/_kaon/{namespace}/functions/{name}")
		function := resource.Key{Namespace: namespace, Name: name}
		g.call(r, destination{function: function, source: resource.KindFunction.Source(function), path: "/" + rest})
	}
}

// parsePath splits a path into what it names, and the path beneath that.
func (g *Gateway) parsePath(path string) (namespace, collection, name, rest string) {
	if rest, ok := strings.CutPrefix(path, "/_kaon/"); ok {
		namespace, rest, _ = strings.Cut(rest, "/")
		collection, rest, _ = strings.Cut(rest, "/")
		name, rest, _ = strings.Cut(rest, "/")
		return namespace, collection, name, rest
	}
	// Fission leaves the default namespace out, so only what exists tells the two forms apart.
	first, afterFirst, _ := strings.Cut(strings.TrimPrefix(path, "/fission-function/"), "/")
	second, afterSecond, _ := strings.Cut(afterFirst, "/")
	if g.Cache.Get(resource.KindFunction, resource.Key{Namespace: first, Name: second}) != nil {
		return first, "functions", second, afterSecond
	}
	return resource.DefaultNamespace, "functions", first, afterFirst
}
