package zones

import "testing"

func TestATierChangesItsKeysAndNotItsPlace(t *testing.T) {
	g := newGroup(member{ID: zoneID})
	cold := Tier{Class: "TIER_COLD", S3: TierS3{Endpoint: "https://a", Bucket: "b", SecretKey: "old"}}
	renewed, moved := cold, cold
	renewed.S3.SecretKey, moved.S3.Bucket = "new", "other"
	target := &g.Targets[0]
	if err := target.add([]Tier{cold, renewed}); err != nil || len(target.Tiers) != 1 || target.Tiers[0].Config.S3.SecretKey != "new" || !target.Tiers[0].Config.KeepHead {
		t.Errorf("the tiers are %+v: %v", target.Tiers, err)
	}
	if target.add([]Tier{moved}) == nil {
		t.Error("a tier has moved away from its objects")
	}
}
