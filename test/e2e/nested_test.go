//go:build lab

package e2e_test

import (
	"os/exec"
	"testing"

	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/internal/lab/supply"
	"keelson.dev/keelson/test/scenario"
)

// borrowCache gives the machine a cache at the host's path, with the host's entries. It has no network to fill its own.
const borrowCache = `mount --mkdir /opt/cache
mkdir -p "$KEELSON_LAB_CACHE"; cd "$KEELSON_LAB_CACHE"; : >.keelson-lab
for entry in /opt/cache/*/; do mount --bind --mkdir "$entry" "$(basename "$entry")"; done
`

// TestLabOnSystemd starts a lab as make demo does on a laptop, which has systemd and cgroup v2.
func TestLabOnSystemd(t *testing.T) {
	w := scenario.Bare(t, scenario.MachineSize(""))
	pack := exec.Command("tar", "-c", "-C", scenario.Path(), "hack/as-root.sh", "bin/keelson-lab", "bin/keelsond", "bin/keelson-helper")
	archive, err := pack.StdoutPipe()
	w.Must(err)
	w.Must(pack.Start())
	w.Must(w.Lab.Exec(w.Ctx(), machine, lab.Streams{In: archive}, "sh", "-ec", "systemctl stop kubelet kube-proxy containerd; tar -x -C /root"))
	w.Must(pack.Wait())
	cache, err := supply.CacheDir()
	w.Must(err)
	settings := "export " + supply.CacheEnv + "='" + cache + "'\n"
	w.On(machine, settings+borrowCache)
	inner := func(args string) string {
		w.Helper()
		return w.On(machine, settings+"cd /root; hack/as-root.sh bin/keelson-lab "+args)
	}

	inner("up --nodes 1 --disks 1")
	w.Must(scenario.Holds(inner("kubectl get node node1"), " Ready "))
	inner("kubectl run sleeper --image keelson.local/busybox:1")
	w.Await(func() error { return scenario.Holds(inner("kubectl get pod sleeper"), " Running ") })
	scenario.Equal(w, "the inner node's cgroups", inner("exec node1 -- stat -fc %T /sys/fs/cgroup"), "cgroup2fs")
	inner("down")
	scenario.Equal(w, "what is left", w.On(machine, "find /sys/fs/cgroup -name 'keelson-lab-*' ! -name '*-callers'; losetup --list; pgrep kubelet || true"), "")
}
