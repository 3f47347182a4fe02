//go:build lab

package e2e_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/test/scenario"
)

func inDaemon(w *scenario.World, pod corev1.Pod, script string) string {
	w.Helper()
	return w.Kubectl("-n", v1alpha1.Namespace, "exec", pod.Name, "--", "sh", "-ec", script)
}

// restartOSD replaces an OSD's pod, and waits until the new process is up.
func restartOSD(w *scenario.World, id int) {
	w.Helper()
	upFrom := func() string {
		_, rest, _ := strings.Cut(w.Ceph(fmt.Sprint("osd info ", id)), " up ")
		_, rest, _ = strings.Cut(rest, "up_from ")
		epoch, _, _ := strings.Cut(rest, " ")
		return epoch
	}
	before := upFrom()
	replacePod(w, id)
	w.Await(func() error {
		if now := upFrom(); now == "" || now == before {
			return fmt.Errorf("osd.%d has not come up again", id)
		}
		return nil
	})
}

// hangDevice gives a node a loop device whose reads wait, uninterruptibly, for a FUSE server that is stopped.
func hangDevice(w *scenario.World, node string) (release func()) {
	w.Helper()
	program := filepath.Join(w.TempDir(), "fuseserver")
	build := exec.Command("go", "build", "-tags", "netgo,osusergo", "-o", program, scenario.Path("test", "lab", "testdata", "fuseserver"))
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	w.Must(scenario.Failure(scenario.Output(build)))
	server, err := os.ReadFile(program)
	w.Must(err)
	w.Must(w.Lab.Exec(w.Ctx(), node, lab.Streams{In: bytes.NewReader(server)}, "sh", "-ec", "cat >/srv/fuseserver; chmod +x /srv/fuseserver"))
	pid := w.On(node, `mkdir /srv/files /srv/fuse; truncate -s 1G /srv/files/disk
		/srv/fuseserver /srv/files /srv/fuse </dev/null >/dev/null 2>&1 &
		until [ -e /srv/fuse/disk ]; do sleep 0.1; done
		losetup --direct-io=on -f /srv/fuse/disk; sleep 3; kill -STOP $!; echo $!`)
	return func() { w.On(node, "kill -CONT "+pid) }
}

