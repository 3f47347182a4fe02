package disks

import (
	"context"
	"encoding/binary"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver/blockdev"
	"keelson.dev/keelson/kit"
)

const (
	mib = 1 << 20
	gib = 1 << 30
)

var mainClaim = v1alpha1.DiskClaim{Cluster: "main", ClusterID: "main-id"}

// node is a Publisher with an API in memory, and sparse files for disks.
type node struct {
	*Publisher
	t        *testing.T
	api      client.WithWatch
	recorder *events.FakeRecorder
	writes   atomic.Int64

	mu      sync.Mutex
	devices []blockdev.Device
}

func must(t interface{ Fatal(...any) }, err error) {
	if err != nil {
		t.Fatal(err)
	}
}

func newNode(t *testing.T) *node {
	scheme := runtime.NewScheme()
	must(t, v1alpha1.AddToScheme(scheme))
	must(t, corev1.AddToScheme(scheme))
	n := &node{t: t, recorder: events.NewFakeRecorder(1000)}
	n.api = fake.NewClientBuilder().WithScheme(scheme).WithStatusSubresource(&v1alpha1.Disk{}).Build()
	counted := interceptor.NewClient(n.api, interceptor.Funcs{
		Create: func(ctx context.Context, c client.WithWatch, o client.Object, opts ...client.CreateOption) error {
			n.writes.Add(1)
			o.SetUID(uuid.NewUUID())
			o.SetGeneration(1)
			return c.Create(ctx, o, opts...)
		},
		Patch: func(ctx context.Context, c client.WithWatch, o client.Object, p client.Patch, opts ...client.PatchOption) error {
			n.writes.Add(1)
			return c.Patch(ctx, o, p, opts...)
		},
		SubResourcePatch: func(ctx context.Context, c client.Client, _ string, o client.Object, p client.Patch, opts ...client.SubResourcePatchOption) error {
			n.writes.Add(1)
			return c.Status().Patch(ctx, o, p, opts...)
		},
	})
	n.Publisher = &Publisher{
		Client: counted, Reader: n.api, Events: n.recorder,
		Node:   &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node1", UID: "node-uid"}},
		DevDir: t.TempDir(), SysDir: t.TempDir(), MountInfo: filepath.Join(t.TempDir(), "mountinfo"),
		wake: make(chan struct{}, 1),
		pace: pace{
			poll: 10 * time.Millisecond, rest: 10 * time.Millisecond, again: 50 * time.Millisecond, refresh: time.Hour, hung: time.Minute, stuck: time.Minute,
		},
		list: func(string, string, ...string) ([]blockdev.Device, error) {
			n.mu.Lock()
			defer n.mu.Unlock()
			return slices.Clone(n.devices), nil
		},
	}
	must(t, n.api.Create(t.Context(), n.Node))
	n.mount("")
	return n
}

func (n *node) start() {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- n.Start(ctx) }()
	n.t.Cleanup(func() {
		cancel()
		must(n.t, <-done)
	})
}

func (n *node) mount(mountInfo string) {
	must(n.t, os.WriteFile(n.MountInfo+".new", []byte(mountInfo), 0o600))
	must(n.t, os.Rename(n.MountInfo+".new", n.MountInfo))
}

func (n *node) path(name string) string { return filepath.Join(n.DevDir, name) }

func sparse(t interface{ Fatal(...any) }, path string, size int64) {
	must(t, os.WriteFile(path, nil, 0o600))
	must(t, os.Truncate(path, size))
}

func writeAt(t interface{ Fatal(...any) }, path string, offset int64, data []byte) {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	must(t, err)
	_, err = file.WriteAt(data, offset)
	must(t, err)
	must(t, file.Close())
}

func (n *node) plug(name string, size int64) {
	sparse(n.t, n.path(name), size)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.devices = append(n.devices, blockdev.Device{Name: name, Path: n.path(name), Size: size})
}

func (n *node) change(name string, change func(*blockdev.Device)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	change(&n.devices[slices.IndexFunc(n.devices, func(d blockdev.Device) bool { return d.Name == name })])
}

