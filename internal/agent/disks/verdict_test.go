package disks

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver/blockdev"
)

// seen is a device together with what reading it shows.
type seen struct {
	blockdev.Device
	finding
}

type trait func(*seen)

func disk(name string, traits ...trait) seen {
	s := seen{Device: blockdev.Device{Name: name, Path: "/dev/" + name, Size: 10 * gib}}
	s.survey = &survey{blank: true, firstData: -1, fingerprint: "print"}
	for _, t := range traits {
		t(&s)
	}
	return s
}

func partOf(parent string, start, size int64) trait {
	return func(s *seen) { s.Parent, s.Start, s.Size, s.Index = parent, start, size, 1+int(start/gib) }
}

func signed(use blockdev.Use) trait {
	return func(s *seen) {
		s.signature, s.survey.blank = &blockdev.Signature{Use: use, Description: "something"}, false
	}
}

func labelled(clusterID, deviceID string) trait {
	return func(s *seen) {
		s.label, s.survey.blank = &blockdev.Label{ClusterID: clusterID, DeviceID: deviceID, Formatted: clusterID != ""}, false
	}
}

func inRole(role blockdev.Role) trait { return func(s *seen) { s.label.Role = role } }

var (
	ours     = labelled(mainClaim.ClusterID, "osd")
	table    = signed(blockdev.UsePartitionTable)
	ext4     = signed(blockdev.UseFilesystem)
	mounted  = trait(func(s *seen) { s.Number = 1 })
	held     = trait(func(s *seen) { s.Holders = []string{"dm-0"} })
	busy     = trait(func(s *seen) { s.busy = true })
	twin     = trait(func(s *seen) { s.WWID = "naa.1" })
	readOnly = trait(func(s *seen) { s.ReadOnly = true })
	broken   = trait(func(s *seen) { s.err = errors.New("input/output error") })
)

func verdictsOf(all []seen, known ...v1alpha1.Device) ([]group, map[string]verdict) {
	var listed []blockdev.Device
	found := findings{}
	for _, s := range all {
		s.of = s.Device
		listed, found[s.Name] = append(listed, s.Device), s.finding
	}
	groups := arrange("node1", "/dev", listed, mounts{"0:1": "/mnt"}, false)
	return groups, judge(groups, found, storageNodes{storageNode(mainClaim, known...)})
}

func TestVerdicts(t *testing.T) {
	first, second := partOf("sda", mib, 4*gib), partOf("sda", 5*gib, 4*gib)
	slice := partOf("sda", mib, gib)
	divided := func(s *seen) {
		ours(s)
		s.label.Cluster, s.label.DeviceID, s.label.Role, s.label.SliceBytes = mainClaim.Cluster, "fast", blockdev.Slices, gib
	}
	// A star marks a disk that may be wiped.
	for name, test := range map[string]struct {
		disks []seen
		want  string
	}{
		"blank":                    {[]seen{disk("sda")}, "Blank"},
		"small":                    {[]seen{disk("sda", func(s *seen) { s.Size = 2*gib - 512 }), disk("sdb", func(s *seen) { s.Size = 2 * gib })}, "TooSmall Blank"},
		"read-only":                {[]seen{disk("sda", readOnly), disk("sdb", readOnly, ext4)}, "ReadOnly Filesystem"},
		"unreadable":               {[]seen{disk("sda", broken), disk("sdb", ours, broken)}, "Unreadable Unreadable"},
		"filesystem":               {[]seen{disk("sda", ext4), disk("sdb", ext4, mounted)}, "Filesystem* Mounted"},
		"blank but in use":         {[]seen{disk("sda", held), disk("sdb", busy)}, "Held Busy"},
		"labels":                   {[]seen{disk("sda", ours), disk("sdb", labelled("other", "x")), disk("sdc", labelled("other", "y"), busy)}, "Formatted OtherCluster* Busy"},
		"in mid-format":            {[]seen{disk("sda", labelled("", "listed")), disk("sdb", labelled("", "stray"))}, "Claimed OtherCluster*"},
		"label on a partition":     {[]seen{disk("sda", table), disk("sda1", first, ours), disk("sda2", second)}, "PartitionTable Formatted Blank"},
		"mounted partition":        {[]seen{disk("sda", table), disk("sda1", first, ext4, mounted), disk("sda2", second, ext4)}, "Mounted Mounted Filesystem*"},
		"busy partition":           {[]seen{disk("sda", table, busy), disk("sda1", first, busy), disk("sda2", second)}, "Busy Busy Blank"},
		"phantom partition":        {[]seen{disk("sda", ours), disk("sda1", first)}, "Formatted Overlap"},
		"partition spans the disk": {[]seen{disk("sda", ours), disk("sda1", partOf("sda", 0, 10*gib), ours)}, "Formatted Overlap"},
		"partition of a member":    {[]seen{disk("sda", signed(blockdev.UseRAID)), disk("sda1", first)}, "RAID* Overlap"},
		"multipath":                {[]seen{disk("sda", twin, held, ours), disk("sdb", twin, ours), disk("dm-0", ours)}, "Held Held Formatted"},
		"two bare paths":           {[]seen{disk("sda", twin, ours), disk("sdb", twin, ours)}, "Formatted Duplicate"},
		"an OSD and its log":       {[]seen{disk("sda", labelled("", "osd"), func(s *seen) { s.label.Role = blockdev.Log }), disk("sdb", ours)}, "Auxiliary Formatted"},
		"an OSD and its database":  {[]seen{disk("sda", ours, inRole(blockdev.Database)), disk("sdb", ours), disk("sdc", ours, inRole(blockdev.Database))}, "Formatted Formatted Duplicate"},
		"another tool's database":  {[]seen{disk("sda", labelled("", "osd"), inRole(blockdev.Database)), disk("sdb", ours)}, "Auxiliary Formatted"},
		"free slices":              {[]seen{disk("sda", divided), disk("sda1", slice), disk("sda2", second)}, "Divided* Blank Overlap"},
		"a slice in use":           {[]seen{disk("sda", divided), disk("sda1", slice, ours, inRole(blockdev.Database))}, "Divided Formatted"},
		"other path mounted":       {[]seen{disk("sda", twin, ext4, mounted), disk("sdb", twin, ext4)}, "Mounted Mounted"},
		"cloned WWID":              {[]seen{disk("sda", twin, ext4, mounted), disk("sdb", twin, ours)}, "Mounted Formatted"},
		"copy of a disk in use":    {[]seen{disk("sda", ours), disk("sdz", ours)}, "Duplicate Formatted"},
		"loop on a blank disk":     {[]seen{disk("loop0", func(s *seen) { s.BackingFile = "/dev/sda" }), disk("sda")}, "Blank Held"},
		"loop on a disk in use":    {[]seen{disk("loop0", ours, func(s *seen) { s.BackingFile = "/dev/sda" }), disk("sda", ours)}, "Duplicate Formatted"},
	} {
		_, verdicts := verdictsOf(test.disks, v1alpha1.Device{ID: "listed"}, v1alpha1.Device{ID: "osd", Disk: "node1.sdz"})
		var got []string
		for _, d := range test.disks {
			got = append(got, verdicts[d.Name].reason+strings.Repeat("*", min(1, len(verdicts[d.Name].fingerprint))))
		}
		if strings.Join(got, " ") != test.want {
			t.Errorf("%s: got %v, want %s", name, got, test.want)
		}
	}
}

