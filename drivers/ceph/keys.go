package ceph

import (
	"fmt"
	"syscall"

	"keelson.dev/keelson/drivers/ceph/internal/cephx"
	"keelson.dev/keelson/drivers/ceph/internal/link"
)

// ensureKey returns an entity's key, which it makes if need be, and corrects its caps. An empty
// keyType leaves the choice to the cluster.
func (s *system) ensureKey(entity string, caps cephx.Caps, keyType cephx.KeyType) (cephx.Entry, error) {
	entry, err := s.oneKey(link.Command{Prefix: "auth get", Entity: entity})
	if link.Errno(err) == syscall.ENOENT {
		entry, err = s.oneKey(link.Command{Prefix: "auth get-or-create", Entity: entity, Caps: caps.Pairs(), KeyType: string(keyType)})
	} else if err == nil && entry.Caps != caps {
		err = s.do(link.Command{Prefix: "auth caps", Entity: entity, Caps: caps.Pairs()})
	}
	return entry.Next(), err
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
