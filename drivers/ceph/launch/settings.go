// Package launch runs inside a daemon's container: it prepares what the daemon needs and then becomes
// the daemon. It assumes nothing of the image but that Ceph's programs are on PATH.
package launch

import (
	"path/filepath"

	"keelson.dev/keelson/driver/steward"
	"keelson.dev/keelson/drivers/ceph/launch/zones"
	"keelson.dev/keelson/drivers/ceph/luks"
)

// DirectoryDir is where a container has the folder of an OSD on a directory.
const DirectoryDir = "/keelson/directory"

// InheritedDir is where a monitor's container has the store that another operator kept for it.
const InheritedDir = "/keelson/inherited"

// Names of files.
const (
	PlanFile    = steward.PlanFile
	ConfFile    = "ceph.conf"
	KeyringFile = "keyring"
	// OldKeyringFile stands in for KeyringFile at a cluster's first start, if its image knows only AES keys.
	OldKeyringFile = "keyring.aes"
	// CertificateFile holds a gateway's chain and key.
	CertificateFile = "tls.pem"
	// AdminCertificateFile holds the certificate and key with which a gateway serves the operator.
	AdminCertificateFile = "admin.pem"
	// KeyFile holds a bare key: an OSD's for its label, or that of GatewayAdmin.
	KeyFile = "key"
	// SystemKeyFile holds the bare key of GatewaySystem.
	SystemKeyFile = "system-key"
	// TiersFile holds a list of Tier. Its name carries the version.
	TiersFile = "tiers-v1.json"
	// DiskKeysFile holds DiskKeys.
	DiskKeysFile = "disk-keys.json"
	// BlockFile is an OSD's data in its folder.
	BlockFile = "block"
)

// The versions of Settings. A helper must read every earlier one: it is replaced before the files are.
const (
	Format = 1
	// FormatOfUnits is for an OSD that is encrypted, has a database or is on a claim. An earlier helper must not start it.
	FormatOfUnits = 2
	// FormatOfLinks is for a gateway whose store has tiers or replication.
	FormatOfLinks = 3
)

// DiskKeys holds the passphrases of OSDs by their UUIDs. The first of each is the present one.
type DiskKeys map[string][]luks.Key

// Settings says what to start.
type Settings struct {
	Format  int    `json:"format"`
	Cluster string `json:"cluster"`
	FSID    string `json:"fsid"`
	Type    string `json:"type"`
	ID      string `json:"id"`
	// Args are given to the daemon after those that every daemon gets.
	Args    []string `json:"args,omitempty"`
	Network Network  `json:"network,omitzero"`
	// RenewedKey is true while the monitors may know the daemon's key only as a pending one.
	RenewedKey bool `json:"renewedKey,omitempty"`

	Monitor  *Monitor  `json:"monitor,omitempty"`
	OSD      *OSD      `json:"osd,omitempty"`
	Gateway  *Gateway  `json:"gateway,omitempty"`
	Export   *Export   `json:"export,omitempty"`
	Collect  *Collect  `json:"collect,omitempty"`
	Examine  *Examine  `json:"examine,omitempty"`
	Inherit  *Inherit  `json:"inherit,omitempty"`
	Receiver *Receiver `json:"receiver,omitempty"`
}

// name is the daemon's ID in Ceph, where a gateway and rbd-mirror count as clients.
func (s *Settings) name() string {
	if s.Gateway != nil || s.Receiver != nil {
		return s.Type + "." + s.ID
	}
	return s.ID
}

// Gateway is the part of Settings for an S3 gateway.
type Gateway struct {
	DataPool string `json:"dataPool"`
	MetaPool string `json:"metaPool"`
	// Zone, if set, is one that Keelson did not make. It is served as it is.
	Zone string `json:"zone,omitempty"`
	// Replicated is true if the store asks for that, and Realm is set once it has met the other site's.
	Replicated bool         `json:"replicated,omitempty"`
	Realm      *zones.Realm `json:"realm,omitempty"`
}

// Monitor is the part of Settings for a monitor.
type Monitor struct {
	Address string `json:"address"`
	// BehindService is true if Address is not the pod's own.
	BehindService bool `json:"behindService,omitempty"`
	// Founders make up the first monitor map. Once the cluster has had a quorum there are none, and a
	// monitor without a store can only join that quorum: two such could otherwise form an empty one.
	Founders []Founder `json:"founders,omitempty"`
	// Stored is true once the monitor has had a store.
	Stored bool `json:"stored,omitempty"`
	// Inherits is true if its first store is a copy of InheritedDir.
	Inherits bool `json:"inherits,omitempty"`
	// From, in a recovery, is the folder in StateDir that the store is made from.
	From string `json:"from,omitempty"`
}

// StoreOf is a monitor's folder in StateDir.
func StoreOf(monitor string) string { return "mon-" + monitor }

// RebuiltPrefix starts the name of a folder in StateDir that holds the maps from a node's OSDs.
const RebuiltPrefix = "rebuilt-"

// Collect is the part of Settings for building such a folder.
type Collect struct {
	Store   string   `json:"store"`
	Sources []Source `json:"sources"`
}

// Source is an OSD to read maps from. Folder and Volume are empty for one on a disk.
type Source struct {
	UUID   string `json:"uuid"`
	Folder string `json:"folder,omitempty"`
	Volume string `json:"volume,omitempty"`
}

// Founder is one monitor of the first map.
type Founder struct {
	Name    string `json:"name"`
	Address string `json:"address"`
}

// OSD is the part of Settings for an OSD, which is a unit of devices that all bear its UUID.
type OSD struct {
	UUID string `json:"uuid"`
	// The data device is a file in a directory, or else a disk, whose lasting name on the node is Link if it has one.
	Directory bool   `json:"directory,omitempty"`
	Link      string `json:"link,omitempty"`
	// Volume is the path of the data device, if it is a claim's volume.
	Volume string `json:"volume,omitempty"`
	// Database gives the OSD a database, unless it has one. An OSD that has one always waits for it.
	Database *Database `json:"database,omitempty"`
	// New is true until the OSD has been up once. Only then may its device be formatted.
	New bool `json:"new,omitempty"`
}

// Database is the disk or the slice that has been claimed for an OSD's metadata.
type Database struct {
	Link string `json:"link,omitempty"`
}

func readSettings() (*Settings, error) { return steward.ReadPlan[*Settings](FormatOfLinks) }

// givenFile is the path of one of the files that the operator has given the daemon.
func givenFile(name string) string { return filepath.Join(steward.FilesDir, name) }

// VolumePath is where a container has the device of a claim.
func VolumePath(claim string) string { return "/dev/keelson-claim-" + claim }

// FolderIn is the folder that a cluster's OSD has in one of a node's directories.
func FolderIn(directory, cluster string) string { return filepath.Join(directory, "keelson-"+cluster) }
