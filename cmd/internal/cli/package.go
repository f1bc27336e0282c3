package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kaon-faas/kaon/router/controller/client"
	"github.com/kaon-faas/kaon/storage/resource"
)

func (a *app) packageCommand() *cobra.Command {
	n := noun[*resource.Package]{app: a, word: "Package", table: table[*resource.Package]{
		"NAME BUILD_STATUS ENV LASTUPDATEDAT READY NAMESPACE",
		func(pkg *resource.Package) []any {
			return []any{pkg.Name, pkg.Status.BuildStatus, pkg.Spec.Environment.Name, pkg.Status.LastUpdateTimestamp.Format(time.RFC822), ready(pkg), pkg.Namespace}
		},
	}}
	var orphan, force bool
	var buildStatus string
	filter := func(ctx context.Context, packages []*resource.Package) ([]*resource.Package, error) {
		used := map[resource.Key]bool{}
		if orphan {
			functions, err := client.All[*resource.Function](ctx, a.client(), "")
			if err != nil {
				return nil, err
			}
			for _, fn := range functions {
				used[fn.PackageKey()] = true
			}
		}
		return slices.DeleteFunc(packages, func(pkg *resource.Package) bool {
			return used[resource.KeyOf(pkg)] || buildStatus != "" && pkg.Status.BuildStatus != buildStatus
		}), nil
	}
	list := n.list(filter)
	list.Flags().BoolVar(&orphan, "orphan", false, "list only those that no function uses")
	list.Flags().StringVar(&buildStatus, "status", "", "list only those with this build status")

	remove := n.remove(func(ctx context.Context, name string) (chosen []string, _ error) {
		if orphan && name == "" {
			packages, err := client.All[*resource.Package](ctx, a.client(), a.namespace)
			if err == nil {
				packages, err = filter(ctx, packages)
			}
			for _, pkg := range packages {
				chosen = append(chosen, pkg.Name)
			}
			return chosen, err
		}
		users, err := a.users(ctx, func(fn *resource.Function) bool { return fn.PackageKey().Name == name })
		if len(users) > 0 && !force {
			return nil, fmt.Errorf("package %q is used by %s; delete those functions first, or add --force", name, strings.Join(users, ", "))
		}
		return []string{name}, err
	})
	remove.Flags().BoolVar(&orphan, "orphan", false, "delete all that no function uses")
	remove.Flags().BoolVarP(&force, "force", "f", false, "delete it even if functions use it")
	return group("package", "List and delete the packages that hold functions' code", []string{"pkg"}, list, remove, n.wait())
}
