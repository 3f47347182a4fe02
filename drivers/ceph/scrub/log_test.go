package scrub

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestJudgeLog(t *testing.T) {
	const (
		snapshot = "4.4 shard %s soid 4:23266e68:::rbd_data.1007e39a7d20.0000000000000021:12 : candidate had a read error"
		head     = "4.4 shard 1 soid 4:bb025d17:::rbd_data.1007e39a7d20.0000000000000020:head : candidate had a read error"
		differs  = "4.4 soid 4:23266e68:::rbd_data.1:1a : data_digest 0x1 != data_digest 0x2 from shard 0"
		subtotal = "4.4 deep-scrub 0 missing, 1 inconsistent objects"
	)
	on := func(osd string) string { return fmt.Sprintf(snapshot, osd) }
	for name, c := range map[string]struct {
		messages               []string
		osds                   []int
		inSnapshot, repairable bool
	}{
		"an unreadable copy":     {[]string{on("0"), subtotal, "4.4 deep-scrub 1 errors"}, []int{0}, true, true},
		"an unreadable chunk":    {[]string{on("7(2)"), "4.4s0 deep-scrub 1 errors"}, []int{7}, true, true},
		"one of a head too":      {[]string{on("0"), head, "4.4 deep-scrub 2 errors"}, []int{0, 1}, true, true},
		"only one of a head":     {[]string{head, "4.4 deep-scrub 1 errors"}, []int{1}, false, true},
		"no sound copy":          {[]string{on("0"), on("1"), on("2"), "4.4 deep-scrub 3 errors"}, []int{0, 1, 2}, true, false},
		"copies that differ":     {[]string{head, differs, "4.4 deep-scrub 2 errors"}, []int{1}, true, false},
		"a line that is lost":    {[]string{on("0"), "4.4 deep-scrub 2 errors"}, []int{0}, true, false},
		"an earlier scrub":       {[]string{on("1"), "4.4 repair 1 errors, 1 fixed", on("0"), "4.4 deep-scrub 1 errors"}, []int{0}, true, true},
		"only an earlier scrub":  {[]string{on("0"), "4.4 deep-scrub 1 errors", "Health check failed"}, nil, false, true},
		"another group's faults": {[]string{strings.Replace(on("0"), "4.4", "4.4f", 1), "4.4f deep-scrub 1 errors"}, nil, false, true},
	} {
		var log []LogLine
		for i, message := range c.messages {
			log = append(log, LogLine{"osd.0", fmt.Sprintf("2027-01-01T07:59:%02d.807295+0000", 20-2*(len(c.messages)-1-i)), message})
		}
		got, inSnapshot := Scrub{Group: "4.4", Stamp: "2027-01-01T07:59:20.807298+0000", Spare: 2}.JudgeLog(slices.Concat(log, log))
		if inSnapshot != c.inSnapshot || !slices.Equal(got.OSDs, c.osds) || got.Repairable != c.repairable {
			t.Errorf("%s: got %+v, %t", name, got, inSnapshot)
		}
	}
}
