package handle

import (
	"testing"

	"pgregory.net/rapid"

	"keelson.dev/keelson/api/v1alpha1"
)

func TestEveryHandleFitsAndParses(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.StringMatching(`[a-z][-a-z0-9]{0,39}`)
		h := Handle{
			Kind: rapid.SampledFrom([]v1alpha1.VolumeKind{v1alpha1.BlockVolume, v1alpha1.FileVolume}).Draw(t, "kind"), Snapshot: rapid.Bool().Draw(t, "snapshot"),
			Cluster: name.Draw(t, "cluster"), Parent: name.Draw(t, "parent"),
		}
		h.Name = Name(rapid.OneOf(rapid.String(), rapid.StringMatching(`(pvc|snapshot)-[a-f0-9-]{30,45}`)).Draw(t, "requested"), h.Snapshot)
		if parsed, err := Parse(h.String()); err != nil || parsed != h || len(h.String()) > 128 {
			t.Fatalf("%s parses as %+v, %v", h, parsed, err)
		}
	})
}

// PersistentVolumes hold this text for good.
func TestTheFormatIsFixed(t *testing.T) {
	want := Handle{Kind: v1alpha1.FileVolume, Snapshot: true, Cluster: "main", Parent: "shared", Name: "snap-1"}
	if got, err := Parse("1:F:main:shared:snap-1"); got != want || err != nil {
		t.Errorf("got %+v, %v", got, err)
	}
	if _, err := Parse("1:b:main:fast:../x"); err == nil {
		t.Error("a path passes for a name")
	}
}
