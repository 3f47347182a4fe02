//go:build apiserver

package ceph

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/ceph/go-ceph/rados"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/access"
	"keelson.dev/keelson/drivers/ceph/internal/cephtest"
	"keelson.dev/keelson/drivers/ceph/internal/cephx"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/cluster/clustertest"
	"keelson.dev/keelson/drivers/ceph/internal/external"
	"keelson.dev/keelson/drivers/ceph/internal/rbd/writer"
)

var (
	realCeph                  = cephtest.Shared(cephtest.Options{Manager: true, MetadataServer: true, OSDs: 3})
	succeeds, eventually      = clustertest.Must, clustertest.Eventually
	oneCopy                   = v1alpha1.Layout{Replicas: 1, FailureDomain: v1alpha1.DomainHost}
	twoChunksAndOne           = v1alpha1.Layout{ErasureCoded: &v1alpha1.ErasureCoding{DataChunks: 2, CodingChunks: 1}, FailureDomain: v1alpha1.DomainHost}
	firstVolume, firstSnapped = "pvc-" + strings.Repeat("1", 32), "snap-" + strings.Repeat("1", 32)
)

// operator is one Kubernetes' view of the real Ceph.
type operator struct {
	*testing.T
	cluster *driver.Cluster
	system  interface {
		driver.Observer
		driver.Block
		driver.File
		driver.FenceKeeper
	}
}

func newHost(t *testing.T) operator {
	s := newSystem(client.NewLink())
	t.Cleanup(s.Close)
	return operator{t, &driver.Cluster{Name: "main", Identity: realCeph(t).Identity()}, s}
}

func newGuest(t *testing.T, secret map[string][]byte) operator {
	s := external.New()
	t.Cleanup(s.Close)
	o := operator{t, &driver.Cluster{Name: "main"}, s}
	o.cluster.Spec.Ceph.External = &v1alpha1.CephExternal{SecretName: "central"}
	succeeds(t, o.follow(secret))
	return o
}

func (o operator) follow(secret map[string][]byte) error {
	id, state, err := o.system.(driver.Follower).Follow(o.Context(), o.cluster, secret)
	if err == nil {
		o.cluster.Identity.ID, o.cluster.Identity.State = id, state
	}
	return err
}

func secretByHand(t *testing.T, user string, caps cephx.Caps) map[string][]byte {
	ceph := realCeph(t)
	return map[string][]byte{"userID": []byte(user), "key": []byte(ceph.NewUser(t, user, caps)), "monitors": []byte(ceph.Monitor)}
}

func newPool(name string, layout v1alpha1.Layout) *v1alpha1.Pool {
	p := &v1alpha1.Pool{Spec: v1alpha1.PoolSpec{Layout: layout}}
	p.Name = name
	return p
}

func (o operator) tryPool(p *v1alpha1.Pool) (driver.DataState, error) {
	ensureErr := o.system.EnsurePool(o.Context(), o.cluster, p)
	state, err := o.system.ObservePool(o.Context(), o.cluster, p)
	return state, cmp.Or(ensureErr, err, state.Unusable)
}

func (o operator) pool(p *v1alpha1.Pool) (state driver.DataState, _ driver.BlockVolumes) {
	o.Helper()
	eventually(o.T, "the Pool is ready", func() (err error) {
		state, err = o.tryPool(p)
		return err
	})
	return state, o.system.BlockVolumes(o.cluster, p)
}

func (o operator) tryFilesystem(fs *v1alpha1.Filesystem) error {
	ensureErr := o.system.EnsureFilesystem(o.Context(), o.cluster, fs)
	state, err := o.system.ObserveFilesystem(o.Context(), o.cluster, fs)
	return cmp.Or(ensureErr, err, state.Unusable)
}

func (o operator) filesystem(fs *v1alpha1.Filesystem) driver.Volumes {
	o.Helper()
	eventually(o.T, "the Filesystem is ready", func() error { return o.tryFilesystem(fs) })
	return o.system.FileVolumes(o.cluster, fs)
}

// says waits until an error names its cause.
func (o operator) says(want string, try func() error) {
	o.Helper()
	eventually(o.T, "it says "+want, func() error {
		if err := try(); err == nil || !strings.Contains(err.Error(), want) {
			return fmt.Errorf("got %v", err)
		}
		return nil
	})
}

