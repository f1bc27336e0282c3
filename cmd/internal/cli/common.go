package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/kaon-faas/kaon/router/controller/client"
	"github.com/kaon-faas/kaon/storage/resource"
)

// noun is a kind of resource as the command line shows it. It makes the commands that all kinds have.
type noun[T resource.Object] struct {
	*app
	// word is what Fission's messages call the kind.
	word  string
	table table[T]
	// fate, if set, is asked just before a delete, and says what that does to stored events.
	fate func(ctx context.Context, name string) []string
}

func (n noun[T]) kind() resource.Kind { return (*new(T)).ResourceKind() }

// name adds the required --name of an existing object.
func (n noun[T]) name(cmd *cobra.Command, name *string) {
	n.optionalName(cmd, name)
	required(cmd, "name")
}

func (n noun[T]) optionalName(cmd *cobra.Command, name *string) {
	cmd.Flags().StringVar(name, "name", "", "the "+strings.ToLower(n.word)+"'s name")
	complete(cmd, "name", names[T](n.app))
}

// list makes "list". keep, if set, filters.
func (n noun[T]) list(keep func(context.Context, []T) ([]T, error)) *cobra.Command {
	var all bool
	var format outputFormat
	cmd := command("list", "List "+strings.ToLower(n.word)+"s", func(ctx context.Context) error {
		namespace := n.namespace
		if all {
			namespace = ""
		}
		items, err := client.All[T](ctx, n.client(), namespace)
		if err == nil && keep != nil {
			items, err = keep(ctx, items)
		}
		if err != nil {
			return err
		}
		return n.table.print(n.app, format, items)
	})
	cmd.Flags().BoolVarP(&all, "all-namespaces", "A", false, "list every namespace")
	format.register(cmd)
	return cmd
}

// show makes a command that prints one object: as JSON or YAML if asked, and otherwise through plain.
func (n noun[T]) show(use, short string, plain func(context.Context, outputFormat, T) error) *cobra.Command {
	var name string
	var format outputFormat
	cmd := command(use, short, func(ctx context.Context) error {
		obj, err := client.Get[T](ctx, n.client(), n.key(name))
		switch {
		case err != nil:
			return err
		case format.structured():
			return n.encode(format, obj)
		case plain != nil:
			return plain(ctx, format, obj)
		}
		return n.table.print(n.app, format, []T{obj})
	})
	n.name(cmd, &name)
	format.register(cmd)
	return cmd
}

// remove makes "delete". choose is given --name, and returns the names to delete or why not.
func (n noun[T]) remove(choose func(ctx context.Context, name string) ([]string, error)) *cobra.Command {
	var name string
	var ignoreMissing bool
	cmd := command("delete", "Delete one "+strings.ToLower(n.word), func(ctx context.Context) (err error) {
		chosen := []string{name}
		if choose != nil {
			if chosen, err = choose(ctx, name); err != nil {
				return err
			}
		}
		for _, name := range chosen {
			if name == "" {
				return errors.New("--name is required")
			}
			var fate []string
			if n.fate != nil {
				asking, cancel := context.WithTimeout(ctx, 5*time.Second)
				fate = n.fate(asking, name)
				cancel()
			}
			if err := n.client().Delete(ctx, n.kind(), n.key(name)); err == nil {
				n.say("%s", strings.Join(slices.Insert(fate, 0, fmt.Sprintf("%s '%s' deleted", n.word, name)), "\n"))
			} else if !ignoreMissing || !client.Is(err, client.ReasonNotFound) {
				return err
			}
		}
		return nil
	})
	n.optionalName(cmd, &name)
	cmd.Flags().BoolVar(&ignoreMissing, "ignorenotfound", false, "succeed if it does not exist")
	return cmd
}

