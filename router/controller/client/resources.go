package client

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kaon-faas/kaon/storage/resource"
)

func listPath(kind resource.Kind, namespace string) string {
	if namespace == "" {
		return kind.APIPath() + "/" + kind.Plural()
	}
	return kind.APIPath() + "/namespaces/" + url.PathEscape(namespace) + "/" + kind.Plural()
}

func objectPath(kind resource.Kind, key resource.Key) string {
	return listPath(kind, cmp.Or(key.Namespace, resource.DefaultNamespace)) + "/" + url.PathEscape(key.Name)
}

// exchange returns a new object of the kind, filled from the answer.
func exchange[T resource.Object](ctx context.Context, c *Client, kind resource.Kind, method, path string, in any) (none T, _ error) {
	out := kind.New()
	if err := c.call(ctx, method, path, in, out); err != nil {
		return none, err
	}
	return out.(T), nil
}

// Get reads an object of the kind that T points to.
func Get[T resource.Object](ctx context.Context, c *Client, key resource.Key) (obj T, _ error) {
	return exchange[T](ctx, c, obj.ResourceKind(), http.MethodGet, objectPath(obj.ResourceKind(), key), nil)
}

// Read is Get for a kind that is not known until run time.
func (c *Client) Read(ctx context.Context, kind resource.Kind, key resource.Key) (resource.Object, error) {
	return exchange[resource.Object](ctx, c, kind, http.MethodGet, objectPath(kind, key), nil)
}

// All lists a namespace's objects, or with an empty namespace those of all, sorted.
func All[T resource.Object](ctx context.Context, c *Client, namespace string) ([]T, error) {
	var none T
	var list List[T]
	err := c.call(ctx, http.MethodGet, listPath(none.ResourceKind(), namespace), nil, &list)
	return list.Items, err
}

// List is All for a kind that is not known until run time.
func (c *Client) List(ctx context.Context, kind resource.Kind, namespace string) (all []resource.Object, _ error) {
	texts, err := items[json.RawMessage](ctx, c, listPath(kind, namespace))
	for _, text := range texts {
		all = append(all, kind.New())
		err = cmp.Or(err, json.Unmarshal(text, all[len(all)-1]))
	}
	return all, err
}

// Create stores a new object, and returns it as stored. Every gateway has it by
// then; for a function's code to have loaded, see WaitLoaded.
func Create[T resource.Object](ctx context.Context, c *Client, obj T) (T, error) {
	return exchange[T](ctx, c, obj.ResourceKind(), http.MethodPost, listPath(obj.ResourceKind(), cmp.Or(obj.GetNamespace(), resource.DefaultNamespace)), obj)
}

// Update replaces an object, but for its status. If obj has a resource version
// and that is not the stored one, it fails with ReasonConflict.
func Update[T resource.Object](ctx context.Context, c *Client, obj T) (T, error) {
	return exchange[T](ctx, c, obj.ResourceKind(), http.MethodPut, objectPath(obj.ResourceKind(), resource.KeyOf(obj)), obj)
}

// Edit reads an object, lets edit change it, and updates it. On a conflict it starts over.
func Edit[T resource.Object](ctx context.Context, c *Client, key resource.Key, edit func(T) error) (obj T, err error) {
	for {
		if obj, err = Get[T](ctx, c, key); err == nil {
			err = edit(obj)
		}
		if err == nil {
			obj, err = Update(ctx, c, obj)
		}
		if !Is(err, ReasonConflict) {
			return obj, err
		}
	}
}

// Delete removes an object.
func (c *Client) Delete(ctx context.Context, kind resource.Kind, key resource.Key) error {
	return c.call(ctx, http.MethodDelete, objectPath(kind, key), nil, nil)
}

// Watch reports the objects that exist, then Synced, then each change. It ends
// with an error: ctx's, report's, or the connection's. Watching again starts from the top.
func Watch[T resource.Object](ctx context.Context, c *Client, namespace string, report func(Event[T]) error) error {
	var none T
	response, err := c.send(ctx, http.MethodGet, listPath(none.ResourceKind(), namespace)+"?watch=true", "", nil, 0)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	for lines := json.NewDecoder(response.Body); ; {
		var event Event[T]
		if err := lines.Decode(&event); err != nil {
			return cmp.Or(ctx.Err(), fmt.Errorf("the watch ended: %w", err))
		}
		if err := report(event); err != nil {
			return err
		}
	}
}

// LoadError means that a function's current code does not load. An earlier version, if any, goes on serving.
type LoadError struct {
	Function resource.Key
	// Reason is that of the function's Ready condition.
	Reason  string
	Message string
}

func (e *LoadError) Error() string {
	return fmt.Sprintf("function %q does not load: %s", e.Function.Name, e.Message)
}

// observed reports whether a function's status speaks of the current state of all that it is made from.
func (c *Client) observed(ctx context.Context, fn *resource.Function) (current bool, failure error) {
	read := func(kind resource.Kind, key resource.Key) (resource.Object, string) {
		if key.Name == "" {
			return nil, ""
		}
		obj, err := c.Read(ctx, kind, key)
		if err == nil {
			return obj, resource.Stamp(obj)
		} else if !Is(err, ReasonNotFound) {
			failure = err
		}
		return nil, ""
	}
	obj, pkgStamp := read(resource.KindPackage, fn.PackageKey())
	if pkg, found := obj.(*resource.Package); found {
		pkgStamp = pkg.CodeStamp()
	}
	obj, envStamp := read(resource.KindEnvironment, fn.EnvironmentKey())
	env, _ := obj.(*resource.Environment)
	var stamps []string
	for _, use := range fn.Uses(env) {
		_, stamp := read(use.Kind, use.Key)
		stamps = append(stamps, stamp)
	}
	s := &fn.Status
	if s.Phase == "" { // under Fission's own definition of the kind, which prunes these fields
		return true, failure
	}
	return pkgStamp == s.ObservedPackage && envStamp == s.ObservedEnvironment && strings.Join(stamps, ",") == s.ObservedValues, failure
}

// WaitLoaded blocks until the function's current spec, package, environment, secrets and
// config maps have been built and tried together. It returns nil if they now serve, and a *LoadError if not.
func (c *Client) WaitLoaded(ctx context.Context, function resource.Key) error {
	for wait := 5 * time.Millisecond; ; wait = min(wait+wait/2, 250*time.Millisecond) {
		fn, err := Get[*resource.Function](ctx, c, function)
		if err != nil {
			return err
		}
		if ready := resource.Ready(fn); ready != nil && ready.Reason != resource.ReasonBuilding {
			switch current, err := c.observed(ctx, fn); {
			case err != nil:
				return err
			case !current:
			case ready.Status == metav1.ConditionTrue:
				return nil
			default:
				return &LoadError{Function: function, Reason: ready.Reason, Message: ready.Message}
			}
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
