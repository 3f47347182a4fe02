package auth

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"keelson.dev/keelson/drivers/ceph/internal/access"
	"keelson.dev/keelson/drivers/ceph/internal/cephx"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/work"
	"keelson.dev/keelson/drivers/ceph/launch"
	"keelson.dev/keelson/kit"
)

const reasonIssuing = "IssuingKey"

// Reader looks up a cluster's keys.
type Reader struct {
	State
	fsid     string
	monitors []string
	ceph     *client.Reader
	cache    *Cache
	// guest is set in a cluster that Keelson does not run. Only NodeAccess then works.
	guest *access.Access
}

// OfGuest returns the Reader of a cluster in which the operator has one key, which the nodes use too.
func OfGuest(login access.Access) Reader {
	login.Guest = true
	return Reader{guest: &login}
}

// Keys also makes and revokes them.
type Keys struct {
	Reader
	writer *client.Client
}

// Get returns an entity's entry as Ceph has it. It fails with ENOENT if there is none.
func (r Reader) Get(ctx context.Context, entity string) (cephx.Entry, error) {
	if known, ok := r.cache.known(entity); ok && known.Key != "" {
		// A key must not pass for good while the monitors cannot be reached.
		_, err := r.ceph.MonMap(ctx)
		return known.Entry, err
	}
	edits := r.cache.edits.Load()
	entry, err := onlyEntry(getKey(entity).Get(ctx, r.ceph))
	if err == nil || client.IsMissing(err) {
		r.cache.entries.Set(entity, knownKey{entry, edits, time.Now()})
	}
	return entry, err
}

// Issued returns a key as its holder should have it, or kit.Waiting if it has yet to be made.
func (r Reader) Issued(ctx context.Context, entity string) (cephx.Entry, error) {
	entry, err := r.Get(ctx, entity)
	if client.IsMissing(err) {
		err = kit.Waiting(reasonIssuing, "Issuing the key of %s", entity)
	}
	return entry.Next(), err
}

// Clients returns the keys of all but the daemons and the administrator. The caller must not change them.
func (r Reader) Clients(ctx context.Context) ([]cephx.Entry, error) {
	changes := r.cache.edits.Load() + r.cache.additions.Load()
	if last := r.cache.clients.Load(); last != nil && last.changes == changes && time.Since(last.at) < freshFor {
		return last.keys, nil
	}
	all, err := listKeys.Get(ctx, r.ceph)
	if err != nil {
		return nil, err
	}
	// The clone lets go of the memory that the OSDs' keys took.
	keys := slices.Clone(slices.DeleteFunc(all.Entries, func(e cephx.Entry) bool {
		return isDaemon(e.Entity) || e.Entity == adminEntity
	}))
	r.cache.clients.Store(&keyList{keys, changes, time.Now()})
	return keys, nil
}

// Forget has every key read again, for when the monitors' store may have been replaced.
func (r Reader) Forget() { r.cache.edits.Add(1) }

func isDaemon(entity string) bool {
	return hasAnyPrefix(entity, []string{"mgr.", "osd.", "mds.", "client.rgw.", "client.nfs.", "client.rbd-mirror.a"})
}

func onlyEntry(entries []cephx.Entry, err error) (cephx.Entry, error) {
	if err != nil {
		return cephx.Entry{}, err
	}
	if len(entries) != 1 {
		return cephx.Entry{}, fmt.Errorf("the monitors gave %d keys for one entity", len(entries))
	}
	return entries[0], nil
}

// Ensure makes an entity's key if need be, corrects its caps, and returns it as its holder should have it.
func (k Keys) Ensure(ctx context.Context, entity string, caps cephx.Caps) (cephx.Entry, error) {
	return k.ensure(ctx, entity, caps, "")
}

// ensure leaves the choice of type to the cluster if keyType is empty.
func (k Keys) ensure(ctx context.Context, entity string, caps cephx.Caps, keyType cephx.KeyType) (cephx.Entry, error) {
	who, rights := client.Arg("entity", entity), client.ArgIfSet("caps", caps.Pairs())
	entry, err := k.Get(ctx, entity)
	if client.IsMissing(err) {
		create := client.NewWrite(createPrefix, who, rights, client.ArgIfSet("key_type", keyType))
		entry, err = onlyEntry(client.Decode[[]cephx.Entry](k.writer.Exchange(ctx, create)))
		// A Get that ran meanwhile has noted the key as absent too, which would keep KeepRevoked from revoking it.
		k.cache.entries.Remove(entity)
	} else if err == nil && entry.Caps != caps {
		err = k.writer.Do(ctx, client.NewWrite("auth caps", who, rights))
	}
	return entry.Next(), err
}

