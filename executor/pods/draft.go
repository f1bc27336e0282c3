package pods

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A draft is a pod's spec that is built up in layers. Its first container is the main one.
type draft struct {
	spec corev1.PodSpec
	// main is that container's name, and alias another by which a layer may call it.
	main, alias string
	// from are the objects whose labels and annotations the pod gets.
	from []metav1.Object
	err  error
}

// add lays a spec over the draft. A container with no image means the main one, unless it is named as one that is there.
func (d *draft) add(layer corev1.PodSpec) {
	layer.Containers = slices.Clone(layer.Containers)
	for i := range layer.Containers {
		c := &layer.Containers[i]
		known := c.Name == fetcherName || slices.ContainsFunc(d.spec.Containers, func(other corev1.Container) bool { return other.Name == c.Name })
		if c.Name == "" || c.Name == d.alias || c.Image == "" && !known {
			c.Name = d.main
		}
	}
	var under, over any
	convert(d.spec, &under)
	convert(layer, &over)
	d.spec = corev1.PodSpec{}
	convert(merge("", under, over), &d.spec)
}

func (d *draft) addMain(c corev1.Container) {
	c.Name = ""
	d.add(corev1.PodSpec{Containers: []corev1.Container{c}})
}

// addUsers adds what a user asked for, but nothing that would reach beyond the pod.
func (d *draft) addUsers(pod *corev1.PodSpec, main *corev1.Container, pullSecret string) {
	layer := *cmp.Or(pod, new(corev1.PodSpec))
	main = cmp.Or(main, new(corev1.Container))
	refuse := func(asked bool, what string) {
		if asked {
			d.err = cmp.Or(d.err, fmt.Errorf("its pod may not have %s; only the operator can give pods that, in the chart's functionPod", what))
		}
	}
	refuse(layer.HostNetwork || layer.HostPID || layer.HostIPC, "the host's namespaces")
	refuse(layer.ServiceAccountName+layer.DeprecatedServiceAccount != "", "another service account")
	refuse(slices.ContainsFunc(layer.Volumes, func(v corev1.Volume) bool { return v.HostPath != nil }), "a hostPath volume")
	for _, c := range slices.Concat(layer.InitContainers, layer.Containers, []corev1.Container{*main}) {
		s := cmp.Or(c.SecurityContext, new(corev1.SecurityContext))
		refuse(s.Privileged != nil && *s.Privileged || s.Capabilities != nil && slices.ContainsFunc(s.Capabilities.Add, func(c corev1.Capability) bool { return c != "NET_BIND_SERVICE" }), "privileges or added capabilities")
		refuse(slices.ContainsFunc(c.Ports, func(p corev1.ContainerPort) bool { return p.HostPort != 0 }), "a hostPort")
	}
	if pullSecret != "" {
		layer.ImagePullSecrets = append(slices.Clip(layer.ImagePullSecrets), corev1.LocalObjectReference{Name: pullSecret})
	}
	d.add(layer)
	d.addMain(*main)
}

func convert(from, to any) {
	text, _ := json.Marshal(from) // these are Kubernetes's own types, or what was made of them
	_ = json.Unmarshal(text, to)
}

// mergeKeys are the fields by which the items of lists are matched. Lists of other objects are joined, and those of words replaced.
var mergeKeys = map[string]string{"containers": "name", "initContainers": "name", "volumes": "name", "env": "name", "imagePullSecrets": "name", "volumeMounts": "mountPath"}

func merge(field string, under, over any) any {
	switch over := over.(type) {
	case nil:
		return under
	case object:
		merged, _ := under.(object)
		if merged == nil || field == "env" || field == "volumes" || field == "preStop" { // of which half of each would be neither
			return over
		}
		for key, value := range over {
			merged[key] = merge(key, merged[key], value)
		}
		return merged
	case []any:
		merged, _ := under.([]any)
		for _, item := range over {
			fields, isObject := item.(object)
			if !isObject {
				return over
			}
			key := mergeKeys[field]
			if i := slices.IndexFunc(merged, func(old any) bool { return key != "" && old.(object)[key] == fields[key] }); i >= 0 {
				merged[i] = merge(field, merged[i], item)
			} else {
				merged = append(merged, item)
			}
		}
		return merged
	}
	return over
}
