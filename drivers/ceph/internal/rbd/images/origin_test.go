package images

import (
	"reflect"
	"testing"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/model"
)

func TestAnInheritedOriginIsReadBack(t *testing.T) {
	claim := driver.Claim{Namespace: "shop", Name: "database", FSType: "xfs", AccessModes: []string{"ReadWriteOnce"}}
	text, err := model.InheritedVolume{Name: "snap-1", Source: "csi-vol-1", Claim: claim}.Origin()
	got, err := parseOrigin(string(text), err)
	if want := (&Origin{Name: "snap-1", Source: "csi-vol-1", Claim: claim, Flattened: true}); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%s is read as %+v (%v)", text, got, err)
	}
}

func TestGeneratedNames(t *testing.T) {
	const id = "0e9d4c1c-54b7-4b0a-9a57-3f1f6f0f0a01"
	for name, want := range map[string]bool{
		"pvc-" + id: true, "snap-" + id: true, "pvc-" + id + ".source": true, "snap-0123456789abcdef0123456789abcdef": true, "snap-1a2b-3c4d.archive": true,
		"snap-backup": false, "snap-2026-01-01": false, "snap-" + id + "-copy": false, "pvc-mine.source": false,
	} {
		if IsGenerated(name) != want {
			t.Errorf("%s: want %v", name, want)
		}
	}
}

func TestAnArchiveNamesItsVolume(t *testing.T) {
	if name := ArchiveName("1a2b", "3c4d"); !IsArchive(name) || !IsSnapshot(name) || VolumeOfArchive(name) != "1a2b" {
		t.Errorf("%s is not read back", name)
	}
}
