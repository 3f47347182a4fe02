package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/cli/kube"
	"keelson.dev/keelson/internal/cli/manifests"
	"keelson.dev/keelson/internal/cli/screen"
	"keelson.dev/keelson/internal/sites"
	"keelson.dev/keelson/kit"
)

type invitation struct {
	as, guest, clusterThere string
	rotate                  bool
	timeout                 time.Duration
	output                  screen.Format
}

// InviteCommand returns `keelson peer invite`.
func InviteCommand(conn *kube.Connection) *cobra.Command {
	var o invitation
	cmd := &cobra.Command{
		Use:   "invite CLUSTER --as NAME [--for NAME]",
		Short: "Print the Peer and the Secret with which another site reaches this one",
		Long: "Make a key for another site, and print what to apply there. With --for, that pairs the sites in both directions.\n" +
			"Without it, run the command on the other site too. To revoke the key, delete this site's Peer.",
		Example:           "  keelson peer invite main --as a --for b | kubectl --context b apply -f -",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: kube.First(conn.Complete(kube.ClusterNames)),
		RunE: conn.Run(func(cmd *cobra.Command, api client.Client, args []string) error {
			ctx, cancel := context.WithTimeout(cmd.Context(), o.timeout)
			defer cancel()
			objects, err := o.invite(ctx, api, args[0])
			if err != nil {
				return err
			}
			screen.New(cmd.ErrOrStderr()).Line(screen.Plain("Apply this on the other site. It holds a key, so keep the Secret out of Git."))
			return manifests.Print(cmd, o.output, objects)
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&o.as, "as", "", "name of this site, which the Peer on the other gets")
	flags.StringVar(&o.guest, "for", "", "name of the other site; makes its Peer here, which gets its Secret from there")
	flags.StringVar(&o.clusterThere, "cluster-name", "", "name of the StorageCluster there (default the same as here)")
	flags.BoolVar(&o.rotate, "rotate", false, "revoke the key that the other site has, and print a new one")
	flags.DurationVar(&o.timeout, "timeout", 2*time.Minute, "how long to wait for the key")
	_ = cmd.MarkFlagRequired("as") // It has just been defined.
	o.output.AddTo(cmd)
	return cmd
}

func newPeer(name, cluster string) *v1alpha1.Peer {
	return &v1alpha1.Peer{
		TypeMeta: metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "Peer"}, ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: v1alpha1.PeerSpec{Cluster: cluster, SecretName: "peer-" + name},
	}
}

func (o *invitation) invite(ctx context.Context, api client.Client, cluster string) ([]manifests.Object, error) {
	for _, name := range []string{o.as, cmp.Or(o.guest, o.as), cmp.Or(o.clusterThere, cluster)} {
		if len(validation.IsDNS1035Label(name)) > 0 || len(name) > 40 {
			return nil, fmt.Errorf("the name %q must be at most 40 lower-case letters, digits and hyphens, and start with a letter", name)
		}
	}
	object := &v1alpha1.StorageCluster{}
	if err := api.Get(ctx, client.ObjectKey{Name: cluster}, object); apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("there is no StorageCluster %q. To list them, run: kubectl get storageclusters", cluster)
	} else if err != nil {
		return nil, err
	} else if object.Spec.Network.Mode == v1alpha1.PodNetwork {
		return nil, fmt.Errorf("the cluster %s is on the pod network, so no other site can reach it", cluster)
	}
	data, err := o.issue(ctx, api, cluster)
	if err == nil && o.guest != "" {
		err = client.IgnoreAlreadyExists(api.Create(ctx, newPeer(o.guest, cluster)))
	}
	peer := newPeer(o.as, cmp.Or(o.clusterThere, cluster))
	return []manifests.Object{&corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		ObjectMeta: metav1.ObjectMeta{Namespace: v1alpha1.Namespace, Name: peer.Spec.SecretName}, Data: data,
	}, peer}, err
}

// issue returns the data of the key's Secret. An old key goes only once there is a new one.
func (o *invitation) issue(ctx context.Context, api client.Client, cluster string) (map[string][]byte, error) {
	old, err := sites.Keys(ctx, api, cluster)
	key, isNew := sites.NewKey(cluster), len(old) == 0 || o.rotate
	if !isNew {
		key, old = &old[0], nil
	} else if err == nil {
		err = api.Create(ctx, key)
	}
	if err != nil {
		return nil, err
	}
	if err := follow(ctx, api, key, func(string) {}, func() bool { return kit.IsTrue(key, v1alpha1.ConditionReady) }); err != nil {
		if isNew {
			err = errors.Join(err, api.Delete(context.WithoutCancel(ctx), key))
		}
		return nil, fmt.Errorf("making the key: %w", err)
	}
	secret := &corev1.Secret{}
	err = api.Get(ctx, client.ObjectKey(key.Spec.Secret), secret)
	for i := 0; err == nil && i < len(old); i++ {
		err = client.IgnoreNotFound(api.Delete(ctx, &old[i]))
	}
	return secret.Data, err
}
