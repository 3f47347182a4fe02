//go:build apiserver

package rbd

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ceph/go-ceph/rados"
	librbd "github.com/ceph/go-ceph/rbd"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/access"
	"keelson.dev/keelson/drivers/ceph/internal/cephtest"
	"keelson.dev/keelson/drivers/ceph/internal/cephx"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/rbd/fence"
	"keelson.dev/keelson/drivers/ceph/internal/rbd/rbdclass"
	"keelson.dev/keelson/drivers/ceph/internal/rbd/writer"
	cephnode "keelson.dev/keelson/drivers/ceph/node"
)

func skipNone(string) bool { return false }

func TestAVolumeIsMadeOnceGrowsAndRemembersItsClaim(t *testing.T) {
	f, name := newFixture(t), volumeName(1)
	f.create(name, mebibyte, nil)
	f.write(name, 0, "kept")
	again, err := f.Create(f.ctx, driver.VolumeRequest{Name: name, Size: 8 * mebibyte})
	if err != nil || again.Size != mebibyte || fmt.Sprint(again.Context) != "map[ceph.pool:"+f.object.Name+"]" {
		t.Errorf("a repeat gives %+v, %v", again, err)
	}
	_, err = f.Create(f.ctx, driver.VolumeRequest{Name: name, Source: fromSnapshot(snapshotName(1))})
	f.expectError("the same name from another source", err, driver.ErrDiffers)
	f.expectError("a volume that does not exist", errorOf(f.Get(f.ctx, volumeName(2))), driver.ErrNotFound)

	f.must(errorOf(f.Expand(f.ctx, name, 3*mebibyte)), errorOf(f.Expand(f.ctx, name, 2*mebibyte)))
	f.must(f.Rebind(f.ctx, name, v1alpha1.ClaimName{Namespace: "shop", Name: "restored"}), f.admin.Create("theirs", mebibyte))
	claimed, err := f.Claimed(f.ctx, skipNone)
	f.must(err, unless(len(claimed) == 1, "the claimed volumes are %+v", claimed))
	if got := claimed[0]; got.Size != 3*mebibyte || got.Claim.Name != "restored" || time.Since(got.Created).Abs() > time.Hour {
		t.Errorf("got %+v", got)
	}
	f.expectText(name, "kept")
}

func TestWhatACrashLeavesIsFinishedOrReplacedButDataIsNot(t *testing.T) {
	f := newFixture(t)
	unmarked, headless, used := volumeName(1), volumeName(2), volumeName(3)
	f.must(f.admin.Create(unmarked, mebibyte), f.admin.Create(headless, mebibyte), f.admin.Create(used, mebibyte))
	f.must(f.admin.IO.Delete(rbdclass.HeaderObject(f.chain(headless)[0].ID)))
	f.create(unmarked, mebibyte, nil)
	f.create(headless, mebibyte, nil)
	if claimed, err := f.Claimed(f.ctx, skipNone); len(claimed) != 2 || err != nil {
		t.Errorf("the finished volumes are %+v, %v", claimed, err)
	}
	f.write(used, 0, "data")
	_, err := f.Create(f.ctx, driver.VolumeRequest{Name: used, Source: &driver.Source{Name: unmarked}})
	f.expectError("a clone in place of an image with data", err, driver.ErrDiffers)
	f.expectText(used, "data")
	f.expectEmpty()
}

func TestVolumesFollowAPoolThatIsRenamedInCeph(t *testing.T) {
	f, name := newFixture(t), volumeName(1)
	f.create(name, mebibyte, nil)
	f.real.Mon(t, cephtest.Command{"prefix": "osd pool rename", "srcpool": f.object.Name, "destpool": "renamed"})
	f.startOperator("admin", f.real.AdminKey)
	volume, err := f.Get(f.ctx, name)
	if err != nil || volume.Context[access.ContextPool] != "renamed" || volume.Context[access.ContextDataPool] != "renamed" {
		t.Errorf("got %+v, %v", volume, err)
	}
}

