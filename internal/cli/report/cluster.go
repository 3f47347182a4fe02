package report

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/kit"
)

func (o *objects) cluster(from *v1alpha1.StorageCluster) Cluster {
	c := Cluster{
		Name: from.Name, Driver: from.Spec.Driver, Ready: kit.IsTrue(from, v1alpha1.ConditionReady),
		Health: from.Status.Health, Version: from.Status.Version, ID: from.Status.ID,
		Capacity: capacity(from.Status.Capacity), Daemons: from.Status.Daemons, Nodes: []Node{},
		Stale: o.operatorDown || kit.Condition(from, v1alpha1.ConditionDegraded).Reason == reasonUnreachable,
	}
	if !c.Stale {
		c.Activity = from.Status.Activity
	}
	found := clusterFindings(from)
	var quotes []string
	for i := range o.nodes.Items {
		if n := &o.nodes.Items[i]; n.Spec.Cluster == c.Name {
			c.Nodes = append(c.Nodes, node(n))
			for _, f := range findings("StorageNode", n) {
				found, quotes = append(found, f), append(quotes, n.Spec.Node+": "+f.Message)
			}
		}
	}
	found = withoutQuotes(found, quotes)
	for _, d := range o.dependents() {
		if d.cluster == c.Name {
			found = append(found, findings(d.kind, d.object)...)
		}
	}
	var devices []placedDevice
	if !c.Stale {
		devices = o.liveDevices(from)
	}
	c.Holders = o.holders(c.Name, devices)
	slices.SortFunc(c.Nodes, func(a, b Node) int { return cmp.Compare(a.Name, b.Name) })
	c.Findings = gravest(found)
	return c
}

// Pools lists those of every cluster, and those whose cluster is missing.
func Pools(ctx context.Context, api client.Reader) ([]Pool, error) {
	return allHolders(ctx, api, "Pools", func(h Holders) []Pool { return h.Pools })
}

// Filesystems is Pools for filesystems.
func Filesystems(ctx context.Context, api client.Reader) ([]Pool, error) {
	return allHolders(ctx, api, "Filesystems", func(h Holders) []Pool { return h.Filesystems })
}

// Stores is Pools for object stores.
func Stores(ctx context.Context, api client.Reader) ([]Pool, error) {
	return allHolders(ctx, api, "ObjectStores", func(h Holders) []Pool { return h.Stores })
}

func allHolders(ctx context.Context, api client.Reader, kind string, pick func(Holders) []Pool) ([]Pool, error) {
	o, err := read(ctx, api)
	if err := cmp.Or(err, o.forbidden[kind]); err != nil {
		return nil, err
	}
	of := map[string]Holders{}
	for i, c := range o.clusters.Items {
		of[c.Name] = o.cluster(&o.clusters.Items[i]).Holders
	}
	for _, d := range o.dependents() {
		if _, known := of[d.cluster]; !known {
			of[d.cluster] = o.holders(d.cluster, nil)
		}
	}
	all := []Pool{}
	for _, name := range slices.Sorted(maps.Keys(of)) {
		all = append(all, pick(of[name])...)
	}
	return all, nil
}

func (o *objects) holders(cluster string, devices []placedDevice) Holders {
	describe := func(from kit.Object, layout v1alpha1.Layout, status v1alpha1.DataStatus) Pool {
		return Pool{
			Name: from.GetName(), Cluster: cluster, Ready: kit.IsTrue(from, v1alpha1.ConditionReady),
			Message:    kit.Condition(from, v1alpha1.ConditionReady).Message,
			Protection: status.Protection, Capacity: capacity(status.Capacity), AfterNodeLoss: afterNodeLoss(layout, status, devices),
		}
	}
	h := Holders{Pools: []Pool{}, Filesystems: []Pool{}, Stores: []Pool{}}
	for _, d := range o.dependents() {
		if d.cluster != cluster {
			continue
		}
		switch from := d.object.(type) {
		case *v1alpha1.Pool:
			p := describe(from, from.Spec.Layout, from.Status.DataStatus)
			p.StorageClass = from.Status.StorageClass
			h.Pools = append(h.Pools, p)
		case *v1alpha1.Filesystem:
			p := describe(from, from.Spec.Layout, from.Status.DataStatus)
			p.StorageClass, p.Servers = from.Status.StorageClass, from.Status.Servers
			h.Filesystems = append(h.Filesystems, p)
		case *v1alpha1.ObjectStore:
			p := describe(from, from.Spec.Layout, from.Status.DataStatus)
			p.Endpoint, p.Servers = from.Status.Endpoint, from.Status.Gateways
			h.Stores = append(h.Stores, p)
		}
	}
	for _, pools := range [][]Pool{h.Pools, h.Filesystems, h.Stores} {
		slices.SortFunc(pools, func(a, b Pool) int { return cmp.Compare(a.Name, b.Name) })
	}
	return h
}

func node(from *v1alpha1.StorageNode) Node {
	n := Node{Name: from.Spec.Node, Ready: kit.IsTrue(from, v1alpha1.ConditionReady), Devices: len(from.Status.Devices)}
	for _, device := range from.Status.Devices {
		if device.Missing {
			n.MissingDevices++
		} else {
			n.Bytes += device.Size.Value()
		}
	}
	for _, daemon := range from.Status.Daemons {
		i := slices.IndexFunc(n.Daemons, func(c v1alpha1.DaemonCount) bool { return c.Type == daemon.Type })
		if i < 0 {
			i, n.Daemons = len(n.Daemons), append(n.Daemons, v1alpha1.DaemonCount{Type: daemon.Type})
		}
		n.Daemons[i].Total++
		if daemon.Running {
			n.Daemons[i].Up++
		}
	}
	return n
}

func capacity(c *v1alpha1.Capacity) *Capacity {
	if c == nil {
		return nil
	}
	return &Capacity{Total: c.Total.Value(), Used: c.Used.Value(), Available: c.Available.Value()}
}
