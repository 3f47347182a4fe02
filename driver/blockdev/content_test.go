package blockdev

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func image(t *testing.T, size int64) *os.File {
	file, err := os.Create(filepath.Join(t.TempDir(), "image"))
	must(t, err)
	t.Cleanup(func() { must(t, file.Close()) })
	must(t, file.Truncate(size))
	return file
}

func wantSignature(t *testing.T, device io.ReaderAt, size int64, use Use, text string) {
	t.Helper()
	if got, err := ReadSignature(device, size); err != nil || got == nil || got.Use != use || !strings.Contains(got.Description, text) {
		t.Errorf("got %v, %v; want %s with %q", got, err, use, text)
	}
}

func TestSignaturesOfRealTools(t *testing.T) {
	// An ordinary user's PATH lacks these directories.
	t.Setenv("PATH", os.Getenv("PATH")+":/usr/sbin:/sbin")
	for tool, want := range map[string]Signature{
		"mkfs.ext2": {UseFilesystem, "ext2"}, "mkfs.ext3": {UseFilesystem, "ext3"}, "mkfs.ext4": {UseFilesystem, "ext4"},
		"mkswap": {UseSwap, "swap"},
	} {
		file := image(t, 16<<20)
		if out, err := exec.Command(tool, file.Name()).CombinedOutput(); err != nil {
			t.Fatalf("%s: %v: %s", tool, err, out)
		}
		wantSignature(t, file, 16<<20, want.Use, want.Description)
	}
}

func TestSignaturesAtDocumentedOffsets(t *testing.T) {
	const size = 64<<20 + 512
	little := func(n uint64, width int) string { return string(binary.LittleEndian.AppendUint64(nil, n)[:width]) }
	for _, test := range []struct {
		use   Use
		text  string
		marks map[int64]string
	}{
		{UseFilesystem, "XFS", map[int64]string{0: "XFSB"}},
		{UseFilesystem, "Btrfs", map[int64]string{0x10040: "_BHRfS_M"}},
		{UseFilesystem, "NTFS", map[int64]string{3: "NTFS    ", 510: "\x55\xaa"}},
		{UseFilesystem, "FAT", map[int64]string{54: "FAT16   ", 510: "\x55\xaa"}},
		{UsePartitionTable, "MBR", map[int64]string{510: "\x55\xaa"}},
		{UsePartitionTable, "GPT", map[int64]string{510: "\x55\xaa", 512: "EFI PART"}},
		{UsePartitionTable, "backup", map[int64]string{size - 512: "EFI PART"}},
		{UseLVM, "LVM", map[int64]string{512: "LABELONE"}},
		{UseLUKS, "LUKS", map[int64]string{0: "LUKS\xba\xbe"}},
		{UseRAID, "Linux", map[int64]string{4096: little(0xa92b4efc, 4)}},
		{UseRAID, "Linux", map[int64]string{0: "XFSB", 64<<20 - 8192: little(0xa92b4efc, 4)}},
		{UseRAID, "Linux", map[int64]string{64<<20 - 65536: little(0xa92b4efc, 4)}},
		{UseZFS, "ZFS", map[int64]string{128<<10 - 40: little(0x210da7ab10c7a11, 8)}},
		{UseZFS, "ZFS", map[int64]string{64<<20 - 128<<10 - 40: little(0x210da7ab10c7a11, 8)}},
	} {
		file := image(t, size)
		for offset, mark := range test.marks {
			_, err := file.WriteAt([]byte(mark), offset)
			must(t, err)
		}
		wantSignature(t, file, size, test.use, test.text)
	}
}

func TestRegionsCoverEverySignature(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.Int64Range(1, 1<<33).Draw(t, "sectors") * 512
		part := Region{rapid.Int64Range(0, size).Draw(t, "start"), rapid.Int64Range(0, size).Draw(t, "size")}
		regions, end := Regions(size, part), int64(-1)
		for _, r := range regions {
			if r.Offset <= end || r.Size <= 0 || r.End() > size {
				t.Fatalf("regions %v", regions)
			}
			end = r.End()
		}
		for _, whole := range []Region{{0, size}, {part.Offset, min(part.Size, size-part.Offset)}} {
			for _, m := range magics(whole.Size) {
				for _, offset := range m.offsets {
					covers := func(r Region) bool { return r.Offset <= whole.Offset+offset && whole.Offset+offset < r.End() }
					if offset >= 0 && offset < whole.Size && !slices.ContainsFunc(regions, covers) {
						t.Fatalf("%s at %d of %v is outside %v", m.Description, offset, whole, regions)
					}
				}
			}
		}
	})
}

