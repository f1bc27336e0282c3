package executor

import (
	"context"
	"time"

	"github.com/kaon-faas/kaon/storage/resource"
)

// A Backend runs instances: processes on one machine, or pods. The executor
// decides how many there are and who uses them.
type Backend interface {
	// Check reports why instances of the environment cannot run here, and what would help.
	Check(ctx context.Context, env *resource.Environment) error
	// Start blocks until a new, unspecialized instance is ready.
	Start(ctx context.Context, env *resource.Environment, purpose Purpose) (Instance, error)
	// Adopt lists the specialized instances that an earlier holder of the lease left running.
	Adopt(ctx context.Context) ([]Adopted, error)
	// Forget says that no new instance will load the revision, so its files can go.
	Forget(rev *Revision)
	// Release ends this server's term. It stops the instances that the next
	// holder of the lease could not adopt, and returns when they are gone.
	Release()
}

// Purpose says why an instance is started.
type Purpose int

const (
	// ForPool means that there is time to prepare for any function.
	ForPool Purpose = iota
	// ForNow means that a function is waiting for it.
	ForNow
)

// An Instance is one running copy of a language runtime.
type Instance interface {
	Name() string
	// Addr is where the instance serves HTTP, in the terms of net.Dial.
	Addr() (network, address string)
	// Specialize puts the revision's code in place and loads it. It is called at most once.
	Specialize(ctx context.Context, rev *Revision) (Traits, error)
	// Stop asks the instance to exit, and kills it after grace. It does not
	// block, and may be called again with a shorter grace.
	Stop(grace time.Duration)
	// Done is closed when the instance is gone, with all that it started.
	Done() <-chan struct{}
}

// Traits is what a runtime says of itself once it has loaded a function.
type Traits struct {
	// Serial means that it runs one call at a time, however many it is sent.
	Serial bool
}

// Adopted is an instance that was found running.
type Adopted struct {
	Instance
	Traits   Traits
	Function resource.Key
	// Revision is the ID of what it has loaded.
	Revision string
}
