package crd

import (
	"context"
	"maps"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kaon-faas/kaon/storage/kube"
	"github.com/kaon-faas/kaon/storage/resource"
)

// annotationCreated has the time at which Kaon made a route. The older of two routes wins, and Kubernetes counts only
// whole seconds. The store's users never see it, but only a finer creationTimestamp.
const annotationCreated = "kaon.dev/created"

// stampAge annotates a route that is about to be created, or else replaced.
func (s *Store) stampAge(ctx context.Context, route resource.Object, isNew bool) error {
	created := time.Now().UTC().Format(time.RFC3339Nano)
	if !isNew {
		var stored kube.Item
		if err := s.client.Get(ctx, kindOf(route.ResourceKind()).Path(route.GetNamespace(), route.GetName()), &stored); err != nil {
			return err
		} else if created = stored.Annotations[annotationCreated]; created == "" {
			return nil
		}
	}
	annotations := map[string]string{}
	maps.Copy(annotations, route.GetAnnotations())
	annotations[annotationCreated] = created
	route.SetAnnotations(annotations)
	return nil
}

// refineAge takes the annotation off. The second stays Kubernetes's, since clocks differ and manifests are copied.
func refineAge(obj resource.Object) {
	annotations, second := obj.GetAnnotations(), obj.GetCreationTimestamp().Time
	if created, err := time.Parse(time.RFC3339Nano, annotations[annotationCreated]); err == nil {
		obj.SetCreationTimestamp(metav1.NewTime(second.Add(min(max(created.Sub(second), 0), time.Second-1))))
	}
	delete(annotations, annotationCreated)
}
