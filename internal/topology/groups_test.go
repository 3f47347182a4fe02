package topology

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
)

type ableDriver struct{ twoDaemons }

func (ableDriver) DiskAbilities() driver.DiskAbilities {
	return driver.DiskAbilities{Groups: true, Encryption: true, Databases: true, Rebuild: true}
}

// shelf builds a node's disks.
type shelf struct{ Inventory }

func newShelf() *shelf { return &shelf{machine("a", 0)} }

// add takes names. A disk whose name starts with sd spins, and one that ends in x is of the model X.
func (s *shelf) add(names ...string) *shelf {
	for _, name := range names {
		disk := v1alpha1.Disk{Status: v1alpha1.DiskStatus{
			Path: "/dev/" + name, State: v1alpha1.DiskAvailable, Type: v1alpha1.DiskLocal, Size: resource.MustParse("25Gi"),
			Rotational: strings.HasPrefix(name, "sd"), Model: strings.ToUpper(name[len(name)-1:]),
		}}
		disk.Name = name
		s.Disks = append(s.Disks, disk)
	}
	return s
}

func (s *shelf) disk(name string) *v1alpha1.Disk { return Node{Inventory: s.Inventory}.diskNamed(name) }

func (s *shelf) use(name string, owner v1alpha1.DiskOwner) *shelf {
	owner.Cluster, owner.ClusterID, owner.Formatted = "ours", "id", true
	status := &s.disk(name).Status
	status.State, status.Owner = v1alpha1.DiskInUse, &owner
	return s
}

// divide gives a disk two slices of 10 GiB.
func (s *shelf) divide(name string) *shelf {
	s.add(name).use(name, v1alpha1.DiskOwner{DeviceID: name, Role: v1alpha1.RoleSlices, SliceBytes: 10 << 30})
	for _, slice := range []string{name + "p1", name + "p2"} {
		status := &s.add(slice).disk(slice).Status
		status.SliceOf, status.Type, status.Size = name, v1alpha1.DiskPartition, resource.MustParse("10Gi")
	}
	return s
}

func (s *shelf) osds(names ...string) *shelf {
	for _, name := range names {
		s.add(name).use(name, v1alpha1.DiskOwner{DeviceID: "osd-" + name})
	}
	return s
}

func (s *shelf) holds(slice, disk string) *shelf {
	return s.use(slice, v1alpha1.DiskOwner{DeviceID: "osd-" + disk, Role: v1alpha1.RoleDatabase})
}

// carve gives a disk a blank logical volume of 2 GiB, which is named as ceph-volume would for a purpose such as db.
func (s *shelf) carve(disk, volume, purpose string) *shelf {
	const id = "0a1b2c3d--0a1b--0a1b--0a1b--0a1b2c3d4e5f"
	s.add(disk, volume).disk(disk).Status.State = v1alpha1.DiskUnavailable
	status := &s.disk(volume).Status
	status.Type, status.Size = v1alpha1.DiskVirtual, resource.MustParse("2Gi")
	status.Mapping = &v1alpha1.DiskMapping{Name: "ceph--" + id + "-osd--" + purpose + "--" + id, BuiltOn: []string{disk}}
	return s
}

func (s *shelf) under(t *testing.T, spec string) *Topology {
	return New(clusterOf(t, spec), ableDriver{}, []Inventory{s.Inventory})
}

func claimsOf(t *Topology) string {
	var claims []string
	n := t.Nodes[0]
	for i := range n.Disks {
		if claim := t.NextClaim(n, &n.Disks[i], "id"); claim != nil {
			words := []string{n.Disks[i].Name, string(claim.Role), claim.DeviceID, map[bool]string{true: "encrypted"}[claim.Encrypted]}
			claims = append(claims, strings.Join(strings.Fields(strings.Join(words, " ")), " "))
		}
	}
	return strings.Join(claims, ", ")
}

const withDatabases = "storage: [{disks: {all: true}, database: {disks: {pathRegex: nvme}, size: 10Gi}}]"

