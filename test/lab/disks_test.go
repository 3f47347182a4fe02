//go:build lab

package lab_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/internal/lab/loop"
	"keelson.dev/keelson/internal/lab/process"
)

func (b bench) blockDevices(node string) []string {
	return slices.Sorted(strings.FieldsSeq(b.run("exec " + node + " -- find /dev -type b")))
}

func (b bench) kernelName(node, letter string) string {
	return b.run("exec "+node+" -- realpath -e", lab.DiskPath(node, letter))
}

func ownDisksOnly(b bench) {
	b.run("disk add node2 c")
	b.refused("already has", "disk add node2 c")
	b.refused("one letter", "disk add node2 cd")
	b.refused("no disk", "disk pull node1 c")
	for node, letters := range map[string]string{"node1": "ab", "node2": "abc", "node3": "ab"} {
		var want []string
		for _, letter := range letters {
			want = append(want, b.kernelName(node, string(letter)))
		}
		if got := b.blockDevices(node); !slices.Equal(got, want) {
			b.Errorf("%s has %v, want %v", node, got, want)
		}
	}
	b.expect(fmt.Sprint(lab.DiskSize), "exec node2 -- blockdev --getsize64", lab.DiskPath("node2", "c"))
}

func partitions(b bench) {
	disk := lab.DiskPath("node1", "b")
	b.must(b.lab.Exec(b.Context(), "node1", lab.Streams{In: strings.NewReader("label: gpt\n,1G\n,1G\n")}, "sfdisk", disk))
	b.eventually("exec node1 -- test -b", disk+"-part2")
	b.run("exec node1 -- mkfs.ext4 -q", disk+"-part1")

	b.run("disk pull node1 b")
	b.expect("lab-node1-a", "exec node1 -- ls /dev/disk/by-id")
	b.run("disk push node1 b")
	b.eventually("exec node1 -- test -b", disk+"-part1")
	b.expect("ext4", "exec node1 -- wipefs --noheadings --output TYPE", disk+"-part1")

	b.run("exec node1 -- wipefs --all", disk)
	b.eventually("exec node1 -- test ! -L", disk+"-part1")
}

// losetup does what the kubelet does for a raw block volume.
func losetup(b bench) {
	before := b.blockDevices("node2")
	b.run("exec node2 -- touch /var/lib/volume")
	b.run("exec node2 -- mount --bind", b.kernelName("node2", "c"), "/var/lib/volume")
	b.run("exec node2 -- losetup -f /var/lib/volume")
	device, _, _ := strings.Cut(b.run("exec node2 -- losetup -j /var/lib/volume"), ":")
	b.run("exec node2 -- test -b", device)
	b.run("exec node1 -- test ! -e", device)
	b.run("exec node2 -- losetup -d", device)
	b.eventually("exec node2 -- test ! -e", device)
	if after := b.blockDevices("node2"); !slices.Equal(before, after) {
		b.Errorf("node2 has %v, and had %v", after, before)
	}

	// These stay, for the lab to clear up.
	b.run("exec node2 -- losetup -f /var/lib/volume")
	b.run("exec node2 -- truncate -s 1M /var/lib/image /root/image")
	b.run("exec node2 -- losetup -f /var/lib/image")
	b.run("exec node2 -- losetup -f /root/image")
}

func pullAndPush(b bench) {
	disk, before := lab.DiskPath("node2", "a"), b.kernelName("node2", "a")
	b.write("node2", disk, "kept")
	held, err := os.OpenFile(before, os.O_RDWR|unix.O_SYNC, 0)
	b.must(err)
	defer func() { _ = held.Close() }()
	block := make([]byte, 4096)
	_, err = held.ReadAt(block, 0)
	b.must(err)

	b.run("disk pull node2 a")
	b.run("exec node2 -- test ! -L", disk, "-a", "!", "-e", before)
	if _, err := held.ReadAt(block, 0); !errors.Is(err, unix.EIO) {
		b.Errorf("a read of the pulled disk gave %v", err)
	}
	if _, err := held.WriteAt(bytes.Repeat([]byte("lost"), 1024), 0); !errors.Is(err, unix.EIO) {
		b.Errorf("a write to the pulled disk gave %v", err)
	}

	b.run("disk push node2 a")
	if b.kernelName("node2", "a") == before {
		b.Errorf("the disk is %s again", before)
	}
	b.expectStart("node2", disk, "kept")
}

