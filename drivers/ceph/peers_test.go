//go:build apiserver

package ceph

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	librbd "github.com/ceph/go-ceph/rbd"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/cephtest"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/peer"
	"keelson.dev/keelson/drivers/ceph/launch"
)

// site is one of two real clusters that mirror the Pool fast.
type site struct {
	operator
	ceph    *cephtest.Ceph
	peering *system
	volumes driver.BlockVolumes
	mirrors driver.BlockMirrors
	key     map[string][]byte
	remote  driver.Remote
}

var mirroredPool = newPool("fast", oneCopy)

func newSite(t *testing.T) *site {
	s := &site{ceph: cephtest.Start(t, cephtest.Options{Manager: true}), peering: newSystem(client.NewLink())}
	t.Cleanup(s.peering.Close)
	s.operator = operator{t, &driver.Cluster{Name: "main", Identity: s.ceph.Identity()}, s.peering}
	s.ceph.Mon(t, cephtest.Command{"prefix": "osd pool create", "pool": ".mgr", "yes_i_really_mean_it": true})
	_, s.volumes = s.pool(mirroredPool)
	s.mirrors = s.volumes.(driver.BlockMirrors)
	var err error
	s.key, err = s.peering.EnsureKey(t.Context(), s.cluster, peerKey(), driver.Grant{Pools: []*v1alpha1.Pool{mirroredPool}})
	succeeds(t, err)
	return s
}

func (s *site) pairWith(other *site) {
	var err error
	s.remote, err = s.peering.Reach(s.cluster, other.key, nil)
	succeeds(s.T, cmp.Or(err, s.mirrors.Pair(s.Context(), s.remote, "fast")))
	receiver, err := s.peering.EnsureReceiver(s.Context(), s.cluster, s.remote, []*v1alpha1.Pool{mirroredPool})
	succeeds(s.T, err)
	s.ceph.Spawn(s.T, "rbd-mirror", map[string][]byte{
		"/etc/ceph/ceph." + peer.ReceiverEntity + ".keyring": receiver.Files[launch.KeyringFile],
		"/etc/ceph/" + s.remote.ID() + ".conf":               receiver.Files[launch.PeerConfFile], launch.PeerKeyringPath: receiver.Files[launch.PeerKeyringFile],
	}, append([]string{"rbd-mirror", "--name", peer.ReceiverEntity, "--log-to-stderr=true", "--log-to-file=false"}, peer.ReceiverArgs...)...)
}

func (s *site) withImage(name string, do func(*librbd.Image) error) error {
	io, err := s.ceph.Conn.OpenIOContext("fast")
	if err != nil {
		return err
	}
	defer io.Destroy()
	image, err := librbd.OpenImage(io, name, librbd.NoSnapshot)
	if err != nil {
		return err
	}
	return errors.Join(do(image), image.Close())
}

func (s *site) write(name, text string) error {
	return s.withImage(name, func(image *librbd.Image) error {
		_, err := image.WriteAt([]byte(text), 0)
		return err
	})
}

func (s *site) holds(name, text string) error {
	return s.withImage(name, func(image *librbd.Image) error {
		got := make([]byte, len(text))
		if _, err := image.ReadAt(got, 0); err != nil || bytes.Equal(got, []byte(text)) {
			return err
		}
		return fmt.Errorf("%s holds %q, and not %q", name, got, text)
	})
}

// send writes a text, and waits until the other site has it.
func (s *site) send(to *site, name, text string) {
	s.Helper()
	succeeds(s.T, s.write(name, text))
	var want driver.Received
	eventually(s.T, "it is sent", func() (err error) {
		want.At, err = s.mirrors.Send(s.Context(), name)
		return err
	})
	eventually(s.T, text+" arrives", func() error {
		got, err := to.mirrors.Received(s.Context(), name)
		if err == nil && !got.At.Equal(want.At) {
			err = fmt.Errorf("the copy is of %v, and not of %v", got.At, want.At)
		}
		return cmp.Or(err, to.holds(name, text))
	})
}

// restores waits for a volume to be in the trash, and takes it out.
func (s *site) restores(name, text string) {
	s.Helper()
	eventually(s.T, name+" is in the trash", func() error {
		_, poolErr := s.tryPool(mirroredPool)
		trash, err := s.volumes.Trash(s.Context())
		if i := slices.IndexFunc(trash, func(d driver.Deleted) bool { return d.Name == name && d.Claim.Namespace == "web" }); i >= 0 {
			return s.volumes.Restore(s.Context(), trash[i])
		}
		return fmt.Errorf("the trash has %v: %w", trash, errors.Join(poolErr, err))
	})
	succeeds(s.T, cmp.Or(s.holds(name, text), s.write(name, "writable")))
	if snapshots := s.ceph.Run(s.T, "rbd", "snap", "ls", "--all", "fast/"+name); strings.Contains(snapshots, "mirror") {
		s.Errorf("it cannot be erased with these snapshots: %s", snapshots)
	}
}

