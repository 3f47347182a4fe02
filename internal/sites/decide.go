package sites

import (
	"slices"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/kit"
)

// Leads is true of the site that has the newest data, as far as it knows.
func (l *Ledger) Leads() bool {
	return slices.Contains([]v1alpha1.MirrorState{v1alpha1.MirrorPromoting, v1alpha1.MirrorPrimary, v1alpha1.MirrorDemoting, v1alpha1.MirrorDemoted}, l.State)
}

// succeeds reports whether l has been promoted with all that the other site had.
func (l *Ledger) succeeds(other *Ledger) bool {
	return l.Leads() && other.State == v1alpha1.MirrorDemoted && l.From == other.Epoch && !l.Forced
}

// Diverged reports whether each site may have something that the other lacks.
func Diverged(a, b *Ledger) bool {
	strays := func(copies, lead *Ledger) bool {
		return copies.State == v1alpha1.MirrorSecondary && lead.Leads() && len(copies.Items) > 0 && copies.Epoch != lead.Epoch && copies.Epoch != lead.From
	}
	return (a.Leads() && b.Leads() && !a.succeeds(b) && !b.succeeds(a)) || strays(a, b) || strays(b, a)
}

// Behind names the claims and Buckets of which a secondary lacks the primary's last state.
func (l *Ledger) Behind(primary *Ledger) (claims []string) {
	for i := range primary.Items {
		theirs := &primary.Items[i]
		if !theirs.Leaving && (!theirs.Last().Final || !l.Find(theirs.Name).Holds(theirs)) {
			claims = append(claims, theirs.Claim.Name)
		}
	}
	for _, theirs := range primary.Buckets {
		if own := l.FindBucket(theirs.Name); own == nil || !own.Cut.Final {
			claims = append(claims, "Bucket "+theirs.Name)
		}
	}
	return claims
}

// Request is what a person has asked of a site.
type Request struct {
	Role v1alpha1.MirrorRole
	// Force and Resync are true if they have been approved for the site's present epoch.
	Force, Resync bool
}

// Situation is all that a site decides from.
type Situation struct {
	Request
	// Peer is nil if it cannot be read. It must have been read after the site's own ledger was last stored.
	Peer *Ledger
	// Idle is true if no pod has any of the site's volumes, or can get one.
	Idle bool
	// Unfit says why the site's claims would not all get their volumes.
	Unfit error
	// NewEpoch is used if the site is promoted.
	NewEpoch string
}

// Next changes the site's state if the time for that has come, and says what it waits for otherwise. The states Demoting,
// Promoting and Resyncing are left by whoever has finished their work.
func (l *Ledger) Next(s Situation) error {
	wanted := l.Wants
	// A Mirror that has been applied anew stays ended until the other site has let go of the old one's copies.
	defer func() { l.Ended = l.Ended && l.State == "" }()
	l.Wants = false
	diverged := s.Peer != nil && Diverged(l, s.Peer)
	switch {
	case l.State == v1alpha1.MirrorPromoting, l.State == v1alpha1.MirrorResyncing:
	case diverged && s.Role == v1alpha1.RoleSecondary && s.Resync && s.Idle && (s.Peer.State == v1alpha1.MirrorPrimary || s.Peer.State == v1alpha1.MirrorDemoted):
		l.State = v1alpha1.MirrorResyncing
	case s.Peer != nil && s.Peer.State != v1alpha1.MirrorPromoting && s.Peer.succeeds(l):
		l.State = v1alpha1.MirrorSecondary
	case s.Role == v1alpha1.RoleSecondary && l.State == v1alpha1.MirrorPrimary:
		l.State = v1alpha1.MirrorDemoting
	case s.Role == v1alpha1.RoleSecondary && l.State == "":
		l.State = v1alpha1.MirrorSecondary
	case s.Role == v1alpha1.RoleSecondary, l.State == v1alpha1.MirrorPrimary:
	case l.State == v1alpha1.MirrorDemoting:
		// The other site cannot have taken over, except by force.
		l.State = v1alpha1.MirrorPromoting
	default:
		return l.promote(s, wanted)
	}
	return nil
}

// promote is for a site that is new, is a secondary, or has been demoted.
func (l *Ledger) promote(s Situation, wanted bool) error {
	obstacle := l.obstacleTo(s.Peer)
	switch {
	case s.Unfit != nil && !s.Force:
		return s.Unfit
	case obstacle == nil && !wanted:
		l.Wants = true
		return kit.Waiting("Promoting", "Making sure that the other site is not being promoted too")
	case obstacle == nil && s.Peer.Wants:
		l.Wants = true
		return kit.Stalled("BothPrimary", "Both sites have the role Primary. Give one of them the role Secondary")
	case obstacle != nil && !s.Force:
		return obstacle
	case obstacle != nil || l.State != v1alpha1.MirrorDemoted:
		l.From, l.Epoch, l.Forced, l.Alone = l.Epoch, s.NewEpoch, obstacle != nil, obstacle != nil
	}
	l.State, l.Copies, l.Turns = v1alpha1.MirrorPromoting, l.State == v1alpha1.MirrorSecondary, l.Turns+1
	return nil
}

// obstacleTo returns nil if a promotion would lose nothing.
func (l *Ledger) obstacleTo(peer *Ledger) error {
	const force = "If that site is lost, `keelson mirror promote --force` goes on without its last writes"
	switch {
	case peer == nil && len(l.Items) == 0:
		return kit.Waiting("PeerUnreachable", "Waiting to learn from the other site whether it has the namespace's data")
	case peer == nil:
		return kit.Waiting("PeerUnreachable", "The other site cannot be asked whether it still writes. %s", force)
	case l.State == v1alpha1.MirrorDemoted && (!peer.Leads() || l.succeeds(peer)):
		return nil
	case peer.State == v1alpha1.MirrorDemoting:
		return kit.Waiting("PeerDemoting", "The other site is being demoted, and its Mirror says what that waits for")
	case peer.Leads() && peer.State != v1alpha1.MirrorDemoted:
		return kit.Stalled("PeerIsPrimary", "The other site is the primary. Demote it first, or give this one the role Secondary")
	case Diverged(l, peer):
		return kit.Stalled("Diverged", "The two sites' volumes have diverged")
	case peer.Leads():
		if behind := l.Behind(peer); len(behind) > 0 || l.Epoch != peer.Epoch {
			return kit.Waiting("Copying", "Waiting for the last writes to %s", kit.Names(behind))
		}
	case len(peer.Items) > 0 && l.Ended:
		return kit.Waiting("PeerHasCopies", "Waiting for the other site to move the copies from an earlier Mirror of this name to its trash")
	case len(peer.Items) > 0:
		return kit.Stalled("PeerHasCopies", "The other site has copies of the namespace's volumes, and no primary. "+
			"Promote it with --force, and give this one the role Secondary")
	case len(l.Items) > 0:
		return kit.Stalled("PeerLost", "The other site no longer knows this Mirror. %s", force)
	}
	return nil
}
