//go:build lab

package e2e_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/test/scenario"
)

// delayedConnections counts the connections that a gateway has accepted on a port, and those among them that
// use Nagle's algorithm. It borrows each socket from the process, and asks the kernel.
func delayedConnections(w *scenario.World, gateway corev1.Pod, port int) (open, delayed int) {
	for _, process := range must(filepath.Glob("/proc/[0-9]*")) {
		// A process that has ended meanwhile reads as empty.
		groups, _ := os.ReadFile(process + "/cgroup")
		command, _ := os.ReadFile(process + "/comm")
		if !strings.Contains(string(groups), string(gateway.UID)) || string(command) != "radosgw\n" {
			continue
		}
		pidfd := must(unix.PidfdOpen(must(strconv.Atoi(filepath.Base(process))), 0))
		for _, entry := range must(os.ReadDir(process + "/fd")) {
			fd, err := unix.PidfdGetfd(pidfd, must(strconv.Atoi(entry.Name())), 0)
			if err != nil {
				continue
			}
			if _, err := unix.Getpeername(fd); err == nil && localPort(fd) == port {
				if open++; must(unix.GetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY)) == 0 {
					delayed++
				}
			}
			w.Must(unix.Close(fd))
		}
		w.Must(unix.Close(pidfd))
	}
	return open, delayed
}

func localPort(socket int) int {
	switch address := must(unix.Getsockname(socket)).(type) {
	case *unix.SockaddrInet4:
		return address.Port
	case *unix.SockaddrInet6:
		return address.Port
	}
	return 0
}
