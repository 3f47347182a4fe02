package peer

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/cephx"
	"keelson.dev/keelson/drivers/ceph/internal/cluster"
	"keelson.dev/keelson/drivers/ceph/internal/daemon"
	"keelson.dev/keelson/drivers/ceph/internal/pool"
	"keelson.dev/keelson/drivers/ceph/launch"
	"keelson.dev/keelson/drivers/ceph/model"
)

const receiverID = "a"

// ReceiverEntity holds the key of the cluster's rbd-mirror.
const ReceiverEntity = "client." + model.TypeRBDMirror + "." + receiverID

// ReceiverArgs are the settings that Keelson relies on.
var ReceiverArgs = []string{
	// By default, the copy of a deleted image is erased at once. Package mirror moves it on to Keelson's own trash.
	fmt.Sprint("--rbd-mirroring-delete-delay=", 10*365*24*60*60),
	// A site that has been demoted, or whose link has returned, would otherwise wait half a minute for each of these.
	"--default-rbd-mirror-image-state-check-interval=5", "--default-rbd-mirror-pool-replayers-refresh-interval=5",
}

// Conf is the configuration with which rbd-mirror reaches the other site, where it has a keyring at that path. A key in the
// pool's list of peers would be in the monitors' logs.
func (r *Remote) Conf(keyring string) []byte {
	conf := fmt.Appendf(cephx.Conf(r.ID(), r.login.Monitors), "keyring = %s\nmon_client_hunt_interval_max_multiple = 2\nms_max_backoff = 5\n", keyring)
	for _, option := range encrypted {
		conf = fmt.Appendf(conf, "%s = %s\n", option.Name, option.Value)
	}
	return conf
}

// Keyring holds the key that the other site has given.
func (r *Remote) Keyring() []byte {
	return cephx.Keyring(cephx.Entry{Entity: r.Entity(), Key: r.login.Key})
}

// ReceiverCaps reach the Pools that have mirrored volumes.
func ReceiverCaps(ctx context.Context, v cluster.View, pools []*v1alpha1.Pool) (cephx.Caps, error) {
	var grants []string
	for _, p := range pools {
		names, err := pool.Locate(ctx, v.Ceph, pool.OfPool(p))
		if err != nil {
			return cephx.Caps{}, err
		}
		grants = append(grants, names.BlockCaps("rbd").OSD)
	}
	return cephx.Caps{Mon: "profile rbd-mirror", OSD: strings.Join(grants, ", ")}, nil
}

// EnsureReceiver makes rbd-mirror's key, and describes the daemon. It reads its rights and the other site's key only as it starts.
func EnsureReceiver(ctx context.Context, h cluster.Handle, from *Remote, pools []*v1alpha1.Pool) (driver.Daemon, error) {
	caps, err := ReceiverCaps(ctx, h.View, pools)
	if err != nil {
		return driver.Daemon{}, err
	}
	key, err := h.Keys.Ensure(ctx, ReceiverEntity, caps)
	if err := errors.Join(err, h.Keys.EnsureCrashKey(ctx)); err != nil {
		return driver.Daemon{}, err
	}
	receiver := daemon.Describe(h.View, launch.Settings{
		Type: model.TypeRBDMirror, ID: receiverID, Args: ReceiverArgs, Receiver: &launch.Receiver{Site: from.ID()},
	}, cephx.Keyring(key), key.Key, caps.OSD, from.login.Key, strings.Join(from.login.Monitors, ","))
	receiver.Files[launch.PeerConfFile], receiver.Files[launch.PeerKeyringFile] = from.Conf(launch.PeerKeyringPath), from.Keyring()
	receiver.Replicas = 1
	return receiver, daemon.GiveCrashKey(ctx, h.View, receiver)
}
