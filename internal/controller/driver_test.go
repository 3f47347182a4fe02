//go:build apiserver

package controller_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/kit"
)

// external is the image of a cluster whose daemons something else runs.
const external = "external"

// storage is a driver and its storage system, in memory. Each device has a daemon of the type "osd". The tests set its
// answers and read its calls under the lock.
type storage struct {
	sync.Mutex
	// calls holds each call that changes something, such as "EnsurePool fast".
	calls map[string]bool

	plan    driver.Plan
	survey  driver.Survey
	health  driver.Health
	silence error
	// refusal is the answer to MayRestart and MayDrain, and layout that to EnsurePool.
	refusal, layout error
	guarded         bool
	removed         []string
	fences          []driver.Fence
	stored          []driver.Stored
	unusable        error
	volumes         []string
	buckets         []string
	guests          int
	client          driver.ClientState
	// made holds the volumes and snapshots that CSI has made, by their names.
	made map[string]driver.VolumeRequest
	siteState
}

func (s *storage) set(change func()) {
	s.Lock()
	defer s.Unlock()
	change()
}

func read[T any](s *storage, field *T) (value T) {
	s.set(func() { value = *field })
	return value
}

func (s *storage) note(words ...any) error {
	s.set(func() { s.calls[strings.TrimSpace(fmt.Sprintln(words...))] = true })
	return nil
}

func (s *storage) called(call string) (was bool) {
	s.set(func() { was = s.calls[call] })
	return was
}

func (*storage) Name() string          { return "memory" }
func (*storage) DaemonTypes() []string { return []string{"osd", "mds", "gateway", "receiver"} }
func (*storage) StorageDaemon() string { return "osd" }
func (s *storage) Open() driver.System { return managed{connected{s}} }

func (s *storage) Connect(spec *v1alpha1.StorageClusterSpec) driver.Observer {
	if spec.Image != external {
		return nil
	}
	return connected{s}
}

func (s *storage) Found(c *driver.Cluster, _ []driver.Node, _ []driver.Identity) (string, json.RawMessage, error) {
	return clusterID, json.RawMessage(`{}`), s.note("Found", c.Name)
}

func pod(image string) corev1.PodSpec { return driver.NewPod("main", image, nil) }

// connected is a cluster with no daemons of Keelson's.
type connected struct{ s *storage }

func (connected) Close() {}

func (c connected) Observe(context.Context, *driver.Cluster, []driver.Node) (driver.Health, error) {
	return read(c.s, &c.s.health), read(c.s, &c.s.silence)
}

func (c connected) observe(made string) (driver.DataState, error) {
	if !c.s.called(made) {
		return driver.DataState{}, driver.ErrNotFound
	}
	return driver.DataState{
		Replicas: 3, Protection: "3 copies", Serving: true, Unusable: read(c.s, &c.s.unusable),
		Space: driver.Space{Total: 1 << 40}, Access: map[string][]byte{"key": []byte("for nodes")},
	}, nil
}

func (c connected) EnsurePool(_ context.Context, _ *driver.Cluster, pool *v1alpha1.Pool) error {
	if err := read(c.s, &c.s.layout); err != nil {
		return err
	}
	return c.s.note("EnsurePool", pool.Name)
}

func (c connected) ObservePool(_ context.Context, _ *driver.Cluster, pool *v1alpha1.Pool) (driver.DataState, error) {
	return c.observe("EnsurePool " + pool.Name)
}

func (c connected) ReleasePool(_ context.Context, _ *driver.Cluster, pool *v1alpha1.Pool) error {
	return c.s.note("ReleasePool", pool.Name)
}

func (c connected) BlockVolumes(*driver.Cluster, *v1alpha1.Pool) driver.BlockVolumes {
	if read(c.s, &c.s.other) != nil {
		return mirroredBlocks{mirrorable{volumes{s: c.s}}}
	}
	return volumes{s: c.s}
}

func (c connected) Fences(context.Context, *driver.Cluster) ([]driver.Fence, error) {
	return read(c.s, &c.s.fences), nil
}

func (c connected) Lift(context.Context, *driver.Cluster, driver.Fence) error {
	c.s.set(func() { c.s.fences = nil })
	return nil
}

func (c connected) Inventory(context.Context, *driver.Cluster) ([]driver.Stored, error) {
	return read(c.s, &c.s.stored), nil
}

func (c connected) RevokeRetained(_ context.Context, _ *driver.Cluster, data driver.Stored, _ []driver.Node) error {
	return c.s.note("RevokeRetained", data.Name)
}

func (c connected) EnsureKey(_ context.Context, _ *driver.Cluster, _ *v1alpha1.ClientKey, grant driver.Grant) (map[string][]byte, error) {
	return map[string][]byte{"reaches": fmt.Appendf(nil, "%d pools, %d filesystems", len(grant.Pools), len(grant.Filesystems))}, nil
}

