// Package confine keeps a process, and all that it starts, from the files that are not its business.
package confine

import "slices"

// A Policy lets a process read everything but what is Hidden, and write only under Write. A path
// in Read or Write that is within a hidden one is open all the same. Paths that do not exist are passed over.
//
// The kernel can only be told what to allow. So a folder that has something hidden beneath it is opened entry by entry, as
// those are when the process starts, and the folder itself cannot be listed or added to.
type Policy struct{ Hidden, Read, Write []string }

// With returns the policy with another's paths too.
func (p Policy) With(more Policy) Policy {
	return Policy{slices.Concat(p.Hidden, more.Hidden), slices.Concat(p.Read, more.Read), slices.Concat(p.Write, more.Write)}
}
