// Package owned makes, updates and deletes the Kubernetes objects that Keelson keeps for one of its own, such as the
// Secret of a Bucket or the StorageClass of a Pool.
//
// Labels record the owner, not owner references: with those, foreground deletion would remove daemons and keys while a
// finalizer still protects their owner. An object that has the right name but another owner is never changed. Nothing
// is written when nothing differs, and every update fails if the object has changed since it was read.
package owned

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/csi/handle"
	"keelson.dev/keelson/kit"
)

// The kinds of Owner.
const (
	KindCluster     = "cluster"
	KindPool        = handle.ParamPool
	KindFilesystem  = handle.ParamFilesystem
	KindObjectStore = "objectstore"
	KindBucket      = "bucket"
	KindClientKey   = "clientkey"
	KindAccess      = "bucketaccess"
	KindPeer        = "peer"
)

// Owner is the object that another was made for.
type Owner struct {
	Kind, Name, Cluster string
}

// ByCluster returns a StorageCluster as an Owner.
func ByCluster(name string) Owner { return Owner{Kind: KindCluster, Name: name, Cluster: name} }

// Of returns a Pool, Filesystem, ObjectStore, ClientKey or Peer as an Owner. It is empty for any other object.
func Of(object client.Object) Owner {
	switch o := object.(type) {
	case *v1alpha1.Pool:
		return Owner{KindPool, o.Name, o.Spec.Cluster}
	case *v1alpha1.Filesystem:
		return Owner{KindFilesystem, o.Name, o.Spec.Cluster}
	case *v1alpha1.ObjectStore:
		return Owner{KindObjectStore, o.Name, o.Spec.Cluster}
	case *v1alpha1.ClientKey:
		return Owner{KindClientKey, o.Name, o.Spec.Cluster}
	case *v1alpha1.Peer:
		return Owner{KindPeer, o.Name, o.Spec.Cluster}
	}
	return Owner{}
}

// String is the value of the owner label, such as "pool.fast".
func (o Owner) String() string { return o.Kind + "." + o.Name }

// Labels are those of everything that is made for the owner. They are also an option that lists it all.
func (o Owner) Labels() client.MatchingLabels {
	return client.MatchingLabels{
		v1alpha1.LabelManagedBy: v1alpha1.ManagedBy,
		v1alpha1.LabelCluster:   o.Cluster,
		v1alpha1.LabelOwner:     o.String(),
	}
}

// Meta names and labels an object in Keelson's namespace.
func (o Owner) Meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: v1alpha1.Namespace, Name: name, Labels: o.Labels()}
}

// StorageNodeName is the name of a cluster's StorageNode for a node.
func StorageNodeName(cluster, node string) string { return cluster + "." + v1alpha1.NodeLabel(node) }

// HandleOf is empty for a PersistentVolume that is not Keelson's.
func HandleOf(pv *corev1.PersistentVolume) (h handle.Handle) {
	if pv.Spec.CSI != nil && pv.Spec.CSI.Driver == v1alpha1.CSIDriver {
		h, _ = handle.Parse(pv.Spec.CSI.VolumeHandle)
	}
	return h
}

// ParentOf returns the Pool or Filesystem that a volume or snapshot lies in. It is empty for an empty handle.
func ParentOf(h handle.Handle) Owner {
	switch h.Kind {
	case v1alpha1.FileVolume:
		return Owner{Kind: KindFilesystem, Name: h.Parent, Cluster: h.Cluster}
	case v1alpha1.BlockVolume:
		return Owner{Kind: KindPool, Name: h.Parent, Cluster: h.Cluster}
	}
	return Owner{}
}

// API is the way to Kubernetes.
type API struct {
	// Client reads from the caches, and Reader from the API server.
	Client client.Client
	Reader client.Reader
}