// mountVolume stacks ext4 on a loop device on the agent's FUSE server, and leaves unflushed
// data on top: what would make the death of node3 hang.
func (b bench) mountVolume() loop.Device {
	const file, mountPoint = "/var/lib/kubelet/served/volume", "/var/lib/kubelet/volume"
	b.eventually("exec node3 -- findmnt --types fuse.rawBridge /var/lib/kubelet/served")
	b.run("exec node3 -- mkfs.ext4 -q -F", file, "64M")
	var number int
	_, err := fmt.Sscanf(b.run("exec node3 -- losetup --find --show --direct-io", file), "/dev/loop%d", &number)
	b.must(err)
	device, _ := loop.Find(number)
	b.run("kubectl exec agent -- mount --mkdir", device.Path(), mountPoint)
	b.run("exec node3 -- dd if=/dev/urandom bs=1M count=8", "of="+mountPoint+"/unflushed")
	return device
}

func offAndOn(b bench) {
	a, before := lab.DiskPath("node3", "a"), b.kernelName("node3", "a")
	volume := b.mountVolume()
	b.run("exec node3 -- mkfs.ext4 -q", a)
	b.run("exec node3 -- mount", a, "/mnt")
	b.write("node3", "/mnt/flushed", "flushed")
	b.run("exec node3 -- touch /run/volatile /root/lasting /mnt/unflushed")

	b.run("node off node3")
	b.expectGone(nil, []loop.Device{volume})
	b.refused("node3 is off", "exec node3 -- true")
	b.run("node off node3")
	b.run("disk pull node3 b")

	b.run("node on node3")
	b.run("exec node3 -- test -e /root/lasting -a ! -e /run/volatile")
	if now := b.blockDevices("node3"); len(now) != 1 || now[0] == before {
		b.Errorf("node3 has %v, want one disk that is no longer %s", now, before)
	}
	b.run("exec node3 -- mount", a, "/mnt")
	b.expect("flushed\nlost+found", "exec node3 -- ls /mnt")
	b.run("disk push node3 b")
	b.eventually("kubectl exec agent -- test -b", lab.DiskPath("node3", "b"))
}

func offWhileDeadlocked(b bench) {
	server, err := os.ReadFile(filepath.Join(b.binDir, "keelsond"))
	b.must(err)
	b.write("node2", "/root/fuseserver", string(server))
	script, err := os.ReadFile("testdata/deadlock.sh")
	b.must(err)
	before := loop.List()
	var pid strings.Builder
	b.must(b.lab.Exec(b.Context(), "node2", lab.Streams{In: bytes.NewReader(script), Out: &pid, Err: b.Output()}, "unshare", "--mount", "sh"))
	volume := attachedSince(before)
	b.awaitClaim("node2", volume[0])
	b.run("exec node2 -- kill -KILL " + pid.String())

	b.must(b.lab.NodeOff(b.Context(), "node2"))
	b.expectGone(nil, volume)
	b.must(b.lab.NodeOn(b.Context(), "node2"))
}

// awaitClaim waits out the moment that the lab takes to notice a node's new loop device.
func (b bench) awaitClaim(node string, d loop.Device) {
	b.must(process.Await(b.Context(), time.Minute, func() error {
		_, err := os.Stat(filepath.Join(b.lab.LogDir(node), "../loops", fmt.Sprint(d.Name(), "-", d.Sequence)))
		return err
	}))
}
