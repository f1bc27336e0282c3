package gateway

import (
	"net/http"
	"strings"

	"github.com/kaon-faas/kaon/router/auth"
	"github.com/kaon-faas/kaon/storage/resource"
)

// tokenHeader carries Kaon's token for a caller who needs Authorization for the function.
const tokenHeader = "X-Kaon-Token"

// serveByName calls a function with no route, for the holder of a token.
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

	function, path, ok := g.parseName(r.path)
	switch {
	case !ok:
		r.text(http.StatusNotFound, "404 page not found: call a function at /_kaon/NAMESPACE/functions/NAME")
	case !g.Tokens.Opens(token, function.Namespace):
		r.text(http.StatusForbidden, "this token does not open that namespace")
	default:
		g.call(r, destination{function: function, source: sourceOf(resource.KindFunction, function), path: "/" + path})
	}
}

// parseName splits a path into a function and the path beneath it.
func (g *Gateway) parseName(path string) (function resource.Key, rest string, ok bool) {
	if rest, ok = strings.CutPrefix(path, "/_kaon/"); ok {
		function.Namespace, rest, _ = strings.Cut(rest, "/")
		rest, ok = strings.CutPrefix(rest, "functions/")
		function.Name, rest, _ = strings.Cut(rest, "/")
		return function, rest, ok
	}
	// Fission leaves the default namespace out, so only what exists tells the two forms apart.
	first, afterFirst, _ := strings.Cut(strings.TrimPrefix(path, "/fission-function/"), "/")
	second, afterSecond, _ := strings.Cut(afterFirst, "/")
	if function = (resource.Key{Namespace: first, Name: second}); g.Cache.Get(resource.KindFunction, function) != nil {
		return function, afterSecond, true
	}
	return resource.Key{Namespace: resource.DefaultNamespace, Name: first}, afterFirst, true
}

// sourceOf is the CloudEvents source of the events that come through a resource.
func sourceOf(kind resource.Kind, key resource.Key) string {
	return "/namespaces/" + key.Namespace + "/" + kind.Plural() + "/" + key.Name
}
