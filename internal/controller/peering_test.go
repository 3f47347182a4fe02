//go:build apiserver

package controller_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/kit"
)

// siteState is the part of storage that concerns a second site.
type siteState struct {
	other  *storage
	cut    bool
	notes  map[string][]byte
	answer []byte
	// sent holds the last state of each block volume that this site has offered, and received that of each copy.
	sent, received map[string]driver.Received
	// bucket is the answer to Follow.
	bucket driver.Received
}

func (m managed) Notes(*driver.Cluster) driver.Notes { return notes(m.connected) }

func (m managed) Reach(*driver.Cluster, map[string][]byte, []string) (driver.Remote, error) {
	return remote{notes{read(m.s, &m.s.other)}, m.s}, nil
}

func (managed) EnsureReceiver(_ context.Context, c *driver.Cluster, _ driver.Remote, _ []*v1alpha1.Pool) (driver.Daemon, error) {
	return driver.Daemon{Type: "receiver", ID: "a", Pod: pod(c.Spec.Image), Replicas: 1}, nil
}

func (managed) ReleaseReceiver(context.Context, *driver.Cluster) error { return nil }

type notes struct{ s *storage }

func (n notes) ReadNotes(_ context.Context, prefix string) (found map[string][]byte, _ error) {
	n.s.set(func() { found = maps.Clone(n.s.notes) })
	maps.DeleteFunc(found, func(name string, text []byte) bool { return text == nil || !strings.HasPrefix(name, prefix) })
	return found, nil
}

func (n notes) WriteNote(_ context.Context, name string, text []byte) error {
	n.s.set(func() { n.s.notes[name] = text })
	return nil
}

func (n notes) Answer(context.Context) ([]byte, error) { return read(n.s, &n.s.answer), nil }
func (n notes) ForgetAnswer(ctx context.Context) error { return n.SendAnswer(ctx, nil) }

func (n notes) SendAnswer(_ context.Context, text []byte) error {
	n.s.set(func() { n.s.answer = text })
	return nil
}

type remote struct {
	notes
	own *storage
}

func (remote) ID() string                      { return "other" }
func (remote) Access(string) map[string]string { return nil }

func (r remote) Check(context.Context) ([]string, error) {
	if read(r.own, &r.own.cut) {
		return nil, kit.Waiting("PeerUnreachable", "10.0.0.1:3300 does not answer")
	}
	return []string{"10.0.0.1:3300"}, nil
}

func (r remote) ReadNotes(ctx context.Context, prefix string) (map[string][]byte, error) {
	if _, err := r.Check(ctx); err != nil {
		return nil, err
	}
	return r.notes.ReadNotes(ctx, prefix)
}

// mirrorable adds what both kinds of mirrored volume need.
type mirrorable struct{ volumes }

func (mirrorable) StoredAs(context.Context) (string, error) { return "stored", nil }

func (mirrorable) Expand(_ context.Context, _ string, size int64) (driver.Volume, error) {
	return driver.Volume{Size: size}, nil
}

func (v mirrorable) Delete(ctx context.Context, name string) error {
	return errors.Join(v.volumes.Delete(ctx, name), v.s.note("Delete", name))
}

type mirroredFiles struct{ mirrorable }

func (mirroredFiles) LocateSnapshot(context.Context, string) (map[string]string, error) {
	return nil, nil
}

type mirroredBlocks struct{ mirrorable }

func (mirroredBlocks) Pair(context.Context, driver.Remote, string) error { return nil }

func (v mirroredBlocks) offer(name string, final bool) (time.Time, error) {
	at := time.Now().UTC().Truncate(time.Second)
	v.s.set(func() {
		v.s.sent[name] = driver.Received{At: at, Final: final}
		v.s.received[name] = v.s.sent[name]
	})
	return at, nil
}

func (v mirroredBlocks) Send(_ context.Context, name string) (time.Time, error) {
	return v.offer(name, false)
}
func (v mirroredBlocks) Demote(_ context.Context, name string) (time.Time, error) {
	return v.offer(name, true)
}

func (v mirroredBlocks) Received(_ context.Context, name string) (received driver.Received, _ error) {
	other := read(v.s, &v.s.other)
	other.set(func() { received = other.sent[name] })
	v.s.set(func() {
		if !v.s.cut && !received.At.IsZero() {
			v.s.received[name] = received
		}
		received = v.s.received[name]
	})
	return received, nil
}

func (v mirroredBlocks) StopSending(_ context.Context, name string) error {
	return v.s.note("StopSending", name)
}
func (v mirroredBlocks) Discard(_ context.Context, name string) error {
	return v.s.note("Discard", name)
}
func (v mirroredBlocks) SetAside(_ context.Context, name, _ string) error {
	return v.s.note("SetAside", name)
}

func (v mirroredBlocks) Promote(_ context.Context, name string, force bool) error {
	return v.s.note("Promote", name, force)
}

func (m managed) LinkedGateway(ctx context.Context, c *driver.Cluster, store *v1alpha1.ObjectStore, certificate []byte, tiers []driver.Tier) (driver.Daemon, error) {
	gateway, err := m.Gateway(ctx, c, store, certificate)
	if store.Spec.Replication != nil {
		gateway.Pod.Containers[0].Ports = []corev1.ContainerPort{{Name: driver.PortPeer, ContainerPort: 7444}}
	}
	return gateway, errors.Join(err, m.s.note("Tiers", fmt.Sprint(tiers)))
}

func (managed) CheckTiers(context.Context, *driver.Cluster) error { return nil }

func (m managed) Exchange(_ context.Context, _ *driver.Cluster, _ *v1alpha1.ObjectStore, terms driver.Terms) error {
	return m.s.note("Exchange", terms.Port > 0, terms.Serving, terms.Remote != nil)
}

func (m managed) Withdraw(_ context.Context, _ *driver.Cluster, store *v1alpha1.ObjectStore) error {
	return m.s.note("Withdraw", store.Name)
}

func (buckets) FollowAll(context.Context, func(string) bool) (time.Time, error) {
	return time.Now(), nil
}

func (b buckets) Sever(_ context.Context, name string) error  { return b.s.note("Sever", name) }
func (b buckets) Rejoin(_ context.Context, name string) error { return b.s.note("Rejoin", name) }

func (b buckets) SetAside(_ context.Context, name string, aside *v1alpha1.Bucket) error {
	return b.s.note("SetBucketAside", name, aside.Namespace)
}

func (b buckets) Follow(context.Context, string) (driver.Received, error) {
	return read(b.s, &b.s.bucket), nil
}
