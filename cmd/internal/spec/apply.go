package spec

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/kaon-faas/kaon/cmd/internal/pack"
	"github.com/kaon-faas/kaon/router/controller/client"
	"github.com/kaon-faas/kaon/storage/resource"
)

// The annotations by which Fission knows what a spec folder owns.
const (
	annotationUID  = "fission-uid"
	annotationName = "fission-name"
)

// Result is what Apply did.
type Result struct {
	// Summary has lines such as "2 functions created: a, b".
	Summary []string
	// Failures are the functions that do not load.
	Failures []*client.LoadError
}

// Apply creates and updates the folder's objects, and waits for its functions
// to load. If any object belongs to somebody else, it changes none.
func (f *Folder) Apply(ctx context.Context, c *client.Client) (result Result, err error) {
	var changed []resource.Object
	done := map[string][]string{}
	var order []string
	for _, o := range f.objects {
		obj, verb, err := f.plan(ctx, c, o)
		if err != nil {
			return result, fmt.Errorf("%s: %w", o.doc.at(), err)
		} else if verb == "" {
			continue
		}
		what := obj.ResourceKind().Singular() + "%s " + verb
		if done[what] = append(done[what], obj.GetName()); !slices.Contains(order, what) {
			order = append(order, what)
		}
		changed = append(changed, obj)
	}

	for _, obj := range changed {
		write := client.Create[resource.Object]
		if obj.GetUID() != "" {
			write = client.Update[resource.Object]
		}
		if _, err := write(ctx, c, obj); err != nil {
			return result, err
		}
	}
	for _, what := range order {
		plural := strings.Repeat("s", min(1, len(done[what])-1))
		result.Summary = append(result.Summary, fmt.Sprintf("%d "+what+": %s", len(done[what]), plural, strings.Join(done[what], ", ")))
	}

	for _, o := range f.objects {
		if o.ResourceKind() != resource.KindFunction {
			continue
		}
		var failure *client.LoadError
		if err := c.WaitLoaded(ctx, resource.KeyOf(o)); errors.As(err, &failure) {
			result.Failures = append(result.Failures, failure)
		} else if err != nil {
			return result, err
		}
	}
	return result, nil
}

// plan returns an object as it should be stored, and "created", "updated" or "".
// It has the live object's UID if there is one.
func (f *Folder) plan(ctx context.Context, c *client.Client, o object) (_ resource.Object, verb string, _ error) {
	obj := resource.Clone(o.Object)
	annotations := map[string]string{}
	maps.Copy(annotations, obj.GetAnnotations())
	annotations[annotationUID], annotations[annotationName] = f.config.UID, f.config.Name
	obj.SetAnnotations(annotations)
	obj.SetUID("")
	obj.SetResourceVersion("")
	if pkg, ok := obj.(*resource.Package); ok {
		if err := f.packArchives(ctx, c, pkg); err != nil {
			return nil, "", err
		}
	}

	live, err := c.Read(ctx, obj.ResourceKind(), resource.KeyOf(obj))
	if client.Is(err, client.ReasonNotFound) {
		return obj, "created", nil
	} else if err != nil {
		return nil, "", err
	}
	if owner := live.GetAnnotations(); owner[annotationUID] != f.config.UID && owner[resource.AnnotationBuiltIn] == "" {
		return nil, "", fmt.Errorf("%s %q already exists and is not from this spec folder; delete it, or rename one of them", obj.ResourceKind().Singular(), obj.GetName())
	}
	if t, ok := obj.(resource.Trigger); ok {
		if paused, _ := o.doc.find("spec", "paused"); paused == nil { // an edit elsewhere must not undo "kaon mqt pause"
			was := live.(resource.Trigger).Delivery()
			t.Delivery().Paused, t.Delivery().Draining = was.Paused, was.Draining
		}
	}
	spec := func(obj resource.Object) any { return reflect.ValueOf(obj).Elem().FieldByName("Spec").Interface() }
	if equality.Semantic.DeepEqual(spec(live), spec(obj)) && maps.Equal(live.GetLabels(), obj.GetLabels()) && maps.Equal(live.GetAnnotations(), annotations) {
		return nil, "", nil
	}
	obj.SetUID(live.GetUID())
	return obj, "updated", nil
}

func (f *Folder) packArchives(ctx context.Context, c *client.Client, pkg *resource.Package) error {
	for _, archive := range []*resource.Archive{&pkg.Spec.Source, &pkg.Spec.Deployment} {
		name, local := strings.CutPrefix(archive.URL, archiveScheme)
		if !local {
			continue
		}
		content, err := pack.Open(f.archives[name].matches, false)
		if err != nil {
			return err
		}
		*archive, err = c.Archive(ctx, content)
		if err = errors.Join(err, content.Close()); err != nil {
			return err
		}
		if content.Filename != "" {
			pkg.Annotations[resource.AnnotationFilename] = content.Filename
		}
	}
	return nil
}
