//go:build linux

package blockdev

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func noLabel(io.ReaderAt, int64) (*Label, error) { return nil, nil }

// claimed makes a file that stands for a disk with a claim and a by-id link of its name.
func claimed(t *testing.T, name, uuid string) Device {
	block, err := EncodeClaim(Label{DeviceID: uuid})
	path := filepath.Join(t.TempDir(), name)
	if err == nil {
		err = os.WriteFile(path, block, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	return Device{Name: name, Path: path, Links: []string{NodeDev + "/disk/by-id/" + name, NodeDev + "/disk/by-path/" + name}}
}

func TestSearch(t *testing.T) {
	own, other, duplicate := claimed(t, "own", "wanted"), claimed(t, "other", "another"), claimed(t, "copy", "wanted")
	gone := Device{Name: "gone", Path: "/nonexistent"}
	withWWID := func(wwid string) []Device {
		first, second := duplicate, own
		first.WWID, second.WWID = wwid, wwid
		return []Device{first, second}
	}
	for name, c := range map[string]struct {
		devices             []Device
		link, want, refusal string
	}{
		"among others":                    {devices: []Device{gone, other, own}, want: "own"},
		"missing":                         {devices: []Device{gone, other}},
		"no devices":                      {},
		"its link leads to another disk":  {devices: []Device{other, own}, link: "/dev/disk/by-id/other", want: "own"},
		"beside a copy":                   {devices: []Device{duplicate, own}, refusal: "carry the same label"},
		"two paths":                       {devices: withWWID("naa.5000c500a1b2c3d4"), want: "copy"},
		"a copy in the same enclosure":    {devices: withWWID("naa.5000000000000001"), refusal: "carry the same label"},
		"beside a copy, known by its ID":  {devices: []Device{duplicate, own}, link: "/dev/disk/by-id/own", want: "own"},
		"beside a copy, known by its bay": {devices: []Device{duplicate, own}, link: "/dev/disk/by-path/own", refusal: "carry the same label"},
	} {
		got, err := search(c.devices, Member{DeviceID: "wanted"}, c.link, noLabel)
		if got == nil {
			got = &Device{}
		}
		if got.Name != c.want || (err != nil) != (c.refusal != "") || (err != nil && !strings.Contains(err.Error(), c.refusal)) {
			t.Errorf("%s: got %q, %v", name, got.Name, err)
		}
	}
}

func TestAHungDeviceIsNotAskedAgain(t *testing.T) {
	own := claimed(t, "own", "wanted")
	hung.Store(own.Path, true)
	if found, err := labelled([]Device{own}, Member{DeviceID: "wanted"}, noLabel, time.Minute); len(found) != 0 || err != nil {
		t.Fatalf("got %v, %v", found, err)
	}
	hung.Delete(own.Path)

	// With no time at all it counts as hung, until the child has let go of it.
	if found, err := labelled([]Device{own}, Member{DeviceID: "wanted"}, noLabel, 0); len(found) != 0 || err != nil {
		t.Fatalf("got %v, %v", found, err)
	}
	for start := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		if found, _ := labelled([]Device{own}, Member{DeviceID: "wanted"}, noLabel, time.Minute); len(found) == 1 {
			return
		} else if time.Since(start) > time.Minute {
			t.Fatal("a device that answers again is still left out")
		}
	}
}