// Revoke removes a key if it exists.
func (k Keys) Revoke(ctx context.Context, entity string) error {
	if _, err := getKey(entity).Get(ctx, k.ceph); err != nil {
		return client.IgnoreMissing(err)
	}
	return k.writer.Do(ctx, removeKey(entity))
}

// KeepRevoked is Revoke for a step that every reconcile repeats. It does not ask again about a key that is absent.
func (k Keys) KeepRevoked(ctx context.Context, entity string) error {
	if known, ok := k.cache.known(entity); ok && known.Key == "" {
		return nil
	}
	if _, err := k.Get(ctx, entity); err != nil {
		return client.IgnoreMissing(err)
	}
	return k.Revoke(ctx, entity)
}

var crashCaps = cephx.Caps{Mon: "profile crash", Mgr: "profile crash"}

// EnsureCrashKey makes the key with which daemons report their crashes.
func (k Keys) EnsureCrashKey(ctx context.Context) error {
	_, err := k.Ensure(ctx, launch.CrashEntity, crashCaps)
	return err
}

// RenewCrashKey also keeps that key of the type that the cluster prefers. It holds no session, so it can simply be
// made anew.
func (k Keys) RenewCrashKey(ctx context.Context) error {
	monmap, monErr := k.ceph.MonMap(ctx)
	key, keyErr := k.Ensure(ctx, launch.CrashEntity, crashCaps)
	outdated := cephx.TypeOf(key.Key) == cephx.AES && monmap.NewKeyType() == cephx.AES256K
	if err := cmp.Or(monErr, keyErr); err != nil || !outdated {
		return err
	}
	if err := k.Revoke(ctx, launch.CrashEntity); err != nil {
		return err
	}
	return k.EnsureCrashKey(ctx)
}

type keyDump struct {
	Entries []cephx.Entry `json:"auth_dump"`
}

var listKeys = client.NewRead[keyDump]("auth ls")

func getKey(entity string) client.Read[[]cephx.Entry] {
	return client.NewRead[[]cephx.Entry]("auth get", client.Arg("entity", entity))
}

const createPrefix = "auth get-or-create"

func removeKey(entity string) client.Write {
	return client.NewWrite("auth rm", client.Arg("entity", entity))
}

// Import gives each entity of a keyring the key and caps that it has there.
func Import(keyring []byte) client.Write { return client.NewWrite("auth import").WithInput(keyring) }

func setInMonMap(name string, value cephx.KeyType) client.Write {
	return client.NewWrite("mon set", client.Arg("name", name), client.Arg("value", value))
}

// freshFor is how long it can take to notice a key that somebody else has changed. The monitors enter
// each read of a key in their audit log.
const freshFor = 10 * time.Minute

// Cache holds what the driver remembers of one cluster's keys.
type Cache struct {
	// edits counts the commands that may have changed a key, and additions those that can only have made one.
	edits, additions atomic.Int64
	entries          work.Table[string, knownKey]
	clients          atomic.Pointer[keyList]
	// idle holds the time since which each of the nodes' old keys has had no mount.
	idle work.Table[string, time.Time]
}

// knownKey has no Key if the entity is known not to exist.
type knownKey struct {
	cephx.Entry
	edits int64
	at    time.Time
}

// keyList is the clients' keys as of a number of changes.
type keyList struct {
	keys    []cephx.Entry
	changes int64
	at      time.Time
}

// editPrefixes start the commands that can change or remove a key.
var editPrefixes = []string{"auth ", "osd new", "osd purge", "osd destroy"}

// NewCache returns a Cache that sees every Write which the client sends, whichever package it comes from.
func NewCache(ceph *client.Client) *Cache {
	c := &Cache{}
	ceph.Watch(func(w client.Write) {
		if w.Prefix() == createPrefix {
			c.additions.Add(1)
		} else if hasAnyPrefix(w.Prefix(), editPrefixes) {
			c.edits.Add(1)
		}
	})
	return c
}

func hasAnyPrefix(text string, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}

// Keys returns the keys of a cluster for one call. monitors are host:port addresses.
func (c *Cache) Keys(ceph *client.Client, st State, fsid string, monitors []string) Keys {
	return Keys{Reader{State: st, fsid: fsid, monitors: monitors, ceph: ceph.Reader, cache: c}, ceph}
}

func (c *Cache) known(entity string) (knownKey, bool) {
	key, ok := c.entries.Get(entity)
	return key, ok && key.edits == c.edits.Load() && time.Since(key.at) < freshFor
}
