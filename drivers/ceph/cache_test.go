package ceph

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	"keelson.dev/keelson/drivers/ceph/internal/link"
)

// scripted answers each command from a table, and notes what it was sent.
type scripted struct {
	link.Connection
	mu      sync.Mutex
	answers map[string]string
	sent    []string
}

func (c *scripted) Mon(command link.Command) ([]byte, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sent = append(c.sent, command.Prefix)
	return []byte(cmp.Or(c.answers[command.Prefix], "{}")), nil
}

func (c *scripted) count(prefix string) int {
	return len(slices.DeleteFunc(slices.Clone(c.sent), func(sent string) bool { return sent != prefix }))
}

func TestTheOSDMapIsReadOnceForEachEpoch(t *testing.T) {
	ceph := &scripted{answers: map[string]string{}}
	s := &system{link: ceph}
	for _, c := range []struct{ epoch, dumps int }{{7, 1}, {7, 1}, {8, 2}, {3, 3}} {
		ceph.answers["osd stat"] = fmt.Sprintf(`{"epoch": %d}`, c.epoch)
		s.maps.forget()
		if _, err := s.osdMap(); err != nil || ceph.count("osd dump") != c.dumps {
			t.Errorf("%+v: got %d dumps, and %v", c, ceph.count("osd dump"), err)
		}
	}
}

func TestAKeyIsReadAgainAfterWhatCanChangeIt(t *testing.T) {
	for prefix, reads := range map[string]int{"osd pool set": 1, "auth import": 2, "auth rm": 2, "osd new": 2, "osd purge-actual": 2, "osd destroy-actual": 2} {
		ceph := &scripted{answers: map[string]string{"auth get": `[{"key": "k"}]`}}
		s := &system{link: ceph}
		_, first := s.key("osd.0")
		sent := s.do(link.Command{Prefix: prefix})
		_, second := s.key("osd.0")
		if err := errors.Join(first, sent, second); err != nil || ceph.count("auth get") != reads {
			t.Errorf("%s: got %d reads and %v, want %d", prefix, ceph.count("auth get"), err, reads)
		}
	}
}
