package report

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/heartbeat"
	"keelson.dev/keelson/kit"
)

// objects is all that a report is made from.
type objects struct {
	clusters    v1alpha1.StorageClusterList
	nodes       v1alpha1.StorageNodeList
	pools       v1alpha1.PoolList
	filesystems v1alpha1.FilesystemList
	keys        v1alpha1.ClientKeyList
	stores      v1alpha1.ObjectStoreList
	backups     backupObjects
	sites       siteObjects
	// hosts are Kubernetes' Nodes. They are absent for a user who may not list them.
	hosts corev1.NodeList
	// operatorAdvice is empty unless the operator is known not to run.
	operatorAdvice string
	// confirmed has the time of each cluster's Lease, if it could be read. now is the API server's time.
	confirmed map[string]time.Time
	now       time.Time
	// forbidden has the refusal for each kind that the user may not list.
	forbidden map[string]error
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
	all, err := read(ctx, api)
	if err != nil {
		return nil, err
	}
	return all.report(name)
}

func read(ctx context.Context, api client.Reader) (*objects, error) {
	all := &objects{forbidden: map[string]error{}, confirmed: map[string]time.Time{}}
	ctx, clock := withClock(ctx)
	reads, ctx := errgroup.WithContext(ctx)
	reads.Go(func() error {
		err := api.List(ctx, &all.clusters)
		for i := 0; err == nil && i < len(all.clusters.Items); i++ {
			name := all.clusters.Items[i].Name
			all.confirmed[name], err = heartbeat.Read(ctx, api, name)
		}
		return err
	})
	reads.Go(func() error { return listIfAllowed(ctx, api, &all.hosts) })
	reads.Go(func() error { return all.backups.read(ctx, api) })
	reads.Go(func() error { return all.sites.read(ctx, api) })
	reads.Go(func() (err error) {
		all.operatorAdvice, err = readOperatorAdvice(ctx, api)
		return err
	})
	var lock sync.Mutex
	for kind, list := range map[string]client.ObjectList{
		"StorageNodes": &all.nodes, "Pools": &all.pools, "Filesystems": &all.filesystems, "ClientKeys": &all.keys, "ObjectStores": &all.stores,
	} {
		reads.Go(func() error {
			err := api.List(ctx, list)
			if !apierrors.IsForbidden(err) {
				return err
			}
			lock.Lock()
			defer lock.Unlock()
			all.forbidden[kind] = err
			return nil
		})
	}
	err := reads.Wait()
	all.now = clock.now()
	return all, err
}

// listIfAllowed is for lists that only add detail.
func listIfAllowed(ctx context.Context, api client.Reader, list client.ObjectList, options ...client.ListOption) error {
	// An operator that is older than this program may not know the kind.
	if err := api.List(ctx, list, options...); !apierrors.IsForbidden(err) && !meta.IsNoMatchError(err) {
		return err
	}
	return nil
}

// readOperatorAdvice is empty without a Deployment to look at, since the operator can run from a kubeconfig.
func readOperatorAdvice(ctx context.Context, api client.Reader) (string, error) {
	var operator appsv1.Deployment
	err := api.Get(ctx, client.ObjectKey{Namespace: v1alpha1.Namespace, Name: v1alpha1.OperatorName}, &operator)
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return "", nil
	}
	return OperatorAdvice(&operator), err
}

// OperatorAdvice gives the next step for an operator that is not running, and is empty for one that is.
// It sends nobody to look at a pod that does not exist.
func OperatorAdvice(operator *appsv1.Deployment) string {
	const kubectl = "kubectl -n " + v1alpha1.Namespace
	switch {
	case operator.Status.AvailableReplicas > 0:
		return ""
	case operator.Name == "":
		return "It has no Deployment. To make one, run: keelson install"
	case operator.Spec.Replicas != nil && *operator.Spec.Replicas == 0:
		return "It is scaled to zero. To start it, run: " + kubectl + " scale deployment " + v1alpha1.OperatorName + " --replicas 2"
	case operator.Status.Replicas == 0:
		return "It has no pod. See: " + kubectl + " describe deployment " + v1alpha1.OperatorName
	}
	return "See: " + kubectl + " describe pods -l " + metav1.FormatLabelSelector(operator.Spec.Selector)
}

func (o *objects) report(only string) (*Report, error) {
	r := &Report{Format: Format, Clusters: []Cluster{}}
	var general []Finding
	if o.operatorAdvice != "" {
		general = append(general, Finding{
			Severity: Problem, Kind: "Deployment", Name: v1alpha1.OperatorName, Reason: "OperatorDown",
			Message: "The operator is not running, so nothing is measured or repaired. " + o.operatorAdvice,
		})
	}
	if len(o.forbidden) > 0 {
		general = append(general, Finding{
			Severity: Warning, Kind: "Report", Reason: "Forbidden",
			Message: "You may not list " + kit.Names(slices.Sorted(maps.Keys(o.forbidden))) + ", so they are left out.",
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
	if only == "" {
		r.Backups, r.Sites = o.backups.report(o.now), o.sites.report(o.stores.Items, o.now)
		general = slices.Concat(general, o.backups.findings(o.now), o.sites.findings())
	}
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
