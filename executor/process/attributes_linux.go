package process

import "syscall"

// attributes adds a parent-death signal, for a crash in the moment before the guardian hears of a process.
func attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
}
