package ceph

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"keelson.dev/keelson/drivers/ceph/internal/cephx"
	"keelson.dev/keelson/drivers/ceph/internal/link"
)

// keysFreshFor is how long it can take to notice a key that somebody else has changed. The monitors enter
// each read of a key in their audit log.
const keysFreshFor = 10 * time.Minute

// keyCache holds the keys that have been read.
type keyCache struct {
	// edits counts the commands that may have changed a key, and additions those that may have made one.
	edits, additions atomic.Int64
	entries          sync.Map
	clients          atomic.Pointer[keyList]
}

// knownKey has no Key if the entity is known not to exist.
type knownKey struct {
	cephx.Entry
	edits int64
	at    time.Time
}

func (c *keyCache) sent(command link.Command) {
	if slices.ContainsFunc([]string{"auth ", "osd new", "osd purge", "osd destroy"}, func(prefix string) bool { return strings.HasPrefix(command.Prefix, prefix) }) {
		c.edits.Add(1)
	}
}

func (c *keyCache) known(entity string) (knownKey, bool) {
	stored, _ := c.entries.Load(entity)
	key, ok := stored.(knownKey)
	return key, ok && key.edits == c.edits.Load() && time.Since(key.at) < keysFreshFor
}

// ensureKey returns an entity's key, which it makes if need be, and corrects its caps. An empty
// keyType leaves the choice to the cluster.
func (s *system) ensureKey(entity string, caps cephx.Caps, keyType cephx.KeyType) (cephx.Entry, error) {
	entry, err := s.key(entity)
	if link.Errno(err) == syscall.ENOENT {
		s.keys.entries.Delete(entity)
		entry, err = s.oneKey(link.Command{Prefix: "auth get-or-create", Entity: entity, Caps: caps.Pairs(), KeyType: string(keyType)})
		s.keys.additions.Add(1)
	} else if err == nil && entry.Caps != caps {
		err = s.do(link.Command{Prefix: "auth caps", Entity: entity, Caps: caps.Pairs()})
	}
	return entry.Next(), err
}

// key fails with ENOENT if there is none.
func (s *system) key(entity string) (cephx.Entry, error) {
	if known, ok := s.keys.known(entity); ok && known.Key != "" {
		// A key must not pass for good while the monitors cannot be reached.
		_, err := s.monMap()
		return known.Entry, err
	}
	edits := s.keys.edits.Load()
	entry, err := s.oneKey(link.Command{Prefix: "auth get", Entity: entity})
	if err == nil || link.Errno(err) == syscall.ENOENT {
		s.keys.entries.Store(entity, knownKey{entry, edits, time.Now()})
	}
	return entry, err
}

// oneKey sends a command that answers with a keyring of one entry.
func (s *system) oneKey(command link.Command) (cephx.Entry, error) {
	entries, err := link.Decode[[]cephx.Entry](s.link.Mon(command))
	if err != nil {
		return cephx.Entry{}, err
	}
	if len(entries) != 1 {
		return cephx.Entry{}, fmt.Errorf("ceph %s gave %d keys for %s", command.Prefix, len(entries), command.Entity)
	}
	return entries[0], nil
}

// keepRevoked is revokeKey for a pass that is repeated.
func (s *system) keepRevoked(entity string) error {
	if known, ok := s.keys.known(entity); ok && known.Key == "" {
		return nil
	}
	if _, err := s.key(entity); err != nil {
		return ignoreMissing(err)
	}
	return s.revokeKey(entity)
}

// revokeKey removes a key if it exists.
func (s *system) revokeKey(entity string) error {
	_, err := s.oneKey(link.Command{Prefix: "auth get", Entity: entity})
	if link.Errno(err) == syscall.ENOENT {
		return nil
	} else if err != nil {
		return err
	}
	return s.do(link.Command{Prefix: "auth rm", Entity: entity})
}

func (s *system) allKeys() ([]cephx.Entry, error) {
	keys, err := link.Decode[struct {
		Entries []cephx.Entry `json:"auth_dump"`
	}](s.link.Mon(link.Command{Prefix: "auth ls"}))
	return keys.Entries, err
}