// node is the client of one attachment, with the key that nodes are given.
type node struct {
	io      *rados.IOContext
	lock    writer.Image
	acquire func() error
	release func() error
	write   func() error
}

func (f *fixture) attachTo(name, nodeName string) node {
	f.t.Helper()
	return f.clientOf(name, nodeName, false)
}

func (f *fixture) clientOf(name, nodeName string, shared bool) node {
	f.t.Helper()
	attach := f.Attach
	if shared {
		attach = f.AttachShared
	}
	id, err := attach(f.ctx, name, nodeName)
	state, observeErr := f.Observe(f.ctx, f.handle.View, f.object)
	f.must(err, observeErr)
	conn := f.real.Connect(f.t, string(state.Access["userID"]), string(state.Access["key"]))
	io, attachment := f.open(conn, f.admin.Name), writer.Attachment{ID: id, Node: nodeName}
	lock, err := writer.Of(io, name)
	f.must(err)
	if shared {
		lock = lock.Seat(nodeName)
	}
	return node{
		io:      io,
		lock:    lock,
		acquire: func() error { return lock.Acquire(conn, attachment, "") },
		release: func() error { return lock.Release(attachment) },
		write:   func() error { return io.WriteFull("probe", []byte(nodeName)) },
	}
}

// diagnose returns what a node would tell a pod whose writes wait.
func (f *fixture) diagnose() error {
	state, err := f.Observe(f.ctx, f.handle.View, f.object)
	f.must(err)
	m := driver.Mount{Parent: f.object.Name, Context: f.describe(f.admin, 0).Context, Access: map[string]string{}}
	for key, value := range state.Access {
		m.Access[key] = string(value)
	}
	return cephnode.Driver{}.Diagnose(f.ctx, m)
}

func (f *fixture) fences() []driver.Fence {
	f.t.Helper()
	fences, err := fence.List(f.ctx, f.ceph.Reader)
	f.must(err)
	return fences
}

func (f *fixture) blocklist() string {
	return string(f.real.Mon(f.t, cephtest.Command{"prefix": "osd blocklist ls"}))
}

func TestAVolumeHasOneWriter(t *testing.T) {
	f, name := newFixture(t), volumeName(1)
	f.create(name, mebibyte, nil)
	first := f.attachTo(name, "node1")
	f.must(first.acquire(), first.write())
	if other, ok := errors.AsType[*driver.AttachedError](errorOf(f.Attach(f.ctx, name, "node2"))); !ok || other.Node != "node1" {
		t.Errorf("a second node gets %v", other)
	}
	f.expectError("deleting it", f.Delete(f.ctx, name), driver.ErrInUse)
	f.must(f.Detach(f.ctx, name, "node2"), first.write())

	// A client that replaces a dead one on the same node shuts that one out.
	second := f.attachTo(name, "node1")
	f.must(second.acquire(), second.write(), unless(first.write() != nil, "the replaced client can still write"))

	f.must(second.release(), f.Detach(f.ctx, name, "node1"), second.write())
	f.expectError("taking the lock after the attachment has ended", second.acquire(), writer.ErrEnded)
	if fences := f.fences(); len(fences) > 0 {
		t.Errorf("a client that has let go is fenced: %+v", fences)
	}
	f.must(f.Detach(f.ctx, volumeName(2), "node1"))
}

