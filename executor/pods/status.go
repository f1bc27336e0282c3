package pods

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kaon-faas/kaon/logging"
)

// statuses are those of the runtime and the fetcher. Users' own sidecars may do as they like.
func (p *pod) statuses() []corev1.ContainerStatus {
	return slices.DeleteFunc(slices.Clone(p.object.Status.ContainerStatuses), func(s corev1.ContainerStatus) bool {
		return s.Name != p.container() && s.Name != fetcherName
	})
}

func (p *pod) restartCount() (n int32) {
	for _, s := range p.statuses() {
		n += s.RestartCount
	}
	return n
}

// free reports whether the pod may yet be given out.
func (p *pod) free() bool {
	return !p.taken && p.grace == 0 && p.object.DeletionTimestamp == nil && !p.finished()
}

func (p *pod) finished() bool {
	return p.object.Status.Phase == corev1.PodFailed || p.object.Status.Phase == corev1.PodSucceeded
}

func (p *pod) runs() bool {
	statuses := p.statuses()
	return p.free() && p.object.Status.PodIP != "" && len(statuses) > 0 && !slices.ContainsFunc(statuses, func(s corev1.ContainerStatus) bool { return s.State.Running == nil })
}

// lasting are the reasons for a container's waiting that only the user can remove.
var lasting = []string{"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "CreateContainerConfigError", "CreateContainerError"}

// trouble says why a pod does not run, and whether waiting is of no use.
func (p *pod) trouble() (why string, isLasting bool) {
	for _, s := range slices.Concat(p.object.Status.InitContainerStatuses, p.statuses()) {
		if w := s.State.Waiting; w != nil && slices.Contains(lasting, w.Reason) {
			return fmt.Sprintf("the container of image %s cannot start (%s): %s", s.Image, w.Reason, w.Message), true
		}
	}
	if exit := p.lastExit(); exit != nil {
		return "the runtime exited as it started " + exit.Error(), true
	} else if p.finished() {
		return fmt.Sprintf("pod %s failed: %s", p.key.Name, p.object.Status.Message), true
	}
	for _, c := range p.object.Status.Conditions {
		if c.Status != corev1.ConditionTrue && c.Message != "" {
			why = fmt.Sprintf("pod %s: %s", p.key.Name, c.Message)
		}
	}
	return why, false
}

func (p *pod) lastExit() error {
	for _, s := range p.statuses() {
		if ended := cmp.Or(s.State.Terminated, s.LastTerminationState.Terminated); ended != nil {
			words := strings.TrimSpace(strings.ReplaceAll(ended.Message, logging.LoadMark+"\n", ""))
			return errors.New(strings.TrimSuffix(fmt.Sprintf("(%s): %s", howEnded(ended), words[max(0, len(words)-500):]), ": "))
		}
	}
	return nil
}

const outOfMemory = "OOMKilled"

func howEnded(ended *corev1.ContainerStateTerminated) string {
	if ended.Reason == outOfMemory {
		return "it ran out of memory; raise --maxmemory"
	}
	return fmt.Sprint("exit status ", ended.ExitCode)
}

// crash says why a pod that has been taken has ended, unless it has not or was only told to. A call that
// fails has the pod stopped before Kubernetes tells of its crash, so having been stopped does not explain every end.
func (p *pod) crash() string {
	const bySIGKILL, bySIGTERM = 137, 143
	if status := &p.object.Status; status.Reason != "" && p.finished() { // as when its node evicts it
		return strings.TrimSpace(status.Reason + ": " + status.Message)
	}
	stopped := p.grace > 0 || p.object.DeletionTimestamp != nil
	for _, s := range p.statuses() {
		ended := s.State.Terminated
		if p.restartCount() > p.restarts {
			ended = cmp.Or(s.LastTerminationState.Terminated, ended)
		}
		if ended != nil && s.Name == p.container() && (!stopped || ended.Reason == outOfMemory || !slices.Contains([]int32{0, bySIGKILL, bySIGTERM}, ended.ExitCode)) {
			return howEnded(ended)
		}
	}
	return ""
}
