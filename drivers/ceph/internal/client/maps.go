package client

import (
	"cmp"
	"context"
	"encoding/json"
	"reflect"
	"strconv"
	"sync"
	"time"

	"keelson.dev/keelson/driver/turns"
	"keelson.dev/keelson/drivers/ceph/model"
)

// These return shared values, as Read.Cached does. With an error the value is empty, and never nil.

// MonMap returns the monitors and their quorum.
func (r *Reader) MonMap(ctx context.Context) (*model.MonMap, error) {
	return NewRead[model.MonMap]("mon dump").Cached(ctx, r)
}

// MgrStat says which manager is active.
func (r *Reader) MgrStat(ctx context.Context) (*model.MgrStat, error) {
	return NewRead[model.MgrStat]("mgr stat").Cached(ctx, r)
}

// OSDMap returns the OSDs and pools.
func (r *Reader) OSDMap(ctx context.Context) (*model.OSDMap, error) {
	return NewRead[model.OSDMap]("osd dump").cachedForEpoch(ctx, r)
}

// CrushMap returns the CRUSH map.
func (r *Reader) CrushMap(ctx context.Context) (*model.CrushMap, error) {
	return NewRead[model.CrushMap]("osd crush dump").cachedForEpoch(ctx, r)
}

// FSMap returns the filesystems and their metadata servers.
func (r *Reader) FSMap(ctx context.Context) (*model.FSMap, error) {
	return NewRead[model.FSMap]("fs dump").Cached(ctx, r)
}

// Status returns Ceph's summary of itself.
func (r *Reader) Status(ctx context.Context) (*model.Status, error) {
	return NewRead[model.Status]("status").Cached(ctx, r)
}

// Usage returns the space that each pool and device class has and uses.
func (r *Reader) Usage(ctx context.Context) (*model.Usage, error) {
	return NewRead[model.Usage]("df").Cached(ctx, r)
}

// PGStates asks the manager for the state of every placement group. It is not cached.
func (r *Reader) PGStates(ctx context.Context) (*model.PGStates, error) {
	return NewRead[model.PGStates]("pg dump", Arg("dumpcontents", []string{"pgs_brief"})).ViaManager().Fresh(ctx, r)
}

// Records returns all of Keelson's records. The caller must not change them. A guest has none.
func (r *Reader) Records(ctx context.Context) (model.Records, error) {
	if r.IsGuest() {
		return nil, nil
	}
	all, err := NewRead[model.Records]("config-key dump", Arg("key", model.RecordPrefix)).Cached(ctx, r)
	return *all, err
}

// Record returns one of them, or nil if there is no such record.
func Record[T any](ctx context.Context, r *Reader, key string) (*T, error) {
	all, readErr := r.Records(ctx)
	record, err := model.RecordOf[T](all, key)
	return record, cmp.Or(readErr, err)
}

// SetRecord stores a record as JSON.
func SetRecord[T any](key string, value T) Write {
	text, _ := json.Marshal(value) // Records are plain data, which always encodes.
	return NewWrite("config-key set", Arg("key", model.RecordPrefix+key), Arg("val", string(text)))
}

// RemoveRecord removes a record. It succeeds if there is none.
func RemoveRecord(key string) Write {
	return NewWrite("config-key rm", Arg("key", model.RecordPrefix+key))
}

// Setting returns an option's value in one section of Ceph's configuration database.
func (r *Reader) Setting(ctx context.Context, section, name string) (value string, found bool, err error) {
	type entry struct{ Section, Name, Value, Mask string }
	dump, err := NewRead[[]entry]("config dump").Cached(ctx, r)
	for _, e := range *dump {
		if e.Section == section && e.Name == name && e.Mask == "" {
			return e.Value, true, err
		}
	}
	return "", false, err
}

