package targets

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/kit"
)

// NoVolume is why a Backup leaves out a claim that holds no data yet. It is stored in the Backup's record.
const NoVolume = "it has no volume"

// candidate is a complete Backup.
type candidate struct {
	*v1alpha1.RestorePoint
	name, policy string
	// target is set if the policy's target lists it, and joined is then when its cluster first wrote there.
	target string
	joined time.Time
}

// offer holds the Backups that can answer a request for a policy, the newest first. Nothing in this file reads or writes.
type offer struct {
	// origin is this cluster's.
	namespace, policy, origin string
	inTarget                  []*candidate
	// others are the policy's Backup objects. They count if it has no target, or has had another.
	others []*candidate
}

func (o offer) all() []*candidate { return slices.Concat(o.inTarget, o.others) }

func first(among []*candidate, fits func(*candidate) bool) *candidate {
	if i := slices.IndexFunc(among, fits); i >= 0 {
		return among[i]
	}
	return nil
}

// newestWith returns nil if no Backup has all of the items. This cluster's own come before those of another, which may be a test
// cluster with the same names. Another policy's serve too, so that renaming a policy never leads to an empty volume.
func (o offer) newestWith(items ...v1alpha1.BackupItem) *candidate {
	hasAll := func(c *candidate) bool {
		return !slices.ContainsFunc(items, func(item v1alpha1.BackupItem) bool { return c.Item(item.Name, item.IsBucket()) == nil })
	}
	newest := cmp.Or(first(o.inTarget, func(c *candidate) bool { return c.Origin == o.origin && hasAll(c) }), first(o.inTarget, hasAll))
	if newest == nil {
		return first(o.others, hasAll)
	}
	return cmp.Or(first(o.inTarget, func(c *candidate) bool { return c.Origin == newest.Origin && c.policy == o.policy && hasAll(c) }), newest)
}

// checkOneOrigin refuses another cluster's Backup if a third cluster ran beside that one. A cluster that had stopped before it
// began is only its predecessor.
func (o offer) checkOneOrigin(chosen *candidate, item v1alpha1.BackupItem) error {
	if chosen == nil || chosen.target == "" || chosen.Origin == o.origin {
		return nil
	}
	rival := first(o.inTarget, func(c *candidate) bool {
		return c.Origin != chosen.Origin && c.TakenAt.After(chosen.joined) && c.Item(item.Name, item.IsBucket()) != nil
	})
	if rival == nil {
		return nil
	}
	return kit.Stalled("SeveralOrigins", "Two other Kubernetes clusters have backed up a %s side by side, most recently as %s and %s. "+
		"Choose one with: keelson backup restore BACKUP -n %s", item, chosen.name, rival.name, o.namespace)
}

// takenWith names the other claims that a Backup has at the same instant as one.
func takenWith(point *v1alpha1.RestorePoint, claim string) (names []string) {
	own := point.Item(claim, false)
	for _, item := range point.Items {
		if own != nil && own.Group != 0 && item.Group == own.Group && item.Name != claim {
			names = append(names, item.Name)
		}
	}
	return names
}

// companion is a claim that must be filled from the same Backup as another.
type companion struct {
	v1alpha1.BackupItem
	// shared is the newest Backup that has both. It has them at one instant.
	shared *candidate
}

// companionsOf leaves out a claim that exists and has never asked for a backup, such as a cache that is meant to start empty.
func (o offer) companionsOf(wanted v1alpha1.BackupItem, known ledger) (companions []companion) {
	var names []string
	for _, c := range o.all() {
		names = append(names, takenWith(c.RestorePoint, wanted.Name)...)
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if claim := known.claims[name]; claim != nil && RequestOfClaim(claim) == "" && !known.hasChosen(name) {
			continue
		}
		other := v1alpha1.BackupItem{Name: name}
		if shared := o.newestWith(wanted, other); slices.Contains(takenWith(shared.RestorePoint, wanted.Name), name) {
			companions = append(companions, companion{other, shared})
		}
	}
	return companions
}