func (c connected) RevokeKey(_ context.Context, _ *driver.Cluster, key *v1alpha1.ClientKey) error {
	return c.s.note("RevokeKey", key.Name)
}

func (c connected) EnsureFilesystem(_ context.Context, _ *driver.Cluster, fs *v1alpha1.Filesystem) error {
	return c.s.note("EnsureFilesystem", fs.Name)
}

func (c connected) ObserveFilesystem(_ context.Context, _ *driver.Cluster, fs *v1alpha1.Filesystem) (driver.DataState, error) {
	return c.observe("EnsureFilesystem " + fs.Name)
}

func (c connected) ReleaseFilesystem(_ context.Context, _ *driver.Cluster, fs *v1alpha1.Filesystem) error {
	return c.s.note("ReleaseFilesystem", fs.Name)
}

func (c connected) FileVolumes(*driver.Cluster, *v1alpha1.Filesystem) driver.Volumes {
	if read(c.s, &c.s.other) != nil {
		return mirroredFiles{mirrorable{volumes{s: c.s}}}
	}
	return volumes{s: c.s}
}

func (connected) FilesystemDaemons(_ context.Context, c *driver.Cluster, fs *v1alpha1.Filesystem) ([]driver.Daemon, error) {
	daemons := []driver.Daemon{{Type: "mds", ID: fs.Name, Pod: pod(c.Spec.Image), Standing: driver.Probed}}
	if fs.Spec.NFS != nil {
		server := pod(c.Spec.Image)
		server.Containers[0].Ports = []corev1.ContainerPort{{Name: driver.PortNFS, ContainerPort: 2049}}
		daemons = append(daemons, driver.Daemon{Type: "nfs", ID: fs.Name, Pod: server, Standing: driver.Probed})
	}
	return daemons, nil
}

// volumes hold no data. The controllers must call none of the methods that it leaves out.
type volumes struct {
	driver.BlockVolumes
	s *storage
}

func (v volumes) List(context.Context) ([]string, error)        { return read(v.s, &v.s.volumes), nil }
func (volumes) Trash(context.Context) ([]driver.Deleted, error) { return nil, nil }

func (v volumes) Claimed(_ context.Context, skip func(string) bool) (claimed []driver.Claimed, _ error) {
	for name, request := range v.s.everythingMade() {
		if !skip(name) {
			claimed = append(claimed, driver.Claimed{Name: name, Claim: request.Claim, Volume: driver.Volume{Size: request.Size}})
		}
	}
	return claimed, nil
}

func (s *storage) everythingMade() (made map[string]driver.VolumeRequest) {
	s.set(func() { made = maps.Clone(s.made) })
	return made
}

func (v volumes) Create(_ context.Context, request driver.VolumeRequest) (driver.Volume, error) {
	v.s.set(func() { v.s.made[request.Name] = request })
	return driver.Volume{Size: request.Size}, nil
}

func (v volumes) ProbeClient(context.Context, string, string) (driver.ClientState, error) {
	return read(v.s, &v.s.client), nil
}

func (volumes) Get(context.Context, string) (driver.Volume, error) { return driver.Volume{}, nil }

func (v volumes) Rebind(_ context.Context, name string, claim v1alpha1.ClaimName) error {
	v.s.set(func() {
		request := v.s.made[name]
		request.Claim.Rename(claim)
		v.s.made[name] = request
	})
	return nil
}

func (v volumes) Delete(_ context.Context, name string) error {
	v.s.set(func() { delete(v.s.made, name) })
	return nil
}

func (v volumes) CreateSnapshot(ctx context.Context, volume, name string) (driver.Snapshot, error) {
	_, err := v.Create(ctx, driver.VolumeRequest{Name: name, Source: &driver.Source{Name: volume}})
	return driver.Snapshot{Size: 1 << 30, Created: time.Now()}, err
}

func (v volumes) DeleteSnapshot(ctx context.Context, name string) error { return v.Delete(ctx, name) }

// managed is a cluster whose daemons Keelson runs.
type managed struct{ connected }

func (m managed) Plan(_ context.Context, _ *driver.Cluster, survey driver.Survey) (driver.Plan, error) {
	m.s.set(func() { m.s.survey = survey })
	return read(m.s, &m.s.plan), nil
}

func (m managed) Configure(_ context.Context, c *driver.Cluster, _ []driver.Node) error {
	return m.s.note("Configure", string(c.Identity.State))
}

func (m managed) Register(_ context.Context, _ *driver.Cluster, node driver.Node) error {
	return m.s.note("Register", node.Name)
}

