// Package mirror has the steps that Keelson takes on an image which rbd-mirror copies to another site, in Ceph's snapshot
// mode. It keeps no state, and every step can be repeated.
//
// The primary takes a mirror snapshot at each interval. rbd-mirror, on the other site, copies the changes into an image of
// the same name, which nothing else can write. The image's metadata travels with each snapshot, and holds its time.
package mirror

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/ceph/go-ceph/rbd"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/rbd/images"
	"keelson.dev/keelson/drivers/ceph/internal/rbd/rbdclass"
	"keelson.dev/keelson/drivers/ceph/internal/rbd/writer"
	"keelson.dev/keelson/kit"
)

// sentKey is the image metadata that holds the time just before the last mirror snapshot. A copy's own snapshots have the
// time at which they arrived.
const sentKey = "keelson.v1.sent"

// Pair makes a site the pool's only peer. rbd-mirror introduces itself to the other cluster under its own cluster's ID, so
// that is each site's name.
func Pair(p images.Pool, site, entity string) error {
	mode, err := rbd.GetMirrorMode(p.IO)
	if mode == rbd.MirrorModeDisabled && err == nil {
		err = rbd.SetMirrorMode(p.IO, rbd.MirrorModeImage)
	} else if mode == rbd.MirrorModePool {
		err = kit.Stalled("MirroredOtherwise", "Something else mirrors the whole pool %s", p.Name)
	}
	if err != nil {
		return err
	}
	peers, err := rbd.ListMirrorPeerSite(p.IO)
	paired := false
	for _, peer := range peers {
		switch {
		case err != nil:
		case peer.SiteName != site && peer.ClientName != "" && !strings.HasPrefix(peer.ClientName, "client.keelson."):
			err = kit.Stalled("MirroredOtherwise", "The pool %s already has the peer %s, which is not Keelson's", p.Name, peer.SiteName)
		case peer.SiteName != site:
			err = rbd.RemoveMirrorPeerSite(p.IO, peer.UUID)
		case peer.ClientName != entity || peer.Direction != rbd.MirrorPeerDirectionRxTx:
			err = cmp.Or(rbd.SetMirrorPeerSiteClientName(p.IO, peer.UUID, entity), rbd.SetMirrorPeerSiteDirection(p.IO, peer.UUID, rbd.MirrorPeerDirectionRxTx))
		}
		paired = paired || peer.SiteName == site
	}
	if err == nil && !paired {
		_, err = rbd.AddMirrorPeerSite(p.IO, site, entity, rbd.MirrorPeerDirectionRxTx)
	}
	return err
}

// ErrClone is for an image that must be flattened first. rbd-mirror could copy it only along with all of its ancestors.
var ErrClone = errors.New("it shares data with the volume that it was made from")

// Send takes a mirror snapshot, and with last demotes the image by it.
func Send(p images.Pool, name string, last bool) (sent time.Time, err error) {
	err = p.Edit(name, func(image *rbd.Image) error {
		info, infoErr := image.GetMirrorImageInfo()
		parent, parentErr := images.Parent(image)
		id, idErr := image.GetId()
		if err := cmp.Or(infoErr, parentErr, idErr); err != nil {
			return err
		}
		enabled := info.State == rbd.MirrorImageEnabled
		if parent != nil && !enabled {
			return ErrClone
		}
		isCopy, err := rbdclass.IsCopy(p.IO, id)
		switch {
		case err != nil:
			return err
		case isCopy && !last:
			return kit.Stalled("NotPrimary", "The image %s is a copy on this site", name)
		case isCopy:
			// A demotion makes the image read-only before it takes its snapshot.
			if sent, err = sentAt(p, id); err != nil || !info.Primary {
				return err
			}
			return image.MirrorDemote()
		}
		// The time tells one snapshot from another, so it must advance even if the other site's clock is ahead.
		before, err := sentAt(p, id)
		if sent = time.Now().UTC().Truncate(time.Second); !sent.After(before) {
			sent = before.Add(time.Second)
		}
		if err != nil {
			return err
		}
		if err := image.SetMetadata(sentKey, sent.Format(time.RFC3339)); err != nil {
			return err
		}
		if !enabled {
			// This takes the first snapshot too.
			err = image.MirrorEnable(rbd.ImageMirrorModeSnapshot)
		} else if !last {
			_, err = image.CreateMirrorSnapshot()
		}
		if err != nil || !last {
			return err
		}
		return image.MirrorDemote()
	})
	return sent, err
}

func sentAt(p images.Pool, id string) (time.Time, error) {
	text, err := rbdclass.Metadata(p.IO, id, sentKey)
	if err != nil {
		return time.Time{}, client.IgnoreMissing(err)
	}
	return time.Parse(time.RFC3339, text)
}

// Stop ends the mirroring of a primary image.
func Stop(p images.Pool, name string) error {
	return client.IgnoreMissing(p.Edit(name, func(image *rbd.Image) error { return image.MirrorDisable(false) }))
}

// Received opens no image.
func Received(p images.Pool, name string) (received driver.Received, _ error) {
	id, err := p.ID(name)
	if id == "" {
		return received, err
	}
	// The metadata changes just before a snapshot is complete, so it is read first.
	sent, sentErr := sentAt(p, id)
	snapshots, err := rbdclass.MirrorSnapshots(p.IO, id)
	if err := cmp.Or(sentErr, err); err != nil || !slices.ContainsFunc(snapshots, func(s rbdclass.MirrorSnapshot) bool { return s.Complete }) {
		return received, client.IgnoreMissing(err)
	}
	return driver.Received{At: sent, Final: snapshots[0].Demoted && snapshots[0].Complete}, nil
}

// IsWritable is true of an image whose promotion has finished.
func IsWritable(p images.Pool, name string) (bool, error) {
	id, err := rbdclass.IDOf(p.IO, name)
	if err != nil {
		return false, err
	}
	isCopy, err := rbdclass.IsCopy(p.IO, id)
	return !isCopy, err
}

// Promote can take long with force, since it undoes what has arrived of an unfinished snapshot, one object at a time.
func Promote(p images.Pool, name string, force bool) error {
	return p.Edit(name, func(image *rbd.Image) error {
		info, infoErr := image.GetMirrorImageInfo()
		id, idErr := image.GetId()
		received, err := Received(p, name)
		switch err := cmp.Or(infoErr, idErr, err); {
		case err != nil:
			return err
		case info.Primary:
			return rbdclass.MakeWritable(p.IO, id)
		case received.Final:
			return image.MirrorPromote(false)
		case !force:
			return kit.Waiting("Copying", "The last writes to %s have not arrived", name)
		}
		if err := lockOutReceiver(p, id); err != nil {
			return err
		}
		return image.MirrorPromote(true)
	})
}

// lockOutReceiver keeps rbd-mirror from writing what it has yet to get from the other site. While it waits for that site it
// does not close an image, and librbd would wait for it. It connects anew by itself.
func lockOutReceiver(p images.Pool, id string) error {
	var addresses []string
	err := p.ReadByID(id, func(image *rbd.Image) error {
		watchers, err := image.ListWatchers()
		for _, watcher := range watchers {
			if uint64(watcher.Id) != p.Conn.GetInstanceID() {
				addresses = append(addresses, watcher.Addr)
			}
		}
		return err
	})
	if err != nil || len(addresses) == 0 {
		return err
	}
	return writer.Blocklist(p.Conn, addresses, 24*time.Hour)
}