func (n noun[T]) wait() *cobra.Command {
	var name, until string
	var timeout time.Duration
	cmd := command("wait", "Wait for one "+strings.ToLower(n.word)+" to reach a condition", func(ctx context.Context) error {
		condition, ok := strings.CutPrefix(until, "condition=")
		if !ok || condition == "" {
			return fmt.Errorf("--for takes condition=Ready or condition=Ready=False, not %q", until)
		}
		condition, wanted, _ := strings.Cut(condition, "=")
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		reached, last := errors.New("reached"), "it does not exist"
		err := client.Watch(ctx, n.client(), n.namespace, func(event client.Event[T]) error {
			if event.Type == client.Synced || event.Type == client.Deleted || event.Object.GetName() != name {
				return nil
			}
			last = "its status is " + status(event.Object)
			c := meta.FindStatusCondition(event.Object.Conditions(), condition)
			if c != nil && c.ObservedGeneration == event.Object.GetGeneration() && strings.EqualFold(string(c.Status), cmp.Or(wanted, "True")) {
				return reached
			}
			return nil
		})
		if errors.Is(err, context.DeadlineExceeded) {
			return fmt.Errorf("%s %q did not reach %s within %v: %s", n.kind().Singular(), name, until, timeout, last)
		} else if !errors.Is(err, reached) {
			return err
		}
		n.say("%s '%s' condition met", n.word, name)
		return nil
	})
	n.name(cmd, &name)
	cmd.Flags().StringVar(&until, "for", "", "condition=Ready, or condition=Ready=False")
	cmd.Flags().DurationVar(&timeout, "timeout", time.Minute, "how long to wait")
	required(cmd, "for")
	return cmd
}

var instanceTable = table[client.Instance]{"NAME NAMESPACE READY STATUS EXECUTORTYPE FUNCTION INFLIGHT CALLS AGE", func(in client.Instance) []any {
	return []any{in.Name, in.Namespace, "1/1", in.State, cmp.Or(in.ExecutorType, resource.ExecutorPool), cmp.Or(in.Function, "-"), in.InFlight, in.Calls, age(in.Since)}
}}

func (n noun[T]) pods() *cobra.Command {
	var name, executor string
	var format outputFormat
	cmd := command("pods", "List the instances of one "+n.word, func(ctx context.Context) error {
		instances, err := n.client().Instances(ctx, n.kind(), n.key(name))
		if err != nil {
			return err
		}
		return instanceTable.print(n.app, format, slices.DeleteFunc(instances, func(in client.Instance) bool {
			return executor != "" && cmp.Or(in.ExecutorType, resource.ExecutorPool) != executor
		}))
	}, "pod", "po")
	n.name(cmd, &name)
	if n.kind() == resource.KindEnvironment {
		cmd.Flags().StringVar(&executor, "executortype", "", "list only those of poolmgr or of newdeploy")
	}
	format.register(cmd)
	return cmd
}

// users returns the names of the namespace's functions for which uses is true.
func (a *app) users(ctx context.Context, uses func(*resource.Function) bool) (found []string, _ error) {
	functions, err := client.All[*resource.Function](ctx, a.client(), a.namespace)
	for _, fn := range functions {
		if uses(fn) {
			found = append(found, fn.Name)
		}
	}
	return found, err
}

// names completes a flag with the names of a kind's objects.
func names[T resource.Object](a *app) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) (found []string, _ cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), 2*time.Second)
		defer cancel()
		objects, _ := client.All[T](ctx, a.client(), a.namespace) // with no server there is nothing to offer
		for _, obj := range objects {
			found = append(found, obj.GetName())
		}
		return found, cobra.ShellCompDirectiveNoFileComp
	}
}

func choices(values ...string) cobra.CompletionFunc {
	return cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)
}

func complete(cmd *cobra.Command, flag string, with cobra.CompletionFunc) {
	_ = cmd.RegisterFlagCompletionFunc(flag, with) // fails only for a flag that the command lacks, which then needs none
}

// finish adds what follows from a flag's name to every command.
func (a *app) finish(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if others := aliases[flag.Name]; len(others) > 0 {
			flag.Usage += " (also --" + strings.Join(others, ", --") + ")"
		}
	})
	complete(cmd, "env", names[*resource.Environment](a))
	complete(cmd, "function", names[*resource.Function](a))
	complete(cmd, "pkgname", names[*resource.Package](a))
	complete(cmd, "secret", names[*resource.Secret](a))
	complete(cmd, "configmap", names[*resource.ConfigMap](a))
	if output := cmd.Flags().Lookup("output"); output != nil && output.Value.Type() == "format" {
		complete(cmd, "output", choices(outputFormats...))
	}
	complete(cmd, "executortype", choices(resource.ExecutorPool, resource.ExecutorNewDeploy))
	complete(cmd, "sync", choices("always", "interval"))
	for _, sub := range cmd.Commands() {
		a.finish(sub)
	}
}
