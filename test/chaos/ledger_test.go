package chaos_test

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"testing"
)

// ack says that a writer, which is one run of a client, was told that a record is stored.
type ack struct {
	record int
	writer string
}

const recordSize = 4096

func (a ack) contents() string {
	line := fmt.Sprintf("record %d of %s\n", a.record, a.writer)
	return strings.Repeat(line, recordSize/len(line)+1)[:recordSize]
}

func digest(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

// audit compares what was acknowledged with the digests of what is stored. Each writer goes on from the
// last record that it finds, so two that ran at once have overlapping ranges.
func audit(acks []ack, stored map[int]string) error {
	var errs []error
	first, last := map[string]int{}, map[string]int{}
	for _, a := range acks {
		if have, ok := stored[a.record]; !ok {
			errs = append(errs, fmt.Errorf("record %d is lost", a.record))
		} else if have != digest(a.contents()) {
			errs = append(errs, fmt.Errorf("record %d is damaged", a.record))
		}
		first[a.writer], last[a.writer] = min(cmp.Or(first[a.writer], a.record), a.record), max(last[a.writer], a.record)
	}
	for a := range first {
		for b := range first {
			if a < b && first[a] <= last[b] && first[b] <= last[a] {
				errs = append(errs, fmt.Errorf("two writers: %s wrote %d to %d, and %s wrote %d to %d", a, first[a], last[a], b, first[b], last[b]))
			}
		}
	}
	return errors.Join(errs...)
}

// auditPoint checks that a snapshot has all that was acknowledged before it was asked for, and nothing that was written once it
// was ready. One record can be stored and not yet acknowledged, and a writer that starts again skips such a one.
func auditPoint(before, after []ack, stored map[int]string) error {
	err, newest := audit(before, stored), 0
	for _, a := range after {
		newest = max(newest, a.record)
	}
	for record := range stored {
		if record > newest+2 {
			err = errors.Join(err, fmt.Errorf("record %d was written later", record))
		}
	}
	return err
}

func TestAuditOfAPoint(t *testing.T) {
	first, late := ack{1, "a"}, ack{9, "a"}
	for want, stored := range map[string]map[int]string{
		"<nil>":                      {1: digest(first.contents()), 2: "in flight"},
		"record 1 is lost":           {},
		"record 9 was written later": {1: digest(first.contents()), 9: digest(late.contents())},
	} {
		if got := fmt.Sprint(auditPoint([]ack{first}, []ack{first}, stored)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAudit(t *testing.T) {
	stored := map[int]string{}
	for _, a := range []ack{{1, "a"}, {2, "a"}, {3, "b"}, {4, "a"}} {
		stored[a.record] = digest(a.contents())
	}
	for want, acks := range map[string][]ack{
		"<nil>":               {{1, "a"}, {2, "a"}, {3, "b"}},
		"record 5 is lost":    {{5, "a"}},
		"record 2 is damaged": {{2, "b"}},
		"two writers: a wrote 1 to 4, and b wrote 3 to 3": {{1, "a"}, {3, "b"}, {4, "a"}},
	} {
		if got := fmt.Sprint(audit(acks, stored)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
