package bluestore

import (
	"slices"
	"testing"

	"keelson.dev/keelson/driver/blockdev"
)

func TestGrowth(t *testing.T) {
	const grown = 250<<30 + 4096 + 512
	for _, name := range []string{"ceph18", "ceph20"} {
		d := device{0: sample(t, name)}
		if got, _ := Identify(d, size+512); got.Growth != (blockdev.Growth{}) {
			t.Errorf("%s: a sector more counts as growth: %+v", name, got.Growth)
		}
		if got, _ := Identify(d, grown); got.Growth != (blockdev.Growth{From: size, To: grown, Usable: size}) {
			t.Errorf("%s: got %+v", name, got.Growth)
		}
		label, _ := Read(d, grown)
		freeList, done, err := label.Expansion(grown)
		if want := []Setting{{"bfm_blocks", "65536128"}, {"bfm_size", "268435460096"}}; err != nil || !slices.Equal(freeList, want) {
			t.Errorf("%s: got %v, %v", name, freeList, err)
		}
		if label.setMeta(done.Key, done.Value); label.CanGrowTo(grown) || label.UsableSize() != grown || !label.CanGrowTo(2*grown) {
			t.Errorf("%s: after the expansion, the label is %+v", name, label)
		}
	}
	if _, _, err := (&Label{}).Expansion(grown); err == nil {
		t.Error("a label with no free list is expanded")
	}
}