func (o operator) create(volumes driver.Volumes, request driver.VolumeRequest) (volume driver.Volume) {
	o.Helper()
	request.Size, request.Claim = 16<<20, driver.Claim{Namespace: "web", Name: request.Name}
	volume, err := volumes.Create(o.Context(), request)
	succeeds(o.T, err)
	return volume
}

func (o operator) lists(volumes driver.Volumes, want ...string) {
	o.Helper()
	eventually(o.T, "the volumes are listed", func() error {
		names, err := volumes.List(o.Context())
		if slices.Sort(names); !slices.Equal(names, want) {
			return errors.Join(err, fmt.Errorf("got %v, want %v", names, want))
		}
		return err
	})
}

// livesAndDies takes a snapshot of firstVolume and restores it, and then deletes, restores and erases all three.
func (o operator) livesAndDies(volumes driver.Volumes) {
	o.Helper()
	ctx, snapshots, trash := o.Context(), volumes.(driver.Snapshots), volumes.(driver.Trash)
	succeeds(o.T, clustertest.ErrorOf(volumes.Expand(ctx, firstVolume, 32<<20)), clustertest.ErrorOf(snapshots.CreateSnapshot(ctx, firstVolume, firstSnapped)))
	o.create(volumes, driver.VolumeRequest{Name: "pvc-restored", ReadOnly: true, Source: &driver.Source{Name: firstSnapped, Snapshot: true}})
	succeeds(o.T, clustertest.ErrorOf(volumes.(driver.SpaceMeter).UsedBytes(ctx)), volumes.Delete(ctx, firstVolume))
	deleted, err := trash.Trash(ctx)
	if err != nil || len(deleted) != 1 || deleted[0].Claim.Name != firstVolume {
		o.Fatalf("the trash holds %+v: %v", deleted, err)
	}
	succeeds(o.T, trash.Restore(ctx, deleted[0]))
	o.lists(volumes, firstVolume, "pvc-restored", firstSnapped)
	succeeds(o.T, volumes.Delete(ctx, "pvc-restored"), snapshots.DeleteSnapshot(ctx, firstSnapped), volumes.Delete(ctx, firstVolume))
	eventually(o.T, "the trash is empty", func() error {
		deleted, err := trash.Trash(ctx)
		for _, volume := range deleted {
			err = errors.Join(err, trash.Erase(ctx, volume), fmt.Errorf("%+v is left", volume))
		}
		return err
	})
	o.lists(volumes)
}