func TestAClientIsSilentOnlyIfItDoesNotAnswer(t *testing.T) {
	f, name := newFixture(t), volumeName(1)
	expect := func(what, node string, want driver.ClientState) {
		t.Helper()
		got, err := f.ProbeClient(f.ctx, name, node)
		f.must(err, unless(got == want, "%s: got %v, want %v", what, got, want))
	}
	expect("a volume that is gone", "node1", driver.ClientUnknown)
	f.create(name, mebibyte, nil)
	first := f.attachTo(name, "node1")
	expect("before the mount", "node1", driver.ClientUnknown)
	f.must(first.acquire())
	image, err := librbd.OpenImage(first.io, name, librbd.NoSnapshot)
	f.must(err)
	expect("a client at work", "node1", driver.ClientAnswers)
	expect("another node", "node2", driver.ClientUnknown)
	id, err := image.GetId()
	f.must(err, image.Close())
	expect("a client whose watch has run out", "node1", driver.ClientSilent)

	deaf, err := first.io.Watch(rbdclass.HeaderObject(id))
	f.must(err)
	go func() {
		for notification := range deaf.Events() {
			t.Log("leaving unanswered:", notification.ID)
		}
	}()
	expect("a client that watches and does not answer", "node1", driver.ClientSilent)
	f.must(deaf.Delete())
}

func TestNodesThatShareAVolumeAreFencedOneByOne(t *testing.T) {
	f, name := newFixture(t), volumeName(1)
	f.create(name, mebibyte, nil)
	stays, goes := f.clientOf(name, "node1", true), f.clientOf(name, "node2", true)
	f.must(stays.acquire(), goes.acquire(), stays.write(), goes.write())
	f.must(f.Detach(f.ctx, name, "node2"))
	f.eventually("the detached node is shut out", func() error { return unless(goes.write() != nil, "it can still write") })
	f.must(stays.write())
	f.expectError("deleting it", f.Delete(f.ctx, name), driver.ErrInUse)
	if other, ok := errors.AsType[*driver.AttachedError](errorOf(f.Attach(f.ctx, name, "node3"))); !ok || other.Node != "node1" {
		t.Errorf("a node that wants it alone gets %v", other)
	}
	f.must(stays.release(), f.Detach(f.ctx, name, "node1"), errorOf(f.Attach(f.ctx, name, "node3")))
	if other, ok := errors.AsType[*driver.AttachedError](errorOf(f.AttachShared(f.ctx, name, "node1"))); !ok || other.Node != "node3" {
		t.Errorf("a node that wants to share it with its sole writer gets %v", other)
	}
	f.must(f.Detach(f.ctx, name, "node3"), f.Delete(f.ctx, name))
	for _, one := range f.fences() {
		f.must(unless(one.Node == "node2", "fenced: %+v", one), fence.Lift(f.ctx, f.ceph, one.Attachment))
	}
	f.purge()
	f.expectEmpty()
}

func TestAClientThatHasNotLetGoIsFenced(t *testing.T) {
	f, name := newFixture(t), volumeName(1)
	f.create(name, mebibyte, nil)
	first := f.attachTo(name, "node1")
	// The operator dies in Detach, between ending the attachment and fencing.
	f.must(first.acquire(), first.lock.Detach())
	second := f.attachTo(name, "node2")
	f.must(second.acquire(), second.write(), unless(first.write() != nil, "the first client can still write"))
	f.must(f.Detach(f.ctx, name, ""), errorOf(f.Attach(f.ctx, name, "node3")))
	f.eventually("the second client is shut out", func() error { return unless(second.write() != nil, "it can still write") })

	fences := f.fences()
	f.must(unless(len(fences) == 2, "the fences are %+v", fences))
	for _, one := range fences {
		if !slices.Contains([]string{"node1", "node2"}, one.Node) || one.Address != "127.0.0.1" || one.Attached.IsZero() {
			t.Errorf("got %+v", one)
		}
		f.must(fence.Lift(f.ctx, f.ceph, one.Attachment))
	}
	if fences := f.fences(); len(fences) > 0 || first.write() == nil {
		t.Errorf("right after the lift, the client can write, or the fences are still listed: %+v", fences)
	}
}