// SetQuota limits the bytes in a pool. Zero means no limit.
func SetQuota(pool string, bytes int64) Write {
	return NewWrite("osd pool set-quota", Arg("pool", pool), Arg("field", "max_bytes"), Arg("val", strconv.FormatInt(bytes, 10)))
}

// SetConfig sets an option in one section of Ceph's configuration database.
func SetConfig(section, name, value string, more ...Argument) Write {
	return NewWrite("config set", append([]Argument{Arg("who", section), Arg("name", name), Arg("value", value)}, more...)...)
}

// RemoveConfig undoes SetConfig.
func RemoveConfig(section, name string) Write {
	return NewWrite("config rm", Arg("who", section), Arg("name", name))
}

const (
	// freshFor lets the reconciles that one event sets off share one read of each map.
	freshFor = 150 * time.Millisecond
	// epochLasts bounds the trust in an unchanged epoch, since a recovery can use an epoch twice.
	epochLasts = time.Minute
)

// cache holds the last answer to each Read.
type cache struct {
	// fetching makes those who ask at the same time wait for one answer.
	fetching turns.ByName
	// answers holds an *answer[T] for each cacheKey, and relays a *relay[T].
	answers, relays sync.Map
}

type cacheKey struct {
	command string
	decoded reflect.Type
}

type answer[T any] struct {
	// writes is the Reader's count before the answer was asked for.
	writes int64
	// confirmed is when the answer was last known to be right, and fetched when it came.
	confirmed, fetched time.Time
	epoch, size        int
	value              *T
	err                error
}

// Cached returns a recent answer that dates from after the last Write. It is never nil, and is shared, so the
// caller must not change it. Answers are never dropped, so the arguments must come from a small set.
func (q Read[T]) Cached(ctx context.Context, r *Reader) (*T, error) {
	// An answer lasts a second longer for each megabyte.
	lasts := func(size int) time.Duration { return freshFor + time.Duration(size)*time.Microsecond }
	return q.shared(ctx, r, lasts, func(a *answer[T]) { q.fetch(ctx, r, a) })
}

var osdEpoch = NewRead[struct{ Epoch int }]("osd stat")

// cachedForEpoch is Cached for the large answers that follow from the OSD map alone. It asks for them again only
// when that map has a new epoch.
func (q Read[T]) cachedForEpoch(ctx context.Context, r *Reader) (*T, error) {
	return q.shared(ctx, r, func(int) time.Duration { return freshFor }, func(a *answer[T]) {
		stat, err := osdEpoch.Get(ctx, r)
		switch {
		case err != nil:
			a.value, a.err = new(T), err
		case a.err != nil || a.epoch != stat.Epoch || time.Since(a.fetched) > epochLasts:
			q.fetch(ctx, r, a)
		}
		a.epoch = stat.Epoch
	})
}

// shared calls refresh if the answer is too old.
func (q Read[T]) shared(ctx context.Context, r *Reader, lasts func(size int) time.Duration,
	refresh func(*answer[T])) (*T, error) {
	key, writesWhenAsked := cacheKey{q.String(), reflect.TypeFor[T]()}, r.writes.Load()
	done, err := r.cache.fetching.Take(ctx, key.command)
	if err != nil {
		return new(T), err
	}
	defer done()
	entry, _ := r.cache.answers.LoadOrStore(key, &answer[T]{})
	a := entry.(*answer[T])
	if a.writes < writesWhenAsked || time.Since(a.confirmed) > lasts(a.size) {
		a.writes = r.writes.Load()
		refresh(a)
		a.confirmed = time.Now()
		if ctx.Err() != nil {
			// One caller's deadline is no answer for the next.
			a.confirmed = time.Time{}
		}
	}
	return a.value, a.err
}

func (q Read[T]) fetch(ctx context.Context, r *Reader, a *answer[T]) {
	out, err := q.Raw(ctx, r)
	value, err := Decode[T](out, err)
	a.value, a.err, a.size, a.fetched = &value, err, len(out), time.Now()
}
