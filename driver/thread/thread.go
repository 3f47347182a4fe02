// Package thread runs code that changes its thread's namespaces or capabilities.
package thread

import (
	"runtime"

	"golang.org/x/sys/unix"
)

// Disposable runs work on a thread that ends with it. Sockets, mounts and child processes that it makes keep
// the namespaces that the thread had.
func Disposable(work func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != unix.Getpid() {
			done <- work()
			return
		}
		// The main thread never ends, and /proc/self shows its namespaces. Holding it here forces another.
		defer runtime.UnlockOSThread()
		done <- Disposable(work)
	}()
	return <-done
}
