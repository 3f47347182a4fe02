// Package systems connects a StorageCluster's name to its driver, its identity and its open System.
package systems

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/kit"
)

const (
	reasonNoCluster  = "ClusterMissing"
	reasonNotStarted = "ClusterNotStarted"
	reasonNotOffered = "NotOffered"
)

// ReasonsAbsent are the reasons which say that a cluster cannot hold what an object asks of it: it does
// not exist, has never started, or does not offer it.
var ReasonsAbsent = []string{reasonNoCluster, reasonNotStarted, reasonNotOffered}

// Registry keeps one System for each cluster.
type Registry struct {
	reader  client.Reader
	drivers map[string]driver.Driver

	mu   sync.Mutex
	open map[string]*entry
	// lost holds a *lostCache for the UID of each Pool and Filesystem.
	lost sync.Map
}

type entry struct {
	uid      types.UID
	system   driver.System
	identity driver.Identity
}

// Handle is one cluster, ready to be worked on.
type Handle struct {
	Object  *v1alpha1.StorageCluster
	Cluster *driver.Cluster
	System  driver.System
}

// NewRegistry reads clusters and their identities through reader.
func NewRegistry(reader client.Reader, drivers ...driver.Driver) *Registry {
	r := &Registry{reader: reader, drivers: map[string]driver.Driver{}, open: map[string]*entry{}}
	for _, d := range drivers {
		r.drivers[d.Name()] = d
	}
	return r
}

// Driver returns the driver of that name.
func (r *Registry) Driver(name string) (driver.Driver, error) {
	if d, ok := r.drivers[name]; ok {
		return d, nil
	}
	return nil, kit.Stalled("UnknownDriver", "This operator has no driver %q; it has: %s. Delete this StorageCluster and apply it with one of those",
		name, strings.Join(slices.Sorted(maps.Keys(r.drivers)), ", "))
}

// IdentitySecret is the key of the Secret that holds a cluster's identity.
func IdentitySecret(cluster string) client.ObjectKey {
	return client.ObjectKey{Namespace: v1alpha1.Namespace, Name: cluster + ".identity"}
}

// ReadIdentity reads a cluster's identity and the Secret that holds it.
func ReadIdentity(ctx context.Context, reader client.Reader, cluster string) (driver.Identity, *corev1.Secret, error) {
	secret := &corev1.Secret{}
	if err := reader.Get(ctx, IdentitySecret(cluster), secret); err != nil {
		return driver.Identity{}, nil, err
	}
	identity, err := driver.DecodeIdentity(secret.Data[driver.IdentityFile])
	if err != nil {
		return identity, nil, kit.Stalled("IdentityUnreadable", "Secret %s: %v. Delete it, and Keelson takes the identity from the nodes", secret.Name, err)
	}
	return identity, secret, nil
}

// Get returns a cluster that has an identity, and says what it is waiting for otherwise.
func (r *Registry) Get(ctx context.Context, name string) (*Handle, error) {
	object := &v1alpha1.StorageCluster{}
	if err := r.reader.Get(ctx, client.ObjectKey{Name: name}, object); apierrors.IsNotFound(err) {
		return nil, kit.Waiting(reasonNoCluster, "There is no StorageCluster %q; apply it, and this goes on by itself", name)
	} else if err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if e := r.open[name]; e != nil && e.uid == object.UID {
		return e.handle(object), nil
	}
	if object.Status.ID == "" {
		return nil, kit.Waiting(reasonNotStarted, "StorageCluster %s has not started: %s", name, whyNotReady(object))
	}
	// A paused cluster's own controller does not open it, yet its volumes must still work.
	identity, _, err := ReadIdentity(ctx, r.reader, name)
	if apierrors.IsNotFound(err) || (err == nil && identity.ID != object.Status.ID) {
		return nil, kit.Waiting("ClusterNotReady", "StorageCluster %s is without its identity: %s", name, whyNotReady(object))
	} else if err != nil {
		return nil, err
	}
	return r.put(object, identity)
}

func whyNotReady(cluster *v1alpha1.StorageCluster) string {
	if message := kit.Condition(cluster, v1alpha1.ConditionReady).Message; message != "" {
		return message
	}
	return "it is new"
}

// Put records an identity that is safely stored, and opens the cluster if need be.
func (r *Registry) Put(object *v1alpha1.StorageCluster, identity driver.Identity) (*Handle, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.put(object, identity)
}

func (r *Registry) put(object *v1alpha1.StorageCluster, identity driver.Identity) (*Handle, error) {
	d, err := r.Driver(object.Spec.Driver)
	if err != nil {
		return nil, err
	}
	if identity.Driver != d.Name() {
		return nil, fmt.Errorf("the identity of %s belongs to driver %s", object.Name, identity.Driver)
	}
	e := r.open[object.Name]
	if e == nil || e.uid != object.UID || e.identity.ID != identity.ID {
		r.close(object.Name)
		e = &entry{uid: object.UID, system: d.Open(), identity: identity}
		r.open[object.Name] = e
	}
	if identity.Epoch >= e.identity.Epoch {
		e.identity = identity
	}
	return e.handle(object), nil
}

// Remembered returns the identity with which this very object was last opened.
func (r *Registry) Remembered(object *v1alpha1.StorageCluster) (driver.Identity, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if e := r.open[object.Name]; e != nil && e.uid == object.UID {
		return e.identity, true
	}
	return driver.Identity{}, false
}

// Close drops a cluster's connections.
func (r *Registry) Close(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.close(name)
}

func (r *Registry) close(name string) {
	if e := r.open[name]; e != nil {
		e.system.Close()
		delete(r.open, name)
	}
}

func (e *entry) handle(object *v1alpha1.StorageCluster) *Handle {
	return &Handle{
		Object:  object,
		Cluster: &driver.Cluster{Name: object.Name, Spec: object.Spec, Identity: e.identity},
		System:  e.system,
	}
}

// As returns one of a System's optional interfaces; kind names what the user asked for.
func As[T any](h *Handle, kind string) (T, error) {
	offer, ok := h.System.(T)
	if !ok {
		return offer, kit.Stalled(reasonNotOffered, "Driver %s of StorageCluster %s has no %s; it offers: %s",
			h.Object.Spec.Driver, h.Object.Name, kind, strings.Join(offers(h.System), ", "))
	}
	return offer, nil
}

func offers(system driver.System) []string {
	var kinds []string
	if _, ok := system.(driver.Block); ok {
		kinds = append(kinds, "Pool")
	}
	if _, ok := system.(driver.File); ok {
		kinds = append(kinds, "Filesystem")
	}
	if _, ok := system.(driver.Object); ok {
		kinds = append(kinds, "ObjectStore")
	}
	if _, ok := system.(driver.Keys); ok {
		kinds = append(kinds, "ClientKey")
	}
	if len(kinds) == 0 {
		return []string{"nothing"}
	}
	return kinds
}
