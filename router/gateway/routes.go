package gateway

import (
	"cmp"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"

	"github.com/kaon-faas/kaon/storage"
	"github.com/kaon-faas/kaon/storage/pattern"
	"github.com/kaon-faas/kaon/storage/resource"
)

// route is an HTTPTrigger, made ready to match. It never changes.
type route struct {
	trigger *resource.HTTPTrigger
	pattern *pattern.Pattern
	methods []string
	cors    *cors
	limit   *limiter
	source  string
	// shares holds each function with the running total of the weights.
	shares []share
}

type share struct {
	function resource.Key
	upTo     int
}

// newRoute returns nil for an invalid trigger, which says so in its own status.
func newRoute(t *resource.HTTPTrigger) *route {
	compiled, err := pattern.Compile(t.Spec.Path(), t.Spec.Prefix != "")
	if err != nil || t.Validate() != nil {
		return nil
	}
	r := &route{trigger: t, pattern: compiled, methods: t.Spec.AllMethods(), limit: newLimiter(t.Spec.RateLimit), source: resource.KindHTTPTrigger.Source(resource.KeyOf(t))}
	if t.Spec.CORS != nil {
		r.cors = newCORS(t.Spec.CORS, r.methods)
		r.methods = append(r.methods, http.MethodOptions)
	}
	total := 0
	for _, name := range t.Spec.FunctionRef.Names() {
		total += t.Spec.FunctionRef.Weights[name]
		r.shares = append(r.shares, share{resource.Key{Namespace: t.Namespace, Name: name}, total})
	}
	return r
}

func (r *route) pick() resource.Key {
	if len(r.shares) == 1 {
		return r.shares[0].function
	}
	n := rand.IntN(r.shares[len(r.shares)-1].upTo)
	return r.shares[slices.IndexFunc(r.shares, func(s share) bool { return n < s.upTo })].function
}

// compare puts the route that wins first.
func compare(a, b *route) int {
	first := func(a, b bool) int {
		if a == b {
			return 0
		} else if a {
			return -1
		}
		return 1
	}
	x, y := a.trigger, b.trigger
	if order := cmp.Or(
		first(x.Spec.Host != "", y.Spec.Host != ""),
		first(x.Spec.Prefix == "", y.Spec.Prefix == ""),
		cmp.Compare(len(y.Spec.Prefix), len(x.Spec.Prefix)),
		x.CreationTimestamp.Compare(y.CreationTimestamp.Time),
	); order != 0 {
		return order
	}
	return cmp.Or(cmp.Compare(finerAge(x), finerAge(y)), cmp.Compare(x.Namespace, y.Namespace), cmp.Compare(x.Name, y.Name))
}

// finerAge orders triggers made within one second, if their UIDs are of the version that sorts by time.
func finerAge(t *resource.HTTPTrigger) string {
	if uid := string(t.UID); len(uid) == 36 && uid[14] == '7' {
		return uid
	}
	return ""
}

// table is every route, indexed so that a request is tried against few.
type table struct {
	version uint64
	byStamp map[stamp]*route
	// byStart lists routes, best first, under the literal text that their paths
	// start with: all of it, or else up to its last slash.
	byStart map[string][]*route
	longest int // of byStart's keys
}

type stamp struct {
	uid        string
	generation int64
}

func newTable(version uint64, triggers []*resource.HTTPTrigger, previous *table) *table {
	t := &table{version: version, byStamp: make(map[stamp]*route, len(triggers)), byStart: make(map[string][]*route, len(triggers))}
	for _, trigger := range triggers {
		key := stamp{string(trigger.UID), trigger.Generation}
		r, known := previous.byStamp[key]
		if !known {
			r = newRoute(trigger)
		}
		if t.byStamp[key] = r; r == nil {
			continue
		}
		start, whole := r.pattern.Literal()
		if !whole {
			start = start[:strings.LastIndexByte(start, '/')+1]
		}
		start = strings.TrimSuffix(start, "/")
		t.byStart[start], t.longest = append(t.byStart[start], r), max(t.longest, len(start))
	}
	for _, routes := range t.byStart {
		slices.SortFunc(routes, compare)
	}
	return t
}

// routes returns a table that has every change the cache has. Building it on
// demand is what makes a change live the moment that the cache has it.
func (g *Gateway) routes() *table {
	if t := g.table.Load(); t != nil && t.version == g.Cache.Version(resource.KindHTTPTrigger) {
		return t
	}
	g.rebuilding.Lock()
	defer g.rebuilding.Unlock()
	t, version := g.table.Load(), g.Cache.Version(resource.KindHTTPTrigger)
	if t == nil || t.version != version {
		t = newTable(version, storage.AllCached[*resource.HTTPTrigger](g.Cache), cmp.Or(t, &table{}))
		g.table.Store(t)
	}
	return t
}

type match struct {
	*route
	length    int
	variables []pattern.Variable
}

// find returns the best route for a normalized path. If only the method stood
// in the way, it returns the methods that would have matched.
func (t *table) find(host, method, path string) (best match, allowed []string) {
	for end := 0; end <= min(len(path), t.longest); end++ {
		if end < len(path) && path[end] != '/' {
			continue
		}
		for _, r := range t.byStart[path[:end]] {
			if best.route != nil && compare(best.route, r) < 0 {
				break
			}
			if wanted := r.trigger.Spec.Host; wanted != "" && !strings.EqualFold(wanted, host) {
				continue
			}
			length, variables, ok := r.pattern.Match(path)
			if ok && slices.Contains(r.methods, method) {
				best = match{r, length, variables}
				break
			} else if ok {
				allowed = append(allowed, r.methods...)
			}
		}
	}
	slices.Sort(allowed)
	return best, slices.Compact(allowed)
}

// functionPath applies the route's path rule to the path as the caller wrote it.
func (m *match) functionPath(raw, normalized string) string {
	switch spec := &m.trigger.Spec; {
	case spec.Prefix == "":
		return "/"
	case spec.KeepPrefix:
		return raw
	}
	// Both spellings have the same slashes, so the prefix ends at the same one.
	for range strings.Count(strings.TrimSuffix(normalized[:m.length], "/"), "/") {
		next := strings.IndexByte(raw[1:], '/')
		if next < 0 {
			return "/"
		}
		raw = raw[1+next:]
	}
	return raw
}
