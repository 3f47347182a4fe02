//go:build lab

package e2e_test

import (
	"testing"
	"time"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/test/scenario"
)

// The volumes move back and forth, and each move meets another outage as soon as it has begun.
func TestPromotionsMeetOutages(t *testing.T) {
	primary, secondary := twoSites(t)
	mirrorShop(primary, secondary)
	primary.FieldIs("Mirror/shop", ".status.state", "Primary")
	applyRecorded(primary, "node1")
	startRecording(primary)
	secondary.FieldIs("Mirror/shop", ".status.volumes[*].claim", "data uploads")

	// takeUp starts the pods on the site that is being promoted, and swaps the roles.
	takeUp := func(check func(claim string, stored record)) {
		secondary.FieldIs("Mirror/shop", ".status.state", "Primary")
		applyRecorded(secondary, "node1")
		secondary.Running(recorded...)
		for _, claim := range recorded {
			check(claim, storedRecord(secondary, claim))
		}
		primary, secondary = secondary, primary
	}
	for _, strike := range []func(){
		func() { powerCutOf("node1")(primary) },
		func() {
			primary.FieldIs("Mirror/shop", ".status.state", "Secondary")
			powerCutOf("node1")(secondary)
		},
		func() { linkCut(primary) },
		func() { apiOutage(secondary) },
	} {
		syncedSince(secondary, time.Now())
		last := stopRecording(primary)
		primary.Patch("Mirror/shop", "role: Secondary")
		secondary.Patch("Mirror/shop", "role: Primary")
		time.Sleep(time.Second)
		strike()
		takeUp(func(claim string, stored record) {
			scenario.Equal(secondary, "the last record of "+claim, stored, last[claim])
		})
		secondary.FieldIs("Mirror/shop", ".status.state", "Secondary")
		startRecording(primary)
	}

	primary.Log("the site that is promoted by force loses its power too")
	held := acknowledged(primary)
	syncedSince(secondary, time.Now())
	primary.Must(primary.Lab.SiteOff(primary.Ctx()))
	secondary.Kubectl("annotate", "--overwrite", "Mirror/shop", v1alpha1.AnnotationForcePromotion+"="+secondary.Field("Mirror/shop", ".status.epoch"))
	secondary.Patch("Mirror/shop", "role: Primary")
	time.Sleep(time.Second)
	powerCutOf("node1")(secondary)
	takeUp(func(claim string, stored record) {
		scenario.Equal(secondary, "the copy has what had arrived of "+claim, stored.number >= held[claim].number, true)
	})
}
