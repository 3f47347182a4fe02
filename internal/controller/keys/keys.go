// Package keys reconciles ClientKeys. It has the driver issue a key that reaches the named Pools and Filesystems, and
// keeps that key in the Secret that the spec names. A key is issued for those that exist even while others do not, so
// that deleting one of them takes away only the access to it.
package keys

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/datastatus"
	"keelson.dev/keelson/internal/owned"
	"keelson.dev/keelson/internal/program"
	"keelson.dev/keelson/internal/sites"
	"keelson.dev/keelson/internal/systems"
	"keelson.dev/keelson/internal/watch"
	"keelson.dev/keelson/kit"
)

// reconciler works on one ClientKey.
type reconciler struct {
	*program.Env
	key   *v1alpha1.ClientKey
	owner owned.Owner
}

// Setup adds the controller to the manager.
func Setup(mgr manager.Manager, env *program.Env) error {
	loop := &kit.Loop[*v1alpha1.ClientKey, reconciler]{
		Client: env.Client, Events: env.Events, Watchdog: env.Watchdog, PerObject: time.Second,
		New:       func() *v1alpha1.ClientKey { return &v1alpha1.ClientKey{} },
		Begin:     func(key *v1alpha1.ClientKey) reconciler { return reconciler{env, key, owned.Of(key)} },
		Run:       reconciler.reconcile,
		Finalizer: v1alpha1.Finalizer,
		Cleanup: []kit.Step[reconciler]{
			{Name: "revoke the key", Run: reconciler.revoke},
			{Name: "delete the Secret", Run: reconciler.deleteSecret},
		},
	}
	list := &v1alpha1.ClientKeyList{}
	return watch.InCluster(mgr, list).For(&v1alpha1.ClientKey{}, watch.NotOwnWrites).
		Watches(&corev1.Secret{}, watch.Owner(owned.KindClientKey), watch.NotCreations).
		Watches(&v1alpha1.Pool{}, watch.All(mgr, list), watch.OnlyDeletions).
		Watches(&v1alpha1.Filesystem{}, watch.All(mgr, list), watch.OnlyDeletions).
		Watches(&v1alpha1.Mirror{}, watch.All(mgr, list), builder.WithPredicates(watch.Updates(sites.VolumesDiffer))).
		Complete(loop)
}

func (r reconciler) reconcile(ctx context.Context, report *kit.Report) {
	h, issuer, err := systems.Offering[driver.Keys](ctx, r.Systems, r.owner.Cluster, "ClientKey")
	if !report.Require("find the cluster", err) {
		return
	}
	grant, lacking, err := r.findGrant(ctx)
	if report.Require("find what it reaches", err) && report.Require("issue the key", r.issue(ctx, issuer, h.Cluster, grant)) {
		report.Require("check what it reaches", lacking)
		report.Summarize(fmt.Sprintf("The key is in Secret %s/%s", r.key.Spec.Secret.Namespace, r.key.Spec.Secret.Name))
	}
}

// findGrant returns the named Pools and Filesystems that the key can reach, and says why it cannot reach the others.
func (r reconciler) findGrant(ctx context.Context) (grant driver.Grant, lacking, err error) {
	reaches := func(kind string, name v1alpha1.Name, parent kit.Object) bool {
		var why error
		failed := r.Client.Get(ctx, client.ObjectKey{Name: string(name)}, parent)
		switch data := datastatus.Of(parent); {
		case apierrors.IsNotFound(failed):
			why = kit.Waiting("ParentMissing", "There is no %s %s; apply it, or take it out of the spec", kind, name)
		case failed != nil:
			err = failed
		case data.Owner.Cluster != r.owner.Cluster:
			why = kit.Stalled("OtherCluster", "%s %s belongs to cluster %s; take it out of the spec", kind, name, data.Owner.Cluster)
		case data.Status.Protection == "":
			// Until it has been made, its name in the storage system may be somebody else's.
			why = kit.Waiting("ParentNotReady", "%s %s has not been made yet", kind, name)
		default:
			return true
		}
		lacking = errors.Join(lacking, why)
		return false
	}
	pools, filesystems := r.key.Spec.Pools, r.key.Spec.Filesystems
	if r.key.Spec.Peer {
		pools, filesystems, err = sites.Parents(ctx, r.Client, r.owner.Cluster)
	}
	for _, name := range pools {
		if pool := (&v1alpha1.Pool{}); reaches("Pool", name, pool) {
			grant.Pools = append(grant.Pools, pool)
		}
	}
	for _, name := range filesystems {
		if fs := (&v1alpha1.Filesystem{}); reaches("Filesystem", name, fs) {
			grant.Filesystems = append(grant.Filesystems, fs)
		}
	}
	if r.key.Spec.Peer {
		// The Mirrors say what they lack.
		lacking = nil
	}
	return grant, lacking, err
}

// issue also deletes the Secret that an earlier spec named.
func (r reconciler) issue(ctx context.Context, issuer driver.Keys, cluster *driver.Cluster, grant driver.Grant) error {
	data, err := issuer.EnsureKey(ctx, cluster, r.key, grant)
	if err != nil {
		return err
	}
	meta := metav1.ObjectMeta{Namespace: r.key.Spec.Secret.Namespace, Name: r.key.Spec.Secret.Name, Labels: r.owner.Labels()}
	if err := r.EnsureSecret(ctx, meta, data); apierrors.IsNotFound(err) {
		return kit.Waiting("NamespaceMissing", "There is no namespace %s for the Secret; create it", meta.Namespace)
	} else if err != nil {
		return err
	}
	r.key.Status.Rotation = r.key.Spec.Rotation
	return r.DeleteListed(ctx, &corev1.SecretList{}, func(secret client.Object) bool {
		return secret.GetNamespace() == meta.Namespace && secret.GetName() == meta.Name
	}, r.owner.Labels())
}

func (r reconciler) revoke(ctx context.Context) error {
	h, issuer, err := systems.Offering[driver.Keys](ctx, r.Systems, r.owner.Cluster, "ClientKey")
	if err != nil {
		return systems.IgnoreAbsent(err)
	}
	return issuer.RevokeKey(ctx, h.Cluster, r.key)
}

func (r reconciler) deleteSecret(ctx context.Context) error {
	return r.DeleteListed(ctx, &corev1.SecretList{}, nil, r.owner.Labels())
}
