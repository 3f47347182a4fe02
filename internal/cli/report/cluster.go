package report

import (
	"cmp"
	"context"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/heartbeat"
	"keelson.dev/keelson/kit"
)

func (o *objects) cluster(from *v1alpha1.StorageCluster) Cluster {
	c := Cluster{
		Name: from.Name, Driver: from.Spec.Driver, Ready: kit.IsTrue(from, v1alpha1.ConditionReady),
		Health: from.Status.Health, Version: from.Status.Version, ID: from.Status.ID,
		Capacity: capacity(from.Status.Capacity), Daemons: from.Status.Daemons, Nodes: []Node{},
		Activity: from.Status.Activity,
	}
	age := heartbeat.Judge(from, o.confirmed[c.Name], o.now)
	found := append(o.unattended(from, age), clusterFindings(from)...)
	down := o.downHosts()
	var quotes, unnoticed []string
	for i := range o.nodes.Items {
		if n := &o.nodes.Items[i]; n.Spec.Cluster == c.Name {
			c.Nodes = append(c.Nodes, node(n, down[n.Spec.Node]))
			if down[n.Spec.Node] && kit.IsTrue(n, v1alpha1.ConditionReady) {
				unnoticed = append(unnoticed, n.Spec.Node)
			}
			for _, f := range findings("StorageNode", n) {
				found, quotes = append(found, f), append(quotes, n.Spec.Node+": "+f.Message)
			}
		}
	}
	found = withoutQuotes(found, quotes)
	if len(unnoticed) > 0 {
		found = append(found, Finding{
			Severity: Problem, Kind: "StorageCluster", Name: c.Name, Reason: "NodeDown",
			Message: "Kubernetes says that these nodes are not ready, which the cluster's status does not show yet: " + kit.Names(unnoticed),
		})
		if !kit.IsTrue(from, v1alpha1.ConditionDegraded) {
			c.Health = v1alpha1.HealthDegraded
		}
		c.Daemons = nil
	}
	for _, d := range o.dependents() {
		if d.cluster == c.Name {
			found = append(found, findings(d.kind, d.object)...)
		}
	}
	fragile := kit.Condition(from, v1alpha1.ConditionRedundant).Status == metav1.ConditionFalse
	c.Holders = o.holders(c.Name, survivors{devices: o.liveDevices(from, down), fragile: fragile})
	slices.SortFunc(c.Nodes, func(a, b Node) int { return cmp.Compare(a.Name, b.Name) })
	c.Findings, c.Retained = gravest(found), o.retained(from)
	c.setAge(age.MeasuredAt, o.now)
	if !age.Attended || o.operatorAdvice != "" {
		c.markUnattended()
	} else if !age.Current {
		c.markStale()
	}
	c.Verdict = c.verdict()
	return c
}

// downHosts has the nodes that Kubernetes says are not ready.
func (o *objects) downHosts() map[string]bool {
	down := map[string]bool{}
	for i := range o.hosts.Items {
		down[o.hosts.Items[i].Name] = !NodeReady(&o.hosts.Items[i])
	}
	return down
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
			of[d.cluster] = o.holders(d.cluster, survivors{})
		}
	}
	all := []Pool{}
	for _, name := range slices.Sorted(maps.Keys(of)) {
		all = append(all, pick(of[name])...)
	}
	return all, nil
}

func (o *objects) holders(cluster string, left survivors) Holders {
	describe := func(from kit.Object, layout v1alpha1.Layout, status v1alpha1.DataStatus) Pool {
		p := Pool{
			Name: from.GetName(), Cluster: cluster, Ready: kit.IsTrue(from, v1alpha1.ConditionReady),
			Message:    kit.Condition(from, v1alpha1.ConditionReady).Message,
			Protection: status.Protection, MissingCopies: status.MissingCopies, Capacity: capacity(status.Capacity), AfterNodeLoss: afterNodeLoss(layout, status, left),
		}
		if isPaused(from) {
			p.markStale()
		}
		return p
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

func node(from *v1alpha1.StorageNode, down bool) Node {
	n := Node{Name: from.Spec.Node, Ready: kit.IsTrue(from, v1alpha1.ConditionReady) && !down, Stale: isPaused(from), Devices: len(from.Status.Devices)}
	for _, device := range from.Status.Devices {
		if device.Incomplete() {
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
		if daemon.Running && !down {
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
