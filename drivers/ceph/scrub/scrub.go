// Package scrub reads what a scrub has found in a placement group, and decides whether a repair is safe.
package scrub

import (
	"cmp"
	"slices"
)

// Report is the output of `rados list-inconsistent-obj`.
type Report struct {
	Objects []Object `json:"inconsistents"`
}

// Object is one whose copies have a fault.
type Object struct {
	// Errors are differences between copies, and say nothing of which is right.
	Errors []string `json:"errors"`
	Copies []Copy   `json:"shards"`
}

// Copy is an object's replica or chunk on one OSD.
type Copy struct {
	OSD int `json:"osd"`
	// Chunk is nil in a replicated pool.
	Chunk *int `json:"shard"`
	// Errors are what is wrong with this copy alone: it is missing, cannot be read, or fails its own checksum.
	Errors []string `json:"errors"`
	Contents
}

// Contents is the same for replicas that agree.
type Contents struct {
	Size       int64  `json:"size"`
	DataDigest string `json:"data_digest"`
	OmapDigest string `json:"omap_digest"`
}

// Finding sums up a Report. It is zero if there is none, or if it names no object.
type Finding struct {
	// OSDs hold a copy that is bad, or that may be if it cannot be told which is.
	OSDs []int `json:"osds,omitempty"`
	// Repairable is true if Ceph can tell a good copy of every object. Where it cannot, a repair takes the
	// primary's word, and may overwrite the only right data.
	Repairable bool `json:"repairable,omitempty"`
}

// Judge sums up a report. dataChunks is that of an erasure-coded pool, and zero if it is not known.
func (r Report) Judge(dataChunks int) Finding {
	finding := Finding{Repairable: len(r.Objects) > 0}
	for _, object := range r.Objects {
		osds, repairable := object.judge(dataChunks)
		finding.OSDs, finding.Repairable = append(finding.OSDs, osds...), finding.Repairable && repairable
	}
	slices.Sort(finding.OSDs)
	finding.OSDs = slices.Compact(finding.OSDs)
	return finding
}

// ofContents are the differences that one bad copy explains.
var ofContents = []string{"data_digest_mismatch", "omap_digest_mismatch", "size_mismatch"}

func (o Object) judge(dataChunks int) (osds []int, repairable bool) {
	var sound []Copy
	votes, needed := map[Contents]int{}, 1
	for _, c := range o.Copies {
		if c.Chunk != nil {
			// Chunks differ by design.
			c.Contents, needed = Contents{}, cmp.Or(dataChunks, len(o.Copies)-1)
		}
		if len(c.Errors) > 0 {
			osds = append(osds, c.OSD)
		} else {
			sound = append(sound, c)
			votes[c.Contents]++
		}
	}
	unexplained := slices.ContainsFunc(o.Errors, func(e string) bool { return !slices.Contains(ofContents, e) })
	if len(osds) > 0 && len(votes) <= 1 {
		return osds, len(sound) >= needed && !unexplained
	}
	// A copy that most others agree with is above suspicion, though Ceph does not count votes.
	for _, c := range sound {
		if len(votes) == 1 || 2*votes[c.Contents] <= len(sound) {
			osds = append(osds, c.OSD)
		}
	}
	return osds, false
}
