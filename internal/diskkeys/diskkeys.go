// Package diskkeys turns the administrator's one key into the keys of a cluster's encrypted disks.
//
// The key in the Secret that spec.encryption names is stretched into a driver.DiskKey, from which each device's passphrase
// follows. Nothing else is needed, so that Secret alone unlocks the disks after Kubernetes or the monitors have been lost.
//
// The administrator rotates the key by overwriting it. The disks then still need the earlier one, so the stretched keys are
// kept in a Secret of Keelson's own. That is no part of the cluster's identity, which is copied to nodes and backups.
package diskkeys

import (
	"bytes"
	"context"
	"crypto/pbkdf2"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/owned"
	"keelson.dev/keelson/kit"
)

// The entries of the administrator's Secret. previous is needed only if Kubernetes was lost during a rotation.
const (
	entryKey      = "key"
	entryPrevious = "previous"
)

const (
	shortestKey = 8
	// iterations is a part of the format: another number gives other keys.
	iterations = 600_000
	// mostKept bounds the earlier keys that no device is known to have. A device may be moving to one of them.
	mostKept = 8

	keysFile   = "keys.json"
	keysFormat = 1
)

// Secret names the Secret with a cluster's stretched keys.
func Secret(cluster string) client.ObjectKey {
	return client.ObjectKey{Namespace: v1alpha1.Namespace, Name: cluster + ".disk-keys"}
}

// stored is the contents of that Secret. The present key is the first.
type stored struct {
	Format    int              `json:"format"`
	ClusterID string           `json:"clusterID"`
	Keys      []driver.DiskKey `json:"keys"`
	// Rotating is true while a device is known to have an earlier key.
	Rotating bool `json:"rotating,omitempty"`
}

// Read returns the keys that a Keeper has stored for a cluster, if any.
func Read(ctx context.Context, from client.Reader, c *driver.Cluster) ([]driver.DiskKey, error) {
	file, err := readFile(ctx, from, c.Name)
	if file.ClusterID != c.Identity.ID {
		return nil, err
	}
	return file.Keys, err
}

func readFile(ctx context.Context, from client.Reader, cluster string) (file stored, _ error) {
	secret := &corev1.Secret{}
	if err := from.Get(ctx, Secret(cluster), secret); err != nil {
		return file, client.IgnoreNotFound(err)
	}
	if json.Unmarshal(secret.Data[keysFile], &file) != nil || file.Format != keysFormat {
		return stored{}, kit.Stalled("DiskKeysDamaged", "Secret %s is damaged, or is from a later version of Keelson. Delete it to have it made again", secret.Name)
	}
	return file, nil
}

// IsRotating reports whether the stored keys include one that a disk still needs, and that the administrator's Secret may no
// longer have.
func IsRotating(ctx context.Context, from client.Reader, cluster string) (bool, error) {
	file, err := readFile(ctx, from, cluster)
	return file.Rotating, err
}

// Device is an encrypted device and its node.
type Device struct {
	v1alpha1.Device
	Node string
}

// keyIDs returns those of the device and its database, as far as they have been encrypted.
func (d Device) keyIDs() []string {
	ids := []string{d.KeyID}
	if d.Database != nil {
		ids = append(ids, d.Database.KeyID)
	}
	return slices.DeleteFunc(ids, func(id string) bool { return id == "" })
}

// withOtherKey names the devices that have any key but these.
func withOtherKey(devices []Device, keys []driver.DiskKey) (names []string) {
	known := map[string]bool{}
	for _, key := range keys {
		known[key.ID()] = true
	}
	for _, d := range devices {
		if slices.ContainsFunc(d.keyIDs(), func(id string) bool { return !known[id] }) {
			names = append(names, d.Node+":"+d.Name())
		}
	}
	return names
}

// Keeper keeps the keys of every cluster.
type Keeper struct {
	owned.API
	Events events.EventRecorder

	// stretched holds the last stretch of each entry of each cluster's Secret, since one takes a fifth of a second.
	stretched sync.Map
}

type stretch struct {
	digest [sha256.Size]byte
	key    driver.DiskKey
}

