package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/rgw/gateway"
)

// progress is what has been seen of one bucket.
type progress struct {
	// pairing is that under which the gateways copy it.
	pairing string
	// settings is when the original had last changed, as its settings were copied.
	settings string
	copied   gateway.Position
	// goal is where the other site's log ended at goalAt. Once the copy is there, it has all that was written before.
	goal           gateway.Position
	goalAt, synced time.Time
}

// FollowAll implements driver.BucketReplicas.
func (p Pair) FollowAll(isErasing func(name string) bool) (time.Time, error) {
	if _, err := p.other(); errors.Is(err, errUnmet) {
		return time.Time{}, err
	}
	err := p.rounds.Start("all", func() error { return p.round(p.Ceph.Background(), isErasing) })
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.synced, err
}

func (p Pair) round(ctx context.Context, isErasing func(name string) bool) error {
	began := time.Now()
	names, err := ask(ctx, p, gateway.Entries.Keys)
	if err != nil {
		return err
	}
	slices.Sort(names)
	p.progress.RemoveIf(func(name string, _ progress) bool {
		_, found := slices.BinarySearch(names, name)
		return !found
	})
	times, errs := make([]time.Time, len(names)), make([]error, len(names))
	var following errgroup.Group
	following.SetLimit(4)
	for i, name := range names {
		following.Go(func() error {
			received, err := p.Follow(ctx, name, isErasing)
			if times[i] = received.At; errors.Is(err, errNothing) {
				times[i] = began
			} else if err != nil {
				errs[i] = fmt.Errorf("bucket %s: %w", name, err)
			}
			return nil
		})
	}
	// The errors are in errs. Hundreds of buckets often fail for one cause.
	_ = following.Wait()
	errs = slices.DeleteFunc(errs, func(err error) bool { return err == nil })
	p.mu.Lock()
	defer p.mu.Unlock()
	p.synced = slices.MinFunc(append(times, began), time.Time.Compare)
	return errors.Join(errs[:min(len(errs), 3)]...)
}

var errNothing = errors.New("the other site has no such bucket to copy")

// Follow implements driver.BucketReplicas.
func (p Pair) Follow(ctx context.Context, name string, isErasing func(name string) bool) (received driver.Received, _ error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	err := p.Turns.Do(ctx, name, func() (err error) {
		seen, _ := p.progress.Get(name)
		if err = errNothing; !isErasing(name) {
			received.Final, err = p.follow(ctx, name, &seen)
		}
		p.progress.Set(name, seen)
		received.At = seen.synced
		return err
	})
	return received, err
}

func (p Pair) follow(ctx context.Context, name string, seen *progress) (final bool, _ error) {
	entry, err := theirs(ctx, p, gateway.Entries, name)
	if entry == nil || entry.Data.Bucket.Name != name || !p.IsTenant(entry.Data.Owner, name) {
		return false, cmp.Or(err, errNothing)
	}
	bucket := entry.Data.Bucket
	original, err := theirs(ctx, p, gateway.Instances, bucket.String())
	if original == nil {
		return false, cmp.Or(err, errNothing)
	} else if gateway.Has(original, gateway.Unlogged) {
		// A bucket that is being erased there has been closed first.
		own, err := gateway.Entries.Get(ctx, p.Own, name)
		if own != nil && own.Data.Bucket.ID == bucket.ID && !gateway.Has(original, gateway.Suspended) {
			err = errSevered
		}
		return false, cmp.Or(err, errNothing)
	}
	closed, err := p.ensureCopy(ctx, entry.Data, original)
	if errors.Is(err, errSpent) {
		if severed, _ := p.isSevered(ctx, bucket); severed {
			err = errSevered
		}
	}
	if err != nil {
		return false, err
	}
	// Whenever the other site has not logged its writes for a while, the gateways must compare everything.
	if pairing := strings.Join([]string{p.Seen.Zone, p.Seen.Since, bucket.ID}, " "); pairing != seen.pairing {
		if err := p.startOver(ctx, bucket, pairing); err != nil {
			return false, err
		}
		*seen = progress{pairing: pairing}
	}
	// Nobody sets anything on a closed bucket, so there is never a conflict.
	isOpenThere := !gateway.Has(original, gateway.Suspended)
	if closed && (isOpenThere || seen.settings != "") && seen.settings != original.Modified {
		other, _ := p.other() // It has just answered.
		if err = p.Own.CopySettings(ctx, other, name); err == nil {
			seen.settings = original.Modified
		}
	} else if !closed {
		seen.settings = ""
	}
	hasAll, measureErr := p.measure(ctx, bucket, seen)
	return hasAll && !isOpenThere, errors.Join(err, measureErr)
}

// ensureCopy reports whether the bucket is closed here.
func (p Pair) ensureCopy(ctx context.Context, entry gateway.Entry, original *gateway.Record[gateway.Instance]) (closed bool, _ error) {
	bucket := entry.Bucket
	own, err := gateway.Entries.Get(ctx, p.Own, bucket.Name)
	switch {
	case err != nil:
	case own == nil:
		if err = p.checkID(ctx, bucket); errors.Is(err, errSpent) && gateway.Has(original, gateway.Suspended) {
			// It is only retained there.
			err = errNothing
		}
	case own.Data.Bucket.ID != bucket.ID || own.Data.Owner != entry.Owner:
		err, own = p.yield(ctx, own.Data, entry), nil
	}
	if err == nil {
		closed, err = p.followUser(ctx, entry.Owner)
	}
	flags := original.Data.Info.Flags & inherited
	if closed {
		flags |= gateway.Suspended
	}
	switch {
	case err != nil:
		return closed, err
	case own != nil:
		// A gateway can remove an instance that it has looked for just before that was made.
		return closed, p.ensureInstance(ctx, bucket, entry.Owner, flags)
	}
	return closed, p.place(ctx, bucket, entry.Owner, flags)
}
