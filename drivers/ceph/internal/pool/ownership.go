package pool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/cephx"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/model"
	"keelson.dev/keelson/kit"
)

// ownership is what says whose each pool is.
type ownership struct {
	records model.Records
	osdmap  *model.OSDMap
	// guest is true in a cluster that Keelson does not run, where any mark is another Keelson's.
	guest bool
}

func observeOwnership(ctx context.Context, r *client.Reader) (ownership, error) {
	// An intent is removed after its pool has been marked. In the other order, a reader could miss both.
	records, recordErr := r.Records(ctx)
	osdmap, osdErr := r.OSDMap(ctx)
	return ownership{records, osdmap, r.IsGuest()}, cmp.Or(recordErr, osdErr)
}

func (o ownership) carrying(m mark) (pools []*model.Pool) {
	for i := range o.osdmap.Pools {
		if carried, _ := markOn(&o.osdmap.Pools[i]); carried == m {
			pools = append(pools, &o.osdmap.Pools[i])
		}
	}
	return pools
}

// vouchedFor returns the pool that was made for this mark and has yet to get it, or nil.
func (o ownership) vouchedFor(m mark) *model.Pool {
	pool := o.osdmap.Pool(m.derivedName())
	if pool == nil || !o.records.Has(intents+pool.Name) {
		return nil
	}
	if _, marked := markOn(pool); marked {
		return nil
	}
	return pool
}

// poolOf returns nil if the owner has no pool in that role.
func (o ownership) poolOf(m mark) (*model.Pool, error) {
	switch pools := o.carrying(m); len(pools) {
	case 0:
		return o.vouchedFor(m), nil
	case 1:
		return pools[0], nil
	default:
		return nil, kit.Stalled("MarkedTwice", "Ceph's pools %s and %s both carry the mark %s. "+
			"Take it off the wrong one with `ceph osd pool application rm POOL %s %s`",
			pools[0].Name, pools[1].Name, m, applications[m.Kind], markKey)
	}
}

// locate returns an object's targets with their names, and with their pools where it has them.
func (o ownership) locate(spec Spec) ([]target, error) {
	if spec.isExisting() {
		return o.locateExisting(spec)
	} else if o.guest {
		return nil, kit.Stalled("NotOffered", "Keelson makes no pools in a Ceph that it does not run. "+
			"Delete this %s, and apply it with the name of one of Ceph's in spec.existing", spec.Owner().Kind)
	}
	targets := slices.Clone(spec)
	for i, t := range targets {
		pool, err := o.poolOf(t.mark)
		if err != nil {
			return nil, err
		}
		targets[i].name, targets[i].pool = t.mark.derivedName(), pool
		if pool != nil {
			targets[i].name = pool.Name
		}
	}
	return targets, nil
}

// checkAdoption refuses a name that is somebody else's, and a kept pool whose coding differs from the spec's.
func (o ownership) checkAdoption(t target) error {
	if t.existing {
		return nil
	}
	if t.pool == nil {
		other := o.osdmap.Pool(t.name)
		if other == nil {
			return nil
		}
		if m, _ := markOn(other); m != (mark{}) {
			return kit.Stalled("NameTaken", "Ceph already has a pool %s, which belongs to %s %s. Choose another name",
				t.name, m.Kind, m.Name)
		}
		return kit.Stalled("NameTaken", "Ceph already has a pool %s that Keelson did not make. Choose another name, "+
			"or use that pool through spec.existing", t.name)
	}
	kept, erasure := "replicated", o.osdmap.Erasure(t.pool)
	if erasure != nil {
		kept = fmt.Sprintf("erasureCoded with dataChunks: %d and codingChunks: %d", erasure.DataChunks, erasure.CodingChunks)
	}
	if (erasure == nil) != (t.erasure == nil) || (erasure != nil && *erasure != *t.erasure) {
		return kit.Stalled("LayoutDiffers",
			"The pool %s that was kept in Ceph is %s. Delete this object and apply it so, or choose another name", t.name, kept)
	}
	return nil
}

// Set is an object's pools as Ceph has them.
type Set struct {
	// These are the pools' names: the recorded one, or for a pool that has not been made, the one that it would get.
	// Root is a Filesystem's first data pool, and Meta holds a Pool's image headers or the other kinds' metadata. An
	// object that has no pool for one of these uses its data pool.
	Data, Root, Meta string
	// DataPool and MetaPool are nil while the object has no such pool.
	DataPool, MetaPool *model.Pool

	pools []*model.Pool
	// incomplete wraps driver.ErrNotFound if a pool is missing, or has another coding than the spec.
	incomplete error
}