func TestWhichDiskIsClaimedForWhat(t *testing.T) {
	asked := newShelf().divide("nvme0").osds("sda", "sdb")
	asked.disk("nvme0p1").Spec.Claim = &v1alpha1.DiskClaim{Cluster: "ours", DeviceID: "osd-sdb"}
	halfPublished, lostSlice := newShelf().osds("sda", "sdb").divide("nvme0"), newShelf().osds("sda", "sdb").divide("nvme0").holds("nvme0p1", "sda")
	for _, s := range []*shelf{halfPublished, lostSlice} {
		s.Disks = s.Disks[:len(s.Disks)-1]
	}
	partition := newShelf().add("nvme0p7").osds("sda")
	partition.disk("nvme0p7").Status.Type = v1alpha1.DiskPartition
	for name, c := range map[string]struct {
		shelf            *shelf
		spec, want, says string
	}{
		"a group comes before the database, and that before the data": {
			shelf: newShelf().add("sda", "nvme0", "nvme1x"), want: "sda encrypted, nvme0 Slices, nvme1x encrypted",
			spec: "storage: [{disks: {all: true, rotational: true}, encrypted: true, database: {disks: {pathRegex: nvme}, size: 10Gi}, groups: [{disks: {modelRegex: X}}]}]",
		},
		"ceph-volume's logical volumes follow their disks": {
			shelf: newShelf().osds("sdb").carve("sda", "dm-0", "block").carve("nvme0", "dm-1", "db").carve("nvme1", "dm-2", "db"),
			spec:  "storage: [{disks: {paths: [/dev/sda, /dev/sdb]}, database: {disks: {pathRegex: nvme}, size: 10Gi}}]", want: "dm-0, dm-1 Database osd-sdb",
		},
		"no other logical volume does": {
			shelf: newShelf().carve("sda", "dm-0", "home").carve("sdb", "dm-1", "db").add("sdc"), spec: "storage: [{disks: {all: true}}]", want: "sdc",
		},
		"a listed path comes first": {
			shelf: newShelf().add("sda", "nvme0", "nvme1"), want: "sda encrypted, nvme0 Slices, nvme1",
			spec: "storage: [{disks: {all: true}, encrypted: true, database: {disks: {paths: [/dev/nvme0]}, size: 10Gi}, groups: [{disks: {rotational: false}, encrypted: false}]}]",
		},
		"a data disk waits for a slice": {
			shelf: newShelf().add("sda", "sdb", "sdc", "nvme0"), spec: withDatabases, want: "sda, sdb, nvme0 Slices", says: "/dev/sdc on a gets no database",
		},
		"a disk in use comes before a blank one": {
			shelf: newShelf().divide("nvme0").add("sda").osds("sdb", "sdc").holds("nvme0p1", "sdb"), spec: withDatabases,
			want: "nvme0p2 Database osd-sdc", says: "/dev/sda on a gets no database",
		},
		"databases are spread": {
			shelf: newShelf().divide("nvme0").divide("nvme1").osds("sda", "sdb"), spec: withDatabases, want: "nvme0p1 Database osd-sda, nvme1p1 Database osd-sdb",
		},
		"also over a disk that has yet to be divided": {
			shelf: newShelf().divide("nvme0").add("nvme1").osds("sda", "sdb"), spec: withDatabases, want: "nvme0p1 Database osd-sda, nvme1 Slices",
		},
		"a slice that has yet to be published is waited for": {shelf: halfPublished, spec: withDatabases, want: "nvme0p1 Database osd-sda"},
		"one that has gone is not":                           {shelf: lostSlice, spec: withDatabases, says: "/dev/sdb on a gets no database"},

		"a slice stays with its device": {shelf: asked, spec: withDatabases, want: "nvme0p1 Database osd-sdb, nvme0p2 Database osd-sda"},
		"a partition serves whole":      {shelf: partition, spec: withDatabases, want: "nvme0p7 Database osd-sda"},
		"a slice is never data":         {shelf: newShelf().divide("nvme0"), spec: "storage: [{disks: {pathRegex: nvme}}]"},
		"the slices are too small":      {shelf: newShelf().divide("nvme0").osds("sda"), spec: strings.Replace(withDatabases, "10Gi", "11Gi", 1), says: "11264 MiB"},
		"a lost database gets no slice": {
			shelf: newShelf().divide("nvme0").add("sda").use("sda", v1alpha1.DiskOwner{DeviceID: "osd", NeedsDatabase: true}), spec: withDatabases,
		},
		"a size under the least": {shelf: newShelf().add("sda"), spec: strings.Replace(withDatabases, "10Gi", "1Mi", 1), says: "at least 1Gi"},
		"a mistake in a group":   {shelf: newShelf().add("sda"), spec: `storage: [{disks: {all: true}, groups: [{disks: {pathRegex: "("}}]}]`, says: "groups[0]: disks.pathRegex"},
		"encryption comes late": {
			shelf: newShelf().osds("sda"), spec: "encryption: {secretName: k}, storage: [{disks: {all: true}, encrypted: true}]", says: "keelson disk encrypt ours",
		},
	} {
		got := c.shelf.under(t, c.spec)
		if claims := claimsOf(got); claims != c.want {
			t.Errorf("%s: got %q, want %q", name, claims, c.want)
		}
		if err := got.Check(); (err == nil) != (c.says == "") || !strings.Contains(fmt.Sprint(err), c.says) {
			t.Errorf("%s: got %v, want %q", name, err, c.says)
		}
	}
}

