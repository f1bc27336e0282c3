package cli

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	quantity "k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// aliases lists Fission's other spellings of each flag.
var aliases = map[string][]string{
	"namespace":             {"fnNamespace", "fns", "envNamespace", "envns", "pkgNamespace", "pkgns", "triggerNamespace", "triggerns", "canaryNamespace", "canaryns"},
	"graceperiod":           {"period"},
	"sourcearchive":         {"source", "src", "source-files", "source-package"},
	"deployarchive":         {"deploy", "deployment-package"},
	"pkgname":               {"pkg"},
	"entrypoint":            {"entry"},
	"fntimeout":             {"ft"},
	"specializationtimeout": {"st"},
	"concurrency":           {"con"},
	"requestsperpod":        {"rpp"},
	"newfunction":           {"newfn"},
	"oldfunction":           {"oldfn"},
	"increment-step":        {"step"},
	"increment-interval":    {"interval", "internal"},
	"failure-threshold":     {"threshold"},
	"onceonly":              {"yolo"},
}

// resolveAlias leaves alone a name that is not short for anything in this command, such as --source of "topic publish".
func resolveAlias(flags *pflag.FlagSet, name string) pflag.NormalizedName {
	for flag, others := range aliases {
		if slices.Contains(others, name) && flags.Lookup(flag) != nil {
			return pflag.NormalizedName(flag)
		}
	}
	return pflag.NormalizedName(name)
}

// Marks on flags.
const (
	markUnsupported = "kaon-unsupported"
	markIdle        = "kaon-idle"
	markRequired    = "kaon-required"
)

// unsupported accepts flags of Fission's only to say why they cannot be used. A
// name that ends in "!" takes no value.
func unsupported(flags *pflag.FlagSet, why string, names ...string) {
	for _, name := range names {
		if name, isSwitch := strings.CutSuffix(name, "!"); isSwitch {
			flags.Bool(name, false, "")
		} else {
			flags.StringArray(name, nil, "")
		}
		markUnsupportedFlag(flags.Lookup(strings.TrimSuffix(name, "!")), why)
	}
}

func markUnsupportedFlag(flag *pflag.Flag, why string) {
	flag.Hidden, flag.Annotations = true, map[string][]string{markUnsupported: {why}}
}

// idle accepts a flag of Fission's that changes nothing here, and says so unless it has the given value.
func idle(flags *pflag.FlagSet, name, value, why string) {
	flags.String(name, value, "no effect: "+why)
	flags.Lookup(name).Annotations = map[string][]string{markIdle: {why}}
}

const whyAbsent = "Kaon does not have this feature"

func required(cmd *cobra.Command, names ...string) {
	for _, name := range names {
		flag := cmd.Flags().Lookup(name)
		flag.Usage, flag.Annotations = flag.Usage+" (required)", map[string][]string{markRequired: nil}
	}
}

func (a *app) checkFlags(cmd *cobra.Command) (err error) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if why, marked := flag.Annotations[markIdle]; marked && flag.Value.String() != flag.DefValue {
			a.warn(fmt.Sprintf("--%s has no effect: %s", flag.Name, why[0]))
		}
		if why, marked := flag.Annotations[markUnsupported]; marked && flag.Changed && err == nil {
			err = fmt.Errorf("--%s is not supported: %s", flag.Name, why[0])
		}
		if _, marked := flag.Annotations[markRequired]; marked && (!flag.Changed || flag.Value.String() == "") && err == nil {
			err = fmt.Errorf("--%s is required; see \"%s --help\"", flag.Name, cmd.CommandPath())
		}
	})
	return err
}

// edits applies flags to an object. On a new object every flag applies, with
// its default; on an existing one, only those that were given.
type edits struct {
	flags *pflag.FlagSet
	isNew bool
}

func (e edits) has(flag string) bool { return e.isNew || e.flags.Changed(flag) }

func (e edits) given(flags ...string) bool { return slices.ContainsFunc(flags, e.flags.Changed) }

func set[T any](e edits, flag string, field *T, value T) {
	if e.has(flag) {
		*field = value
	}
}

// anyGiven reports whether the command was given any flag of its own but these.
func anyGiven(cmd *cobra.Command, except ...string) (given bool) {
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) { given = given || flag.Changed && !slices.Contains(except, flag.Name) })
	return given
}

func nothingToUpdate(cmd *cobra.Command) error {
	return fmt.Errorf("nothing to update; see \"%s --help\" for what can change", cmd.CommandPath())
}

// pairs reads KEY=VALUE texts. A later key wins.
func pairs(flag string, texts []string) (map[string]string, error) {
	found := map[string]string{}
	for _, text := range texts {
		key, value, ok := strings.Cut(text, "=")
		if !ok || key == "" {
			return nil, fmt.Errorf("--%s takes KEY=VALUE, not %q", flag, text)
		}
		found[key] = value
	}
	return found, nil
}