func TestBlockVolumesAreMirrored(t *testing.T) {
	t.Parallel()
	a, b, ctx := newSite(t), newSite(t), t.Context()
	a.pairWith(b)
	b.pairWith(a)
	clone, discarded := "pvc-"+strings.Repeat("2", 32), "pvc-"+strings.Repeat("3", 32)

	t.Log("the other site reads the notes, and writes nothing else")
	succeeds(t, cmp.Or(a.peering.Notes(a.cluster).WriteNote(ctx, "note", []byte("text")), b.remote.SendAnswer(ctx, []byte("answer"))))
	notes, notesErr := b.remote.ReadNotes(ctx, "no")
	answer, answerErr := a.peering.Notes(a.cluster).Answer(ctx)
	monitors, err := b.remote.Check(ctx)
	if succeeds(t, cmp.Or(notesErr, answerErr, err)); string(notes["note"]) != "text" || string(answer) != "answer" || !slices.Equal(monitors, []string{a.ceph.Monitor}) {
		t.Errorf("the notes are %q, the answer is %q, and the monitors are %v", notes, answer, monitors)
	}
	io, err := a.ceph.Connect(t, string(a.key["userID"]), string(a.key["key"])).OpenIOContext("fast")
	succeeds(t, err)
	defer io.Destroy()
	if io.WriteFull("rbd_data.1.0", []byte("x")) == nil {
		t.Error("the other site can write a volume's data")
	}

	t.Log("a volume, its growth and its clone arrive, and cannot be used")
	a.create(a.volumes, driver.VolumeRequest{Name: firstVolume})
	a.send(b, firstVolume, "first")
	a.create(a.volumes, driver.VolumeRequest{Name: clone, Source: &driver.Source{Name: firstVolume}})
	_, err = a.volumes.Expand(ctx, firstVolume, 32<<20)
	succeeds(t, err)
	a.send(b, firstVolume, "grown")
	a.send(b, clone, "F")
	grown, growthErr := b.volumes.Get(ctx, firstVolume)
	claimed, err := b.volumes.Claimed(ctx, func(string) bool { return false })
	if succeeds(t, cmp.Or(growthErr, err, b.holds(clone, "First"))); grown.Size != 32<<20 || len(claimed) > 0 || b.write(clone, "x") == nil {
		t.Errorf("the copy has %d bytes, %v count as lost, or it can be written", grown.Size, claimed)
	}
	b.says("is a copy", func() error { return failure(b.volumes.Attach(ctx, firstVolume, "node1")) })

	t.Log("a deletion reaches only the trash")
	succeeds(t, a.volumes.Delete(ctx, clone))
	b.restores(clone, "First")

	t.Log("a planned move loses nothing")
	b.says("have not arrived", func() error { return b.mirrors.Promote(ctx, firstVolume, false) })
	succeeds(t, cmp.Or(a.write(firstVolume, "moved"), failure(a.mirrors.Demote(ctx, firstVolume)), failure(a.mirrors.Demote(ctx, firstVolume))))
	eventually(t, "it is promoted", func() error { return b.mirrors.Promote(ctx, firstVolume, false) })
	succeeds(t, b.holds(firstVolume, "moved"))
	b.send(a, firstVolume, "back")

	t.Log("a forced promotion does not wait for a daemon that hangs, and a resync keeps what it discards")
	a.ceph.Signal(t, "rbd-mirror", "STOP")
	eventually(t, "it is promoted", func() error { return a.mirrors.Promote(ctx, firstVolume, true) })
	a.ceph.Signal(t, "rbd-mirror", "CONT")
	succeeds(t, cmp.Or(b.write(firstVolume, "lost"), failure(b.mirrors.Send(ctx, firstVolume))))
	succeeds(t, cmp.Or(a.holds(firstVolume, "back"), b.mirrors.SetAside(ctx, firstVolume, discarded)))
	a.send(b, firstVolume, "again")
	succeeds(t, cmp.Or(b.mirrors.SetAside(ctx, firstVolume, discarded), b.holds(firstVolume, "again")))
	b.restores(discarded, "lost")

	t.Log("a site that leaves keeps its copy in the trash")
	b.ceph.Signal(t, "rbd-mirror", "STOP")
	eventually(t, "it is discarded", func() error { return b.mirrors.Discard(ctx, firstVolume) })
	b.restores(firstVolume, "again")
	succeeds(t, cmp.Or(a.mirrors.StopSending(ctx, firstVolume), a.mirrors.StopSending(ctx, firstVolume), a.holds(firstVolume, "again")))

	t.Log("a revoked key stops working at once, also for a client that is connected")
	succeeds(t, a.peering.RevokeKey(ctx, a.cluster, peerKey()))
	b.says("refuses the key", func() error {
		if _, err := b.remote.ReadNotes(ctx, ""); err == nil {
			return nil
		}
		return failure(b.remote.Check(ctx))
	})
}

func peerKey() *v1alpha1.ClientKey {
	key := &v1alpha1.ClientKey{Spec: v1alpha1.ClientKeySpec{Peer: true}}
	key.Name = "peer"
	return key
}

func failure[T any](_ T, err error) error { return err }
