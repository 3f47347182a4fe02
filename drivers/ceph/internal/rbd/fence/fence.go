// Package fence puts the client of an ended attachment on Ceph's blocklist, and decides when it may leave it.
//
// A client that has lost its volume may still hold writes, and its machine may still run though its Node has been
// deleted. So a fence ends only once the client cannot write any more, which is so in two cases:
//
//   - Its node's agent has ended it.
//   - It has been away from the monitors for longer than its tickets can be renewed. A client keeps its global ID
//     for life, and the monitors let it back in under that ID only with a ticket that one of their last three rotating
//     secrets has signed. Without the monitors it gets no ticket for an OSD.
//
// A client that a monitor still has a session with stays fenced, whatever its agent says.
package fence

import (
	"slices"
	"strings"
	"time"
)

const (
	// Lasts is how long Ceph is told to keep a fence. It is as good as for ever, and fits Ceph's 32-bit seconds.
	Lasts = 20 * 365 * 24 * time.Hour
	// lingers covers requests that a client had sent before it ended.
	lingers = time.Minute
	// A client's absence is noted every noteEvery. If the monitors have not been asked for longestGap, it is counted anew.
	noteEvery, longestGap = time.Hour, 2 * time.Hour
)

// Record is written before the fence goes up, so that no fence is ever forgotten.
type Record struct {
	Node      string   `json:"node"`
	Addresses []string `json:"addresses"`
	// Attached is when the volume was given to the node, or failing that when it was taken away.
	Attached time.Time `json:"attached,omitzero"`
	// Released is when the node's agent said that the client has ended.
	Released time.Time `json:"released,omitzero"`
	// No monitor has had a session with the client from AbsentFrom to AbsentTo.
	AbsentFrom time.Time `json:"absentFrom,omitzero"`
	AbsentTo   time.Time `json:"absentTo,omitzero"`
}

// Monitors is what all the monitors in the quorum have just said.
type Monitors struct {
	At time.Time
	// Nonces has those of the clients that have a session. A nonce is the random part of an address, after the slash.
	Nonces map[string]bool
	// LockedOutAfter is the absence after which a client cannot return, or zero if it always can.
	LockedOutAfter time.Duration
}

// Decide returns the record as it should now be, and whether the fence is to end.
func Decide(r Record, seen Monitors) (next Record, end bool) {
	connected := slices.ContainsFunc(r.Addresses, func(address string) bool { return seen.Nonces[nonceOf(address)] })
	unwatched := r.AbsentFrom.IsZero() || seen.At.Sub(r.AbsentTo) > longestGap || seen.At.Before(r.AbsentTo)
	switch {
	case connected:
		r.AbsentFrom, r.AbsentTo = time.Time{}, time.Time{}
	case !r.Released.IsZero():
		return r, seen.At.Sub(r.Released) >= lingers
	case unwatched:
		r.AbsentFrom, r.AbsentTo = seen.At, seen.At
	case seen.LockedOutAfter > 0 && seen.At.Sub(r.AbsentFrom) > seen.LockedOutAfter:
		return r, true
	case seen.At.Sub(r.AbsentTo) >= noteEvery:
		r.AbsentTo = seen.At
	}
	return r, false
}

func nonceOf(address string) string {
	_, nonce, _ := strings.Cut(address, "/")
	return nonce
}

// Unrecorded returns the fences on a blocklist that have no record, by a name for each. They are a guest's, or an
// earlier release has dropped the record of a lifted fence. Only single clients with nearly all of Lasts left are taken for such.
func Unrecorded(blocklist map[string]time.Time, records []Record, now time.Time) map[string]Record {
	recorded := map[string]bool{"": true, "0": true}
	for _, record := range records {
		for _, address := range record.Addresses {
			recorded[nonceOf(address)] = true
		}
	}
	found := map[string]Record{}
	for address, until := range blocklist {
		if left := until.Sub(now); !recorded[nonceOf(address)] && left > Lasts*3/4 && left <= Lasts {
			found["client-"+nonceOf(address)] = Record{Addresses: []string{address}}
		}
	}
	return found
}