func TestDaemonAndDiskFaults(t *testing.T) {
	w := scenario.Quickstart(t)
	w.Spoil()
	w.Settled(cluster)
	osd, _ := osdOn(w, "node2", "a")
	disk := fmt.Sprintf("osd.%d on node2 (%s)", osd, lab.DiskPath("node2", "a"))
	// No step depends on another, so one that fails ends none.
	step := func(name string, run func(w *scenario.World)) {
		t.Run(name, func(t *testing.T) {
			inner := *w
			inner.T = t
			run(&inner)
		})
	}

	step("daemons may open as many files as the node allows", func(w *scenario.World) {
		for _, daemonType := range []string{"mon", "mgr", "osd"} {
			limits := strings.Fields(inDaemon(w, w.Daemons(daemonType)[0], "grep 'open files' /proc/1/limits"))
			scenario.Equal(w, "the soft limit of "+daemonType, limits[3], limits[4])
		}
	})
	step("a hung device keeps no OSD from starting", func(w *scenario.World) {
		defer hangDevice(w, "node2")()
		// The second start shows that the first has left nothing behind that waits for the device.
		restartOSD(w, osd)
		restartOSD(w, osd)

		// An OSD whose disk has no lasting name reads every device.
		w.Kubectl("annotate", cluster, v1alpha1.AnnotationPaused+"=true")
		defer w.Kubectl("annotate", cluster, v1alpha1.AnnotationPaused+"-")
		w.Is("StorageNode/main.node2", v1alpha1.ConditionReconciling, true, "paused")
		secret := &corev1.Secret{}
		w.Must(w.Client.Get(w.Ctx(), client.ObjectKey{Namespace: v1alpha1.Namespace, Name: fmt.Sprint("main-osd-", osd)}, secret))
		secret.Data["launch.json"] = bytes.ReplaceAll(secret.Data["launch.json"], []byte(lab.DiskPath("node2", "a")), nil)
		w.Must(w.Client.Update(w.Ctx(), secret))
		restartOSD(w, osd)
		w.Must(scenario.Holds(w.On("node2", fmt.Sprintf("grep -h keelson-helper /var/log/pods/*_%s_*/osd/*.log", podOfOSD(w, osd).Name)), "does not answer"))
	})
	step("crashes show until they are archived", func(w *scenario.World) {
		monitor := w.Daemons("mon")[0]
		w.Signal(podOfOSD(w, osd), "ABRT")
		w.Signal(monitor, "SEGV")
		w.Is(cluster, v1alpha1.ConditionDegraded, true, "RECENT_CRASH", disk, "mon."+monitor.Labels[v1alpha1.LabelDaemonID])
		w.CephSays("crash ls --format json", "backtrace")
		scenario.Equal(w, "the warning's seconds", w.Ceph("config get mgr mgr/crash/warn_recent_interval"), "86400")
		w.Ceph("crash archive-all")
		w.Is(cluster, v1alpha1.ConditionDegraded, false)
	})
	// spoil zeroes the blocks of the disk that are full of a word of eight letters.
	spoil := func(w *scenario.World, word string) {
		// The restart empties its caches.
		restartOSD(w, osd)
		spoilt := w.On("node2", `disk=`+lab.DiskPath("node2", "a")+`
			dd if=$disk bs=1M count=256 iflag=direct 2>/dev/null | tr '\0' '\n' | grep -abo `+word+` | awk -F: '{print int($1/4096)}' | uniq -c | awk '$1 > 450 {print $2}' | while read block; do
				dd if=/dev/zero of=$disk bs=4096 seek=$block count=1 oflag=direct conv=notrunc 2>/dev/null; echo $block
			done | wc -l`)
		if spoilt == "0" {
			w.Fatal("the object was not found on the disk")
		}
	}
	step("a bad copy is repaired, and its disk is named", func(w *scenario.World) {
		w.AsAdmin("yes precious | head -c 262144 >/tmp/data; rados -p fast put precious /tmp/data")
		group := scenario.CephJSON[struct{ PGID string }](w, "osd map fast precious").PGID
		spoil(w, "precious")
		w.Ceph("pg deep-scrub " + group)
		w.Await(func() error {
			if err := w.Check(cluster, v1alpha1.ConditionNotice, true, disk, "repaired"); err != nil {
				return fmt.Errorf("%w; the problems are %s", err, w.Field(cluster, ".status.problems"))
			}
			return nil
		})
		w.Healthy()
		w.AsAdmin("rados -p fast get precious - | cmp - /tmp/data")
	})
	step("so is one that only a snapshot has", func(w *scenario.World) {
		w.AsAdmin(`yes treasure | head -c 262144 >/tmp/old; rbd import --no-progress /tmp/old fast/old; rbd snap create --no-progress fast/old@then
			rbd bench --io-type write --io-size 256K --io-total 256K fast/old`)
		spoil(w, "treasure")
		w.Await(func() error { return scenario.Failure(w.TryCeph("osd pool deep-scrub fast")) })
		w.Await(func() error {
			log := w.Ceph("log last 1000 error")
			_, since, _ := strings.Cut(log, "rbd_data.")
			return scenario.Holds(since, "errors, 1 fixed")
		})
		w.Healthy()
		w.AsAdmin("rbd export --no-progress fast/old@then - | cmp - /tmp/old; rbd snap purge --no-progress fast/old; rbd rm --no-progress fast/old")
	})
	step("copies that only differ are left to a person", func(w *scenario.World) {
		// A partial write leaves an object with no checksum of its own, as most of a volume's are.
		w.AsAdmin("rados -p fast put disputed /tmp/data; echo x | rados -p fast put disputed - --offset 5")
		group := scenario.CephJSON[struct{ PGID string }](w, "osd map fast disputed").PGID
		w.Ceph(fmt.Sprintf("tell osd.%d setomapval fast disputed key value", osd))
		w.Ceph("pg deep-scrub " + group)
		w.Is(cluster, v1alpha1.ConditionDegraded, true, "OSD_SCRUB_ERRORS", "Suspect copies are on "+disk+".", "repairs nothing")
		w.CephSays("pg ls inconsistent", group)
		w.Settled(cluster)
		w.Await(func() error {
			if pods := w.Kubectl("-n", v1alpha1.Namespace, "get", "pods,secrets", "-l", v1alpha1.LabelDaemon+"=task", "-o", "name"); pods != "" {
				return fmt.Errorf("the task is still there: %s", pods)
			}
			return nil
		})
	})
}
