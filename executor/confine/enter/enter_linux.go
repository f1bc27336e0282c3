package enter

import (
	"os"
	"strconv"
	"syscall"
	"unsafe"
)

// An init runs on the main thread alone, which is the one that is restricted and then replaced.
func init() {
	if len(os.Args) > 3 && os.Args[0] == Name {
		_, _ = os.Stderr.WriteString("cannot start " + os.Args[2] + ": " + become().Error() + "\n")
		os.Exit(126)
	}
}

func become() error {
	const setNoNewPrivileges, capabilitiesVersion3, restrictSelf = 38, 0x20080522, 446
	ruleset, err := strconv.Atoi(os.Args[1])
	if err != nil {
		return err
	} else if _, _, errno := syscall.RawSyscall6(syscall.SYS_PRCTL, setNoNewPrivileges, 1, 0, 0, 0, 0); errno != 0 {
		return errno
	}
	// With root's capabilities it could read the server's memory, whatever Landlock says.
	header, none := [2]uint32{capabilitiesVersion3}, [6]uint32{}
	if _, _, errno := syscall.RawSyscall(syscall.SYS_CAPSET, uintptr(unsafe.Pointer(&header)), uintptr(unsafe.Pointer(&none)), 0); errno != 0 {
		return errno
	} else if _, _, errno := syscall.RawSyscall(restrictSelf, uintptr(ruleset), 0, 0); errno != 0 {
		return errno
	}
	syscall.CloseOnExec(ruleset)
	return syscall.Exec(os.Args[2], os.Args[3:], os.Environ())
}
