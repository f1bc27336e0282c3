package cli

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/spf13/pflag"

	"github.com/kaon-faas/kaon/storage/resource"
)

type routeFlags struct {
	name, url, prefix, host string
	keepPrefix              bool
	methods, functions      []string
	weights                 []int
	mode                    string
	delivery                deliveryFlags

	createIngress           bool
	ingressRule, ingressTLS string
	ingressAnnotations      []string
}

// registerPath adds the flags that "fn create" has too.
func (f *routeFlags) registerPath(flags *pflag.FlagSet) {
	flags.StringVar(&f.url, "url", "", "a whole path to route, such as /items/{id}")
	flags.StringVar(&f.prefix, "prefix", "", "the start of the paths to route, such as /api")
	flags.StringArrayVar(&f.methods, "method", []string{http.MethodGet}, "an HTTP method to route; repeatable")
}

func (f *routeFlags) register(flags *pflag.FlagSet) {
	f.registerPath(flags)
	flags.StringArrayVar(&f.functions, "function", nil, "the function to call; repeatable, with a --weight for each")
	flags.IntSliceVar(&f.weights, "weight", nil, "a function's share of the calls, in percent; repeatable")
	flags.BoolVar(&f.keepPrefix, "keepprefix", false, "let the function see the prefix in its path")
	flags.StringVar(&f.host, "host", "", "route only requests for this host, port included")
	flags.StringVar(&f.mode, "invocation-mode", "", "async stores every call and answers 202 at once; sync undoes that. The retry and topic flags are for such calls")
	f.delivery.register(flags)
	flags.BoolVar(&f.createIngress, "createingress", false, "no effect without Kubernetes")
	flags.StringVar(&f.ingressRule, "ingressrule", "", "HOST=PATH; no effect without Kubernetes")
	flags.StringArrayVar(&f.ingressAnnotations, "ingressannotation", nil, "KEY=VALUE; no effect without Kubernetes")
	flags.StringVar(&f.ingressTLS, "ingresstls", "", "no effect without Kubernetes")
	unsupported(flags, "there is no Kubernetes to make a route in", "route-provider", "route-host", "route-path", "route-annotation", "route-tls", "gateway")
	unsupported(flags, whyAbsent, "function-alias", "function-version")
}

func (f *routeFlags) apply(e edits, s *resource.HTTPTriggerSpec) (err error) {
	slashed := func(path string) string {
		if path == "" {
			return ""
		}
		return "/" + strings.TrimPrefix(path, "/")
	}
	if e.given("url", "prefix") {
		s.RelativeURL, s.Prefix = slashed(f.url), slashed(f.prefix)
	}
	if e.has("method") {
		s.Methods, s.Method = nil, ""
		for _, method := range f.methods {
			s.Methods = append(s.Methods, strings.ToUpper(method))
		}
	}
	set(e, "keepprefix", &s.KeepPrefix, f.keepPrefix)
	set(e, "host", &s.Host, f.host)
	if set(e, "invocation-mode", &s.InvocationMode, f.mode); s.InvocationMode == "sync" {
		s.InvocationMode = ""
	}
	f.delivery.apply(e, &s.Delivery)
	if len(f.functions)+len(f.weights) > 0 {
		if s.FunctionRef, err = f.functionRef(); err != nil {
			return err
		}
	}

	set(e, "createingress", &s.CreateIngress, f.createIngress)
	set(e, "ingresstls", &s.IngressConfig.TLS, f.ingressTLS)
	if e.given("ingressrule") {
		s.IngressConfig.Host, s.IngressConfig.Path, _ = strings.Cut(f.ingressRule, "=")
	}
	if e.given("ingressannotation") {
		s.IngressConfig.Annotations, err = pairs("ingressannotation", f.ingressAnnotations)
	}
	return err
}

func (f *routeFlags) functionRef() (ref resource.FunctionRef, _ error) {
	if len(f.functions) == 1 && len(f.weights) == 0 {
		return resource.FunctionRef{Type: resource.RefByName, Name: f.functions[0]}, nil
	}
	if len(f.weights) != len(f.functions) {
		return ref, errors.New("give one --weight for each --function")
	}
	ref = resource.FunctionRef{Type: resource.RefByWeights, Weights: map[string]int{}}
	total := 0
	for i, name := range f.functions {
		ref.Weights[name] += f.weights[i]
		total += f.weights[i]
	}
	if total != 100 {
		return ref, fmt.Errorf("the weights must add up to 100, not %d", total)
	}
	return ref, nil
}
