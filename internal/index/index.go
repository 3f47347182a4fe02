// Package index keeps the indexes of the operator's caches that several controllers use, so that a reconcile reads
// only the objects that concern it, however many there are. An index that one package needs is added by that package.
package index

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/owned"
	"keelson.dev/keelson/internal/topology"
)

// The names of the indexes.
const (
	Cluster = "cluster"
	// Node holds v1alpha1.NodeLabel of a node's name.
	Node = v1alpha1.LabelNode
	// Store holds the ObjectStore of a Bucket.
	Store = "store"
)

// Setup adds the shared indexes.
func Setup(ctx context.Context, to client.FieldIndexer) error {
	return errors.Join(
		Add(ctx, to, Cluster, func(n *v1alpha1.StorageNode) string { return n.Spec.Cluster }),
		Add(ctx, to, Cluster, func(p *v1alpha1.Pool) string { return p.Spec.Cluster }),
		Add(ctx, to, Cluster, func(f *v1alpha1.Filesystem) string { return f.Spec.Cluster }),
		Add(ctx, to, Cluster, func(k *v1alpha1.ClientKey) string { return k.Spec.Cluster }),
		Add(ctx, to, Cluster, func(p *v1alpha1.Peer) string { return p.Spec.Cluster }),
		Add(ctx, to, Cluster, func(s *v1alpha1.ObjectStore) string { return s.Spec.Cluster }),
		Add(ctx, to, Cluster, func(pv *corev1.PersistentVolume) string { return owned.HandleOf(pv).Cluster }),
		Add(ctx, to, Node, func(n *v1alpha1.StorageNode) string { return v1alpha1.NodeLabel(n.Spec.Node) }),
		Add(ctx, to, Node, func(d *v1alpha1.Disk) string { return v1alpha1.NodeLabel(d.Status.Node) }),
		Add(ctx, to, Store, func(b *v1alpha1.Bucket) string { return b.Spec.Store }),
	)
}

// Add indexes the objects of a kind by one value. Those for which it is empty are left out.
func Add[T any, P interface {
	*T
	client.Object
}](ctx context.Context, to client.FieldIndexer, name string, value func(P) string) error {
	return to.IndexField(ctx, P(new(T)), name, func(obj client.Object) []string {
		if v := value(obj.(P)); v != "" {
			return []string{v}
		}
		return nil
	})
}

// OfCluster lists the objects whose spec or volume handle names a cluster.
func OfCluster(name string) client.ListOption { return client.MatchingFields{Cluster: name} }

// Inventory reads a node's NodeAgent and Disks. The Disks belong to the cache and must not be changed.
func Inventory(ctx context.Context, cache client.Reader, node *corev1.Node) (topology.Inventory, error) {
	found, agent := topology.Inventory{Node: node}, &v1alpha1.NodeAgent{}
	if err := cache.Get(ctx, client.ObjectKey{Name: node.Name}, agent); err == nil {
		found.Agent = agent
	} else if !apierrors.IsNotFound(err) {
		return found, err
	}
	var disks v1alpha1.DiskList
	onNode := client.MatchingFields{Node: v1alpha1.NodeLabel(node.Name)}
	if err := cache.List(ctx, &disks, onNode, client.UnsafeDisableDeepCopy); err != nil {
		return found, fmt.Errorf("listing the disks of %s: %w", node.Name, err)
	}
	found.Disks = disks.Items
	slices.SortFunc(found.Disks, func(a, b v1alpha1.Disk) int { return cmp.Compare(a.Name, b.Name) })
	return found, nil
}
