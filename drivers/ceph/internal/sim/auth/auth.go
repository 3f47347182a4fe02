// Package auth simulates the monitors' store of keys, and logging in with them.
package auth

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"maps"
	"slices"
	"strings"
	"syscall"

	"keelson.dev/keelson/drivers/ceph/internal/sim/command"
	"keelson.dev/keelson/drivers/ceph/internal/sim/lists"
	"keelson.dev/keelson/drivers/ceph/internal/sim/monitors"
	"keelson.dev/keelson/drivers/ceph/internal/sim/process"
)

// Store holds the keys, by entity.
type Store struct {
	monitors *monitors.Map
	keys     map[string]*key
}

// New returns a store without keys.
func New(m *monitors.Map) *Store { return &Store{monitors: m, keys: map[string]*key{}} }

// Secret is empty if the entity has no key.
func (s *Store) Secret(entity string) string {
	if k := s.keys[entity]; k != nil {
		return k.secret
	}
	return ""
}

// Put gives an entity a key, in place of any that it has.
func (s *Store) Put(entity, secret string, caps map[string]string) {
	s.keys[entity] = &key{secret: secret, caps: caps}
}

// Remove deletes an entity's key.
func (s *Store) Remove(entity string) { delete(s.keys, entity) }

type key struct {
	// pending takes the place of secret when it is first used.
	secret, pending string
	caps            map[string]string
}

func (s *Store) Commands() command.Table {
	return command.Table{
		"auth ls": command.Shows(func() any {
			entities := slices.DeleteFunc(slices.Sorted(maps.Keys(s.keys)), func(entity string) bool { return entity == "mon." })
			return command.Object{"auth_dump": lists.Map(entities, s.dumpKey)}
		}),
		"auth get":                   s.onKey("", func(*key, command.Args) {}),
		"auth caps":                  silent(s.onKey("caps", func(k *key, a command.Args) { k.caps = capsOf(a) })),
		"auth commit-pending":        silent(s.onKey("", func(k *key, _ command.Args) { k.commit() })),
		"auth get-or-create-pending": s.onKey("", func(k *key, _ command.Args) { k.pending = cmp.Or(k.pending, newSecret(s.monitors.Preferred)) }).Writing(),
		"auth get-or-create":         command.Reads("entity", s.getOrCreateKey).Writing(),
		"auth import":                command.Writes("", func(a command.Args) error { return s.importKeys(string(a.Input)) }),
		"auth rm":                    command.Writes("entity", func(a command.Args) error { delete(s.keys, a.Text("entity")); return nil }),
	}
}

// onKey is for a command that needs an entity to exist, and answers with its keyring.
func (s *Store) onKey(needs string, edit func(*key, command.Args)) command.Handler {
	return command.Reads("entity "+needs, func(a command.Args) (any, error) {
		entity := a.Text("entity")
		if s.keys[entity] == nil {
			return nil, command.Refuse(syscall.ENOENT, "failed to find %s in keyring", entity)
		}
		edit(s.keys[entity], a)
		return []command.Object{s.dumpKey(entity)}, nil
	})
}

func silent(loud command.Handler) command.Handler {
	return command.Writes(loud.Needs, func(a command.Args) error {
		_, err := loud.Run(a)
		return err
	})
}

func (k *key) commit() { k.secret, k.pending = cmp.Or(k.pending, k.secret), "" }

func (s *Store) dumpKey(entity string) command.Object {
	k := s.keys[entity]
	entry := command.Object{"entity": entity, "key": k.secret, "caps": k.caps}
	if k.pending != "" {
		entry["pending_key"] = k.pending
	}
	return entry
}

func capsOf(a command.Args) map[string]string {
	caps := map[string]string{}
	for pair := range slices.Chunk(a.List("caps"), 2) {
		caps[pair[0]] = pair[len(pair)-1]
	}
	return caps
}

