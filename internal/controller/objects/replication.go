package objects

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/index"
	"keelson.dev/keelson/internal/owned"
	"keelson.dev/keelson/internal/program"
	"keelson.dev/keelson/internal/sites"
	"keelson.dev/keelson/internal/systems"
	"keelson.dev/keelson/kit"
)

// Opener returns a function that reaches the buckets of a store which is Ready.
func Opener(env *program.Env) func(ctx context.Context, store string) (*v1alpha1.ObjectStore, driver.Buckets, error) {
	c := &controller{Env: env}
	return func(ctx context.Context, store string) (*v1alpha1.ObjectStore, driver.Buckets, error) {
		return c.openStore(ctx, store, false)
	}
}

// peerService is the other site's way to the gateways. It admits only that site's certificate.
func peerService(store *v1alpha1.ObjectStore) *corev1.Service {
	return &corev1.Service{ObjectMeta: owned.Of(store).Meta("keelson-peer-" + store.Name), Spec: corev1.ServiceSpec{
		Type: corev1.ServiceTypeNodePort, Selector: owned.Of(store).Labels(),
		Ports: []corev1.ServicePort{{Name: driver.PortPeer, Protocol: corev1.ProtocolTCP, Port: 7444, TargetPort: intstr.FromString(driver.PortPeer)}},
	}}
}

// exchange offers the store to the other site, or takes the offer back.
func (r storeReconciler) exchange(ctx context.Context, h *systems.Handle, system driver.Object) error {
	replication, status := r.store.Spec.Replication, &r.store.Status
	if replication == nil && status.Replication == nil {
		return nil
	}
	linked, isLinked := system.(driver.LinkedObject)
	peering, isPeering := system.(driver.Peering)
	if !isLinked || !isPeering {
		return kit.Stalled("NotOffered", "The driver %s replicates no store. Take out spec.replication", h.Object.Spec.Driver)
	} else if replication == nil {
		return r.withdraw(ctx, h, linked)
	} else if len(status.UsedTiers) > 0 {
		return kit.Stalled("NotOffered", "A store that has had a tier cannot be replicated, since objects may be there. Take out spec.replication")
	}
	peer := &v1alpha1.Peer{}
	keys, keysErr := sites.Keys(ctx, r.Client, r.store.Spec.Cluster)
	err := r.Client.Get(ctx, client.ObjectKey{Name: replication.Peer}, peer)
	switch {
	case cmp.Or(keysErr, client.IgnoreNotFound(err)) != nil:
		return cmp.Or(keysErr, err)
	case apierrors.IsNotFound(err) || peer.Spec.Cluster != r.store.Spec.Cluster || len(keys) == 0:
		return errors.Join(r.withdraw(ctx, h, linked), kit.Waiting("PeerMissing",
			"Nothing is replicated until the cluster %s has the Peer %s, and has given it a key. See `keelson peer invite`", r.store.Spec.Cluster, replication.Peer))
	}
	service, err := r.Workloads.EnsureService(ctx, peerService(r.store))
	if err != nil {
		return err
	}
	status.Replication = cmp.Or(status.Replication, &v1alpha1.ReplicationStatus{})
	newest := slices.MaxFunc(keys, func(a, b v1alpha1.ClientKey) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	terms := driver.Terms{Key: newest.Name, Port: service.Spec.Ports[0].NodePort, Serving: status.Replication.Serving}
	var silence error
	terms.Remote, silence = r.reach(ctx, h, peering, peer)
	return errors.Join(silence, linked.Exchange(ctx, h.Cluster, r.store, terms))
}

func (r storeReconciler) reach(ctx context.Context, h *systems.Handle, system driver.Peering, peer *v1alpha1.Peer) (driver.Remote, error) {
	secret := &corev1.Secret{}
	if ready := kit.Condition(peer, v1alpha1.ConditionReady); ready.Status != metav1.ConditionTrue {
		return nil, kit.Waiting("PeerUnreachable", "The Peer %s is not ready: %s", peer.Name, cmp.Or(ready.Message, "it is new"))
	} else if err := r.Reader.Get(ctx, client.ObjectKey{Namespace: v1alpha1.Namespace, Name: peer.Spec.SecretName}, secret); err != nil {
		return nil, err
	}
	return system.Reach(h.Cluster, secret.Data, peer.Status.Addresses)
}

func (r storeReconciler) withdraw(ctx context.Context, h *systems.Handle, system driver.LinkedObject) error {
	service := peerService(r.store)
	err := r.Client.Get(ctx, client.ObjectKeyFromObject(service), service)
	if err == nil {
		err = r.Delete(ctx, service)
	}
	if err = errors.Join(client.IgnoreNotFound(err), system.Withdraw(ctx, h.Cluster, r.store)); err == nil && r.store.Status.Replication != nil {
		// It goes altogether with the last gateway that serves the other site.
		*r.store.Status.Replication = v1alpha1.ReplicationStatus{}
	}
	return err
}

func servesPeer(gateway driver.Daemon) bool {
	return slices.ContainsFunc(gateway.Pod.Containers, func(c corev1.Container) bool {
		return slices.ContainsFunc(c.Ports, func(port corev1.ContainerPort) bool { return port.Name == driver.PortPeer })
	})
}

// allowedLag is the time that the alert KeelsonStoreLagging allows too.
const allowedLag = 5 * time.Minute

// follow has the other site's buckets copied, and records how far that is.
func (r storeReconciler) follow(ctx context.Context, buckets driver.Buckets) error {
	replicas, ok := buckets.(driver.BucketReplicas)
	status := r.store.Status.Replication
	if !ok || r.store.Spec.Replication == nil || status == nil || !status.Serving {
		return nil
	}
	var own v1alpha1.BucketList
	if err := r.Client.List(ctx, &own, client.MatchingFields{index.Store: r.store.Name}, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	erasing := map[string]bool{}
	for _, bucket := range own.Items {
		erasing[bucket.S3Name()] = erasing[bucket.S3Name()] || bucket.DeletionTimestamp != nil
	}
	synced, err := replicas.FollowAll(ctx, func(name string) bool { return erasing[name] })
	// A new time would start the next reconcile at once.
	if synced = synced.Truncate(10 * time.Second); !synced.IsZero() {
		status.LastSync = &metav1.Time{Time: synced}
	}
	if status.LastSync == nil {
		return cmp.Or(err, kit.Waiting("Copying", "The other site's buckets are being copied for the first time"))
	} else if time.Since(status.LastSync.Time) > allowedLag {
		return errors.Join(err, kit.Waiting("Lagging", "This site is more than %s behind the other's writes", allowedLag))
	}
	return err
}

// standBy closes a bucket for as long as its Mirror's primary is the other site. It returns nil for any other.
func (r bucketReconciler) standBy(ctx context.Context, store *v1alpha1.ObjectStore, buckets driver.Buckets) error {
	replicas, ok := buckets.(driver.BucketReplicas)
	why, err := sites.Withhold(ctx, r.Client, r.bucket, store)
	if err != nil {
		return err
	} else if r.bucket.Status.Withheld = ok && why != ""; !r.bucket.Status.Withheld {
		return nil
	}
	// The name may be somebody else's, until it has been this Bucket's.
	if name := r.bucket.Status.BucketName; name != "" {
		_, err = replicas.Close(ctx, name)
	}
	return errors.Join(err, r.deleteSecret(ctx), kit.Waiting("Mirrored", "%s", why))
}
