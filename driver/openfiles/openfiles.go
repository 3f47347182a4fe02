// Package openfiles sets the limit on open files under which storage daemons and their clients run.
package openfiles

import (
	"errors"
	"fmt"
	"syscall"
)

// Limit is the one in Ceph's own systemd units.
const Limit = 1 << 20

// SetLimit sets the limit of this process, and of all that it starts or becomes, to Limit. If the hard limit
// is lower and the process may not raise it, it takes the hard limit.
//
// A container's own limit suits no daemon. Under containerd 2 it is 1024, which an OSD's connections exceed.
// Under other runtimes it is a billion, and programs that close or track every possible descriptor stall.
// Go raises the soft limit for itself, but gives its children the old one unless a program has set it.
func SetLimit() error {
	err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: Limit, Max: Limit})
	if errors.Is(err, syscall.EPERM) {
		var limit syscall.Rlimit
		if err = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err == nil {
			limit.Cur = min(limit.Max, Limit)
			err = syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)
		}
	}
	if err != nil {
		return fmt.Errorf("setting the limit on open files: %w", err)
	}
	return nil
}
