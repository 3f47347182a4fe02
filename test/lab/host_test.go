//go:build lab

package lab_test

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/internal/lab/loop"
	"keelson.dev/keelson/internal/lab/process"
)

// settings is what the lab must never change, even while it runs.
type settings struct {
	Sysctls    map[string]string
	Mounts     []process.Mount
	Interfaces []string
}

// residue is what the lab uses while it runs and must give back.
type residue struct {
	Cgroups  []string
	Attached []loop.Device
}

func (b bench) settings() settings {
	s := settings{Sysctls: map[string]string{}}
	// All that the kubelet, kube-proxy and the network plugin write.
	for _, name := range []string{
		"vm/overcommit_memory", "vm/panic_on_oom", "kernel/panic", "kernel/panic_on_oops", "kernel/hostname",
		"kernel/keys/root_maxkeys", "kernel/keys/root_maxbytes", "net/ipv4/ip_forward", "net/ipv4/conf/all/route_localnet",
		"net/bridge/bridge-nf-call-iptables", "net/netfilter/nf_conntrack_max", "net/netfilter/nf_conntrack_buckets",
		"net/netfilter/nf_conntrack_tcp_timeout_established",
	} {
		value, _ := os.ReadFile("/proc/sys/" + name)
		s.Sysctls[name] = string(value)
	}
	var err error
	s.Mounts, err = process.Mounts(os.Getpid())
	b.must(err)
	interfaces, err := net.Interfaces()
	b.must(err)
	for _, i := range interfaces {
		s.Interfaces = append(s.Interfaces, i.Name)
	}
	return s
}

func (b bench) residue() residue {
	r := residue{Attached: loop.List()}
	b.must(filepath.WalkDir("/sys/fs/cgroup", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && (strings.HasPrefix(entry.Name(), "keelson-lab") || entry.Name() == "kubepods") {
			r.Cgroups = append(r.Cgroups, path)
			return fs.SkipDir
		}
		return nil
	}))
	return r
}

// labProcesses finds the lab's processes by their cgroup.
func (b bench) labProcesses() []process.ID {
	own, err := b.lab.CgroupName()
	b.must(err)
	var ids []process.ID
	for _, pid := range process.All() {
		membership, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", pid))
		inLab := slices.Contains(strings.FieldsFunc(string(membership), func(r rune) bool { return r == '/' || r == '\n' }), own)
		if id, err := process.Identify(pid); err == nil && inLab {
			ids = append(ids, id)
		}
	}
	if len(ids) == 0 {
		b.Fatal("found no process of the lab")
	}
	return ids
}

func (b bench) kill(ids []process.ID) {
	for _, id := range ids {
		if !id.Alive() {
			continue
		}
		if err := unix.Kill(id.PID, unix.SIGKILL); !errors.Is(err, unix.ESRCH) {
			b.must(err)
		}
	}
}

// expectGone covers namespaces too: with no mount on the host, only a process can hold one.
func (b bench) expectGone(ids []process.ID, devices []loop.Device) {
	b.Helper()
	for _, id := range ids {
		if id.Alive() {
			b.Errorf("process %d is left", id.PID)
		}
	}
	for _, d := range devices {
		if d.Attached() {
			b.Errorf("%s is left, on %s", d.Path(), d.BackingFile())
		}
	}
}

func attachedSince(before []loop.Device) []loop.Device {
	return slices.DeleteFunc(loop.List(), func(d loop.Device) bool { return slices.Contains(before, d) })
}