// newSecret returns the base64 of a type, a time, a length and that many random bytes.
func newSecret(cipher string) string {
	code := 1 + command.Bit(cipher == monitors.AES256K)
	raw := make([]byte, 12+16*code)
	raw[0] = byte(code)
	binary.LittleEndian.PutUint16(raw[10:], uint16(16*code))
	_, _ = rand.Read(raw[12:]) // It never fails.
	return base64.StdEncoding.EncodeToString(raw)
}

func cipherOf(secret string) string {
	if raw, _ := base64.StdEncoding.DecodeString(secret); len(raw) > 0 && raw[0] == 2 {
		return monitors.AES256K
	}
	return monitors.AES
}

func (s *Store) getOrCreateKey(a command.Args) (any, error) {
	entity, caps, cipher := a.Text("entity"), capsOf(a), cmp.Or(a.Text("key_type"), s.monitors.Preferred, monitors.AES)
	if s.keys[entity] == nil && !s.monitors.Allows(cipher) {
		return nil, command.Refuse(syscall.EPERM, "creating key with insecure key type (%q) not allowed", cipher)
	} else if s.keys[entity] == nil {
		s.keys[entity] = &key{secret: newSecret(cipher), caps: caps}
	}
	for daemon, grant := range caps {
		if s.keys[entity].caps[daemon] != grant {
			return nil, command.Refuse(syscall.EINVAL, "key for %s exists but cap %s does not match", entity, daemon)
		}
	}
	return []command.Object{s.dumpKey(entity)}, nil
}

// Found adds the keys that Ceph's first monitors make for its installers.
func (s *Store) Found(keyring string) error {
	for _, role := range []string{"mds", "mgr", "osd", "rbd", "rbd-mirror", "rgw"} {
		caps := map[string]string{"mon": "allow profile bootstrap-" + role}
		s.keys["client.bootstrap-"+role] = &key{secret: newSecret(s.monitors.Preferred), caps: caps}
	}
	return s.importKeys(keyring)
}

func (s *Store) importKeys(keyring string) error {
	imported, k := map[string]*key{}, &key{caps: map[string]string{}}
	for line := range strings.Lines(keyring) {
		name, value, isSetting := strings.Cut(strings.TrimSpace(line), " = ")
		if daemon, isCap := strings.CutPrefix(name, "caps "); isCap {
			k.caps[daemon] = strings.Trim(value, `"`)
		} else if name == "key" {
			k.secret = value
		} else if !isSetting && name != "" {
			k = &key{caps: map[string]string{}}
			imported[strings.Trim(name, "[]")] = k
		}
	}
	for _, k := range imported {
		if len(k.caps) == 0 {
			return command.Refuse(syscall.EINVAL, "auth import: no caps supplied")
		}
	}
	maps.Copy(s.keys, imported)
	return nil
}

var errWrongKey = errors.New("the monitors refuse its key")

// Admit returns the error with which a daemon would exit when it logs in.
func (s *Store) Admit(p *process.Process) error {
	if !s.monitors.HasQuorum() {
		return monitors.ErrNoQuorum
	}
	if p.Key != "" && (!s.accepts(p.Name, p.Key) || (cipherOf(p.Key) == monitors.AES256K && !process.KnowsAES256K(p.Version))) {
		return errWrongKey
	}
	if k := s.keys[p.Name]; k != nil && p.Key == k.pending {
		k.commit()
	}
	return nil
}

func (s *Store) accepts(entity, secret string) bool {
	k := s.keys[entity]
	return k != nil && secret != "" && (secret == k.secret || secret == k.pending) && s.monitors.Allows(cipherOf(secret))
}

// LogIn returns nil if a client that knows these addresses finds a monitor of the quorum, and that accepts its key.
func (s *Store) LogIn(addresses []string, entity, secret string) error {
	known := func(p *process.Process) bool { return p.Alive() && slices.Contains(addresses, p.Address) }
	if !s.monitors.HasQuorum() || !slices.ContainsFunc(s.monitors.Quorum, known) {
		return monitors.ErrNoQuorum
	}
	if !s.accepts(entity, secret) {
		return errWrongKey
	}
	return nil
}