func TestGuestsCannotDisturbTheirHostOrEachOther(t *testing.T) {
	ceph, host := realCeph(t), newHost(t)
	block, files := newPool("shared", twoChunksAndOne), &v1alpha1.Filesystem{Spec: v1alpha1.FilesystemSpec{Layout: oneCopy}}
	files.Name = "files"
	state, hostsBlock := host.pool(block)
	hostsFiles := host.filesystem(files)

	secrets, guests := map[string]map[string][]byte{}, map[string]operator{}
	for _, name := range []string{"a", "b"} {
		key := &v1alpha1.ClientKey{Spec: v1alpha1.ClientKeySpec{Guest: true}}
		key.Name = name
		secret, err := host.system.(driver.Keys).EnsureKey(t.Context(), host.cluster, key,
			driver.Grant{Pools: []*v1alpha1.Pool{block}, Filesystems: []*v1alpha1.Filesystem{files}})
		succeeds(t, err)
		secrets[name], guests[name] = secret, newGuest(t, secret)
	}
	theirBlock := newPool("theirs", v1alpha1.Layout{Existing: v1alpha1.ForeignName(state.Names[0])})
	theirBlock.Spec.ExistingMetadataPool = v1alpha1.ForeignName(state.Names[1])
	theirFiles := &v1alpha1.Filesystem{Spec: v1alpha1.FilesystemSpec{Layout: v1alpha1.Layout{Existing: "files"}}}
	a, b := guests["a"], guests["b"]
	seen, aBlock := a.pool(theirBlock)
	if seen.Protection != "2+1 chunks by host" || *seen.Coding != *twoChunksAndOne.ErasureCoded {
		t.Errorf("the guest sees %q", seen.Protection)
	}
	_, bBlock := b.pool(theirBlock)
	aFiles, bFiles := a.filesystem(theirFiles), b.filesystem(theirFiles)
	// All have a volume of one name.
	var paths []string
	for _, volumes := range []driver.Volumes{aBlock, bBlock, hostsBlock, aFiles, bFiles, hostsFiles} {
		paths = append(paths, host.create(volumes, driver.VolumeRequest{Name: firstVolume}).Context[access.ContextPath])
	}

	t.Run("a guest's key reaches nobody else's data", func(t *testing.T) {
		conn := ceph.Connect(t, "keelson.key.a", string(secrets["a"]["key"]))
		for _, place := range [][2]string{
			{"shared", ""}, {"shared.meta", ""}, {"shared", "keelson.key.b"}, {"shared.meta", "keelson.key.b"},
			{"files.fs.meta", ""}, {"files.fs.meta", "keelson"}, {"files.fs.meta", "keelson.key.b"},
			{"files.fs.data", ""}, {"files.fs.data", "fsvolumens_keelson.key.b_" + firstVolume},
		} {
			io, err := conn.OpenIOContext(place[0])
			succeeds(t, err)
			io.SetNamespace(place[1])
			if _, readErr := io.Stat("any"); !client.IsDenied(readErr) || !client.IsDenied(io.Create("any", rados.CreateIdempotent)) {
				t.Errorf("it reaches %v: %v", place, readErr)
			}
			io.Destroy()
		}
		for _, subvolume := range [][2]string{{"keelson", firstVolume}, {"keelson.key.b", "keelson.key.b_" + firstVolume}, {"keelson.key.a", "../keelson/" + firstVolume}} {
			command := fmt.Sprintf(`{"prefix":"fs subvolume rm","vol_name":"files","group_name":%q,"sub_name":%q}`, subvolume[0], subvolume[1])
			if _, _, err := conn.MgrCommand([][]byte{[]byte(command)}); !client.IsDenied(err) {
				t.Errorf("removing %v: %v", subvolume, err)
			}
		}
		const write = `import cephfs, sys
fs = cephfs.LibCephFS(conffile="/etc/ceph/ceph.conf", auth_id="keelson.key.a")
fs.conf_set("keyring", "/tmp/a.keyring")
fs.mount(sys.argv[1].encode())
file = fs.open("/file", "w", 0o644)
fs.write(file, b"text", 0)
fs.fsync(file, 0)
fs.shutdown()`
		ceph.Run(t, "ceph", "auth", "get", "client.keelson.key.a", "-o", "/tmp/a.keyring")
		for i, path := range paths[3:] {
			if _, err := ceph.Try(t.Context(), "python3", "-c", write, path); (err == nil) != (i == 0) {
				t.Errorf("writing in %s: %v", path, err)
			}
		}
	})
	a.livesAndDies(aBlock)
	a.livesAndDies(aFiles)
	b.lists(bBlock, firstVolume)
	b.lists(bFiles, firstVolume)
	// These keep the host from erasing the Pool and the Filesystem.
	host.lists(hostsBlock, "keelson.key.b/"+firstVolume, firstVolume)
	host.lists(hostsFiles, "keelson.key.b/keelson.key.b_"+firstVolume, firstVolume)

	t.Run("a guest that is given less is told what it lacks", func(t *testing.T) {
		poor := newGuest(t, secretByHand(t, "poor", cephx.Caps{Mon: "profile rbd", OSD: "profile rbd pool=other"}))
		poor.says("profile rbd pool=shared.meta namespace=keelson.poor", func() error { return clustertest.ErrorOf(poor.tryPool(theirBlock)) })
		poor.says("allow r fsname=files", func() error { return poor.tryFilesystem(theirFiles) })
		poor.says("makes no pools", func() error { return clustertest.ErrorOf(poor.tryPool(newPool("new", oneCopy))) })
		reader := newGuest(t, secretByHand(t, "reader", cephx.Caps{Mon: "allow r", OSD: "allow rw tag cephfs data=files"}))
		reader.says("the manager capability", func() error { return reader.tryFilesystem(theirFiles) })
	})
}

