//go:build lab

package e2e_test

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver/openfiles"
	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/test/scenario"
)

// harden gives the machine a read-only root, a /var from which nothing may run, the kubelet's folder behind a link,
// and the limit on open files that containerd 2 leaves to its containers.
func harden(w *scenario.World) {
	w.On(machine, `systemctl stop kubelet containerd
mkdir -p /var/lib/snap/common; mv /var/lib/kubelet `+movedKubelet+`; ln -s `+movedKubelet+` /var/lib/kubelet
echo 'KUBELET_EXTRA_ARGS=--root-dir `+movedKubelet+`' >/etc/default/kubelet
printf '[Service]\nLimitNOFILE=1024:524288\n' >/etc/systemd/system/containerd.service.d/limit.conf
journalctl --relinquish-var
mount --rbind /var /var; mount -o remount,bind,noexec /var; mount -o remount,bind,ro /
systemctl daemon-reload; systemctl start containerd kubelet`)
}

func TestDisksOfAHardenedMachine(t *testing.T) {
	w := scenario.WithMachine(t, "6.1", harden)
	path := func(letter string) string { return lab.DiskPath(machine, letter) }
	const volume, multipath = "/dev/mapper/data-osd", "/dev/mapper/mpatha"
	typeIs := func(w *scenario.World, link string, want v1alpha1.DiskType) {
		w.Helper()
		w.Await(func() error { return scenario.Holds(string(diskAt(w, link).Type), string(want)) })
	}

	w.Step("each kind of disk is told from the others", func(w *scenario.World) {
		w.Must(errors.Join(w.Lab.DiskAdd(w.Ctx(), machine, "c"), w.Lab.DiskAdd(w.Ctx(), machine, "e")))
		w.On(machine, fmt.Sprintf(`head -c 8M /dev/urandom | dd of=%s bs=1M conv=fsync status=none
vgcreate -q -An data %s; lvcreate -qy -An -L 8G -n osd data
modprobe dm-round-robin
dmsetup create mpatha --uuid mpath-1 --table "0 $(blockdev --getsz %[3]s) multipath 0 0 1 1 round-robin 0 1 1 $(realpath %[3]s) 1"`,
			path("b"), path("a"), path("c")))
		w.Await(diskIs(w, path("a"), v1alpha1.DiskUnavailable, "Held"))
		w.Await(diskIs(w, volume, v1alpha1.DiskAvailable, ""))
		w.Await(diskIs(w, multipath, v1alpha1.DiskAvailable, ""))
		typeIs(w, volume, v1alpha1.DiskVirtual)
		typeIs(w, path("c"), v1alpha1.DiskMultipathMember)
		// The lab's rotational disks, a and e, share a placeholder WWID.
		scenario.Equal(w, "the WWIDs", w.On(machine, "lsblk -dno WWN "+path("a")+" "+path("e")+" | uniq"), "0x5000000000000001")
		w.Await(diskIs(w, path("e"), v1alpha1.DiskAvailable, ""))
		typeIs(w, path("e"), v1alpha1.DiskLocal)
	})
	w.Step("each becomes an OSD, and so does one that reads as noise once it has been wiped", func(w *scenario.World) {
		w.Await(diskIs(w, path("b"), v1alpha1.DiskUnavailable, "UnknownData"))
		w.Keelson("disk", "wipe", "--yes", path("b"))
		w.Put(cluster, scenario.OnNode1)
		w.Ready(cluster)
		// One at a time, since an emulated processor takes longer than a scenario's patience to format four at once.
		disks := []string{path("b"), path("e"), volume, multipath}
		for i := range disks {
			w.Patch(cluster, fmt.Sprintf(`placement: {osd: {tolerations: [{operator: Exists}]}},
storage: [{nodes: [node1], disks: {pathRegex: lab-.*-a$}}, {nodes: [%s], disks: {paths: [%s]}}]`, machine, strings.Join(disks[:i+1], ", ")))
			w.CephSays("osd stat", fmt.Sprintf("%[1]d osds: %[1]d up", i+2))
		}
	})
	var sum string
	w.Step("an OSD may open many files, and volumes work", func(w *scenario.World) {
		limits := w.On(machine, "grep 'open files' /proc/$(pidof -s ceph-osd)/limits")
		scenario.Equal(w, "the OSD's limit", regexp.MustCompile(`\d+`).FindString(limits), strconv.Itoa(openfiles.Limit))
		w.Put("Pool/fast", twoDisks)
		w.Claim("block", "fast", "64Mi")
		w.Pod("block", machine, "block")
		w.Must(scenario.Holds(w.In("block", "grep ' /data ' /proc/mounts"), "/dev/keelson/pvc-"))
		sum = w.Write("block", "file", 24)
	})
	w.Step("the OSD follows its disk to another name", func(w *scenario.World) {
		before := diskAt(w, path("b")).Path
		pid := w.On(machine, "for pid in $(pidof ceph-osd); do if stat -Lc %r /proc/$pid/fd/* 2>/dev/null | grep -x $(stat -Lc %r "+path("b")+") >/dev/null; then echo $pid; fi; done")
		scenario.Equal(w, "the OSDs on the disk", len(strings.Fields(pid)), 1)
		w.Must(w.Lab.DiskPull(w.Ctx(), machine, "b"))
		// The OSD may have noticed, and ended by itself.
		w.On(machine, "kill -9 "+pid+" || true")
		w.CephSays("osd stat", "5 osds: 4 up")
		// The new disk takes the name that has become free.
		w.Must(errors.Join(w.Lab.DiskAdd(w.Ctx(), machine, "f"), w.Lab.DiskPush(w.Ctx(), machine, "b")))
		w.CephSays("osd stat", "5 osds: 5 up")
		w.Await(diskIs(w, path("b"), v1alpha1.DiskInUse, ""))
		scenario.Equal(w, "the disk has its old name", diskAt(w, path("b")).Path == before, false)
		w.On(machine, "echo 3 >/proc/sys/vm/drop_caches")
		w.Reads("block", "file", sum)
	})
}
