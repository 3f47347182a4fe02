package cgroup

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/internal/lab/process"
)

const (
	unifiedMount = "30 1 0:26 / /sys/fs/cgroup rw shared:9 - cgroup2 cgroup2 rw,nsdelegate\n"
	hybridMounts = `31 1 0:27 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw
32 1 0:28 / /sys/fs/cgroup/systemd rw - cgroup cgroup rw,xattr,name=systemd
33 1 0:29 / /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct
34 1 0:30 /docker/a /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory
35 1 0:31 / /sys/fs/cgroup/freezer rw - cgroup cgroup rw,freezer
`
)

func TestLocate(t *testing.T) {
	for name, test := range map[string]struct {
		membership, mounts string
		want               Group
	}{
		"v2":                         {"0::/user.slice/a:b.scope\n", unifiedMount, Group{{"/sys/fs/cgroup/user.slice/a:b.scope", ""}}},
		"v2 root":                    {"0::/\n", unifiedMount, Group{{"/sys/fs/cgroup", ""}}},
		"v2, moved by a running lab": {"0::/a.scope/keelson-lab-callers\n", unifiedMount, Group{{"/sys/fs/cgroup/a.scope", ""}}},
		"hybrid": {
			"5:rdma:/\n4:freezer:/\n3:memory:/docker/a/b\n2:cpu,cpuacct:/c\n1:name=systemd:/d\n0::/d\n", hybridMounts,
			Group{
				{"/sys/fs/cgroup/freezer", "freezer"}, {"/sys/fs/cgroup/memory/b", "memory"},
				{"/sys/fs/cgroup/cpu,cpuacct/c", "cpu,cpuacct"}, {"/sys/fs/cgroup/systemd/d", "name=systemd"},
			},
		},
		"v1 with no freezer": {"3:memory:/docker/a\n0::/\n", hybridMounts, nil},
		"nothing mounted":    {"0::/\n", "", nil},
	} {
		got, err := locate(test.membership, process.ParseMounts(test.mounts))
		if !slices.Equal(got, test.want) || (err != nil) != (test.want == nil) {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

func TestWhereANodesProcessesGo(t *testing.T) {
	for _, test := range []struct{ host, want Group }{
		{Group{{"/cg/a.scope", ""}}, Group{{"/sys/fs/cgroup/keelson-lab-callers", ""}}},
		{
			Group{{"/cg/cpu/a", "cpu,cpuacct"}, {"/cg/systemd/a", "name=systemd"}},
			Group{{"/sys/fs/cgroup/cpu,cpuacct", "cpu,cpuacct"}, {"/sys/fs/cgroup/systemd", "name=systemd"}},
		},
	} {
		if got := test.host.Child("node1").At("/sys/fs/cgroup").Leaf(); !slices.Equal(got, test.want) {
			t.Errorf("got %v, want %v", got, test.want)
		}
	}
}

func fakeUnified(t *testing.T, files map[string]string) Group {
	dir := t.TempDir()
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return Group{{Path: dir}}
}

func TestCheckControllersNamesWhatIsMissing(t *testing.T) {
	err := fakeUnified(t, map[string]string{"cgroup.controllers": "memory pids\n"}).CheckControllers()
	if err == nil || !strings.Contains(err.Error(), "lacks cpu, cpuset:") {
		t.Errorf("got %v", err)
	}
}

func TestDelegateMovesProcessesToALeaf(t *testing.T) {
	group := fakeUnified(t, map[string]string{
		"cgroup.type": "domain\n", "cgroup.controllers": "cpu memory\n", "cgroup.subtree_control": "",
		"cgroup.procs": "42\n", callersLeaf + "/cgroup.procs": "",
	})
	if err := group.Delegate(); err != nil {
		t.Fatal(err)
	}
	if got := read(group[0].Path, "cgroup.subtree_control"); got != "+cpu +memory" {
		t.Errorf("enabled %q", got)
	}
	if got := group.Leaf().Processes(); !slices.Equal(got, []int{42}) {
		t.Errorf("the leaf holds %v", got)
	}
}

func TestProcessesLeavesOutThoseOfOtherNamespaces(t *testing.T) {
	group := fakeUnified(t, map[string]string{"cgroup.procs": "0\n7\n", "pod/cgroup.procs": "8\n"})
	if got := group.Processes(); !slices.Equal(got, []int{7, 8}) {
		t.Errorf("got %v", got)
	}
}
