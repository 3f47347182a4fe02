package driver

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"

	"keelson.dev/keelson/api/v1alpha1"
)

// DiskAbilities says what a driver can do with disks besides storing data on them.
type DiskAbilities struct {
	// Groups is true if the driver takes each device's class from Node.ClassOf.
	Groups bool
	// Encryption is true if it encrypts each device that is Encrypted, with Cluster.DiskKeys.
	Encryption bool
	// Databases is true if it keeps a device's metadata on that device's Database.
	Databases bool
	// Rebuild is true if its Retirer knows the action Rebuild.
	Rebuild bool
	// Claims is true if it mounts each device's Claim with MountClaim, sets Daemon.ClaimSet, and lets its daemons follow a
	// Node.ClaimSet to another node. Its helper needs the command "hold", which only waits.
	Claims bool
}

// DiskUser is implemented by a Driver that has any of the DiskAbilities. The core refuses a spec that needs another.
type DiskUser interface {
	DiskAbilities() DiskAbilities
}

// DeviceSpec is what spec.storage asks of one disk.
type DeviceSpec struct {
	// Grouped is true if one of the groups of the node's entry selects the disk. Class is then that group's, if it has one.
	Grouped bool
	Class   v1alpha1.DeviceClass
	// Database is true if the disk is to have one. The core claims a slice for it as soon as one is free.
	Database bool
	// WhyNotRetaken is set only for a disk that is to be rebuilt. It says why the cluster would not take it again once it
	// had been wiped.
	WhyNotRetaken string
}

// ClassOf returns the class that the spec gives one of the node's devices, if any.
func (n Node) ClassOf(deviceID string) v1alpha1.DeviceClass {
	if spec := n.Specs[deviceID]; spec.Grouped {
		return spec.Class
	}
	return n.DeviceClass
}

// DiskKey is derived from the key in the Secret that spec.encryption names. It must reach no node: a daemon gets only the
// passphrase of its own device.
type DiskKey []byte

// ID identifies the key, and gives nothing of it away.
func (k DiskKey) ID() string { return k.derive("id")[:16] }

// Passphrase unlocks one device, and its database.
func (k DiskKey) Passphrase(deviceID string) string { return k.derive("device " + deviceID) }

func (k DiskKey) derive(purpose string) string {
	mac := hmac.New(sha256.New, k)
	mac.Write([]byte(purpose))
	return hex.EncodeToString(mac.Sum(nil))
}
