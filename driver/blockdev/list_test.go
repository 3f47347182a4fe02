package blockdev

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"
)

func must(t interface{ Fatal(...any) }, err error) {
	if err != nil {
		t.Fatal(err)
	}
}

// tree is a sysfs and a /dev. Its device entries are only remembered, since making them takes root.
type tree struct {
	t        *testing.T
	dev, sys string
	entries  map[string]uint64
}

func newTree(t *testing.T) *tree { return &tree{t, t.TempDir(), t.TempDir(), map[string]uint64{}} }

func (tr *tree) file(path, content string) {
	path = filepath.Join(tr.sys, path)
	must(tr.t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(tr.t, os.WriteFile(path, []byte(content+"\n"), 0o600))
}

func (tr *tree) link(path, target string) {
	must(tr.t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(tr.t, os.Symlink(target, path))
}

// add takes a disk, or "disk/partition", and attributes as "name=value".
func (tr *tree) add(dir string, attributes ...string) {
	minor := uint32(len(tr.entries))
	tr.entries[filepath.Join(tr.dev, entryName(filepath.Base(dir)))] = unix.Mkdev(8, minor)
	if !strings.Contains(dir, "/") {
		tr.link(filepath.Join(tr.sys, "block", dir), "../devices/bus/"+dir)
	}
	for _, attribute := range append([]string{fmt.Sprint("dev=8:", minor), "size=2048"}, attributes...) {
		name, value, _ := strings.Cut(attribute, "=")
		tr.file(filepath.Join("devices/bus", dir, name), value)
	}
}

func (tr *tree) list() []Device {
	devices, err := list(tr.dev, sysfs(tr.sys), func(path string) (uint64, bool) {
		number, ok := tr.entries[path]
		return number, ok
	})
	must(tr.t, err)
	return devices
}

func TestListFacts(t *testing.T) {
	tr := newTree(t)
	tr.add("sda", "diskseq=7", "queue/rotational=1", "device/vendor=ATA     ", "device/model=Big  Disk ", "device/wwid=naa.5",
		"device/vpd_pg80=\x00\x80\x00\x0a    Z1X2", "holders/dm-0=", "stat=1 0 8 0 2 0 16 0 0 0 0 1 0 100 0 0 0")
	tr.add("sda/sda1", "partition=1", "start=64", "size=128", "ro=1")
	tr.link(tr.dev+"/disk/by-id/wwn-5", "../../sda")
	tr.link(tr.dev+"/disk/by-path/port-part1", "/dev/sda1")
	tr.link(tr.dev+"/keelson/volume", "../sda")

	disk := Device{
		Name: "sda", Path: tr.dev + "/sda", Links: []string{tr.dev + "/disk/by-id/wwn-5"}, Number: unix.Mkdev(8, 0), Size: 1 << 20,
		Sequence: 7, Written: 116, Partitions: []Partition{{"sda1", 1, Region{32768, 65536}}}, Holders: []string{"dm-0"},
		Rotational: true, Vendor: "ATA", Model: "Big Disk", Serial: "Z1X2", WWID: "naa.5", Attachment: "/devices/bus/sda",
	}
	part := disk
	part.Name, part.Path, part.Links, part.Number = "sda1", tr.dev+"/sda1", []string{tr.dev + "/disk/by-path/port-part1"}, unix.Mkdev(8, 1)
	part.Parent, part.Index, part.Start, part.Size, part.ReadOnly = "sda", 1, 32768, 65536, true
	part.Partitions, part.Holders, part.Written = nil, nil, 0
	if diff := cmp.Diff([]Device{disk, part}, tr.list()); diff != "" {
		t.Error(diff)
	}
}

func TestListOtherDrivers(t *testing.T) {
	tr := newTree(t)
	tr.add("cciss!c0d0")
	tr.add("nvme0n1", "wwid=eui.1", "device/serial=S1  ", "device/nvme3/transport=tcp")
	tr.add("vdb")
	tr.link(tr.dev+"/disk/by-id/virtio-data", "../../vdb")
	got := tr.list()
	if got[0].Path != tr.dev+"/cciss/c0d0" || got[1].WWID != "eui.1" || got[1].Serial != "S1" || got[1].Transport != "tcp" || got[2].Serial != "data" {
		t.Errorf("listed %+v", got)
	}
}

func TestListLeavesOut(t *testing.T) {
	tr := newTree(t)
	tr.add("sda", "size=0")
	tr.add("sdb", "dev=9:9")
	for i, file := range []string{
		"/var/lib/lab/disk-a",
		"/var/lib/kubelet/plugins/csi.keelson.dev/x/file",
		"/keelson-volume",
		"/keelson-volume (deleted)",
		"/var/lib/kubelet/plugins/kubernetes.io/csi/x/dev/y",
		"/pods/x/volumeDevices/y",
		"/",
		"",
	} {
		tr.add(fmt.Sprint("loop", i), "loop/backing_file="+file)
		tr.add(fmt.Sprintf("loop%d/loop%[1]dp1", i), "partition=1")
	}
	for i, config := range []string{"10.0.0.1 name=admin,key=k pool name=keelson.x -", "10.0.0.1 ms_mode=crc,name=keelson.node pool image -", ""} {
		tr.add(fmt.Sprint("rbd", i))
		tr.file(fmt.Sprintf("bus/rbd/devices/%d/config_info", i), config)
	}
	tr.add("dm-0", "slaves/loop0p1=")
	tr.add("dm-1", "slaves/loop2p1=")
	tr.add("dm-2", "slaves/dm-1=")
	tr.add("vda")
	delete(tr.entries, tr.dev+"/vda")

	var names []string
	for _, d := range tr.list() {
		names = append(names, d.Name)
	}
	if got, want := strings.Join(names, " "), "dm-0 loop0 loop0p1 rbd0"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestListNeedsRealEntriesAndDirectories(t *testing.T) {
	tr := newTree(t)
	tr.add("sda", "dev=0:0")
	must(t, os.WriteFile(tr.dev+"/sda", nil, 0o600))
	if devices, err := List(tr.dev, tr.sys); len(devices) > 0 || err != nil {
		t.Errorf("a regular file gave %v, %v", devices, err)
	}
	if _, err := List(tr.dev+"/missing", tr.sys); err == nil {
		t.Error("a missing /dev is no error")
	}
	if _, err := List(tr.dev, tr.sys+"/missing"); err == nil {
		t.Error("a missing /sys is no error")
	}
}
