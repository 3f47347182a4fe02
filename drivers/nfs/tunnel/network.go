package tunnel

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/driver/thread"
)

// Network is a network namespace that has only a loopback device. Entering it takes CAP_SYS_ADMIN, so no
// ordinary pod can connect to a port in it or see its packets, not even one on the node's network.
type Network struct{ file *os.File }

// NewNetwork makes one, which lasts while something is open, running or mounted in it.
func NewNetwork() (n Network, err error) {
	err = thread.Disposable(func() (err error) {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return err
		}
		if err := raiseLoopback(); err != nil {
			return err
		}
		n, err = openNetwork("/proc/thread-self/ns/net")
		return err
	})
	if err != nil {
		return n, fmt.Errorf("making a private network namespace: %w", err)
	}
	return n, nil
}

func raiseLoopback() error {
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return errors.Join(unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request), unix.Close(fd))
}

func openNetwork(path string) (Network, error) {
	file, err := os.Open(path)
	return Network{file}, err
}

// pin keeps the network at a path, where a later agent can open it.
func (n Network) pin(path string) error {
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		return err
	}
	return os.NewSyscallError("mount", unix.Mount(fmt.Sprint("/proc/self/fd/", n.file.Fd()), path, "", unix.MS_BIND, ""))
}

// Do runs work in the network, on a thread that is not used again.
func (n Network) Do(work func() error) error {
	return thread.Disposable(func() error {
		if err := unix.Setns(int(n.file.Fd()), unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("entering the private network namespace: %w", err)
		}
		return work()
	})
}

// Close releases this handle on the network.
func (n Network) Close() error { return n.file.Close() }