func (m managed) Daemons(_ context.Context, c *driver.Cluster, node driver.Node) (daemons []driver.Daemon, _ error) {
	if !m.s.called("Register " + node.Name) {
		return nil, errors.New("the node has not been registered")
	}
	for _, device := range node.Devices {
		// A daemon that is Gone is described no longer, or its node would make it again.
		if slices.Contains(read(m.s, &m.s.removed), device.ID) {
			continue
		}
		daemons = append(daemons, driver.Daemon{Type: "osd", ID: node.Name, Pod: pod(c.Spec.Image), State: true, Standing: driver.Serving})
	}
	return daemons, nil
}

func (managed) Join(context.Context, *driver.Cluster, driver.Node) error { return nil }

func (m managed) MayRestart(_ context.Context, _ *driver.Cluster, _ driver.Workload, stopping []driver.Workload) error {
	if len(stopping) > 0 {
		return kit.Waiting("Restarting", "%s has yet to come back", stopping[0])
	}
	return read(m.s, &m.s.refusal)
}

func (m managed) Gone(_ context.Context, _ *driver.Cluster, daemon driver.Workload) (bool, error) {
	return slices.Contains(read(m.s, &m.s.removed), deviceOn(daemon.ID)), nil
}

func (m managed) Retire(_ context.Context, c *driver.Cluster, _ []driver.Node) ([]string, error) {
	removed := read(m.s, &m.s.removed)
	if len(c.Spec.Retire) > len(removed) {
		return []string{}, kit.Stalled(driver.ReasonRetireRefused, "The data has nowhere to go")
	}
	return append([]string{}, removed...), nil
}

func (m managed) NeedsGuard(context.Context, *driver.Cluster) (bool, error) {
	return read(m.s, &m.s.guarded), nil
}

func (m managed) MayDrain(_ context.Context, _ *driver.Cluster, daemons []driver.Workload) error {
	if len(daemons) > 1 {
		return kit.Waiting("LastCopy", "only one daemon can be spared")
	}
	return read(m.s, &m.s.refusal)
}

func (m managed) Draining(_ context.Context, _ *driver.Cluster, node driver.Node, draining bool) error {
	return m.s.note("Draining", node.Name, draining)
}

func (m managed) EnsureStore(_ context.Context, _ *driver.Cluster, store *v1alpha1.ObjectStore) error {
	return m.s.note("EnsureStore", store.Name)
}

func (m managed) ObserveStore(_ context.Context, _ *driver.Cluster, store *v1alpha1.ObjectStore) (driver.DataState, error) {
	return m.observe("EnsureStore " + store.Name)
}

func (m managed) ReleaseStore(_ context.Context, _ *driver.Cluster, store *v1alpha1.ObjectStore) error {
	return m.s.note("ReleaseStore", store.Name)
}

func (managed) Gateway(_ context.Context, c *driver.Cluster, store *v1alpha1.ObjectStore, certificate []byte) (driver.Daemon, error) {
	return driver.Daemon{Type: "gateway", ID: store.Name, Pod: pod(c.Spec.Image), Replicas: 1, Revision: fmt.Sprint(len(certificate))}, nil
}

func (managed) AdminCertificate(*driver.Cluster, *v1alpha1.ObjectStore) ([]byte, error) {
	return []byte("certificate"), nil
}

func (m managed) Buckets(*driver.Cluster, *v1alpha1.ObjectStore, driver.Endpoint) (driver.Buckets, error) {
	return buckets(m.connected), nil
}

type buckets struct{ s *storage }

func (buckets) Check(context.Context) error              { return nil }
func (b buckets) List(context.Context) ([]string, error) { return read(b.s, &b.s.buckets), nil }

func (buckets) Ensure(context.Context, *v1alpha1.Bucket) (driver.BucketState, error) {
	return driver.BucketState{AccessKey: "access", SecretKey: "secret", Swift: &driver.SwiftLogin{Path: "/auth"}}, nil
}

func (b buckets) Revoke(_ context.Context, bucket *v1alpha1.Bucket) error {
	return b.s.note("Revoke", bucket.Name)
}

func (b buckets) Share(_ context.Context, _ *v1alpha1.Bucket, guests []v1alpha1.BucketAccess) error {
	b.s.set(func() { b.s.guests = len(guests) })
	return nil
}

func (buckets) EnsureGuest(context.Context, *v1alpha1.Bucket, *v1alpha1.BucketAccess) (driver.BucketState, error) {
	return driver.BucketState{AccessKey: "guest", SecretKey: "secret"}, nil
}

func (b buckets) RevokeGuest(_ context.Context, guest *v1alpha1.BucketAccess) error {
	return b.s.note("RevokeGuest", guest.Name)
}

func (b buckets) Erase(_ context.Context, bucket *v1alpha1.Bucket) error {
	return b.s.note("Erase", bucket.Name)
}

func (b buckets) Close(_ context.Context, name string) (*driver.ClosedBucket, error) {
	return &driver.ClosedBucket{Namespace: "shop", Name: name}, b.s.note("Close", name)
}
