package devices

import (
	"cmp"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/cli/convert/input"
	"keelson.dev/keelson/internal/cli/manifests"
)

// settings are what the disks of one group have in common.
type settings struct {
	class     v1alpha1.DeviceClass
	encrypted bool
	// fast is the metadata device, if there is one.
	fast v1alpha1.DevicePath
}

// config is what Rook's config comes to for a node or for one of its devices, with the fields that it comes from.
type config struct {
	settings
	encryptedAt, fastAt, sizeAt input.Value
}

// setting is Get for a key of config, in which a node's empty string turns the cluster's value off.
func (s scope) setting(key string) input.Value {
	found, own := s.Get("config", key), s.node.Get("config", key)
	if n := own.Node(); n != nil && n.Kind == manifests.Scalar && n.Text == "" {
		found.Accept()
		return own
	}
	return found
}

func nodeConfig(s scope) config {
	c := config{
		encryptedAt: s.Get("config", "encryptedDevice"), sizeAt: s.setting("databaseSizeMB"),
		fastAt: s.setting("metadataDevice").Or(s.Get("metadataDevice")),
	}
	c.class, c.encrypted = v1alpha1.DeviceClass(s.setting("deviceClass").Text()), c.encryptedAt.Flag()
	if c.fastAt.Given() {
		c.fast = Path(c.fastAt)
	}
	dropTuning(s.setting("walSizeMB"), s.setting("osdsPerDevice"))
	return c
}

// forDevice puts a device's own config over its node's.
func (c config) forDevice(own input.Value) config {
	c.class = cmp.Or(v1alpha1.DeviceClass(own.Get("deviceClass").Text()), c.class)
	// Rook reads encryptedDevice only from the node and the cluster. Where a device disagrees, encryption wins.
	switch at := own.Get("encryptedDevice"); {
	case at.Flag() && !c.encrypted:
		c.encrypted, c.encryptedAt = true, at
		at.Note("the disk is encrypted, although Rook ignores this setting on a device")
	case at.Given() && !at.Flag() && c.encrypted:
		at.Lose("left out: Rook ignores this setting on a device, and encrypts the disk like the node's others; for a plain disk, write a group with encrypted: false")
	}
	if at := own.Get("metadataDevice"); at.Given() {
		c.fast, c.fastAt = Path(at), at
	}
	if at := own.Get("databaseSizeMB"); at.Number() > 0 {
		c.sizeAt.Accept()
		c.sizeAt = at
	}
	dropTuning(own.Get("walSizeMB"), own.Get("osdsPerDevice"))
	return c
}

func dropTuning(walSize, osdsPerDevice input.Value) {
	walSize.Drop("left out: an OSD keeps its write-ahead log with its database, so the log needs no size")
	if count := osdsPerDevice.Unchecked(); count != "0" && count != "1" {
		osdsPerDevice.Lose("left out: Keelson runs one OSD on each device, and that OSD uses all of it")
	}
}

// noteIgnoredEncryption is for a list of nodes that useAllNodes overrules, in a cluster that does not encrypt.
func noteIgnoredEncryption(nodes input.Value) {
	for _, node := range nodes.Items() {
		for _, owner := range append(node.Get("devices").Items(), node) {
			if at := owner.Get("config", "encryptedDevice"); at.Flag() {
				at.Decide("left out with the list of nodes, as in Rook; to encrypt these disks, set it in storage.config")
			}
		}
	}
}

// encryption names the Secret for the key, if any field has asked for encryption.
func encryption(asked input.Value, cluster string) *v1alpha1.Encryption {
	if !asked.Given() {
		return nil
	}
	secret := cluster + "-disk-key"
	asked.Decide("create the Secret %[1]s, which unlocks every encrypted disk, and keep a copy of its key outside Kubernetes: without it the data cannot be recovered. "+
		"To make one: (umask 077; openssl rand -hex 32 > disk.key) && kubectl -n %[2]s create secret generic %[1]s --from-file=key=disk.key", secret, v1alpha1.Namespace)
	return &v1alpha1.Encryption{SecretName: secret}
}