func (n *node) pull(name string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.devices = slices.DeleteFunc(n.devices, func(d blockdev.Device) bool { return d.Name == name })
}

// write changes a disk as this node would, which the kernel counts.
func (n *node) write(name string, offset int64, data []byte) {
	writeAt(n.t, n.path(name), offset, data)
	n.change(name, func(d *blockdev.Device) { d.Written++ })
}

func (n *node) read(name string, offset int64, size int) []byte {
	r, err := blockdev.Open(n.path(name))
	must(n.t, err)
	data, err := io.ReadAll(io.NewSectionReader(r, offset, int64(size)))
	must(n.t, err)
	must(n.t, r.Close())
	return data
}

func (n *node) blank(name string, offset int64) bool {
	return strings.Trim(string(n.read(name, offset, 4096)), "\x00") == ""
}

func storageNode(claim v1alpha1.DiskClaim, devices ...v1alpha1.Device) v1alpha1.StorageNode {
	return v1alpha1.StorageNode{
		ObjectMeta: metav1.ObjectMeta{Name: claim.Cluster + ".node1", Labels: map[string]string{v1alpha1.LabelNode: "node1"}},
		Spec:       v1alpha1.StorageNodeSpec{Cluster: claim.Cluster, ClusterID: claim.ClusterID, Node: "node1"},
		Status:     v1alpha1.StorageNodeStatus{Devices: devices},
	}
}

func (n *node) join(claim v1alpha1.DiskClaim) {
	must(n.t, n.api.Create(n.t.Context(), new(storageNode(claim))))
}

func (n *node) edit(id string, change func(*v1alpha1.Disk)) {
	must(n.t, retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		disk := n.get(id)
		change(disk)
		disk.Generation++
		return n.api.Update(n.t.Context(), disk)
	}))
}

// get returns a Disk with no name if there is none.
func (n *node) get(id string) *v1alpha1.Disk {
	disk := &v1alpha1.Disk{}
	must(n.t, client.IgnoreNotFound(n.api.Get(n.t.Context(), client.ObjectKey{Name: "node1." + id}, disk)))
	return disk
}

func (n *node) await(id string, ok func(*v1alpha1.Disk) bool) *v1alpha1.Disk {
	n.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(5 * time.Millisecond) {
		disk := n.get(id)
		if ok(disk) {
			return disk
		}
		if time.Now().After(deadline) {
			n.t.Fatalf("%s stays at %+v, %+v", id, disk.Spec, disk.Status)
		}
	}
}

func reason(want string) func(*v1alpha1.Disk) bool {
	return func(d *v1alpha1.Disk) bool { return d.Status.Reason == want }
}

func condition(kind, reason, text string) func(*v1alpha1.Disk) bool {
	return func(d *v1alpha1.Disk) bool {
		c := kit.Condition(d, kind)
		return c.Reason == reason && strings.Contains(c.Message, text) && c.ObservedGeneration == d.Generation
	}
}

func wiped(d *v1alpha1.Disk) bool { return d.Spec.Wipe == "" && d.Status.Reason == ReasonBlank }

func (n *node) awaitEvent(prefix string) {
	n.t.Helper()
	for timeout := time.After(30 * time.Second); ; {
		select {
		case event := <-n.recorder.Events:
			if strings.HasPrefix(event, prefix) {
				return
			}
		case <-timeout:
			n.t.Fatalf("no Event %q", prefix)
		}
	}
}

func claimBlock(t *testing.T, claim v1alpha1.DiskClaim, id string) []byte {
	block, err := blockdev.EncodeClaim(blockdev.Label{Cluster: claim.Cluster, ClusterID: claim.ClusterID, DeviceID: id})
	must(t, err)
	return block
}

func mbr(partitions ...blockdev.Region) []byte {
	sector := make([]byte, 512)
	for i, p := range partitions {
		entry := sector[446+16*i:]
		entry[4] = 0x83
		binary.LittleEndian.PutUint32(entry[8:], uint32(p.Offset/512))
		binary.LittleEndian.PutUint32(entry[12:], uint32(p.Size/512))
	}
	copy(sector[510:], "\x55\xaa")
	return sector
}
