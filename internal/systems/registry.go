// Package systems connects a StorageCluster's name to its driver, its identity and its open System.
//
// The Registry opens each cluster once, for the controllers and the CSI service alike, and gives out Handles. A Handle
// is good for one reconcile or call: it has the spec and the identity of that moment. What a cluster can do is found
// out by asking its System for one of the driver's optional interfaces. A Parent does that for a Pool or a Filesystem.
package systems

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/identity"
	"keelson.dev/keelson/kit"
)

var (
	// errAbsent marks the errors for which IsAbsent is true.
	errAbsent = errors.New("the cluster cannot hold it")
	// ErrNoParent matches the error for a Pool or Filesystem that does not exist.
	ErrNoParent = errors.New("there is no such Pool or Filesystem")
)

// mark makes an error match a sentinel, and leaves its words as they are.
func mark(err, sentinel error) error { return fmt.Errorf("%w%.0w", err, sentinel) }

// IsAbsent reports whether err says that a cluster cannot hold what an object asks of it: the cluster does not exist,
// has never started, or does not offer it. There is then nothing to release.
func IsAbsent(err error) bool { return errors.Is(err, errAbsent) }

// IgnoreAbsent returns nil for an error for which IsAbsent is true.
func IgnoreAbsent(err error) error {
	if IsAbsent(err) {
		return nil
	}
	return err
}

// Registry keeps one System for each cluster.
type Registry struct {
	reader  client.Reader
	drivers map[string]driver.Driver

	mu sync.Mutex
	// open has the latest identity of each cluster, and the Object with which it was opened.
	open map[string]*Handle
	// lost is keyed by the UID of each Pool and Filesystem.
	lost map[types.UID]*lostCache
}

// Handle is one cluster, ready to be worked on.
type Handle struct {
	Object  *v1alpha1.StorageCluster
	Cluster *driver.Cluster
	Driver  driver.Driver
	System  driver.Observer
	// Managed is the same System, or nil if something else runs the cluster's daemons.
	Managed driver.Managed
	// DeviceUse is the last driver.Health.Devices that was observed. It must not be changed.
	DeviceUse map[string]v1alpha1.DeviceUse
}

// Version changes with the cluster's spec and with its driver's state.
func (h *Handle) Version() string {
	return fmt.Sprintf("%d.%d", h.Object.Generation, h.Cluster.Identity.Epoch)
}

// with returns a copy for the present state of the StorageCluster.
func (h Handle) with(object *v1alpha1.StorageCluster) *Handle {
	_, takingOver := object.Annotations[v1alpha1.AnnotationWithheld]
	h.Object, h.Cluster = object, &driver.Cluster{Name: object.Name, Spec: object.Spec, Identity: h.Cluster.Identity, TakingOver: takingOver}
	return &h
}

// Withholds reports whether another operator still runs a daemon.
func (h *Handle) Withholds(daemonType, id string) bool {
	return h.Cluster.TakingOver && slices.Contains(strings.Split(h.Object.Annotations[v1alpha1.AnnotationWithheld], ","), daemonType+"."+id)
}

