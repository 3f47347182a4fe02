// Package share is `keelson share`. It makes a guest's ClientKey, and prints what another Kubernetes needs to use it.
package share

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"keelson.dev/keelson/api/v1alpha1"
	cephmodel "keelson.dev/keelson/drivers/ceph/model"
	"keelson.dev/keelson/internal/cli/kube"
	"keelson.dev/keelson/internal/cli/manifests"
	"keelson.dev/keelson/internal/cli/screen"
	"keelson.dev/keelson/kit"
)

type options struct {
	name, as           string
	pools, filesystems []string
	timeout            time.Duration
	output             screen.Format
}

// Command returns `keelson share`.
func Command(conn *kube.Connection) *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use:   "share CLUSTER --name NAME --pool POOL [--filesystem FILESYSTEM]",
		Short: "Let another Kubernetes keep volumes in this one's Pools and Filesystems",
		Long: "Make a key that reaches a part of its own in the Pools and Filesystems, and print the Secret and manifests to apply " +
			"in the other Kubernetes.\nRun it again to add to what is shared. To end the sharing, delete the ClientKey NAME.",
		Example:           "  keelson share main --name edge --pool fast | kubectl --context edge apply -f -",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: kube.First(conn.Complete(kube.ClusterNames)),
		RunE: conn.Run(func(cmd *cobra.Command, api client.Client, args []string) error {
			objects, err := o.share(cmd.Context(), api, args[0])
			if err != nil {
				return err
			}
			screen.New(cmd.ErrOrStderr()).Line(screen.Plain("Apply this where Keelson is installed. It holds a key, so keep the Secret out of Git."))
			return manifests.Print(cmd, o.output, objects)
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&o.name, "name", "", "name of the other Kubernetes, and of its ClientKey here")
	flags.StringVar(&o.as, "cluster-name", "", "name of the StorageCluster there (default the same as here)")
	flags.StringSliceVar(&o.pools, "pool", nil, "Pool to share; may be repeated")
	flags.StringSliceVar(&o.filesystems, "filesystem", nil, "Filesystem to share; may be repeated")
	flags.DurationVar(&o.timeout, "timeout", 2*time.Minute, "how long to wait for the key")
	cmd.MarkFlagsOneRequired("name")
	cmd.MarkFlagsOneRequired("pool", "filesystem")
	o.output.AddTo(cmd)
	return cmd
}

func (o *options) share(ctx context.Context, api client.Client, name string) ([]manifests.Object, error) {
	cluster := &v1alpha1.StorageCluster{}
	if err := api.Get(ctx, client.ObjectKey{Name: name}, cluster); err != nil {
		return nil, err
	}
	if err := checkShareable(cluster); err != nil {
		return nil, err
	}
	// A name that is mistyped is refused before it gets into the key.
	if _, err := o.describeData(ctx, api, name, names(o.pools), names(o.filesystems)); err != nil {
		return nil, err
	}
	key, err := o.ensureKey(ctx, api, name)
	if err != nil {
		return nil, err
	}
	secret, err := o.awaitSecret(ctx, api, key)
	if err != nil {
		return nil, err
	}
	data, err := o.describeData(ctx, api, name, key.Spec.Pools, key.Spec.Filesystems)
	return append(o.describeCluster(cluster, secret), data...), err
}

func checkShareable(cluster *v1alpha1.StorageCluster) error {
	switch {
	case cluster.Spec.Driver != cephmodel.DriverName:
		return fmt.Errorf("only a Ceph cluster can be shared, and %s has the driver %s", cluster.Name, cluster.Spec.Driver)
	case cluster.Spec.Ceph.External != nil:
		return fmt.Errorf("this Kubernetes does not run the cluster %s; share it from where it runs", cluster.Name)
	case cluster.Spec.Network.Mode == v1alpha1.PodNetwork:
		return fmt.Errorf("the cluster %s is on the pod network, so no other Kubernetes can reach its monitors", cluster.Name)
	}
	return nil
}

func names(texts []string) (all []v1alpha1.Name) {
	for _, text := range texts {
		all = append(all, v1alpha1.Name(text))
	}
	return all
}

// ensureKey only adds to a key that exists, since the other Kubernetes may have volumes in all that it reaches.
func (o *options) ensureKey(ctx context.Context, api client.Client, cluster string) (*v1alpha1.ClientKey, error) {
	union := func(have []v1alpha1.Name, more []string) []v1alpha1.Name {
		return slices.Compact(slices.Sorted(slices.Values(append(names(more), have...))))
	}
	key := &v1alpha1.ClientKey{ObjectMeta: metav1.ObjectMeta{Name: o.name}}
	_, err := controllerutil.CreateOrPatch(ctx, api, key, func() error {
		if key.UID == "" {
			key.Spec = v1alpha1.ClientKeySpec{
				Cluster: cluster, Guest: true, Secret: v1alpha1.SecretName{Namespace: v1alpha1.Namespace, Name: "guest-" + o.name},
			}
		} else if !key.Spec.Guest || key.Spec.Cluster != cluster {
			return fmt.Errorf("the ClientKey %s exists, and is not a guest's in the cluster %s; choose another --name", o.name, cluster)
		}
		key.Spec.Pools, key.Spec.Filesystems = union(key.Spec.Pools, o.pools), union(key.Spec.Filesystems, o.filesystems)
		return nil
	})
	return key, err
}

