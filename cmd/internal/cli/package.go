package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kaon-faas/kaon/logging"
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
		if statuses := strings.Fields("none pending running succeeded failed"); buildStatus != "" && !slices.Contains(statuses, buildStatus) {
			return nil, fmt.Errorf("--status must be one of %s, not %q", strings.Join(statuses, ", "), buildStatus)
		}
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
	return group("package", "Create, build and inspect the packages that hold functions' code", []string{"pkg"},
		createPackage(n), updatePackage(n), list, n.show("info", "Show a package's status and build log", a.describePackage), rebuildPackage(n),
		getArchive(n, "getsrc", "Fetch a package's source", func(pkg *resource.Package) (resource.Archive, string) {
			return pkg.Spec.Source, "it was given ready to run"
		}),
		getArchive(n, "getdeploy", "Fetch what a package runs", (*resource.Package).Runnable), remove, n.wait())
}

func (a *app) describePackage(_ context.Context, _ outputFormat, pkg *resource.Package) error {
	a.field("Name", "%s", pkg.Name)
	a.field("Environment", "%s", pkg.Spec.Environment.Name)
	a.field("Status", "%s", cmp.Or(pkg.Status.BuildStatus, resource.BuildPending))
	archive, why := pkg.Runnable()
	a.field("Deployment", "%s", cmp.Or(archive.URL, why, "inline"))
	a.say("Build Logs:")
	for line := range strings.Lines(pkg.Status.BuildLog) {
		a.say("%s", logging.Printable(strings.TrimRight(line, "\r\n")))
	}
	return nil
}

func getArchive(n packages, use, short string, pick func(*resource.Package) (_ resource.Archive, whyNone string)) *cobra.Command {
	var name, file string
	cmd := command(use, short, func(ctx context.Context) error {
		pkg, err := client.Get[*resource.Package](ctx, n.client(), n.key(name))
		if err != nil {
			return err
		}
		archive, why := pick(pkg)
		if !archive.HasContent() {
			return fmt.Errorf("package %q has no such archive: %s", name, why)
		}
		return n.writeArchive(ctx, archive, file)
	})
	n.name(cmd, &name)
	cmd.Flags().StringVarP(&file, "output", "o", "", "the file to write (default: standard output)")
	return cmd
}
