package ceph

// Relief keeps the RBD snapshots of a volume within lineage.KernelSnapshots.
const (
	// The oldest keptSnapshots stay on their volume, and later ones are moved to an archive.
	keptSnapshots = 250
	// archiveSnapshots is how many one archive takes.
	archiveSnapshots = 250
	// A snapshot that has clones cannot be moved. So from the position mostCloned on, it is moved before it gets one.
	mostCloned = 400
	// If more than mostUnmoved cannot be moved, some are flattened. Only a volume from before these limits gets there.
	mostUnmoved = 490
	// At mostSnapshots, a new snapshot waits.
	mostSnapshots = 500

	// movesAtOnce is how many snapshots a job moves before other volumes get a turn.
	movesAtOnce = 25
	// flattenUpTo is the percentage of a pool that relief may fill by flattening.
	flattenUpTo = 75

	reasonSnapshots = "TooManySnapshots"
)

// snapshotUse says what can be done about one of a volume's RBD snapshots.
type snapshotUse int

const (
	// movable is a snapshot of Keelson's without clones.
	movable snapshotUse = iota
	// cloned is one with clones, which only flattening takes off the volume.
	cloned
	// leaving will go without any step of this plan.
	leaving
	// fixed is somebody else's, or is needed by an archive.
	fixed
)

// reliefPlan holds positions in a volume's list of snapshots.
type reliefPlan struct {
	move, flatten []int
	// stuck is true if nothing can make room for another snapshot.
	stuck bool
}

// planRelief decides on the next steps for a volume with count snapshots, the oldest first. Finding out a use is
// costly, so it asks only for those that it needs. throughClone is true for a snapshot that exists only to be cloned.
func planRelief(count int, throughClone func(int) bool, use func(int) (snapshotUse, error)) (plan reliefPlan, err error) {
	left, kept := count, min(count, keptSnapshots)
	var withClones []int
	for step := range count {
		// The kept ones come last, and only if all else is not enough.
		i := (kept + step) % count
		needed := left > mostUnmoved
		if len(plan.move) == movesAtOnce || (i < kept && !needed) {
			break
		} else if i < mostCloned && throughClone(i) && !needed {
			continue
		}
		switch u, err := use(i); {
		case err != nil:
			return plan, err
		case u == movable:
			plan.move, left = append(plan.move, i), left-1
		case u == leaving:
			left--
		case u == cloned:
			withClones = append(withClones, i)
		}
	}
	if len(plan.move) == 0 && left > mostUnmoved {
		plan.flatten = withClones[:min(len(withClones), left-mostUnmoved, movesAtOnce)]
		plan.stuck = len(withClones) == 0 && left >= mostSnapshots
	}
	return plan, nil
}