func TestNothingIsTakenForEncryptionWithoutTheKey(t *testing.T) {
	got := newShelf().add("sda", "nvme0").under(t, "storage: [{disks: {all: true}, encrypted: true, groups: [{disks: {pathRegex: nvme}, encrypted: false}]}]")
	if got.NoKey = errors.New("no key"); claimsOf(got) != "nvme0" {
		t.Errorf("got %q", claimsOf(got))
	}
}

func TestADriverIsNotGivenWhatItWouldIgnore(t *testing.T) {
	for _, spec := range []string{withDatabases, "encryption: {secretName: k}, " + allDisks, "storage: [{groups: [{disks: {all: true}}]}]"} {
		got := New(clusterOf(t, spec), twoDaemons{}, []Inventory{newShelf().add("sda", "nvme0").Inventory})
		if got.Refused == nil || claimsOf(got) != "" {
			t.Errorf("%s: the refusal is %v, and the claims are %q", spec, got.Refused, claimsOf(got))
		}
	}
}

func TestARebuildNeedsTheDiskToBeTakenAgain(t *testing.T) {
	for spec, want := range map[string]string{
		withDatabases: "", "storage: [{}]": "does not select it", strings.Replace(withDatabases, "10Gi", "11Gi", 1): "no room for its database",
		"storage: [{disks: {all: true}, encrypted: true}]": "the key is missing",
	} {
		got := newShelf().divide("nvme0").osds("sda", "sdb").holds("nvme0p1", "sda").holds("nvme0p2", "sdb").
			under(t, spec+", retire: [{device: osd-sda, action: Rebuild}]")
		got.NoKey = errors.New("no key")
		if why := got.DriverNodes("id")[0].Specs["osd-sda"].WhyNotRetaken; (why == "") != (want == "") || !strings.Contains(why, want) {
			t.Errorf("%s: got %q, want %q", spec, why, want)
		}
	}
}

func TestEachRebuildNeedsASliceOfItsOwn(t *testing.T) {
	s, spec := newShelf().add("nvme0"), withDatabases+", retire: ["
	for _, name := range []string{"sda", "sdb", "sdc"} {
		s.add(name).use(name, v1alpha1.DiskOwner{DeviceID: name, NeedsDatabase: true})
		spec += "{action: Rebuild, device: " + name + "},"
	}
	if specs := s.under(t, spec+"]").DriverNodes("id")[0].Specs; specs["sdb"].WhyNotRetaken != "" || specs["sdc"].WhyNotRetaken == "" {
		t.Errorf("with two slices for three disks: got %+v", specs)
	}
}

func TestANewDiskWaitsForTheSliceOfTheOneThatItReplaces(t *testing.T) {
	for retire, want := range map[string]string{"": "nvme0p2", ", retire: [{device: osd-sda, action: Replace}]": ""} {
		s := newShelf().divide("nvme0").holds("nvme0p1", "sda").osds("sdb")
		if got := claimsOf(s.under(t, withDatabases+retire)); !strings.HasPrefix(got, want) || (got == "") != (want == "") {
			t.Errorf("with %q, the claims are %q, and not %q", retire, got, want)
		}
	}
}

func TestAVanishedDatabaseIsRememberedAndALeftOneIsFound(t *testing.T) {
	n := newShelf().divide("nvme0").osds("sda").holds("nvme0p1", "sda").holds("nvme0p2", "sdb").under(t, withDatabases).Nodes[0]
	known := n.Devices("id", nil)
	if orphans := n.Orphans("id", known); len(known) != 1 || len(orphans) != 1 || orphans[0].ID != "osd-sdb" {
		t.Fatalf("the devices are %+v, and the orphans %+v", known, orphans)
	}
	n = newShelf().add("sda").use("sda", v1alpha1.DiskOwner{DeviceID: "osd-sda", NeedsDatabase: true}).under(t, withDatabases).Nodes[0]
	if got := MergeDevices(known, n.Devices("id", nil))[0]; !got.Incomplete() || got.Database.FastDiskPath != "/dev/nvme0" || known[0].Incomplete() {
		t.Errorf("got %+v", got.Database)
	}
	halfGone := newShelf().divide("nvme0").osds("sda").holds("nvme0p1", "sda")
	halfGone.Disks = halfGone.Disks[1:]
	for _, s := range []*shelf{halfGone, newShelf().osds("sda")} {
		known = MergeDevices(known, s.under(t, withDatabases).Nodes[0].Devices("id", nil))
	}
	if got := known[0].Database; !got.Missing || !got.Unneeded || got.FastDisk != "nvme0" {
		t.Errorf("after vanishing in steps, and before the data disk was read again: got %+v", got)
	}
}