// FindOrCreate returns the live object, which it creates if there is none. It refuses one that was not made for
// want's owner.
func FindOrCreate[T client.Object](ctx context.Context, api API, want T) (live T, created bool, err error) {
	kind := reflect.TypeOf(want).Elem()
	live = reflect.New(kind).Interface().(T)
	key := client.ObjectKeyFromObject(want)
	err = api.Client.Get(ctx, key, live)
	if apierrors.IsNotFound(err) {
		made := want.DeepCopyObject().(T)
		if err = api.Client.Create(ctx, made); err == nil {
			return made, true, nil
		}
		if apierrors.IsAlreadyExists(err) {
			// The cache is behind, or leaves the object out because it is not Keelson's.
			err = api.Reader.Get(ctx, key, live)
		}
	}
	if err != nil {
		return live, false, explainRefusal(kind.Name(), key.Name, err)
	}
	if have := live.GetLabels()[v1alpha1.LabelOwner]; have != want.GetLabels()[v1alpha1.LabelOwner] {
		maker := "Keelson did not make it"
		if have != "" {
			maker = "it belongs to " + strings.Replace(have, ".", " ", 1)
		}
		return live, false, kit.Stalled("NameTaken", "%s %s already exists and %s. Choose another name, or delete it",
			kind.Name(), key.Name, maker)
	}
	return live, false, nil
}

func explainRefusal(kind, name string, err error) error {
	if apierrors.IsInvalid(err) {
		return kit.Stalled("InvalidSpec", "Kubernetes refuses %s %s; correct the spec: %v", kind, name, err)
	}
	return fmt.Errorf("%s %s: %w", kind, name, err)
}

// Ensure creates want, or lets edit bring the live object in line and writes it if that changed it.
func Ensure[T client.Object](ctx context.Context, api API, want T, edit func(live T)) error {
	live, created, err := FindOrCreate(ctx, api, want)
	if err != nil || created {
		return err
	}
	return api.Update(ctx, live, func() {
		maps.Copy(live.GetLabels(), want.GetLabels())
		edit(live)
	})
}

// EnsureSecret makes a Secret hold exactly this data.
func (a API) EnsureSecret(ctx context.Context, meta metav1.ObjectMeta, data map[string][]byte) error {
	return Ensure(ctx, a, &corev1.Secret{ObjectMeta: meta, Data: data}, func(live *corev1.Secret) { live.Data = data })
}

// Update writes what edit changes, unless the object has changed since it was read.
func (a API) Update(ctx context.Context, live client.Object, edit func()) error {
	before := live.DeepCopyObject().(client.Object)
	edit()
	// The first comparison is many times quicker over a Secret's bytes.
	if reflect.DeepEqual(before, live) || equality.Semantic.DeepEqual(before, live) {
		return nil
	}
	if err := a.Client.Update(ctx, live); err != nil {
		return explainRefusal(reflect.TypeOf(live).Elem().Name(), live.GetName(), err)
	}
	return nil
}

// Delete deletes this very object, and not a later one of its name. One that has gone is no error.
func (a API) Delete(ctx context.Context, obj client.Object, options ...client.DeleteOption) error {
	return client.IgnoreNotFound(a.Client.Delete(ctx, obj, append(options, client.Preconditions{UID: new(obj.GetUID())})...))
}

// DeleteListed deletes the objects that the options select, except those that keep spares. keep may be nil.
func (a API) DeleteListed(ctx context.Context, list client.ObjectList, keep func(client.Object) bool, options ...client.ListOption) error {
	if err := a.Client.List(ctx, list, options...); err != nil {
		return err
	}
	return meta.EachListItem(list, func(item runtime.Object) error {
		obj := item.(client.Object)
		if obj.GetDeletionTimestamp() != nil || (keep != nil && keep(obj)) {
			return nil
		}
		return a.Delete(ctx, obj)
	})
}

// Named spares the objects of these names from DeleteListed.
func Named(names ...string) func(client.Object) bool {
	return func(obj client.Object) bool { return slices.Contains(names, obj.GetName()) }
}
