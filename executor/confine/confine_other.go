//go:build !linux

package confine

import (
	"errors"
	"io"
	"os/exec"
)

var errNotLinux = errors.New("only Linux can confine a process")

// Available says why nothing can be confined here.
func Available() error { return errNotLinux }

// Wrap fails.
func Wrap(*exec.Cmd, Policy) (io.Closer, error) { return nil, errNotLinux }
