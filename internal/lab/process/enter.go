package process

import (
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// Enter runs do on a thread in the process's namespaces of the given CLONE_NEW kinds.
// Goroutines that do starts are outside them; processes that it starts are inside.
func (id ID) Enter(namespaces int, do func() error) error {
	pidfd, err := unix.PidfdOpen(id.PID, 0)
	if err != nil {
		return fmt.Errorf("open process %d: %w", id.PID, err)
	}
	defer func() { _ = unix.Close(pidfd) }()
	// Checked after the open, which pins the PID's meaning.
	if !id.Alive() {
		return fmt.Errorf("open process %d: %w", id.PID, os.ErrProcessDone)
	}
	return onSpareThread(func() error {
		if err := unix.Unshare(unix.CLONE_FS); err != nil {
			return os.NewSyscallError("unshare", err)
		}
		if err := unix.Setns(pidfd, namespaces); err != nil {
			return os.NewSyscallError("setns", err)
		}
		return do()
	})
}

// onSpareThread runs do on a thread that ends with it. The main thread will not serve: it
// cannot end, so it would keep the namespaces alive, and /proc/self shows its view.
func onSpareThread(do func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == unix.Getpid() {
			defer runtime.UnlockOSThread()
			result <- onSpareThread(do)
			return
		}
		result <- do()
	}()
	return <-result
}
