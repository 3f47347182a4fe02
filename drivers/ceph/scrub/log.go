package scrub

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Report leaves out the objects of snapshots: an OSD lists its findings from a key that sorts after theirs. Only the
// cluster's log tells of them.

// LogLine is an entry of `ceph log last`.
type LogLine struct {
	Name    string `json:"name"`
	Stamp   string `json:"stamp"`
	Message string `json:"message"`
}

// Scrub names the last scrub of a placement group.
type Scrub struct {
	Group string
	// Stamp is when it ended.
	Stamp string
	// Spare is how many copies of an object may be bad, and leave enough to make them anew.
	Spare int
}

// The lines of a scrub begin with the placement group. In an erasure-coded pool, that and an OSD may have a chunk's number.
var (
	ofGroup    = regexp.MustCompile(`^(\d+\.[0-9a-f]+)(?:s\d+)? (.*)`)
	unreadable = regexp.MustCompile(`^shard (\d+)(?:\(\d+\))? soid (.*) : candidate had a read error\s*$`)
	ofSnapshot = regexp.MustCompile(`:[0-9a-f]+ : `)
	subtotal   = regexp.MustCompile(`^[a-z-]+ \d+ missing, \d+ inconsistent objects`)
	total      = regexp.MustCompile(`^[a-z-]+ (\d+) errors`)
)

// JudgeLog takes the place of a Report's finding if the scrub has found a fault in a snapshot. A repair is safe if every
// one of the scrub's errors is a copy that cannot be read.
func (s Scrub) JudgeLog(log []LogLine) (finding Finding, inSnapshot bool) {
	faults, errors := s.faultsIn(log)
	finding.Repairable = len(faults) == errors
	badCopies := map[string]int{}
	for _, fault := range faults {
		inSnapshot = inSnapshot || ofSnapshot.MatchString(fault)
		match := unreadable.FindStringSubmatch(fault)
		if match == nil {
			finding.Repairable = false
			continue
		}
		// The pattern admits only digits.
		osd, _ := strconv.Atoi(match[1])
		badCopies[match[2]]++
		finding.OSDs, finding.Repairable = append(finding.OSDs, osd), finding.Repairable && badCopies[match[2]] <= s.Spare
	}
	finding.OSDs = slices.Compact(slices.Sorted(slices.Values(finding.OSDs)))
	return finding, inSnapshot
}

// faultsIn returns the lines between the total of the scrub before and this scrub's own, and that total.
func (s Scrub) faultsIn(log []LogLine) (faults []string, errors int) {
	// An OSD sends its lines again when it has lost its monitor.
	log = slices.Compact(slices.SortedFunc(slices.Values(log), func(a, b LogLine) int {
		return cmp.Or(cmp.Compare(a.Stamp, b.Stamp), cmp.Compare(a.Message, b.Message))
	}))
	var since []string
	for _, line := range log {
		about := ofGroup.FindStringSubmatch(line.Message)
		if about == nil || about[1] != s.Group || !strings.HasPrefix(line.Name, "osd.") || subtotal.MatchString(about[2]) {
			continue
		}
		sum := total.FindStringSubmatch(about[2])
		if sum == nil {
			since = append(since, about[2])
			continue
		}
		if s.endedAt(line.Stamp) {
			errors, _ = strconv.Atoi(sum[1])
			faults = since
		}
		since = nil
	}
	return faults, errors
}

// endedAt compares two times that the same OSD has taken in one step.
func (s Scrub) endedAt(stamp string) bool {
	const layout = "2006-01-02T15:04:05.999999-0700"
	ended, endedErr := time.Parse(layout, s.Stamp)
	at, err := time.Parse(layout, stamp)
	return endedErr == nil && err == nil && ended.Sub(at).Abs() < time.Second
}