func (o *options) awaitSecret(ctx context.Context, api client.Reader, key *v1alpha1.ClientKey) (*corev1.Secret, error) {
	err := wait.PollUntilContextTimeout(ctx, 250*time.Millisecond, o.timeout, true, func(ctx context.Context) (bool, error) {
		if err := api.Get(ctx, client.ObjectKeyFromObject(key), key); err != nil || key.Status.ObservedGeneration != key.Generation {
			return false, err
		}
		if kit.IsTrue(key, v1alpha1.ConditionStalled) {
			return false, errors.New(kit.Condition(key, v1alpha1.ConditionStalled).Message)
		}
		return kit.IsTrue(key, v1alpha1.ConditionReady), nil
	})
	if errors.Is(err, context.DeadlineExceeded) {
		err = errors.New(cmp.Or(kit.Condition(key, v1alpha1.ConditionReady).Message, "the operator has not answered"))
	}
	if err != nil {
		return nil, fmt.Errorf("the ClientKey %s is not ready: %w", key.Name, err)
	}
	secret := &corev1.Secret{}
	return secret, api.Get(ctx, client.ObjectKey{Namespace: key.Spec.Secret.Namespace, Name: key.Spec.Secret.Name}, secret)
}

func typeOf(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: kind}
}

func (o *options) describeCluster(cluster *v1alpha1.StorageCluster, key *corev1.Secret) []manifests.Object {
	name := cmp.Or(o.as, cluster.Name)
	secret := &corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		ObjectMeta: metav1.ObjectMeta{Namespace: v1alpha1.Namespace, Name: name + "-external"},
		Data:       map[string][]byte{"userID": key.Data["userID"], "key": key.Data["key"], "monitors": key.Data["monitors"]},
	}
	return []manifests.Object{secret, &v1alpha1.StorageCluster{
		TypeMeta: typeOf("StorageCluster"), ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: v1alpha1.StorageClusterSpec{
			Driver: cluster.Spec.Driver, ID: cluster.Status.ID, Ceph: v1alpha1.CephOptions{External: &v1alpha1.CephExternal{SecretName: secret.Name}},
		},
	}}
}

// describeData returns the other Kubernetes' Pools and Filesystems.
func (o *options) describeData(ctx context.Context, api client.Reader, cluster string, pools, filesystems []v1alpha1.Name) (all []manifests.Object, _ error) {
	there := cmp.Or(o.as, cluster)
	for _, name := range pools {
		from := &v1alpha1.Pool{}
		err := api.Get(ctx, client.ObjectKey{Name: string(name)}, from)
		first, second, unshareable := storedAs("Pool "+string(name), from.Spec.Cluster == cluster, from.Status.DataStatus)
		if err := cmp.Or(err, unshareable); err != nil {
			return nil, err
		}
		all = append(all, &v1alpha1.Pool{TypeMeta: typeOf("Pool"), ObjectMeta: metav1.ObjectMeta{Name: from.Name}, Spec: v1alpha1.PoolSpec{
			Cluster: there, Layout: v1alpha1.Layout{Existing: first}, ExistingMetadataPool: second,
		}})
	}
	for _, name := range filesystems {
		from := &v1alpha1.Filesystem{}
		err := api.Get(ctx, client.ObjectKey{Name: string(name)}, from)
		first, second, unshareable := storedAs("Filesystem "+string(name), from.Spec.Cluster == cluster, from.Status.DataStatus)
		if err := cmp.Or(err, unshareable); err != nil {
			return nil, err
		}
		all = append(all, &v1alpha1.Filesystem{TypeMeta: typeOf("Filesystem"), ObjectMeta: metav1.ObjectMeta{Name: from.Name}, Spec: v1alpha1.FilesystemSpec{
			Cluster: there, Layout: v1alpha1.Layout{Existing: first}, ExistingDataPool: second,
		}})
	}
	return all, nil
}

// storedAs returns an object's names in Ceph. The second may be empty.
func storedAs(object string, inCluster bool, status v1alpha1.DataStatus) (first, second v1alpha1.ForeignName, _ error) {
	switch {
	case !inCluster:
		return "", "", fmt.Errorf("the %s belongs to another cluster", object)
	case len(status.StoredAs) == 0:
		return "", "", fmt.Errorf("the %s has not been made yet; see `keelson status`", object)
	case len(status.StoredAs) > 1:
		second = v1alpha1.ForeignName(status.StoredAs[1])
	}
	return v1alpha1.ForeignName(status.StoredAs[0]), second, nil
}
