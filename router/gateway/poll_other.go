//go:build !linux

package gateway

import "golang.org/x/sys/unix"

const pollHangup = unix.POLLHUP
