package stop

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/auth"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/osd"
	"keelson.dev/keelson/drivers/ceph/internal/pool"
	"keelson.dev/keelson/drivers/ceph/model"
	"keelson.dev/keelson/kit"
)

// NeedsGuard is false while waiting could make no drain safer: with one host, or with no pool that a client uses.
func NeedsGuard(ctx context.Context, r *client.Reader) (bool, error) {
	m, err := observe(ctx, r)
	if err != nil || !slices.ContainsFunc(m.osds.Pools, func(p model.Pool) bool { return p.Name != model.ManagerPool }) {
		return false, err
	}
	// A host counts before its OSDs have any weight, and while it gives that up.
	hosts := sets.New[string]()
	for _, device := range m.crush.Devices {
		hosts.Insert(m.crush.Parent(device.ID))
	}
	return hosts.Delete("").Len() > 1, nil
}

// MayDrain returns nil if all of the daemons can be down together. Some may be down already.
func MayDrain(ctx context.Context, r *client.Reader, daemons []driver.Workload) error {
	m, err := observe(ctx, r)
	if err != nil {
		return err
	}
	if err := m.checkQuorum(daemons); err != nil && len(m.monitors.Mons) < 3 {
		return unsafe("the cluster would have no quorum without this node's monitor. " +
			"It moves once the node is cordoned, if another node can take it")
	} else if err != nil {
		return err
	}
	stopping, down := m.sortOSDs(daemons)
	if len(stopping) == 0 {
		return nil
	}
	// The manager's figures can be older than the OSD map, so it is told of the OSDs that are down already.
	objection, err := m.askToStop(ctx, r, slices.Concat(stopping, down))
	if objection == nil {
		return err
	}
	oneNode := !slices.ContainsFunc(daemons, func(w driver.Workload) bool { return w.Node != daemons[0].Node })
	downElsewhere := slices.ContainsFunc(down, func(id string) bool {
		return !slices.ContainsFunc(daemons, func(w driver.Workload) bool { return w.Type == model.TypeOSD && w.ID == id })
	})
	return objection.toDrain(m, oneNode && !downElsewhere)
}

// toDrain overrules the objection only for pools with one copy, which no wait could help, and only while the node
// is alone in being away.
func (o *objection) toDrain(m maps, alone bool) error {
	groups := o.groups()
	if listsAll := len(groups) > 0 && len(o.AlreadyInactive)+len(o.BecomeInactive) >= o.Unsafe; !alone || !listsAll {
		return o.refusal()
	}
	var refusal error
	for _, group := range groups {
		p := m.osds.PoolOfGroup(group)
		if p != nil && p.Size == 1 {
			continue
		}
		refusal = o.refusal()
		if p == nil || !slices.Contains(o.BecomeInactive, group) {
			continue
		}
		if domain, _ := m.crush.ShapeOf(p.Rule); domain == "osd" {
			return unsafe("the pool %s would stop, because it has too many of its copies on this node. "+
				"Give it failureDomain: host", p.Name)
		} else if p.Size <= p.MinSize {
			return unsafe("the pool %s would stop, because it needs all %d of its copies", p.Name, p.Size)
		}
	}
	return refusal
}

// AwaitUnmounts returns kit.Waiting while a node with OSDs has volumes mounted that have only one copy.
func AwaitUnmounts(ctx context.Context, r *client.Reader, node driver.Node) error {
	if len(node.Devices) == 0 {
		return nil
	}
	osdmap, err := r.OSDMap(ctx)
	if names := singleCopiesUsedBy(osdmap, node.Logins); len(names) > 0 {
		return kit.Waiting("VolumesMounted", "volumes of %s are mounted here, and have one copy. "+
			"The pods that use them have to stop before the OSDs do", kit.Names(names))
	}
	return err
}

// singleCopiesUsedBy names the Pools and Filesystems with one copy that a node has logged in to.
func singleCopiesUsedBy(osdmap *model.OSDMap, logins []string) (names []string) {
	for _, p := range osdmap.Pools {
		owner := pool.DataOf(&p)
		user := map[string]string{driver.KindPool: pool.BlockUser(owner.Name), driver.KindFilesystem: pool.FileUser(owner.Name)}
		isOwners := func(login string) bool { return slices.Contains(auth.NodeEntities(user[owner.Kind]), "client."+login) }
		if p.Size == 1 && slices.ContainsFunc(logins, isOwners) {
			names = append(names, owner.Name)
		}
	}
	return names
}

// Draining keeps Ceph from marking a drained node's OSDs out. A flag that an administrator has set is left alone.
func Draining(ctx context.Context, ceph *client.Client, node driver.Node, draining bool) error {
	all, recordErr := ceph.Records(ctx)
	osdmap, osdErr := ceph.OSDMap(ctx)
	if err := cmp.Or(recordErr, osdErr); err != nil {
		return err
	}
	writes, err := decideNoOut(osdmap, all, node, draining, time.Now())
	if err != nil {
		return err
	}
	return ceph.Do(ctx, writes...)
}

func decideNoOut(osdmap *model.OSDMap, all model.Records, node driver.Node, draining bool, now time.Time) ([]client.Write, error) {
	key := model.DrainKey(node.Name)
	record, recordErr := model.RecordOf[model.DrainRecord](all, key)
	host, hostErr := osd.HostOf(all, node.Name)
	if err := errors.Join(recordErr, hostErr); err != nil || host == nil {
		return nil, err
	}
	flagged := slices.Contains(osdmap.BucketFlags[host.Bucket], "noout")
	starting := slices.ContainsFunc(node.Devices, func(d v1alpha1.Device) bool {
		o := osdmap.ByUUID(d.ID)
		return o != nil && o.Up == 0 && o.In != 0 && !d.Missing
	})
	switch {
	case draining && !flagged && record == nil:
		begun := model.DrainRecord{Bucket: host.Bucket, Until: now.Add(model.DrainLasts).UTC()}
		return []client.Write{client.SetRecord(key, begun), osd.SetFlag("noout", host.Bucket)}, nil
	case draining && !flagged && now.Before(record.Until):
		return []client.Write{osd.SetFlag("noout", host.Bucket)}, nil
	case draining || record == nil || (starting && !record.Expired):
		return nil, nil
	case record.Expired:
		return []client.Write{client.RemoveRecord(key)}, nil
	}
	return []client.Write{osd.UnsetFlag("noout", record.Bucket), client.RemoveRecord(key)}, nil
}

// ExpireDrains takes away the flags that have lasted their time, even that of a node which has left Kubernetes.
func ExpireDrains(ctx context.Context, ceph *client.Client) error {
	all, err := ceph.Records(ctx)
	errs := []error{err}
	for _, node := range all.Under(model.DrainKey("")) {
		record, err := model.RecordOf[model.DrainRecord](all, model.DrainKey(node))
		if err == nil && !all.Has(osd.HostRecords+node) {
			// Its host bucket has gone on to another node, with its claim set.
			err = ceph.Do(ctx, osd.UnsetFlag("noout", record.Bucket), client.RemoveRecord(model.DrainKey(node)))
		} else if err == nil && !record.Expired && time.Now().After(record.Until) {
			record.Expired = true
			err = ceph.Do(ctx, osd.UnsetFlag("noout", record.Bucket), client.SetRecord(model.DrainKey(node), record))
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}
