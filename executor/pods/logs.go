package pods

import (
	"bufio"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/kaon-faas/kaon/logging"
	"github.com/kaon-faas/kaon/storage/kube"
	"github.com/kaon-faas/kaon/storage/resource"
)

// Logs returns the latest lines of the pods that a function has now, oldest first.
func (b *Backend) Logs(ctx context.Context, function resource.Key) ([]logging.Line, error) {
	const most, mostPods = 100, 20
	paths := map[string]string{}
	b.mu.Lock()
	for _, p := range b.pods {
		if p.rev != nil && resource.KeyOf(p.rev.Function) == function && len(paths) < mostPods {
			paths[p.key.Name] = kube.Pods.Path(p.key.Namespace, p.key.Name, "log") + "?timestamps=true&tailLines=100&container=" + p.container()
		}
	}
	b.mu.Unlock()
	var lines []logging.Line
	var mu sync.Mutex
	var reading sync.WaitGroup
	for instance, path := range paths {
		reading.Go(func() {
			stream, err := b.Client.Stream(ctx, path)
			if err != nil { // it has just gone
				return
			}
			defer stream.Close()
			scanner := bufio.NewScanner(stream)
			for scanner.Buffer(nil, 16<<20); scanner.Scan(); {
				stamp, message, _ := strings.Cut(scanner.Text(), " ")
				if at, err := time.Parse(time.RFC3339Nano, stamp); err == nil {
					mu.Lock()
					lines = append(lines, logging.Line{Time: at, Instance: instance, Stream: "stdout", Message: message[:min(len(message), 2<<10)]})
					mu.Unlock()
				}
			}
		})
	}
	reading.Wait()
	slices.SortStableFunc(lines, func(a, b logging.Line) int { return a.Time.Compare(b.Time) })
	return lines[max(0, len(lines)-most):], ctx.Err()
}