// mergeVariables sets the variables given as KEY=VALUE, and keeps the others.
func mergeVariables(flag string, variables *[]corev1.EnvVar, texts []string) error {
	given, err := pairs(flag, texts)
	for _, name := range slices.Sorted(maps.Keys(given)) {
		v := corev1.EnvVar{Name: name, Value: given[name]}
		if i := slices.IndexFunc(*variables, func(old corev1.EnvVar) bool { return old.Name == name }); i >= 0 {
			(*variables)[i] = v
		} else {
			*variables = append(*variables, v)
		}
	}
	return err
}

type metaFlags struct {
	labels      string
	annotations []string
}

func (m *metaFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&m.labels, "labels", "", "labels, as a=b,c=d")
	flags.StringArrayVar(&m.annotations, "annotation", nil, "an annotation, as KEY=VALUE; repeatable")
}

func (m *metaFlags) apply(obj metav1.Object) error {
	meta := &metav1.ObjectMeta{Labels: obj.GetLabels(), Annotations: obj.GetAnnotations()}
	labels, labelsErr := pairs("labels", strings.FieldsFunc(m.labels, func(r rune) bool { return r == ',' }))
	annotations, annotationsErr := pairs("annotation", m.annotations)
	for key, value := range labels {
		metav1.SetMetaDataLabel(meta, strings.TrimSpace(key), strings.TrimSpace(value))
	}
	for key, value := range annotations {
		metav1.SetMetaDataAnnotation(meta, key, value)
	}
	obj.SetLabels(meta.Labels)
	obj.SetAnnotations(meta.Annotations)
	return errors.Join(labelsErr, annotationsErr)
}

type resourceFlags struct{ minCPU, maxCPU, minMemory, maxMemory uint32 }

func (r *resourceFlags) register(flags *pflag.FlagSet) {
	flags.Uint32Var(&r.minCPU, "mincpu", 0, "CPU to request, in millicores; for pods only")
	flags.Uint32Var(&r.maxCPU, "maxcpu", 0, "CPU limit, in millicores; for pods only")
	flags.Uint32Var(&r.minMemory, "minmemory", 0, "memory to request, in MiB; for pods only")
	flags.Uint32Var(&r.maxMemory, "maxmemory", 0, "memory limit, in MiB")
}

func (r *resourceFlags) apply(e edits, to *corev1.ResourceRequirements) error {
	put := func(flag string, list *corev1.ResourceList, name corev1.ResourceName, amount uint32, unit string) {
		if !e.given(flag) {
			return
		} else if *list == nil {
			*list = corev1.ResourceList{}
		}
		if (*list)[name] = quantity.MustParse(fmt.Sprint(amount, unit)); amount == 0 {
			delete(*list, name)
		}
	}
	put("mincpu", &to.Requests, corev1.ResourceCPU, r.minCPU, "m")
	put("maxcpu", &to.Limits, corev1.ResourceCPU, r.maxCPU, "m")
	put("minmemory", &to.Requests, corev1.ResourceMemory, r.minMemory, "Mi")
	put("maxmemory", &to.Limits, corev1.ResourceMemory, r.maxMemory, "Mi")
	for name, limit := range to.Limits {
		if request := to.Requests[name]; request.Cmp(limit) > 0 {
			return fmt.Errorf("--min%s (%s) must not be above --max%[1]s (%[3]s)", name, &request, &limit)
		}
	}
	return nil
}

func resourceColumns(r *corev1.ResourceRequirements) []any {
	return []any{r.Requests.Cpu(), r.Limits.Cpu(), r.Requests.Memory(), r.Limits.Memory()}
}

// size is a flag's value in bytes, written as 512KiB or 2GB.
type size int64

func (s *size) Type() string { return "size" }

func (s *size) String() string {
	if *s == 0 {
		return "0"
	}
	return strings.NewReplacer(".0 ", "", " ", "").Replace(humanize.IBytes(uint64(*s)))
}

func (s *size) Set(text string) error {
	n, err := humanize.ParseBytes(text)
	if err != nil || n == 0 || n > 1<<60 {
		return errors.New("it must be a size above zero, such as 512KiB or 2GiB")
	}
	*s = size(n)
	return nil
}

// positive is a flag's value that must be 1 or more.
type positive int

func (p *positive) Type() string   { return "int" }
func (p *positive) String() string { return strconv.Itoa(int(*p)) }

func (p *positive) Set(text string) error {
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil || n < 1 {
		return errors.New("it must be a whole number above zero")
	}
	*p = positive(n)
	return nil
}
