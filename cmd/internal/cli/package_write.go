package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/google/uuid"
	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kaon-faas/kaon/router/controller/client"
	"github.com/kaon-faas/kaon/storage/resource"
)

type packages = noun[*resource.Package]

// newPackage returns a package for code that has yet to be read. owner starts its name, if that is not given.
func (a *app) newPackage(ctx context.Context, name, owner, env string, code *codeFlags) (*resource.Package, error) {
	id := uuid.NewString()
	pkg := &resource.Package{ObjectMeta: metav1.ObjectMeta{Namespace: a.namespace, Name: cmp.Or(name, owner[:min(len(owner), 63-len(id)-1)]+"-"+id)}}
	environments, err := a.environments(ctx)
	if err != nil {
		return nil, err
	}
	if pkg.Spec.Environment.Name = cmp.Or(env, code.environment(environments)); pkg.Spec.Environment.Name == "" {
		return nil, fmt.Errorf("the language of %s is not known from its name; give --env python, node, go, php or binary, or one from \"kaon env list\"", code.first())
	}
	return pkg, cmp.Or(valid(pkg), a.useEnvironment(ctx, pkg.Spec.Environment.Name, code))
}

func createPackage(n packages) *cobra.Command {
	var name, env string
	var f codeFlags
	cmd := command("create", "Create a package, and build it if it is source", func(ctx context.Context) error {
		if err := f.check(); err != nil {
			return err
		} else if !f.given() {
			return errors.New("give the package's code with --code, --src or --deploy")
		}
		pkg, err := n.newPackage(ctx, name, cmp.Or(f.name(), "package"), env, &f)
		if err != nil {
			return err
		} else if n.offline() {
			documents, err := f.describe(ctx, n.specDir, pkg)
			if err != nil {
				return err
			}
			return n.save(documents)
		}
		code, err := f.read(ctx, n.client())
		if err != nil {
			return err
		}
		code.putIn(pkg)
		if _, err = client.Create(ctx, n.client(), pkg); err != nil {
			return err
		}
		n.say("Package '%s' created", pkg.Name)
		return n.awaitPackage(ctx, pkg.Name)
	})
	cmd.Flags().StringVar(&name, "name", "", "the package's name (default: the code's, with a UUID)")
	cmd.Flags().StringVar(&env, "env", "", "its environment (default: what the code suggests)")
	f.register(cmd)
	n.specFlags(cmd)
	n.noWaitFlag(cmd)
	return cmd
}

// awaitPackage waits for a package's build and its functions. A failure is left standing, for "pkg info" and "pkg rebuild".
func (a *app) awaitPackage(ctx context.Context, name string) error {
	if err := a.awaitBuild(ctx, a.client(), a.key(name)); err != nil || a.noWait {
		return err
	}
	users, err := a.users(ctx, func(fn *resource.Function) bool { return fn.PackageKey().Name == name })
	for _, function := range users {
		err = errors.Join(err, a.client().WaitLoaded(ctx, a.key(function)))
	}
	return err
}

func updatePackage(n packages) *cobra.Command {
	var name, env string
	var f codeFlags
	var force bool
	var cmd *cobra.Command
	cmd = command("update", "Change a package; its functions serve the old code until the new is ready", func(ctx context.Context) error {
		if !anyGiven(cmd, "name", "force", "no-wait") {
			return nothingToUpdate(cmd)
		}
		pkg, err := client.Get[*resource.Package](ctx, n.client(), n.key(name))
		if err != nil {
			return err
		}
		users, err := n.users(ctx, func(fn *resource.Function) bool { return fn.PackageKey().Name == name })
		if len(users) > 1 && !force {
			return fmt.Errorf("package %q is used by %s; add --force to change the code of them all", name, strings.Join(users, ", "))
		} else if err = cmp.Or(err, f.check(), n.useEnvironment(ctx, cmp.Or(env, pkg.Spec.Environment.Name), &f)); err != nil {
			return err
		}
		code, err := f.read(ctx, n.client())
		if err == nil {
			_, err = client.Edit(ctx, n.client(), n.key(name), func(pkg *resource.Package) error {
				code.putIn(pkg)
				pkg.Spec.Environment.Name = cmp.Or(env, pkg.Spec.Environment.Name)
				return nil
			})
		}
		if err != nil {
			return err
		}
		n.say("Package '%s' updated", name)
		return n.awaitPackage(ctx, name)
	})
	n.name(cmd, &name)
	cmd.Flags().StringVar(&env, "env", "", "the environment that builds it")
	cmd.Flags().BoolVarP(&force, "force", "f", false, "change it even if several functions share it")
	f.register(cmd)
	n.noWaitFlag(cmd)
	return cmd
}

func rebuildPackage(n packages) *cobra.Command {
	var name string
	var force bool
	cmd := command("rebuild", "Build a package again after a failure", func(ctx context.Context) error {
		pkg, err := client.Get[*resource.Package](ctx, n.client(), n.key(name))
		if err != nil {
			return err
		} else if pkg.Status.BuildStatus != resource.BuildFailed && pkg.Spec.Source.HasContent() && !force {
			return fmt.Errorf("the build status of package %q is %s, not failed; add --force to build it again anyway", name, pkg.Status.BuildStatus)
		} else if err := n.client().Rebuild(ctx, n.key(name)); err != nil {
			return err
		}
		n.say("Package '%s' is being built again", name)
		return n.awaitPackage(ctx, name)
	})
	n.name(cmd, &name)
	cmd.Flags().BoolVarP(&force, "force", "f", false, "also after a success, to pick up newer dependencies or a new interpreter")
	n.noWaitFlag(cmd)
	return cmd
}
