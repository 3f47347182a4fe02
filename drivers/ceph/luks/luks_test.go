//go:build linux

package luks

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"keelson.dev/keelson/driver/blockdev"
)

// These tests run the real cryptsetup on a file. Unlocking needs device-mapper, and is left to the lab's virtual machines.

const diskSize = 16 << 20

var (
	member              = blockdev.Member{DeviceID: "osd"}
	older, old, present = Key{"1", "older passphrase"}, Key{"2", "old passphrase"}, Key{"3", "present passphrase"}
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// findCryptsetup looks where Debian has it, which is not on an ordinary user's PATH.
func findCryptsetup(t *testing.T) string {
	t.Setenv("PATH", os.Getenv("PATH")+":/usr/sbin:/sbin")
	path, err := exec.LookPath("cryptsetup")
	must(t, err)
	return path
}

func claimed(t *testing.T) string {
	findCryptsetup(t)
	claim, err := blockdev.EncodeClaim(blockdev.Label{Cluster: "main", ClusterID: "fsid", DeviceID: member.DeviceID, Encrypted: true})
	must(t, err)
	path := filepath.Join(t.TempDir(), "disk")
	must(t, os.WriteFile(path, claim, 0o600))
	must(t, os.Truncate(path, diskSize))
	return path
}

func created(t *testing.T) *Volume {
	volume, err := Create(claimed(t), t.TempDir(), member, old)
	must(t, err)
	return volume
}

func labelOf(t *testing.T, v *Volume) blockdev.Label {
	t.Helper()
	label, err := blockdev.ReadLabel(v.path, Identify)
	if label == nil {
		t.Fatalf("there is no label (%v)", err)
	}
	return *label
}

func TestTheLabelIsReadWithoutAKey(t *testing.T) {
	v := created(t)
	want := blockdev.Label{Cluster: "main", ClusterID: "fsid", DeviceID: "osd", Encrypted: true, KeyID: old.ID, Description: "an encrypted Ceph OSD"}
	if got := labelOf(t, v); got != want {
		t.Errorf("got %+v", got)
	}
	must(t, v.NoteReady(true))
	must(t, os.Truncate(v.path, 2*diskSize))
	want.Formatted, want.NeedsDatabase, want.Growth = true, true, blockdev.Growth{From: diskSize, To: 2 * diskSize, Usable: diskSize}
	if got := labelOf(t, v); got != want {
		t.Errorf("after formatting and growing: got %+v", got)
	}

	contents, err := os.ReadFile(v.path)
	must(t, err)
	if bytes.Contains(contents, []byte(old.Passphrase)) || len(bytes.Trim(contents[dataOffset:], "\x00")) > 0 {
		t.Error("the disk holds the passphrase, or has something beyond what a wipe zeroes")
	}
	contents[4200]++
	must(t, os.WriteFile(v.path, contents, 0o600))
	if got := labelOf(t, v); got != want {
		t.Errorf("with the first header damaged: got %+v", got)
	}
}

func TestOnlyItsOwnClaimIsEncrypted(t *testing.T) {
	if _, err := Create(claimed(t), t.TempDir(), blockdev.Member{DeviceID: "osd", Role: blockdev.Database}, old); err == nil {
		t.Error("a data device was encrypted as a database")
	}
	if _, err := Create(created(t).path, t.TempDir(), member, present); err == nil {
		t.Error("a header was overwritten")
	}
}

func TestAStrangersVolumeHasNoLabel(t *testing.T) {
	path := claimed(t)
	must(t, cryptsetup(append([]string{"luksFormat", path, input(0)}, quickDerivation...), old.Passphrase))
	if label, err := blockdev.ReadLabel(path, Identify); label != nil || err != nil {
		t.Errorf("got %+v, %v", label, err)
	}
}

func TestAWrongKeyChangesNothing(t *testing.T) {
	v := created(t)
	before, err := os.ReadFile(v.path)
	must(t, err)
	if err := v.Rekey([]Key{present, older}); err == nil {
		t.Error("there was no error")
	}
	if after, err := os.ReadFile(v.path); err != nil || !bytes.Equal(before, after) {
		t.Errorf("the disk has changed (%v)", err)
	}
}

// failAfter puts a cryptsetup on PATH that works so many times.
func failAfter(t *testing.T, calls int) (restore func()) {
	dir, path := t.TempDir(), os.Getenv("PATH")
	script := fmt.Sprintf("#!/bin/sh\necho >>%[1]s/calls\n[ $(wc -l <%[1]s/calls) -le %d ] || exit 137\nexec %s \"$@\"\n", dir, calls, findCryptsetup(t))
	must(t, os.WriteFile(filepath.Join(dir, "cryptsetup"), []byte(script), 0o700))
	t.Setenv("PATH", dir+":"+path)
	return func() { t.Setenv("PATH", path) }
}

func TestRekeySurvivesAKillAtAnyStep(t *testing.T) {
	// The administrator may also go back to the old key, or on to a third.
	for _, then := range [][]Key{{present, old}, {old, present}, {older, present, old}} {
		for calls, done := 2, false; !done; calls++ {
			v := created(t)
			restore := failAfter(t, calls)
			done = v.Rekey([]Key{present, old}) == nil
			restore()
			v, err := Load(v.path)
			must(t, err)
			must(t, v.Rekey(then))
			fitting, err := v.Fitting(then)
			if must(t, err); !slices.Equal(fitting, then[:1]) || labelOf(t, v).KeyID != then[0].ID {
				t.Errorf("killed after %d calls, and then given %v: %v fit, and the label is %+v", calls, then, fitting, labelOf(t, v))
			}
		}
	}
}
