//go:build lab

package e2e_test

import (
	"errors"
	"strings"
	"testing"

	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/internal/lab/remote"
	"keelson.dev/keelson/test/scenario"
)

// hardwareOf describes a disk of the machine: its size, whether it rotates, its sector size, model and serial number.
func hardwareOf(w *scenario.World, letter string) string {
	return strings.Join(strings.Fields(w.On(machine, "lsblk -dno SIZE,ROTA,LOG-SEC,MODEL,SERIAL "+lab.DiskPath(machine, letter))), " ")
}

// TestLabMachine shows that the lab's commands work on a virtual machine as on any other node.
func TestLabMachine(t *testing.T) {
	w := scenario.WithMachine(t, "")
	ctx, l := w.Ctx(), w.Lab
	write := func(w *scenario.World, node, letter string) {
		w.On(node, "echo "+node+letter+" | dd of="+lab.DiskPath(node, letter)+" conv=fsync status=none")
	}
	read := func(w *scenario.World, node, letter string) string {
		return w.On(node, "head -c 6 "+lab.DiskPath(node, letter))
	}
	reachAPI := "timeout 10 socat -u /dev/null TCP:" + w.Lab.Hub() + ":6443"

	w.Step("exec passes streams and the exit code", func(w *scenario.World) {
		var out strings.Builder
		err := l.Exec(ctx, machine, lab.Streams{In: strings.NewReader("in"), Out: &out}, "sh", "-c", "cat; exit 3")
		scenario.Equal(w, "the output", out.String(), "in")
		scenario.Equal(w, "it exits with 3", errors.Is(err, remote.ExitError(3)), true)
		w.Refused(l.NodeReboot(ctx, "node1"), "not a virtual machine")
	})
	w.Step("disks are added, enlarged, pulled and moved", func(w *scenario.World) {
		w.Must(errors.Join(l.DiskAdd(ctx, machine, "c"), l.DiskAdd(ctx, machine, "d")))
		write(w, machine, "b")
		w.Must(errors.Join(l.DiskGrow(ctx, machine, "a", 11<<30), l.DiskGrow(ctx, machine, "b", 12<<30)))
		scenario.Equal(w, "disk a", hardwareOf(w, "a"), "11G 1 512 LAB-HDD LAB0201")
		scenario.Equal(w, "disk b", hardwareOf(w, "b"), "12G 0 4096 QEMU NVMe Ctrl LAB0202")
		scenario.Equal(w, "disk c", hardwareOf(w, "c"), "10G 0 4096 LAB-SSD LAB0203")
		scenario.Equal(w, "disk d", hardwareOf(w, "d"), "10G 0 512 QEMU NVMe Ctrl LAB0204")
		w.Await(func() error { return scenario.Holds(w.Keelson("disks", "-o", "yaml"), "LAB0203", "LAB0204") })
		w.On(machine, "echo , | sfdisk -q "+lab.DiskPath(machine, "d")+"; udevadm settle; test -b "+lab.DiskPath(machine, "d")+"-part1")

		w.Must(l.DiskPull(ctx, machine, "b"))
		w.On(machine, "test ! -e "+lab.DiskPath(machine, "b"))
		w.Must(l.DiskPush(ctx, machine, "b"))
		scenario.Equal(w, "disk b", read(w, machine, "b"), "node2b")

		write(w, machine, "c")
		write(w, "node1", "b")
		w.Must(errors.Join(l.DiskPull(ctx, machine, "c"), l.DiskMove(ctx, machine, "c", "node1", "x")))
		w.Must(errors.Join(l.DiskPull(ctx, "node1", "b"), l.DiskMove(ctx, "node1", "b", machine, "x")))
		scenario.Equal(w, "the disks that have changed places", read(w, "node1", "x")+read(w, machine, "x"), "node2cnode1b")
		scenario.Equal(w, "the sectors of the moved disk", w.On("node1", "blockdev --getss "+lab.DiskPath("node1", "x")), "4096")
	})
	w.Step("a cut lasts across a power cut, which loses only what was not flushed", func(w *scenario.World) {
		w.On(machine, reachAPI+"; echo kept >/root/flushed; sync /root/flushed /root")
		w.Must(l.NodeCut(ctx, machine))
		w.On(machine, "sysctl -qw vm.dirty_writeback_centisecs=0; echo lost >/root/cached")
		w.Must(l.NodeOff(ctx, machine))
		w.Refused(scenario.Failure(l.Output(ctx, machine, "true")), "is off")
		w.Must(l.NodeOn(ctx, machine))
		scenario.Equal(w, "the files", w.On(machine, "cat /root/flushed /root/cached || true"), "kept")
		scenario.Equal(w, "the moved disk", read(w, machine, "x"), "node1b")
		w.Refused(scenario.Failure(l.Output(ctx, machine, "sh", "-c", reachAPI)))
		w.Must(errors.Join(l.NodeHeal(ctx, machine), l.NodeOn(ctx, machine)))
	})
	w.Step("load imports the image", func(w *scenario.World) {
		w.On(machine, "ctr -n k8s.io images rm keelson.local/keelson:dev")
		w.Must(l.Load(ctx))
		w.Must(scenario.Holds(w.On(machine, "ctr -n k8s.io images ls -q"), "keelson.local/keelson:dev"))
	})
}