func TestAFenceEndsOnlyOnceItsClientIsGone(t *testing.T) {
	f := newFixture(t)
	const gone, unconfirmed, unrecorded = "127.0.0.1:0/1001", "127.0.0.1:0/1002", "127.0.0.1:0/1003"
	connected, err := f.real.Connect(t, "admin", f.real.AdminKey).GetAddrs()
	longAgo := time.Now().Add(-time.Hour)
	f.must(err, writer.Blocklist(f.real.Conn, []string{gone, unconfirmed, unrecorded, connected}, fence.Lasts), f.ceph.Do(f.ctx,
		client.SetRecord("fence/gone", fence.Record{Addresses: []string{gone}, Released: longAgo}),
		client.SetRecord("fence/connected", fence.Record{Addresses: []string{connected}, Released: longAgo}),
		client.SetRecord("fence/unconfirmed", fence.Record{Addresses: []string{unconfirmed}})))
	var keeper fence.Keeper
	f.eventually("the keeper has been through them", func() error {
		records, _ := f.ceph.Records(f.ctx)
		return errors.Join(keeper.Tend(f.ctx, f.ceph),
			unless(!records.Has("fence/gone") && records.Has("fence/client-1003"), "the records are %v", records))
	})
	for address, want := range map[string]bool{gone: false, unconfirmed: true, unrecorded: true, connected: true} {
		if _, nonce, _ := strings.Cut(address, "/"); strings.Contains(f.blocklist(), "/"+nonce+`"`) != want {
			t.Errorf("%s: want it on the blocklist: %v", address, want)
		}
	}
}

func TestObservingNeedsNoRightToWrite(t *testing.T) {
	f := newFixture(t)
	live, deleted := volumeName(1), volumeName(2)
	f.create(deleted, mebibyte, nil)
	f.create(live, mebibyte, &driver.Source{Name: deleted})
	f.must(f.Delete(f.ctx, deleted), f.attachTo(live, "node7").acquire(), f.Detach(f.ctx, live, ""))

	// The monitors count reading keys and records as more than reading, so those two commands are named.
	const monitors = `allow r, allow command "auth get", allow command "config-key dump"`
	f.startOperator("reader", f.real.NewUser(t, "reader", cephx.Caps{Mon: monitors, OSD: "allow r class-read"}))
	state, observeErr := f.Observe(f.ctx, f.handle.View, f.object)
	volume, getErr := f.Get(f.ctx, live)
	names, listErr := f.List(f.ctx)
	claimed, claimedErr := f.Claimed(f.ctx, skipNone)
	f.must(observeErr, state.Unusable, getErr, listErr, claimedErr)
	if len(state.Access["key"]) == 0 || volume.Size != mebibyte || !slices.Equal(names, []string{live}) || len(claimed) != 1 {
		t.Errorf("got the volume %+v, the names %v and the claims %+v, or no key", volume, names, claimed)
	}
	if !f.deleted(deleted).Held || !slices.ContainsFunc(f.fences(), func(one driver.Fence) bool { return one.Node == "node7" }) {
		t.Errorf("got the trash %+v and the fences %+v", f.deleted(deleted), f.fences())
	}
	if errorOf(f.Attach(f.ctx, live, "node1")) == nil || f.ceph.Do(f.ctx, client.SetRecord("probe", 1)) == nil {
		t.Error("the key can write, so this test proves nothing")
	}
}

func TestOnlyEnsureRepairsAPool(t *testing.T) {
	f := newFixture(t)
	f.must(f.admin.IO.Delete("rbd_info"), f.handle.Keys.RevokeNodeKeys(f.ctx, "keelson.pool."+f.object.Name))
	for range 2 {
		state, err := f.Observe(f.ctx, f.handle.View, f.object)
		f.expectError("a pool that RBD has not prepared", state.Unusable, errUninitialized)
		f.must(unless(err != nil && state.Serving, "without a key, Observe gives %v, and Serving is %v", err, state.Serving))
	}
	f.must(f.Ensure(f.ctx, f.handle, f.object))
	state, err := f.Observe(f.ctx, f.handle.View, f.object)
	f.must(err, state.Unusable)
}
