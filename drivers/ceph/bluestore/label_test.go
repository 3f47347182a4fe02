package bluestore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"keelson.dev/keelson/driver/blockdev"
)

// The labels in testdata were written by ceph-osd --mkfs 18.2.7 and 20.2.4, over a claim, on a file
// of this size and with a key of zeros.
const size = 11 << 30

var errMedium = errors.New("medium error")

// device maps offsets to blocks, and is zero elsewhere. A nil block cannot be read.
type device map[int64][]byte

func (d device) ReadAt(p []byte, offset int64) (int, error) {
	block, ok := d[offset]
	if ok && block == nil {
		return 0, errMedium
	}
	clear(p)
	copy(p, block)
	return len(p), nil
}

func sample(t *testing.T, name string) []byte {
	block, err := os.ReadFile("testdata/" + name + ".label")
	if err != nil {
		t.Fatal(err)
	}
	return block
}

// sealed returns the block with a correct checksum.
func sealed(block []byte) []byte {
	if end := preamble + 6 + int(binary.LittleEndian.Uint32(block[preamble+2:])); end+4 <= len(block) {
		binary.LittleEndian.PutUint32(block[end:], checksum(block[:end]))
	}
	return block
}

func edited(block []byte, from, to string) []byte {
	return sealed(bytes.Replace(block, []byte(from), []byte(to), 1))
}

func TestRealLabels(t *testing.T) {
	want := blockdev.Label{
		Cluster: "main", ClusterID: "11111111-2222-4333-8444-555555555555", DeviceID: "aaaaaaaa-bbbb-4ccc-8ddd-eeeeeeeeeeee",
		Formatted: true, Description: "Ceph OSD 3",
	}
	for _, name := range []string{"ceph18", "ceph20"} {
		d := device{0: sample(t, name)}
		if got, err := Identify(d, size); err != nil || got == nil || *got != want {
			t.Fatalf("%s: got %+v, %v", name, got, err)
		}
		if got, _ := Read(d, size); got.Size != size || got.Affinity != Affinity("main") {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestADatabaseIsNotTakenForTheDataDevice(t *testing.T) {
	data := sample(t, "ceph20")
	// The role's length comes before it, and the length of the label's body before that.
	database := bytes.Replace(data, []byte("\x04\x00\x00\x00main"), []byte("\x09\x00\x00\x00bluefs db"), 1)[:LabelSize]
	binary.LittleEndian.PutUint32(database[preamble+2:], binary.LittleEndian.Uint32(data[preamble+2:])+5)
	want, _ := Identify(device{0: data}, size)
	got, err := Identify(device{0: sealed(database)}, size)
	if err != nil || want == nil || want.Role != blockdev.Data || got == nil || got.Role != blockdev.Database || got.DeviceID != want.DeviceID {
		t.Fatalf("the data device is %+v, and the database %+v (%v)", want, got, err)
	}
}

func TestLabelsOfOthersAndUnfinishedOnes(t *testing.T) {
	block := edited(edited(sample(t, "ceph20"), "keelson.main", "default.main"), "ready", "other")
	if got, _ := Identify(device{0: block}, size); got == nil || got.Cluster != "" || got.Formatted {
		t.Errorf("got %+v", got)
	}
}

func TestCopies(t *testing.T) {
	const gib = 1 << 30
	label := sample(t, "ceph20")
	damaged := slices.Clone(label)
	damaged[200] ^= 1
	newer := edited(edited(label, "epoch\x02\x00\x00\x0017", "epoch\x02\x00\x00\x0018"), "whoami\x01\x00\x00\x003", "whoami\x01\x00\x00\x004")
	mbr := append(make([]byte, 510), 0x55, 0xaa)
	for name, test := range map[string]struct {
		device device
		size   int64
		whoAmI string
		err    error
	}{
		"blank":                    {device{}, size, "", nil},
		"tiny":                     {device{0: label}, 512, "", nil},
		"damaged, with no copy":    {device{0: damaged}, size, "", nil},
		"damaged":                  {device{0: damaged, gib: label}, size, "3", nil},
		"zeroed, on a grown disk":  {device{10 * gib: label}, 2 * size, "3", nil},
		"unreadable":               {device{0: nil, gib: nil, 10 * gib: label}, size, "3", nil},
		"unreadable, with no copy": {device{0: nil}, size, "", errMedium},
		"the newest copy":          {device{gib: label, 10 * gib: newer}, size, "4", nil},
		"a version without copies": {device{gib: sample(t, "ceph18")}, size, "", nil},
		"a larger disk's label":    {device{gib: label}, size / 2, "", nil},
		"a partition's label":      {device{0: mbr, gib: label}, size + gib, "", nil},
		"perhaps a partition's":    {device{0: nil, gib: label}, size + gib, "", errMedium},
		"reused for a file system": {device{0: []byte("XFSB"), gib: label}, size, "", nil},
	} {
		got, err := Read(test.device, test.size)
		if !errors.Is(err, test.err) || (got == nil) != (test.whoAmI == "") || got != nil && got.WhoAmI != test.whoAmI {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestDamageIsSeenAndNeverPanics(t *testing.T) {
	label := sample(t, "ceph20")
	rapid.Check(t, func(t *rapid.T) {
		block := slices.Clone(label)
		block[rapid.IntRange(0, len(bytes.TrimRight(label, "\x00"))-1).Draw(t, "at")] ^= rapid.ByteMin(1).Draw(t, "flip")
		if got := decode(block); got != nil {
			t.Fatalf("got %+v", got)
		}
		decode(sealed(block))
	})
}

func TestBlankTestCoversEveryLabel(t *testing.T) {
	for _, offset := range LabelOffsets {
		covers := func(r blockdev.Region) bool { return r.Offset <= offset && offset+LabelSize <= r.End() }
		if !slices.ContainsFunc(blockdev.Regions(2000<<30), covers) {
			t.Errorf("a label at %d would survive a wipe", offset)
		}
	}
}
