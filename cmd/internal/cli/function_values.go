package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"

	"github.com/kaon-faas/kaon/storage/resource"
)

// useFlags give a function secrets and config maps. Each flag replaces what it set before, and "" alone removes that.
type useFlags struct{ secrets, configMaps, secretVariables, configVariables []string }

func (f *useFlags) register(flags *pflag.FlagSet) {
	flags.StringArrayVar(&f.secrets, "secret", nil, "a secret, whose keys become files in $KAON_SECRETS_DIR/NAMESPACE/NAME; repeatable")
	flags.StringArrayVar(&f.configMaps, "configmap", nil, "a config map, whose keys become files in $KAON_CONFIGS_DIR/NAMESPACE/NAME; repeatable")
	flags.StringArrayVar(&f.secretVariables, "env-from-secret", nil, "variables from a secret, as NAME, NAME/KEY or NAME/KEY:VARIABLE; repeatable")
	flags.StringArrayVar(&f.configVariables, "env-from-configmap", nil, "variables from a config map, in the same forms; repeatable")
}

func (f *useFlags) apply(e edits, fn *resource.Function) error {
	refs := func(names []string) (list []resource.MountRef) {
		for _, name := range names {
			if name != "" {
				list = append(list, resource.MountRef{Namespace: fn.Namespace, Name: name})
			}
		}
		return list
	}
	set(e, "secret", &fn.Spec.Secrets, refs(f.secrets))
	set(e, "configmap", &fn.Spec.ConfigMaps, refs(f.configMaps))
	return cmp.Or(variablesFrom(e, resource.KindSecret, f.secretVariables, &fn.Spec), variablesFrom(e, resource.KindConfigMap, f.configVariables, &fn.Spec))
}

func variablesFrom(e edits, kind resource.Kind, texts []string, s *resource.FunctionSpec) error {
	flag, secret := "env-from-"+kind.Singular(), kind == resource.KindSecret
	if !e.given(flag) {
		return nil
	}
	s.EnvFrom = slices.DeleteFunc(s.EnvFrom, func(from corev1.EnvFromSource) bool { return (from.SecretRef != nil) == secret })
	s.Env = slices.DeleteFunc(s.Env, func(v corev1.EnvVar) bool {
		return v.ValueFrom != nil && (secret && v.ValueFrom.SecretKeyRef != nil || !secret && v.ValueFrom.ConfigMapKeyRef != nil)
	})
	for _, text := range texts {
		name, rest, one := strings.Cut(text, "/")
		key, variable, _ := strings.Cut(rest, ":")
		ref := corev1.LocalObjectReference{Name: name}
		switch {
		case text == "":
		case !resource.ValidName(name) || one && key == "":
			return fmt.Errorf("--%s takes NAME, NAME/KEY or NAME/KEY:VARIABLE, not %q", flag, text)
		case !one && secret:
			s.EnvFrom = append(s.EnvFrom, corev1.EnvFromSource{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: ref}})
		case !one:
			s.EnvFrom = append(s.EnvFrom, corev1.EnvFromSource{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: ref}})
		default:
			v := corev1.EnvVar{Name: cmp.Or(variable, key), ValueFrom: &corev1.EnvVarSource{ConfigMapKeyRef: &corev1.ConfigMapKeySelector{LocalObjectReference: ref, Key: key}}}
			if secret {
				v.ValueFrom = &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: ref, Key: key}}
			}
			s.Env = append(slices.DeleteFunc(s.Env, func(old corev1.EnvVar) bool { return old.Name == v.Name }), v)
		}
	}
	return nil
}
