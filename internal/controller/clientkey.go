package controller

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/systems"
	"keelson.dev/keelson/kit"
)

const ownerClientKey = "clientkey"

// keyPass is one pass over a ClientKey.
type keyPass struct {
	*Env
	key   *v1alpha1.ClientKey
	owner owner

	handle *systems.Handle
	keys   driver.Keys
	grant  driver.Grant
	// lacking says which of the named pools and filesystems the key cannot reach yet.
	lacking []error
}

func setupClientKey(mgr manager.Manager, env *Env) error {
	loop := &kit.Loop[*v1alpha1.ClientKey, *keyPass]{
		Client: env.Client, Events: env.Events, Watchdog: env.Watchdog,
		New: func() *v1alpha1.ClientKey { return &v1alpha1.ClientKey{} },
		Begin: func(key *v1alpha1.ClientKey) *keyPass {
			return &keyPass{Env: env, key: key, owner: owner{kind: ownerClientKey, name: key.Name, cluster: key.Spec.Cluster}}
		},
		Steps: []kit.Step[*keyPass]{
			{Name: "find the cluster", Run: (*keyPass).findCluster},
			{Name: "find what it reaches", Run: (*keyPass).findGrant},
			{Name: "issue the key", Run: (*keyPass).issue},
			{Name: "check what it reaches", Run: (*keyPass).checkGrant},
		},
		Summary:   (*keyPass).summary,
		Finalizer: v1alpha1.Finalizer,
		Cleanup: []kit.Step[*keyPass]{
			{Name: "revoke the key", Run: (*keyPass).revoke},
			{Name: "delete the Secret", Run: (*keyPass).deleteSecret},
		},
	}
	list := &v1alpha1.ClientKeyList{}
	return builder.ControllerManagedBy(mgr).For(&v1alpha1.ClientKey{}, notOwnDoing).WithOptions(workers).
		Watches(&v1alpha1.StorageCluster{}, env.enqueueListed(list, ofCluster), builder.WithPredicates(clusterMoved)).
		Watches(&corev1.Secret{}, env.enqueueListed(list, labelCluster), builder.WithPredicates(isIdentity)).
		Watches(&corev1.Secret{}, enqueueOwner(ownerClientKey), notCreations).
		Watches(&v1alpha1.Pool{}, env.enqueueListed(list, everything), builder.WithPredicates(onlyDeletions)).
		Watches(&v1alpha1.Filesystem{}, env.enqueueListed(list, everything), builder.WithPredicates(onlyDeletions)).
		Complete(pace(loop, perSettled))
}

func (p *keyPass) findCluster(ctx context.Context) (err error) {
	if p.handle, err = p.Systems.Get(ctx, p.owner.cluster); err == nil {
		p.keys, err = systems.As[driver.Keys](p.handle, "ClientKey")
	}
	return err
}

func (p *keyPass) findGrant(ctx context.Context) error {
	for _, name := range p.key.Spec.Pools {
		pool := &v1alpha1.Pool{}
		if ok, err := p.reaches(ctx, "Pool", name, pool, &pool.Spec.Cluster, &pool.Status.DataStatus); err != nil {
			return err
		} else if ok {
			p.grant.Pools = append(p.grant.Pools, pool)
		}
	}
	for _, name := range p.key.Spec.Filesystems {
		fs := &v1alpha1.Filesystem{}
		if ok, err := p.reaches(ctx, "Filesystem", name, fs, &fs.Spec.Cluster, &fs.Status.DataStatus); err != nil {
			return err
		} else if ok {
			p.grant.Filesystems = append(p.grant.Filesystems, fs)
		}
	}
	return nil
}

// reaches reads parent, which fills in cluster and status. One that has not been made is left out, since
// its name in the storage system may be somebody else's.
func (p *keyPass) reaches(ctx context.Context, kind string, name v1alpha1.Name, parent client.Object, cluster *string, status *v1alpha1.DataStatus) (bool, error) {
	switch err := p.Client.Get(ctx, client.ObjectKey{Name: string(name)}, parent); {
	case apierrors.IsNotFound(err):
		p.lacking = append(p.lacking, kit.Waiting("ParentMissing", "There is no %s %s; apply it, or take it out of the spec", kind, name))
	case err != nil:
		return false, err
	case *cluster != p.owner.cluster:
		p.lacking = append(p.lacking, kit.Stalled("OtherCluster", "%s %s belongs to cluster %s; take it out of the spec", kind, name, *cluster))
	case status.Protection == "":
		p.lacking = append(p.lacking, kit.Waiting("ParentNotReady", "%s %s has not been made yet", kind, name))
	default:
		return true, nil
	}
	return false, nil
}

func (p *keyPass) issue(ctx context.Context) error {
	data, err := p.keys.EnsureKey(ctx, p.handle.Cluster, p.key, p.grant)
	if err != nil {
		return err
	}
	meta := metav1.ObjectMeta{Namespace: p.key.Spec.Secret.Namespace, Name: p.key.Spec.Secret.Name, Labels: p.owner.labels()}
	if err := ensureSecret(ctx, p.Env, meta, data); apierrors.IsNotFound(err) {
		return kit.Waiting("NamespaceMissing", "There is no namespace %s for the Secret; create it", meta.Namespace)
	} else if err != nil {
		return err
	}
	p.key.Status.Rotation = p.key.Spec.Rotation
	return deleteListed(ctx, p.Env, &corev1.SecretList{}, func(secret client.Object) bool {
		return secret.GetNamespace() == meta.Namespace && secret.GetName() == meta.Name
	}, madeFor(p.owner))
}

func (p *keyPass) checkGrant(context.Context) error { return errors.Join(p.lacking...) }

func (p *keyPass) summary() string {
	return fmt.Sprintf("The key is in Secret %s/%s", p.key.Spec.Secret.Namespace, p.key.Spec.Secret.Name)
}

func (p *keyPass) revoke(ctx context.Context) error {
	if err := p.findCluster(ctx); nothingToRelease(err) {
		return nil
	} else if err != nil {
		return err
	}
	return p.keys.RevokeKey(ctx, p.handle.Cluster, p.key)
}

func (p *keyPass) deleteSecret(ctx context.Context) error {
	return deleteListed(ctx, p.Env, &corev1.SecretList{}, nil, madeFor(p.owner))
}