// NewRegistry reads clusters and their identities through reader.
func NewRegistry(reader client.Reader, drivers ...driver.Driver) *Registry {
	r := &Registry{reader: reader, drivers: map[string]driver.Driver{}, open: map[string]*Handle{}, lost: map[types.UID]*lostCache{}}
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

// Connect returns nil unless the driver opens this spec in its other way.
func Connect(d driver.Driver, spec *v1alpha1.StorageClusterSpec) driver.Observer {
	if connector, ok := d.(driver.Connector); ok {
		return connector.Connect(spec)
	}
	return nil
}

// RunsDaemons tells whether a cluster's Handle would be Managed. It needs no identity.
func RunsDaemons(d driver.Driver, spec *v1alpha1.StorageClusterSpec) bool {
	system := Connect(d, spec)
	if system == nil {
		return true
	}
	defer system.Close()
	_, managed := system.(driver.Managed)
	return managed
}

// Get returns a cluster that has an identity, and says what it is waiting for otherwise.
func (r *Registry) Get(ctx context.Context, name string) (*Handle, error) {
	object := &v1alpha1.StorageCluster{}
	if err := r.reader.Get(ctx, client.ObjectKey{Name: name}, object); apierrors.IsNotFound(err) {
		return nil, mark(kit.Waiting("ClusterMissing", "There is no StorageCluster %q; apply it, and this goes on by itself", name), errAbsent)
	} else if err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if h := r.open[name]; h != nil && h.Object.UID == object.UID {
		return h.with(object), nil
	}
	if object.Status.ID == "" {
		return nil, mark(kit.Waiting("ClusterNotStarted", "StorageCluster %s has not started: %s", name, whyNotReady(object)), errAbsent)
	}
	// A paused cluster's own controller does not open it, yet its volumes must still work.
	stored, _, err := identity.Read(ctx, r.reader, name)
	if apierrors.IsNotFound(err) || (err == nil && stored.ID != object.Status.ID) {
		return nil, kit.Waiting("ClusterNotReady", "StorageCluster %s is without its identity: %s", name, whyNotReady(object))
	} else if err != nil {
		return nil, err
	}
	return r.put(object, stored)
}

func whyNotReady(cluster *v1alpha1.StorageCluster) string {
	return cmp.Or(kit.Condition(cluster, v1alpha1.ConditionReady).Message, "it is new")
}

// Put records an identity that is safely stored, and opens the cluster if need be.
func (r *Registry) Put(object *v1alpha1.StorageCluster, stored driver.Identity) (*Handle, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.put(object, stored)
}

func (r *Registry) put(object *v1alpha1.StorageCluster, stored driver.Identity) (*Handle, error) {
	d, err := r.Driver(object.Spec.Driver)
	if err != nil {
		return nil, err
	}
	if stored.Driver != d.Name() {
		return nil, fmt.Errorf("the identity of %s belongs to driver %s", object.Name, stored.Driver)
	}
	h := r.open[object.Name]
	if h == nil || h.Object.UID != object.UID || h.Cluster.Identity.ID != stored.ID {
		r.close(object.Name)
		h = &Handle{Object: object, Cluster: &driver.Cluster{Identity: stored}, Driver: d, System: Connect(d, &object.Spec)}
		if h.System == nil {
			h.System = d.Open()
		}
		h.Managed, _ = h.System.(driver.Managed)
		r.open[object.Name] = h
	}
	if stored.Epoch >= h.Cluster.Identity.Epoch {
		h.Cluster.Identity = stored
	}
	return h.with(object), nil
}

// Remembered returns the identity with which this very object was last opened.
func (r *Registry) Remembered(object *v1alpha1.StorageCluster) (driver.Identity, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if h := r.open[object.Name]; h != nil && h.Object.UID == object.UID {
		return h.Cluster.Identity, true
	}
	return driver.Identity{}, false
}

// NoteDeviceUse sets DeviceUse in a cluster's later Handles. If there are no figures, the last ones stay.
func (r *Registry) NoteDeviceUse(cluster string, use map[string]v1alpha1.DeviceUse) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if h := r.open[cluster]; h != nil && use != nil {
		h.DeviceUse = use
	}
}

// Close drops a cluster's connections.
func (r *Registry) Close(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.close(name)
}

func (r *Registry) close(name string) {
	if h := r.open[name]; h != nil {
		h.System.Close()
		delete(r.open, name)
	}
}

// Offering returns a cluster with one of its System's optional interfaces; kind names what the user asked for.
func Offering[T any](ctx context.Context, r *Registry, cluster, kind string) (h *Handle, offer T, err error) {
	if h, err = r.Get(ctx, cluster); err != nil {
		return nil, offer, err
	}
	offer, ok := h.System.(T)
	if !ok {
		err = mark(kit.Stalled("NotOffered", "Driver %s of StorageCluster %s has no %s; it offers: %s",
			h.Object.Spec.Driver, cluster, kind, strings.Join(offers(h.System), ", ")), errAbsent)
	}
	return h, offer, err
}

// CheckExisting refuses spec.existing for a driver that would ignore it, and make new data instead.
func (h *Handle) CheckExisting(layout v1alpha1.Layout) error {
	if _, ok := h.System.(driver.Adopter); ok || layout.Existing == "" {
		return nil
	}
	return mark(kit.Stalled("NotOffered", "The driver %s cannot do what spec.existing asks. Delete this object, and apply it without that",
		h.Object.Spec.Driver), errAbsent)
}

func offers(system driver.Observer) []string {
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