func TestAPoolMadeByHandIsUsedAsItIs(t *testing.T) {
	ceph := realCeph(t)
	ceph.Run(t, "sh", "-ec", `ceph osd pool create By_Hand 2; ceph osd pool set By_Hand size 2; ceph osd pool set-quota By_Hand max_bytes 1G
		rbd pool init By_Hand; rbd create --size 4 By_Hand/theirs; rbd create --size 4 By_Hand/old; rbd trash mv By_Hand/old
		ceph osd pool create notes 1; ceph osd pool application enable notes rgw`)
	layout := func() string {
		return ceph.Run(t, "sh", "-ec", "ceph osd pool ls detail | grep By_Hand | sed 's/last_change [0-9]*//; s/read_balance.*//'; rbd ls By_Hand; rbd trash ls By_Hand")
	}
	object := newPool("fast", v1alpha1.Layout{Existing: "By_Hand"})
	object.Spec.DeletionPolicy = v1alpha1.Delete
	secret := secretByHand(t, "k8s", cephx.Caps{Mon: "profile rbd", OSD: "profile rbd pool=By_Hand"})
	guest := newGuest(t, secret)
	_, volumes := guest.pool(object)
	guest.create(volumes, driver.VolumeRequest{Name: firstVolume})

	t.Run("a client that keeps a volume is fenced", func(t *testing.T) {
		id, err := volumes.Attach(t.Context(), firstVolume, "node1")
		succeeds(t, err)
		conn := ceph.Connect(t, "k8s", string(secret["key"]))
		io, err := conn.OpenIOContext("By_Hand")
		succeeds(t, err)
		defer io.Destroy()
		io.SetNamespace("keelson.k8s")
		record, err := writer.Of(io, firstVolume)
		succeeds(t, err, record.Acquire(conn, writer.Attachment{ID: id, Node: "node1"}, ""), volumes.Detach(t.Context(), firstVolume, "node1"), conn.WaitForLatestOSDMap())
		if io.WriteFull("late", []byte("write")) == nil {
			t.Error("the fenced client can still write")
		}
		// Another operator finds the fence.
		next := newGuest(t, secret)
		next.pool(object)
		standing := func(want int) (fences []driver.Fence) {
			eventually(t, "the fences are listed", func() (err error) {
				tendErr := next.system.TendFences(t.Context(), next.cluster)
				if fences, err = next.system.Fences(t.Context(), next.cluster); len(fences) != want {
					return fmt.Errorf("got %v, want %d", fences, want)
				}
				return cmp.Or(tendErr, err)
			})
			return fences
		}
		succeeds(t, next.system.Lift(t.Context(), next.cluster, standing(1)[0]))
		standing(0)
	})
	t.Run("a bad key is refused, and a new user keeps the volumes", func(t *testing.T) {
		wrong := maps.Clone(secret)
		wrong["key"] = []byte(cephx.NewKey(cephx.AES))
		guest := operator{t, guest.cluster, guest.system}
		guest.says("the monitors refuse the key of client.k8s", func() error { return guest.follow(wrong) })
		guest.lists(volumes, firstVolume)
		succeeds(t, guest.follow(secretByHand(t, "k8s.2", cephx.Caps{Mon: "profile rbd", OSD: "profile rbd pool=By_Hand"})))
		ceph.Run(t, "ceph", "auth", "rm", "client.k8s")
		state, volumes := guest.pool(object)
		if guest.lists(volumes, firstVolume); string(state.Access["userID"]) != "k8s.2" {
			t.Errorf("the nodes get the user %s", state.Access["userID"])
		}
	})
	if health, err := guest.system.Observe(t.Context(), guest.cluster, nil); err != nil || health.Version == "" || health.Daemons[1].Up != 3 {
		t.Errorf("the guest sees %+v: %v", health, err)
	}
	guest.livesAndDies(volumes)

	before, host := layout(), newHost(t)
	_, volumes = host.pool(object)
	host.create(volumes, driver.VolumeRequest{Name: firstVolume})
	succeeds(t, volumes.Delete(t.Context(), firstVolume))
	eventually(t, "the trash is empty", func() error {
		deleted, err := volumes.Trash(t.Context())
		for _, volume := range deleted {
			err = errors.Join(err, volumes.Erase(t.Context(), volume), errors.New(volume.Name+" is left"))
		}
		return err
	})
	succeeds(t, guest.system.ReleasePool(t.Context(), guest.cluster, object), host.system.ReleasePool(t.Context(), host.cluster, object))
	if after := layout(); after != before || !strings.Contains(after, "theirs") || !strings.Contains(after, " old") {
		t.Errorf("the pool was:\n%s\nand is:\n%s", before, after)
	}
	host.pool(newPool("own", oneCopy))
	for name, want := range map[v1alpha1.ForeignName]string{"absent": "Ceph has no pool absent", "notes": "is for rgw", "own": "Keelson made the pool own"} {
		host.says(want, func() error {
			return clustertest.ErrorOf(host.tryPool(newPool("other", v1alpha1.Layout{Existing: name})))
		})
	}
}
