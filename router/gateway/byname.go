package gateway

import (
	"net/http"
	"strings"

	"github.com/kaon-faas/kaon/bus/topics"
	"github.com/kaon-faas/kaon/router/auth"
	"github.com/kaon-faas/kaon/storage/resource"
)

// tokenHeader carries Kaon's token for a caller who needs Authorization for the function.
const tokenHeader = "X-Kaon-Token"

// serveByName serves the holder of a token: functions with no route, topics and outcomes.
func (g *Gateway) serveByName(r *request) {
	token, header := r.header(tokenHeader), tokenHeader
	if token == "" {
		token, header = auth.Bearer(r.header("Authorization")), "Authorization"
	}
	if !g.Tokens.Known(token) {
		r.text(http.StatusUnauthorized, `this path needs a Kaon token, as "Authorization: Bearer TOKEN"`, "WWW-Authenticate", `Bearer realm="kaon"`)
		return
	}
	r.tokenHeader, r.detailed = header, r.detailed || g.Tokens.IsAdmin(token)

	namespace, collection, name, rest := g.parsePath(r.path)
	switch {
	case !resource.ValidName(namespace), collection != "functions" && (rest != "" || collection != "topics" && collection != "invocations"):
		r.text(http.StatusNotFound, "404 page not found: under /_kaon/NAMESPACE/ there are functions/NAME, topics/NAME and invocations/ID")
	case !g.Tokens.Opens(token, namespace):
		r.text(http.StatusForbidden, "this token does not open that namespace")
	case collection == "topics" && r.method == http.MethodGet && !g.Tokens.IsAdmin(token):
		r.text(http.StatusForbidden, "a function's token may publish and call, but not subscribe; give the function a trigger on the topic")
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