func TestNothingInUseIsOfferedOrWipeable(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		some := rapid.SliceOfN(rapid.SampledFrom([]trait{ours, labelled("other", "x"), table, ext4, mounted, held, readOnly, broken}), 0, 2)
		var all []seen
		for _, name := range []string{"sda", "sdb", "sdc"} {
			var hardware []trait
			if rapid.Bool().Draw(t, "twin") {
				hardware = []trait{twin}
			}
			all = append(all, disk(name, append(some.Draw(t, name), hardware...)...))
			for i := range rapid.Int64Range(0, 2).Draw(t, "partitions") {
				place := append(some.Draw(t, "partition"), partOf(name, mib+i*5*gib, 4*gib))
				all = append(all, disk(name+string(rune('1'+i)), append(place, hardware...)...))
			}
		}
		groups, verdicts := verdictsOf(all)
		users := 0
		for _, g := range groups {
			for _, d := range g.devices {
				v := verdicts[d.Name]
				if v.state == v1alpha1.DiskInUse {
					users++
				}
				if v.state != v1alpha1.DiskAvailable && v.fingerprint == "" {
					continue
				}
				for _, o := range append(g.overlapping(d), d) {
					if o.mount != "" || len(o.Holders) > 0 || verdicts[o.Name].owner != nil {
						t.Fatalf("%s can be written (%s) although %s is in use", d.Name, v.reason, o.Name)
					}
				}
			}
		}
		if users > 1 {
			t.Fatalf("one label is in use on %d disks", users)
		}
	})
}

func TestAnyByteInTheRegionsIsSeen(t *testing.T) {
	path := filepath.Join(t.TempDir(), "disk")
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.Int64Range(1, 1100*gib/512).Draw(t, "sectors") * 512
		region := rapid.SampledFrom(blockdev.Regions(size)).Draw(t, "region")
		offset := region.Offset + rapid.Int64Range(0, region.Size-1).Draw(t, "offset")
		sparse(t, path, size)
		d := device{Device: blockdev.Device{Path: path, Size: size}}
		fingerprints := map[string]bool{}
		for value := range byte(2) {
			writeAt(t, path, offset, []byte{value})
			must(t, reading(d, func(r *blockdev.Reader) error {
				s, err := takeSurvey(r, d)
				must(t, err)
				if s.blank != (value == 0) || value != 0 && s.firstData != offset || fingerprints[s.fingerprint] {
					t.Fatalf("with %d at %d: %+v", value, offset, s)
				}
				fingerprints[s.fingerprint] = true
				return nil
			}))
		}
	})
}

func TestMounts(t *testing.T) {
	path := filepath.Join(t.TempDir(), "mountinfo")
	must(t, os.WriteFile(path, []byte(`25 1 8:1 / /my\040data rw shared:1 - ext4 /dev/root rw
26 1 8:1 /sub /again rw - ext4 /dev/root rw
27 1 0:33 /@ /home rw - btrfs /dev/mapper/home rw
28 1 0:5 /sdc /pod/device rw - devtmpfs /dev/sdc rw
`), 0o600))
	found, err := readMounts(path)
	must(t, err)
	for want, d := range map[string]device{
		"/my data": {Device: blockdev.Device{Number: 8<<8 | 1}},
		"/home":    {path: "/dev/dm-0", links: []string{"/dev/mapper/home"}},
		"":         {path: "/dev/sdc"},
	} {
		if got := found.of(d); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
