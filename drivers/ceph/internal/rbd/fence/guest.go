package fence

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/ceph/go-ceph/rados"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/work"
)

// A guest can neither keep records in the monitors nor list their sessions. So it keeps a ledger beside its images, and
// ends a fence only on the word of the node's agent. If its key may not take a client off the blocklist, the entry
// stays: a Keelson that runs the cluster adopts it, and ends it when that is safe.

const (
	// ledgerObject has a key for each fenced attachment. Its name carries the version of their JSON.
	ledgerObject = "keelson.v1.fences"
	// remembered is how long the ledger waits for a node that never answers. The fence outlasts the record.
	remembered = 30 * 24 * time.Hour
)

type guestRecord struct {
	Record
	Fenced time.Time `json:"fenced"`
}

// decide says whether to take the client off the blocklist, and whether to drop the record.
func (r guestRecord) decide(now time.Time) (unblock, drop bool) {
	unblock = !r.Released.IsZero() && now.Sub(r.Released) >= lingers
	return unblock, unblock || (r.Released.IsZero() && now.Sub(r.Fenced) > remembered)
}

// HasLedger reports whether MakeLedger has been called.
func HasLedger(io *rados.IOContext) (bool, error) {
	_, err := io.Stat(ledgerObject)
	return err == nil, client.IgnoreMissing(err)
}

// MakeLedger is called ahead of the first fence, because a full pool takes no new object.
func MakeLedger(io *rados.IOContext) error { return io.Create(ledgerObject, rados.CreateIdempotent) }

func writeLedger(io *rados.IOContext, attachment string, record guestRecord) error {
	text, _ := json.Marshal(record) // A record is plain data, which always encodes.
	return io.SetOmap(ledgerObject, map[string][]byte{attachment: text})
}

func readLedger(io *rados.IOContext) (map[string]guestRecord, error) {
	texts, err := io.GetAllOmapValues(ledgerObject, "", "", 1000)
	records := map[string]guestRecord{}
	for attachment, text := range texts {
		var record guestRecord
		if json.Unmarshal(text, &record) != nil || len(record.Addresses) == 0 {
			return nil, fmt.Errorf("the key %s of the object %s is damaged", attachment, ledgerObject)
		}
		records[attachment] = record
	}
	return records, client.IgnoreMissing(err)
}

// Ledgers are a guest's, one in each of its pools. They are read in the background, so that a pool which is down holds
// up no reconcile of the cluster. The zero value is ready for use.
type Ledgers struct {
	jobs work.Queue
	// pools holds the name of each Pool's pool in Ceph, and read what that pool's ledger last held.
	pools work.Table[string, string]
	read  work.Table[string, map[string]guestRecord]
}

// Watch adds a Pool's ledger.
func (l *Ledgers) Watch(object, pool string) { l.pools.Set(object, pool) }

// Forget undoes Watch.
func (l *Ledgers) Forget(object string) { l.pools.Remove(object) }

// List is the function List for a guest.
func (l *Ledgers) List() []driver.Fence {
	all := map[string]Record{}
	for _, pool := range l.pools.All() {
		records, _ := l.read.Get(pool)
		for attachment, record := range records {
			all[attachment] = record.Record
		}
	}
	return standing(all)
}

// Lift is the function Lift for a guest.
func (l *Ledgers) Lift(ctx context.Context, ceph *client.Client, attachment string) error {
	for pool, records := range l.read.All() {
		record, ok := records[attachment]
		if !ok || !record.Released.IsZero() {
			continue
		}
		record.Released = thisSecond()
		if err := inLedger(ctx, ceph, pool, func(io *rados.IOContext) error { return writeLedger(io, attachment, record) }); err != nil {
			return err
		}
		records = maps.Clone(records)
		records[attachment] = record
		l.read.Set(pool, records)
	}
	return nil
}

// Tend starts to read each ledger and to end the fences that are due. It returns the errors of the last time.
func (l *Ledgers) Tend(ceph *client.Client) (err error) {
	for _, pool := range l.pools.All() {
		err = errors.Join(err, client.UnlessSilent(l.jobs.Start(pool, func() error { return l.tend(ceph.Background(), ceph, pool) })))
	}
	return err
}

func (l *Ledgers) tend(ctx context.Context, ceph *client.Client, pool string) error {
	return inLedger(ctx, ceph, pool, func(io *rados.IOContext) error {
		records, err := readLedger(io)
		if client.IsDenied(err) {
			// The Pool's status says so.
			return nil
		} else if err != nil {
			return err
		}
		l.read.Set(pool, records)
		for attachment, record := range records {
			unblock, drop := record.decide(time.Now())
			for _, address := range record.Addresses {
				if unblock {
					if err := ceph.Do(ctx, unblocking(address)); err != nil && !client.IsDenied(err) {
						return err
					}
				}
			}
			if drop {
				err = errors.Join(err, io.RmOmapKeys(ledgerObject, []string{attachment}))
			}
		}
		return err
	})
}

func inLedger(ctx context.Context, ceph *client.Client, pool string, do func(*rados.IOContext) error) error {
	return ceph.InPool(ctx, pool, func(_ *rados.Conn, io *rados.IOContext) error {
		if err := io.SetPoolFullTry(); err != nil {
			return err
		}
		return do(io)
	})
}