// choose returns the Backup for a claim that names a policy, or nil if the claim is to start empty. The first of a set of
// companions gets its newest Backup, and the others follow it.
func (o offer) choose(claim *corev1.PersistentVolumeClaim, known ledger) (*candidate, error) {
	wanted := v1alpha1.BackupItem{Name: claim.Name}
	newest := o.newestWith(wanted)
	if newest == nil {
		return nil, o.checkNeverHadData(claim, wanted)
	}
	mismatch := func(other companion, why string, args ...any) error {
		return kit.Stalled("Mismatched", "The %s was backed up at one instant with the %s, but %s. To restore them together, delete whichever has a volume, and run: "+
			"keelson backup restore BACKUP -n %s. To fill only this claim, give it the annotation %s: %s/%s/%s",
			wanted, other, fmt.Sprintf(why, args...), o.namespace, v1alpha1.AnnotationRestore, o.namespace, newest.name, claim.Name)
	}
	// If a claim of this name has been filled before, its companions have been in use since.
	earlier, wasFilled := known.entries[claim.Name]
	wasFilled = wasFilled && earlier.Claim != claim.UID

	var followed *candidate
	var undecided []companion
	for _, other := range o.companionsOf(wanted, known) {
		live, entry := known.claims[other.Name], known.entries[other.Name]
		source := first(o.all(), func(c *candidate) bool { return c.ID == entry.ID && c.Item(claim.Name, false) != nil })
		switch hasChosen := known.hasChosen(other.Name); {
		case live == nil || (!hasChosen && live.Spec.VolumeName == "" && RequestOfClaim(live).NamesPolicy()):
			undecided = append(undecided, other)
		case !hasChosen && live.Spec.VolumeName == "":
			return nil, kit.Waiting("AwaitingCompanion", "The %s names a Backup. The %s was backed up at one instant with it, and follows once its restore has begun", other, wanted)
		case !hasChosen || entry.ID == "" || wasFilled:
			return nil, mismatch(other, "that still has its own data, which may be newer than any Backup")
		case source == nil:
			return nil, mismatch(other, "that was filled from Backup %s, which has no copy of this claim", entry.Backup)
		case followed != nil && followed.ID != source.ID:
			return nil, mismatch(other, "that was filled from Backup %s, and another of them from %s", source.name, followed.name)
		default:
			followed = source
		}
	}
	if followed != nil {
		return followed, nil
	}
	for _, other := range undecided {
		theirs, here, exists := o.newestWith(other.BackupItem), newest.Item(other.Name, false), known.claims[other.Name] != nil
		switch {
		case here == nil && !exists:
			// It may have gone for good. If it comes back, it is the one that waits.
		case theirs.ID != newest.ID:
			return nil, mismatch(other, "their newest Backups are %s and %s. The newest that has both is %s", newest.name, theirs.name, other.shared.name)
		case exists && here.Damage != "":
			return nil, mismatch(other, "that is damaged in Backup %s", newest.name)
		}
	}
	if err := o.checkOneOrigin(newest, wanted); err != nil {
		return nil, err
	}
	return newest, nil
}

// checkNeverHadData is for a claim that no Backup has. One that a Backup had to leave out must not pass for a new claim.
func (o offer) checkNeverHadData(claim *corev1.PersistentVolumeClaim, wanted v1alpha1.BackupItem) error {
	if claim.Annotations[v1alpha1.AnnotationNewVolume] == "true" {
		return nil
	}
	for _, c := range o.all() {
		for _, skipped := range c.Skipped {
			if why, ok := strings.CutPrefix(skipped, wanted.String()+": "); ok && why != NoVolume {
				return kit.Stalled("LeftOut", "No Backup has the %s, and Backup %s had to leave it out: %s. For an empty volume, give the claim the annotation %s=true",
					wanted, c.name, why, v1alpha1.AnnotationNewVolume)
			}
		}
	}
	return nil
}