func gpt(sector int) []byte {
	content := make([]byte, 64*sector)
	header, le := content[sector:], binary.LittleEndian
	copy(header, "EFI PART")
	le.PutUint64(header[72:], 2)
	le.PutUint32(header[80:], 128)
	le.PutUint32(header[84:], 128)
	le.PutUint64(content[2*sector+128+32:], 40)
	le.PutUint64(content[2*sector+128+40:], 49)
	return content
}

func TestReadTable(t *testing.T) {
	for _, sector := range []int64{512, 4096} {
		got, err := ReadTable(bytes.NewReader(gpt(int(sector))), 64*sector, sector)
		if err != nil || !slices.Equal(got, []Region{{40 * sector, 10 * sector}}) {
			t.Errorf("got %v, %v", got, err)
		}
	}
}

func TestDamagedTableStaysWithinTheDevice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		content := gpt(512)
		copy(content[rapid.SampledFrom([]int{584, 592, 596, 1184, 1192}).Draw(t, "field"):], rapid.SliceOfN(rapid.Byte(), 1, 16).Draw(t, "junk"))
		partitions, err := ReadTable(bytes.NewReader(content), int64(len(content)), 512)
		must(t, err)
		for _, p := range partitions {
			if p.Offset <= 0 || p.Size <= 0 || p.End() > int64(len(content)) {
				t.Fatalf("partition %v", p)
			}
		}
	})
}

func TestReadAtAnyOffset(t *testing.T) {
	content := make([]byte, 3*4096)
	for i := range content {
		content[i] = byte(i % 251)
	}
	file := image(t, 0)
	_, err := file.Write(content)
	must(t, err)
	r, err := Open(file.Name())
	must(t, err)
	rapid.Check(t, func(t *rapid.T) {
		r.direct, r.sector = rapid.Bool().Draw(t, "direct"), rapid.SampledFrom([]int64{512, 4096}).Draw(t, "sector")
		offset, length := rapid.Int64Range(0, 4*4096).Draw(t, "offset"), rapid.IntRange(1, 4*4096).Draw(t, "length")
		got, want := make([]byte, length), make([]byte, length)
		n, err := r.ReadAt(got, offset)
		wantN, wantErr := bytes.NewReader(content).ReadAt(want, offset)
		if n != wantN || !errors.Is(err, wantErr) || !bytes.Equal(got, want) {
			t.Fatalf("got %d, %v; want %d, %v", n, err, wantN, wantErr)
		}
	})
	must(t, r.Close())
}

func TestOpenRefusesWhatWasNotListed(t *testing.T) {
	path := image(t, 4096).Name()
	for _, d := range []Device{{Path: path, Size: 8192}, {Path: path, Size: 4096, Number: 1}} {
		if _, err := d.OpenExclusive(); !errors.Is(err, ErrChanged) {
			t.Errorf("%+v: got %v", d, err)
		}
	}
	if _, err := Open(filepath.Dir(path)); err == nil {
		t.Error("a directory was opened")
	}
}

func TestClaimSurvivesOnlyIntact(t *testing.T) {
	want := Label{Cluster: "main", ClusterID: "fsid", DeviceID: "uuid"}
	block, err := EncodeClaim(want)
	must(t, err)
	if got, err := Identify(bytes.NewReader(block), ClaimSize); err != nil || got == nil || got.DeviceID != want.DeviceID || got.Formatted {
		t.Fatalf("got %v, %v", got, err)
	}
	for i := range bytes.TrimRight(block, "\x00") {
		damaged := slices.Clone(block)
		damaged[i] ^= 0x40
		if got, _ := ReadClaim(bytes.NewReader(damaged), ClaimSize); got != nil {
			t.Errorf("damage at byte %d went unseen", i)
		}
	}
}