// Locate returns whatever an object has of its pools. It asks no OSD.
func Locate(ctx context.Context, r *client.Reader, spec Spec) (Set, error) {
	owned, readErr := observeOwnership(ctx, r)
	targets, err := owned.locate(spec)
	if err = cmp.Or(readErr, err); err != nil {
		return Set{}, err
	}
	data, meta := targets[0], targets[len(targets)-1]
	set := Set{Data: data.name, Root: data.name, Meta: meta.name, DataPool: data.pool, MetaPool: meta.pool}
	for _, t := range targets {
		set.pools = append(set.pools, t.pool)
		if t.mark.role == roleRoot {
			set.Root = t.name
		}
		if t.pool == nil || owned.checkAdoption(t) != nil {
			set.incomplete = fmt.Errorf("pool %s: %w", t.name, driver.ErrNotFound)
		}
	}
	return set, nil
}

// Find is Locate, but wraps driver.ErrNotFound unless all of the pools exist and have the spec's coding.
func Find(ctx context.Context, r *client.Reader, spec Spec) (Set, error) {
	set, err := Locate(ctx, r, spec)
	return set, cmp.Or(err, set.incomplete)
}

// Names lists each pool once.
func (s Set) Names() []string { return slices.Compact([]string{s.Data, s.Root, s.Meta}) }

// BlockCaps reach the pools of a Pool, with the profile "rbd" or "rbd-read-only".
func (s Set) BlockCaps(profile string) cephx.Caps {
	grant := "profile " + profile + " pool="
	return cephx.Caps{Mon: "profile rbd", OSD: grant + strings.Join(s.Names(), ", "+grant)}
}

// GuestCaps reach one namespace in the pools of a Pool.
func (s Set) GuestCaps(scope string) cephx.Caps {
	var grants []string
	for _, name := range s.Names() {
		grants = append(grants, "profile rbd pool="+name+" namespace="+scope)
	}
	return cephx.Caps{Mon: "profile rbd", OSD: strings.Join(grants, ", ")}
}

// Inventory lists the objects whose data the cluster holds, whether or not they still exist in Kubernetes.
func Inventory(ctx context.Context, r *client.Reader) (stored []driver.Stored, _ error) {
	owned, ownedErr := observeOwnership(ctx, r)
	usage, usageErr := r.Usage(ctx)
	if err := cmp.Or(ownedErr, usageErr); err != nil {
		return nil, err
	}
	for _, pool := range owned.osdmap.Pools {
		owner := DataOf(&pool)
		if _, marked := markOn(&pool); owner == (Owner{}) || (!marked && !owned.records.Has(intents+pool.Name)) {
			continue
		}
		data := driver.Stored{Kind: owner.Kind, Name: owner.Name}
		if used := usageOf(usage, pool.Name); used != nil {
			data.Size = new(used.Stats.Stored)
		}
		stored = append(stored, data)
	}
	return stored, nil
}

// Release erases an object's pools if its policy is Delete. With either policy it removes the intents of pools that
// do not exist, which would otherwise vouch for a pool that somebody else makes under that name.
func (p *Pools) Release(ctx context.Context, c *client.Client, spec Spec, policy v1alpha1.DeletionPolicy) error {
	if spec.isExisting() {
		return nil
	}
	if policy == v1alpha1.Delete {
		if err := p.erase(ctx, c, spec); err != nil {
			return err
		}
	}
	owned, err := observeOwnership(ctx, c.Reader)
	if err != nil {
		return err
	}
	var removals []client.Write
	for _, name := range owned.records.Under(intents) {
		if markOfName(name).Owner == spec.Owner() && owned.osdmap.Pool(name) == nil {
			removals = append(removals, client.RemoveRecord(intents+name))
		}
	}
	return c.DoAll(ctx, removals...)
}

var (
	allowDeletion  = client.SetConfig(model.TypeMon, "mon_allow_pool_delete", "true")
	forbidDeletion = client.RemoveConfig(model.TypeMon, "mon_allow_pool_delete")
)

// erase has Ceph allow the deletion of pools only for as long as it takes.
func (p *Pools) erase(ctx context.Context, c *client.Client, spec Spec) error {
	done, err := p.erasing.Take(ctx, "mon_allow_pool_delete")
	if err != nil {
		return err
	}
	defer done()
	owned, err := observeOwnership(ctx, c.Reader)
	if err != nil {
		return err
	}
	names, err := owned.erasable(spec)
	for _, name := range names {
		deletion := client.NewWrite("osd pool delete",
			client.Arg("pool", name), client.Arg("pool2", name), client.Arg("yes_i_really_really_mean_it", true))
		if err = c.Do(ctx, allowDeletion, deletion); client.Errno(err) == syscall.EPERM {
			// The setting takes a moment to reach the monitor that leads, so it stays for the next reconcile.
			return kit.Waiting("Deleting", "%v", err)
		} else if err != nil {
			break
		}
	}
	return errors.Join(err, c.Do(context.WithoutCancel(ctx), forbidDeletion))
}

// erasable names the pools that go with an object. An object that was refused for having another coding than the
// kept data never stood for that data, so it takes none of its pools, not even that of the metadata.
func (o ownership) erasable(spec Spec) (names []string, _ error) {
	targets, err := o.locate(spec)
	for _, t := range targets {
		if t.pool == nil {
			continue
		}
		if o.checkAdoption(t) != nil {
			return nil, nil
		}
		names = append(names, t.name)
	}
	return names, err
}
