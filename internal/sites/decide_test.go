package sites

import (
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/kit"
)

// site plays an operator, whose every step can fall between any two of the other's.
type site struct {
	own *Ledger
	// read is the other's ledger as it was last read. It is used once.
	read    *Ledger
	hasRead bool
	role    v1alpha1.MirrorRole
	// writes counts what the site's volume holds.
	writes int64
}

func (s *site) step(t *rapid.T, other *site, isCut bool) {
	if s.hasRead = !s.hasRead; s.hasRead {
		if s.read = nil; !isCut {
			s.read, _ = Decode(other.own.Encode(), "")
		}
		return
	}
	// What the site waits for is of no interest.
	_ = s.own.Next(Situation{Request: Request{Role: s.role}, Peer: s.read, Idle: true, NewEpoch: fmt.Sprint(&s, time.Now().UnixNano())})
	if !rapid.Bool().Draw(t, "the work gets done") {
		return
	}
	volume := func(writes int64, final bool) []Item {
		return []Item{{Description: Description{Name: "pvc-a", Kind: v1alpha1.BlockVolume, Parent: "fast"}, Cuts: []Cut{{At: time.Unix(writes+1, 0), Final: final}}}}
	}
	switch l, peer := s.own, s.read; {
	case l.State == v1alpha1.MirrorPromoting, l.State == v1alpha1.MirrorPrimary:
		l.State, l.Items = v1alpha1.MirrorPrimary, volume(s.writes, false)
	case l.State == v1alpha1.MirrorDemoting:
		l.State, l.Items = v1alpha1.MirrorDemoted, volume(s.writes, true)
	case l.State == v1alpha1.MirrorDemoted, peer == nil, Diverged(l, peer), !peer.Leads(), peer.State == v1alpha1.MirrorPromoting:
	case l.State != "" || peer.State == v1alpha1.MirrorDemoted:
		l.State, l.Epoch, l.Items = v1alpha1.MirrorSecondary, peer.Epoch, peer.Items
		s.writes = peer.Items[0].Last().At.Unix() - 1
	}
}

func TestWithoutForceOneSiteWritesAndNothingIsLost(t *testing.T) {
	moves := 0
	rapid.Check(t, func(t *rapid.T) {
		all := []*site{{own: &Ledger{}, role: v1alpha1.RolePrimary}, {own: &Ledger{}, role: v1alpha1.RolePrimary}}
		var acknowledged int64
		var writer *site
		isCut := false
		for range 400 {
			i := rapid.IntRange(0, 1).Draw(t, "site")
			s, other := all[i], all[1-i]
			switch action := rapid.Uint64().Draw(t, "action") % 24; {
			case action == 23:
				isCut = !isCut && rapid.Bool().Draw(t, "the link is cut")
			case action >= 21:
				s.role = rapid.SampledFrom([]v1alpha1.MirrorRole{v1alpha1.RolePrimary, v1alpha1.RoleSecondary}).Draw(t, "role")
			default:
				s.step(t, other, isCut)
			}
			if s.own.State != v1alpha1.MirrorPrimary {
				continue
			} else if other.own.State == v1alpha1.MirrorPrimary || other.own.State == v1alpha1.MirrorDemoting || s.writes != acknowledged {
				t.Fatalf("a primary has %d of %d writes, and the other site is %s", s.writes, acknowledged, other.own.State)
			} else if writer != nil && writer != s {
				moves++
			}
			writer, s.writes, acknowledged = s, s.writes+1, acknowledged+1
		}
	})
	if moves == 0 {
		t.Error("the right to write never passed")
	}
}

func TestAnApprovalCountsOnce(t *testing.T) {
	l := &Ledger{State: v1alpha1.MirrorDemoted, Epoch: "one"}
	approved := l.Token()
	for range 2 {
		_ = l.Next(Situation{Request: Request{Role: v1alpha1.RolePrimary, Force: true}, Peer: &Ledger{State: v1alpha1.MirrorSecondary, Epoch: "one"}})
	}
	if l.State != v1alpha1.MirrorPromoting || l.Token() == approved {
		t.Errorf("after a demotion is taken back, the ledger is %+v", l)
	}
}

func TestAMirrorThatIsAppliedAnewWaitsForTheOldCopiesToGo(t *testing.T) {
	l, peer := &Ledger{Ended: true}, &Ledger{State: v1alpha1.MirrorSecondary, Epoch: "old", Items: []Item{{}}}
	primary := Situation{Request: Request{Role: v1alpha1.RolePrimary}, Peer: peer, NewEpoch: "new"}
	if err := l.Next(primary); !kit.IsWaiting(err) || !l.Ended {
		t.Errorf("the ledger is %+v: %v", l, err)
	}
	peer.Items = nil
	_ = l.Next(primary)
	if err := l.Next(primary); err != nil || l.Ended || l.State != v1alpha1.MirrorPromoting {
		t.Errorf("the ledger is %+v: %v", l, err)
	}
}

func TestALedgerFromElsewhereIsChecked(t *testing.T) {
	for _, text := range []string{
		`{"format":2}`, `{`,
		`{"format":1,"items":[{"name":"../a","kind":"block","parent":"fast","claim":{"namespace":"shop"}}]}`,
		`{"format":1,"items":[{"name":"pvc-a","kind":"block","parent":"fast","claim":{"namespace":"other"}}]}`,
		`{"format":1,"items":[{"name":"pvc-a","kind":"file","parent":"fast","claim":{"namespace":"shop"},"cuts":[{"snapshot":"../a"}]}]}`,
	} {
		if _, err := Decode([]byte(text), "shop"); err == nil {
			t.Errorf("%s is accepted", text)
		}
	}
	if _, err := Decode([]byte(`{"format":1,"items":[{"name":"pvc-a","kind":"block","parent":"fast","claim":{"namespace":"shop"}}]}`), "shop"); err != nil {
		t.Error(err)
	}
}