// Settle stores the administrator's key in front of the earlier ones, and returns them all. An error says why no disk may
// be encrypted now. The keys are returned even so, since those that were stored still open the disks that have them.
func (k *Keeper) Settle(ctx context.Context, object *v1alpha1.StorageCluster, c *driver.Cluster, devices []Device) ([]driver.DiskKey, error) {
	if c.Spec.Encryption == nil && len(devices) == 0 {
		return nil, nil
	}
	kept, err := Read(ctx, k.Client, c)
	if err != nil {
		return nil, err
	}
	if c.Spec.Encryption == nil {
		return kept, kit.Stalled("DiskKeyMissing", "The cluster has encrypted disks. Give spec.encryption.secretName, which names the Secret with their key")
	}
	given, err := k.readGiven(ctx, c)
	if err != nil {
		return kept, err
	}
	wasRotating, err := IsRotating(ctx, k.Client, c.Name)
	if err != nil {
		return kept, err
	}
	// No device is known for a moment after a cluster has been adopted.
	rotating := len(withOtherKey(devices, given[:1])) > 0 || (wasRotating && len(devices) == 0)
	if keys := merge(given, kept, devices); !slices.EqualFunc(keys, kept, isSame) || rotating != wasRotating {
		// The cache may lack a key that has just been stored, and a disk may already have it.
		if kept, err = Read(ctx, k.Reader, c); err != nil {
			return nil, err
		}
		keys = merge(given, kept, devices)
		if err := k.store(ctx, c, keys, rotating); err != nil {
			return kept, err
		}
		if len(kept) == 0 || !isSame(kept[0], keys[0]) {
			k.Events.Eventf(object, nil, corev1.EventTypeNormal, "KeepDiskKey", "Encrypt", "The disks are encrypted with the key in Secret %s. "+
				"Keep a copy of it outside Kubernetes: without it, their data cannot be recovered", c.Spec.Encryption.SecretName)
		}
		kept = keys
	}
	if locked := withOtherKey(devices, kept); len(locked) > 0 {
		return kept, kit.Stalled("DiskKeyWrong", "The key in Secret %s does not unlock %s, and nothing is formatted until it does. "+
			"Put their key in its entry %s or, if the key was being rotated, the earlier one in its entry %s",
			c.Spec.Encryption.SecretName, kit.Names(locked), entryKey, entryPrevious)
	}
	return kept, nil
}

func isSame(a, b driver.DiskKey) bool { return bytes.Equal(a, b) }

// merge puts the given keys first, and drops the oldest of the others unless a device has it.
func merge(given, kept []driver.DiskKey, devices []Device) (keys []driver.DiskKey) {
	for _, key := range slices.Concat(given, kept) {
		id := key.ID()
		isNeeded := len(keys) <= mostKept || slices.ContainsFunc(devices, func(d Device) bool { return slices.Contains(d.keyIDs(), id) })
		if isNeeded && !slices.ContainsFunc(keys, func(other driver.DiskKey) bool { return isSame(key, other) }) {
			keys = append(keys, key)
		}
	}
	return keys
}

func (k *Keeper) store(ctx context.Context, c *driver.Cluster, keys []driver.DiskKey, rotating bool) error {
	data, err := json.Marshal(stored{Format: keysFormat, ClusterID: c.Identity.ID, Keys: keys, Rotating: rotating})
	if err != nil {
		return err
	}
	return k.EnsureSecret(ctx, owned.ByCluster(c.Name).Meta(Secret(c.Name).Name), map[string][]byte{keysFile: data})
}

// readGiven reads the Secret from the API server, since the cache holds only Keelson's own.
func (k *Keeper) readGiven(ctx context.Context, c *driver.Cluster) (keys []driver.DiskKey, _ error) {
	name, secret := c.Spec.Encryption.SecretName, &corev1.Secret{}
	if err := k.Reader.Get(ctx, client.ObjectKey{Namespace: v1alpha1.Namespace, Name: name}, secret); apierrors.IsNotFound(err) {
		return nil, kit.Stalled("DiskKeyMissing", "There is no Secret %s in %s, and no disk is encrypted or formatted for encryption without it. "+
			"Create it, with the disks' key in its entry %s", name, v1alpha1.Namespace, entryKey)
	} else if err != nil {
		return nil, err
	}
	for _, entry := range []string{entryKey, entryPrevious} {
		text := normalize(secret.Data[entry])
		if len(text) == 0 && entry == entryPrevious {
			break
		}
		if _, has := secret.Data[entry]; !has {
			return nil, kit.Stalled("DiskKeyMissing", "Secret %s has no entry %s, which must hold the disks' key", name, entry)
		} else if len(text) < shortestKey {
			return nil, kit.Stalled("DiskKeyMissing", "Secret %s needs at least %d bytes in its entry %s. `openssl rand -hex 32` makes a good key", name, shortestKey, entry)
		}
		key, err := k.stretch(c, entry, text)
		if err != nil {
			return nil, err
		}
		keys = append(keys, key)
	}
	return keys, nil
}

// normalize gives a key that has passed through an editor or a password manager the same bytes as before.
func normalize(text []byte) []byte {
	return bytes.Trim(bytes.TrimPrefix(text, []byte("\uFEFF")), " \t\r\n")
}

func (k *Keeper) stretch(c *driver.Cluster, entry string, text []byte) (driver.DiskKey, error) {
	salt := "keelson disk key v1 " + c.Identity.ID
	next, name := stretch{digest: sha256.Sum256(append([]byte(salt+"\x00"), text...))}, c.Name+"/"+entry
	if last, ok := k.stretched.Load(name); ok && last.(stretch).digest == next.digest {
		return last.(stretch).key, nil
	}
	var err error
	if next.key, err = pbkdf2.Key(sha256.New, string(text), []byte(salt), iterations, sha256.Size); err != nil {
		return nil, fmt.Errorf("stretching the disks' key: %w", err)
	}
	k.stretched.Store(name, next)
	return next.key, nil
}

// Rotation returns kit.Waiting while any device has an earlier key.
func Rotation(keys []driver.DiskKey, devices []Device) error {
	behind := withOtherKey(devices, keys[:min(len(keys), 1)])
	if len(behind) == 0 {
		return nil
	}
	return kit.Waiting("RotatingDiskKey", "These disks get the new key as their daemons restart: %s. Keep the earlier key until they all have", kit.Names(behind))
}
