package install

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/crds"
	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/csi/snapshotcrds"
	"keelson.dev/keelson/kit"
)

// usersKinds are those whose objects a user has to delete, while the operator is there to act on that.
var usersKinds = []string{"StorageCluster", "Pool", "Filesystem", "ObjectStore", "Bucket", "BucketAccess", "ClientKey", "BackupTarget", "BackupPolicy", "Backup", "Peer", "Mirror"}

// Remove undoes Apply. It can be repeated, and refuses while anything depends on Keelson.
func Remove(ctx context.Context, c client.Client, progress func(string)) error {
	if err := cmp.Or(checkNotHelms(ctx, c, "uninstall"), CheckUnused(ctx, c)); err != nil {
		return err
	}
	objects, err := Objects(Options{})
	if err != nil {
		return err
	}
	definitions, err := ownDefinitions(ctx, c)
	if err != nil {
		return err
	}
	var operator, agents, rest []client.Object
	for _, object := range objects {
		switch object.(type) {
		case *appsv1.Deployment:
			operator = append(operator, object)
		case *appsv1.DaemonSet:
			agents = append(agents, object)
		default:
			rest = append(rest, object)
		}
	}
	// An agent that stops and finds the CRDs gone takes its files off the node. It needs its rights to see that.
	for _, stage := range []struct {
		name    string
		objects []client.Object
	}{{"the operator", operator}, {"the CRDs", definitions}, {"the agents", agents}, {"the namespace and the rest", rest}} {
		progress("removing " + stage.name)
		if err := deleteAndWait(ctx, c, stage.objects); err != nil {
			return fmt.Errorf("removing %s: %w", stage.name, err)
		}
	}
	return nil
}

// list returns nothing for a kind that the cluster does not have.
func list(ctx context.Context, c client.Client, kind schema.GroupVersionKind) ([]metav1.PartialObjectMetadata, error) {
	found := &metav1.PartialObjectMetadataList{}
	found.SetGroupVersionKind(kind)
	if err := c.List(ctx, found); !meta.IsNoMatchError(err) && !apierrors.IsNotFound(err) {
		return found.Items, err
	}
	return nil, nil
}

// CheckUnused returns an error that names what still needs the operator, if anything does.
func CheckUnused(ctx context.Context, c client.Client) error {
	var names []string
	for _, kind := range usersKinds {
		objects, err := list(ctx, c, v1alpha1.GroupVersion.WithKind(kind+"List"))
		if err != nil {
			return err
		}
		for _, object := range objects {
			names = append(names, kind+" "+path.Join(object.Namespace, object.Name))
		}
	}
	var volumes corev1.PersistentVolumeList
	if err := c.List(ctx, &volumes); err != nil {
		return err
	}
	for _, pv := range volumes.Items {
		if pv.Spec.CSI != nil && pv.Spec.CSI.Driver == v1alpha1.CSIDriver {
			names = append(names, "PersistentVolume "+pv.Name)
		}
	}
	if len(names) > 0 {
		return fmt.Errorf("nothing was removed: delete these first: %s", kit.Names(names))
	}
	return nil
}

// ownDefinitions returns Keelson's CRDs, and those for snapshots if Keelson made them and nobody uses them.
func ownDefinitions(ctx context.Context, c client.Client) ([]client.Object, error) {
	own, err := crds.All()
	if err != nil {
		return nil, err
	}
	snapshots, groups, err := snapshotcrds.ByGroup()
	if err != nil {
		return nil, err
	}
	var definitions []client.Object
	for _, definition := range own {
		definitions = append(definitions, definition)
	}
	unusedSnapshots, snapshotsErr := unusedAndOwn(ctx, c, snapshots)
	unusedGroups, groupsErr := unusedAndOwn(ctx, c, groups)
	return slices.Concat(definitions, unusedSnapshots, unusedGroups), cmp.Or(snapshotsErr, groupsErr)
}

// unusedAndOwn returns all of some definitions, or none.
func unusedAndOwn(ctx context.Context, c client.Client, family []*apiextensionsv1.CustomResourceDefinition) (definitions []client.Object, _ error) {
	for _, definition := range family {
		users, err := list(ctx, c, schema.GroupVersionKind{Group: definition.Spec.Group, Version: "v1", Kind: definition.Spec.Names.ListKind})
		if err = cmp.Or(err, client.IgnoreNotFound(c.Get(ctx, client.ObjectKeyFromObject(definition), definition))); err != nil {
			return nil, err
		}
		if len(users) > 0 || definition.Labels[v1alpha1.LabelManagedBy] != v1alpha1.ManagedBy {
			return nil, nil
		}
		definitions = append(definitions, definition)
	}
	return definitions, nil
}

func deleteAndWait(ctx context.Context, c client.Client, objects []client.Object) error {
	for _, object := range objects {
		var options []client.DeleteOption
		if object.GetObjectKind().GroupVersionKind().Group == appsv1.GroupName {
			// It then stays until its pods have stopped.
			options = append(options, client.PropagationPolicy(metav1.DeletePropagationForeground))
		}
		if err := c.Delete(ctx, object, options...); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	for _, object := range objects {
		if err := wait.PollUntilContextCancel(ctx, 250*time.Millisecond, true, func(ctx context.Context) (bool, error) {
			err := c.Get(ctx, client.ObjectKeyFromObject(object), object)
			return apierrors.IsNotFound(err), client.IgnoreNotFound(err)
		}); err != nil {
			return fmt.Errorf("%s is still there: %w", object.GetName(), err)
		}
	}
	return nil
}
