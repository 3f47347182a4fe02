package cluster

import (
	"bytes"
	"context"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/identity"
	"keelson.dev/keelson/internal/systems"
	"keelson.dev/keelson/kit"
)

// These steps are for a cluster whose daemons something else runs.

func refuseStorage(spec *v1alpha1.StorageClusterSpec) error {
	if len(spec.Storage) == 0 && len(spec.Retire) == 0 && spec.Encryption == nil {
		return nil
	}
	return kit.Stalled("InvalidSpec", "Keelson runs no daemons for this cluster, so it takes no disks. Take out spec.storage, spec.encryption and spec.retire")
}

// meet returns the cluster's first identity.
func (r reconciler) meet(ctx context.Context, seen survey) (driver.Identity, error) {
	system := systems.Connect(seen.driver, &r.cluster.Spec)
	defer system.Close()
	follower, ok := system.(driver.Follower)
	if !ok {
		return r.identities.Bootstrap(ctx, r.cluster, seen.driver, seen.topology)
	}
	id, state, err := r.ask(ctx, follower, &driver.Cluster{Name: r.cluster.Name, Spec: r.cluster.Spec})
	return driver.Identity{Cluster: r.cluster.Name, Driver: seen.driver.Name(), ID: id, Epoch: 1, Followed: true, State: state}, err
}

// checkFollowed refuses the identity that an earlier StorageCluster of this name has left, if that was of the other sort.
func (r reconciler) checkFollowed(d driver.Driver, settled driver.Identity) error {
	system := systems.Connect(d, &r.cluster.Spec)
	if system != nil {
		defer system.Close()
	}
	if _, follows := system.(driver.Follower); follows == settled.Followed {
		return nil
	}
	return kit.Stalled("IdentityMismatch", "The name %s belongs to the cluster %s, whose keys were kept in Secret %s. Use another name",
		r.cluster.Name, settled.ID, identity.Secret(r.cluster.Name).Name)
}

// follow stores new credentials and addresses. It returns a handle that can be used whether or not it fails.
func (r reconciler) follow(ctx context.Context, h *systems.Handle) (*systems.Handle, error) {
	follower, ok := h.System.(driver.Follower)
	if !ok {
		return h, nil
	}
	id, state, err := r.ask(ctx, follower, h.Cluster)
	switch {
	case err != nil:
		return h, err
	case id != h.Cluster.Identity.ID:
		return h, kit.Stalled("IdentityMismatch", "Secret %s leads to the cluster %s, and this StorageCluster stands for %s. "+
			"Keelson goes on with what the Secret held before. Correct it", follower.SecretName(&r.cluster.Spec), id, h.Cluster.Identity.ID)
	case bytes.Equal(state, h.Cluster.Identity.State):
		return h, nil
	}
	next, err := r.storeState(ctx, h, state)
	if err != nil {
		return h, err
	}
	return next, nil
}

// ask reads the Secret from the API server, since the cache holds only Keelson's own.
func (r reconciler) ask(ctx context.Context, follower driver.Follower, c *driver.Cluster) (string, json.RawMessage, error) {
	key, secret := client.ObjectKey{Namespace: v1alpha1.Namespace, Name: follower.SecretName(&c.Spec)}, &corev1.Secret{}
	if err := r.Reader.Get(ctx, key, secret); apierrors.IsNotFound(err) {
		return "", nil, kit.Waiting("SecretMissing", "There is no Secret %s in %s; create it", key.Name, key.Namespace)
	} else if err != nil {
		return "", nil, err
	}
	return follower.Follow(ctx, c, secret.Data)
}
