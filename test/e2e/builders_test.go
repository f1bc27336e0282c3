//go:build linux

package e2e

import (
	"strings"
	"testing"

	"github.com/kaon-faas/kaon/storage/resource"
)

// builders is a kubectl command that lists some kinds of an environment's builder.
func (v *view) builders(kinds, env string) string {
	return "get " + kinds + " --namespace " + v.prefix + "default --selector kaon.dev/role=builder,environmentName=" + env + " --output name"
}

func TestABuildThatWaitsGetsItsEnvironmentsNewBuilder(t *testing.T) {
	needCluster(t)
	k, g := start(t), newGate(t)
	apply := func(builder string) {
		k.view.ensure(k.view.prefix + "default")
		kubectl(t, "apply --filename - --namespace "+k.view.prefix+"default",
			"{apiVersion: fission.io/v1, kind: Environment, metadata: {name: sh}, spec: {version: 3, poolsize: 0, runtime: {image: fission/binary-env}, builder: {"+builder+"}}}")
	}
	apply("podspec: {containers: [], nodeSelector: {kind: no-such-node}}")
	k.do("env wait --name sh --for condition=Ready")
	k.do("pkg create --name p --env sh --no-wait --src " + gated(t, g, "p"))
	awaitKubectl(t, k.view.builders("pods", "sh"), "pod/builder-sh-")
	eventually(t, func() error {
		info := k.do("pkg info --name p")
		return unless(strings.Contains(info, "node affinity/selector"), "the log does not say what the build waits for: %s", info)
	})
	g.open()
	apply("")
	k.awaitBuild("p", resource.BuildSucceeded)
}

func TestABuilderStaysForAsLongAsABuildNeedsIt(t *testing.T) {
	needCluster(t)
	k, slow, quick := start(t), newGate(t), newGate(t)
	quick.open()
	k.do("env create --name other --image fission/binary-env --poolsize 0")
	k.do("pkg create --name quick --env other --src " + gated(t, quick, "quick"))
	// A built-in environment builds even if no object stands for it, so nothing but the build asks for this builder.
	k.do("env create --name binary --image kaon/binary-env --poolsize 0")
	k.do("pkg create --name slow --env binary --no-wait --src " + gated(t, slow, "slow"))
	slow.awaitNotes("slow")
	pod := kubectl(t, k.view.builders("pods", "binary"))
	k.do("env delete --name binary --force")
	k.do("env delete --name other --force")
	awaitKubectl(t, k.view.builders("deployments,pods", "other"), "")
	equal(t, "the builder in use, after a sweep", kubectl(t, k.view.builders("pods", "binary")), pod)
	slow.open()
	k.awaitBuild("slow", resource.BuildSucceeded)
	equal(t, "builds begun", slow.notes(), "slow")
	awaitKubectl(t, k.view.builders("deployments,pods", "binary"), "")
}
