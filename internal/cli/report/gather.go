package report

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/kit"
)

// objects is all that a report is made from.
type objects struct {
	clusters     v1alpha1.StorageClusterList
	nodes        v1alpha1.StorageNodeList
	pools        v1alpha1.PoolList
	filesystems  v1alpha1.FilesystemList
	keys         v1alpha1.ClientKeyList
	stores       v1alpha1.ObjectStoreList
	operatorDown bool
}

// dependent is an object that a user has put in a cluster.
type dependent struct {
	kind, cluster string
	object        kit.Object
}

func (o *objects) dependents() []dependent {
	var all []dependent
	for i, p := range o.pools.Items {
		all = append(all, dependent{"Pool", p.Spec.Cluster, &o.pools.Items[i]})
	}
	for i, f := range o.filesystems.Items {
		all = append(all, dependent{"Filesystem", f.Spec.Cluster, &o.filesystems.Items[i]})
	}
	for i, k := range o.keys.Items {
		all = append(all, dependent{"ClientKey", k.Spec.Cluster, &o.keys.Items[i]})
	}
	for i, s := range o.stores.Items {
		all = append(all, dependent{"ObjectStore", s.Spec.Cluster, &o.stores.Items[i]})
	}
	return all
}

// Gather reports on the named StorageCluster, or on all if the name is empty.
func Gather(ctx context.Context, api client.Reader, name string) (*Report, error) {
	var all objects
	reads, ctx := errgroup.WithContext(ctx)
	for _, list := range []client.ObjectList{&all.clusters, &all.nodes, &all.pools, &all.filesystems, &all.keys, &all.stores} {
		reads.Go(func() error { return api.List(ctx, list) })
	}
	reads.Go(func() (err error) {
		all.operatorDown, err = operatorDown(ctx, api)
		return err
	})
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	return all.report(name)
}

// operatorDown is false without a Deployment to look at, since the operator can run from a kubeconfig.
func operatorDown(ctx context.Context, api client.Reader) (bool, error) {
	var operator appsv1.Deployment
	err := api.Get(ctx, client.ObjectKey{Namespace: v1alpha1.Namespace, Name: v1alpha1.OperatorName}, &operator)
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return false, nil
	}
	return operator.Status.AvailableReplicas == 0, err
}

func (o *objects) report(only string) (*Report, error) {
	r := &Report{Clusters: []Cluster{}}
	var general []Finding
	if o.operatorDown {
		general = append(general, Finding{
			Severity: Problem, Kind: "Deployment", Name: v1alpha1.OperatorName, Reason: "OperatorDown",
			Message: "The operator is not running, so this report may be out of date. See: kubectl -n " +
				v1alpha1.Namespace + " describe pods",
		})
	}
	var names []string
	for i := range o.clusters.Items {
		cluster := &o.clusters.Items[i]
		names = append(names, cluster.Name)
		if only == "" || only == cluster.Name {
			r.Clusters = append(r.Clusters, o.cluster(cluster))
		}
	}
	if only != "" && len(r.Clusters) == 0 {
		return nil, NoSuchCluster(only, names)
	}
	for _, d := range o.dependents() {
		if only == "" && !slices.Contains(names, d.cluster) {
			general = append(general, Finding{
				Severity: Problem, Kind: d.kind, Name: d.object.GetName(), Reason: "ClusterMissing",
				Message: fmt.Sprintf("There is no StorageCluster %s. Apply it, or delete this %s.", d.cluster, d.kind),
			})
		}
	}
	slices.SortFunc(r.Clusters, func(a, b Cluster) int { return cmp.Compare(a.Name, b.Name) })
	r.Findings = gravest(general)
	return r, nil
}

// NoSuchCluster is the error for a name that is not among those of the StorageClusters.
func NoSuchCluster(name string, existing []string) error {
	if len(existing) == 0 {
		return fmt.Errorf("there is no StorageCluster %q, nor any other", name)
	}
	return fmt.Errorf("there is no StorageCluster %q, only %s", name, kit.Names(existing))
}

func (o *objects) cluster(from *v1alpha1.StorageCluster) Cluster {
	c := Cluster{
		Name: from.Name, Driver: from.Spec.Driver, Ready: kit.IsTrue(from, v1alpha1.ConditionReady),
		Health: from.Status.Health, Version: from.Status.Version, ID: from.Status.ID,
		Capacity: capacity(from.Status.Capacity), Daemons: from.Status.Daemons,
		Nodes: []Node{}, Pools: []Pool{}, Filesystems: []Pool{}, Stores: []Pool{},
	}
	found := findings("StorageCluster", from)
	for _, d := range o.dependents() {
		if d.cluster != c.Name {
			continue
		}
		found = append(found, findings(d.kind, d.object)...)
		switch object := d.object.(type) {
		case *v1alpha1.Pool:
			c.Pools = append(c.Pools, pool(object, object.Status.DataStatus, object.Status.StorageClass))
		case *v1alpha1.Filesystem:
			c.Filesystems = append(c.Filesystems, pool(object, object.Status.DataStatus, object.Status.StorageClass))
		case *v1alpha1.ObjectStore:
			store := pool(object, object.Status.DataStatus, "")
			store.Endpoint = object.Status.Endpoint
			c.Stores = append(c.Stores, store)
		}
	}
	for i := range o.nodes.Items {
		if n := &o.nodes.Items[i]; n.Spec.Cluster == c.Name {
			c.Nodes = append(c.Nodes, node(n))
			found = append(found, findings("StorageNode", n)...)
		}
	}
	for _, pools := range [][]Pool{c.Pools, c.Filesystems, c.Stores} {
		slices.SortFunc(pools, func(a, b Pool) int { return cmp.Compare(a.Name, b.Name) })
	}
	slices.SortFunc(c.Nodes, func(a, b Node) int { return cmp.Compare(a.Name, b.Name) })
	c.Findings = gravest(found)
	return c
}

func pool(from kit.Object, status v1alpha1.DataStatus, class string) Pool {
	return Pool{
		Name: from.GetName(), Ready: kit.IsTrue(from, v1alpha1.ConditionReady),
		Protection: status.Protection, StorageClass: class, Capacity: capacity(status.Capacity),
	}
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
