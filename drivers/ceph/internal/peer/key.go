package peer

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/ceph/go-ceph/rados"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/cephfs"
	"keelson.dev/keelson/drivers/ceph/internal/cephx"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/cluster"
	"keelson.dev/keelson/drivers/ceph/internal/pool"
	"keelson.dev/keelson/drivers/ceph/internal/rbd/writer"
	"keelson.dev/keelson/drivers/ceph/model"
	"keelson.dev/keelson/kit"
)

// userPrefix starts the name of every ClientKey's user.
const userPrefix = "keelson.key."

// EnsureKey makes the key of the other site. It reads the notes, and the Pools and Filesystems that have mirrored volumes.
// It can write no volume's data. rbd-mirror does have to write to the images' headers, to say how far it has come.
func EnsureKey(ctx context.Context, h cluster.Handle, key *v1alpha1.ClientKey, grant driver.Grant) (map[string][]byte, error) {
	if h.Spec.Network.Mode == v1alpha1.PodNetwork {
		return nil, kit.Stalled("NotOffered", "The cluster %s is on the pod network, so no other site can reach its monitors", h.Name)
	}
	notes := fmt.Sprintf("pool=%s namespace=%s", model.ManagerPool, namespace)
	mon, osd := []string{"allow service mon r", "allow service osd r"}, []string{"allow r " + notes, "allow w " + notes + " object_prefix " + answerObject}
	var mds []string
	for _, p := range grant.Pools {
		names, err := pool.Locate(ctx, h.Ceph.Reader, pool.OfPool(p))
		if err != nil {
			return nil, err
		}
		for _, name := range names.Names() {
			osd = append(osd, "profile rbd-read-only pool="+name)
		}
		osd = append(osd, "allow rwx pool="+names.Meta+" object_prefix rbd_mirror", "allow rwx pool="+names.Meta+" object_prefix rbd_header.")
	}
	if len(grant.Pools) > 0 {
		// rbd-mirror asks for the name of the site.
		mon = append(mon, `allow command "config-key get" with key="rbd/mirror/site_name"`)
	}
	for _, fs := range grant.Filesystems {
		name, err := cephfs.NameOf(ctx, h.Ceph.Reader, fs)
		if err != nil {
			return nil, err
		}
		caps := cephfs.Caps("r", name, "/volumes")
		mon, mds, osd = append(mon, caps.Mon), append(mds, caps.MDS), append(osd, caps.OSD)
	}
	data, err := h.Keys.EnsureClientKey(ctx, key, cephx.Caps{Mon: strings.Join(mon, ", "), MDS: strings.Join(mds, ", "), OSD: strings.Join(osd, ", ")})
	if err != nil {
		return nil, err
	}
	return map[string][]byte{"fsid": []byte(h.Identity.ID), "monitors": data["monitors"], "userID": data["userID"], "key": data["key"]}, nil
}

// sessionsLast is longer than a client can go on with the tickets that it has.
const sessionsLast = 24 * time.Hour

// EndSessions locks out the clients that have logged in with a key. Ceph asks for a key only at the start, so they would go on
// reading after it has been revoked.
func EndSessions(ctx context.Context, ceph *client.Client, key *v1alpha1.ClientKey) error {
	type session struct {
		Entity string `json:"entity_name"`
		Socket struct {
			Address string `json:"addr"`
			Nonce   uint32 `json:"nonce"`
		} `json:"socket_addr"`
	}
	monmap, err := ceph.MonMap(ctx)
	if err != nil {
		return err
	}
	return ceph.Use(ctx, func(conn *rados.Conn) error {
		var addresses []string
		for _, monitor := range monmap.Mons {
			if !monmap.InQuorum(monitor.Name) {
				continue
			}
			sessions, err := client.NewRead[[]session]("sessions").Tell(conn, monitor.Name)
			if err != nil {
				return err
			}
			for _, s := range sessions {
				if s.Entity == "client."+userPrefix+key.Name && s.Socket.Nonce != 0 {
					addresses = append(addresses, fmt.Sprint(s.Socket.Address, "/", s.Socket.Nonce))
				}
			}
		}
		return writer.Blocklist(conn, addresses, sessionsLast)
	})
}
