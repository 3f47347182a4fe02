package model

import (
	"encoding/json"
	"errors"
	"time"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/cephx"
)

// What follows lets the command line take over what Rook and ceph-csi have made. It writes parts of formats that the
// driver's other packages own, and their tests read it back.

// Inheritance is what a cluster that another operator has run starts with.
type Inheritance struct {
	Image            string
	MonKey, AdminKey string
	Monitors         []InheritedMonitor
	// Named is how many names of monitors have been used.
	Named int
	// Managers holds the node of each manager.
	Managers []string
	// Legacy is true if the monitors listen for msgr1.
	Legacy bool
}

// InheritedMonitor keeps its name and its address. Store is the folder of its store on its node.
type InheritedMonitor struct {
	Name    string `json:"name"`
	Node    string `json:"node"`
	Address string `json:"address"`
	Store   string `json:"inherits"`
}

// MonitorPort is the only one on which inherited monitors can listen for msgr2.
const MonitorPort = 3300

// OldKeysRecord says that the older type of key is to be disallowed once no key has it.
const OldKeysRecord = "old-keys"

// IsKey reports whether text has the form of one of Ceph's keys.
func IsKey(text string) bool { return cephx.IsKey(text) }

// State returns the driver's part of the cluster's identity. The type of key that the cluster does not use gets new
// ones, since an upgrade moves to those and other secrets are derived from them.
func (i Inheritance) State() (json.RawMessage, error) {
	type rootKeys struct {
		Mon   string `json:"mon"`
		Admin string `json:"admin"`
	}
	keys, keyType := map[cephx.KeyType]rootKeys{}, cephx.TypeOf(i.AdminKey)
	for _, other := range []cephx.KeyType{cephx.AES, cephx.AES256K} {
		keys[other] = rootKeys{cephx.NewKey(other), cephx.NewKey(other)}
	}
	keys[keyType] = rootKeys{i.MonKey, i.AdminKey}
	return json.Marshal(struct {
		Format    int                        `json:"format"`
		Inherited bool                       `json:"inherited"`
		Image     string                     `json:"image"`
		Keys      map[cephx.KeyType]rootKeys `json:"keys"`
		KeyType   cephx.KeyType              `json:"keyType"`
		Formed    bool                       `json:"formed"`
		Port      int                        `json:"port"`
		Monitors  []InheritedMonitor         `json:"monitors"`
		Named     int                        `json:"named"`
		Legacy    bool                       `json:"legacy"`
		Managers  []string                   `json:"managers"`
	}{1, true, i.Image, keys, keyType, true, MonitorPort, i.Monitors, i.Named, i.Legacy, i.Managers})
}

// InheritedOSD is what the helper's command relabel needs to know of an OSD that ceph-volume has made.
type InheritedOSD struct {
	UUID     string `json:"uuid"`
	Database bool   `json:"database,omitempty"`
	// Encrypted holds device-mapper's UUID of each logical volume that is encrypted.
	Encrypted map[v1alpha1.DiskRole]string `json:"encrypted,omitempty"`
	// Revoke has ceph-volume's passphrase removed.
	Revoke bool `json:"revoke,omitempty"`
}

// Files returns the files of the pod that runs that command. passphrase is ceph-volume's.
func (o InheritedOSD) Files(cluster *v1alpha1.StorageCluster, keys []driver.DiskKey, passphrase string) (map[string][]byte, error) {
	type key struct {
		ID         string `json:"id"`
		Passphrase string `json:"passphrase"`
	}
	var all []key
	for _, k := range keys {
		all = append(all, key{k.ID(), k.Passphrase(o.UUID)})
	}
	keyFile, keyErr := json.Marshal(map[string][]key{o.UUID: append(all, key{Passphrase: passphrase})})
	settings, err := json.Marshal(struct {
		Format  int          `json:"format"`
		Cluster string       `json:"cluster"`
		FSID    string       `json:"fsid"`
		Inherit InheritedOSD `json:"inherit"`
	}{2, cluster.Name, cluster.Spec.ID, o})
	return map[string][]byte{"launch.json": settings, "disk-keys.json": keyFile}, errors.Join(keyErr, err)
}

const (
	// CSIGroup is the subvolume group of ceph-csi's volumes.
	CSIGroup = "csi"
	// OriginKey is the image metadata that holds Keelson's mark, and IndexObject has the marks of a filesystem's
	// subvolumes. Their names carry the version of their JSON.
	OriginKey, IndexObject = "keelson.v1.origin", "keelson.v1.index"
	// FrozenSnapshot names the one RBD snapshot that the image of a snapshot has.
	FrozenSnapshot = "keelson"
	// SourceSuffix ends the name of an image through which a volume is cloned from another. Such an image lies in the
	// trash, and is erased once it has no clone.
	SourceSuffix = ".source"
)

// Keys in a volume's context.
const (
	// ContextPool names the pool of an image's header.
	ContextPool = "ceph.pool"
	// ContextDataPool names the pool of its data, if that is not called like the Pool.
	ContextDataPool = "ceph.dataPool"
	// ContextPath is a subvolume's path in its filesystem.
	ContextPath = "ceph.path"
)

// InheritedVolume is a volume or a snapshot that ceph-csi has made.
type InheritedVolume struct {
	// Name is the one that Keelson knows it by. Source is the volume of a snapshot.
	Name, Source string
	Claim        driver.Claim
	Size         int64
	Created      time.Time
	// Named is the name that a file snapshot has in Ceph, and Path the folder of its files.
	Named, Path string
}

// Origin returns the value of OriginKey. It says that the image may have been flattened, since ceph-csi may have begun to
// copy its parent's data into it, which an erasure must then look for.
func (v InheritedVolume) Origin() ([]byte, error) {
	return json.Marshal(struct {
		Name      string       `json:"name"`
		Source    string       `json:"source,omitempty"`
		Claim     driver.Claim `json:"claim,omitzero"`
		Flattened bool         `json:"flattened"`
	}{v.Name, v.Source, v.Claim, true})
}

// IndexEntry returns the value that IndexObject has under Name.
func (v InheritedVolume) IndexEntry() ([]byte, error) {
	subvolume := v.Name
	if v.Source != "" {
		subvolume = v.Source
	}
	return json.Marshal(struct {
		Subvolume string       `json:"subvolume"`
		Named     string       `json:"named,omitempty"`
		Source    string       `json:"source,omitempty"`
		Claim     driver.Claim `json:"claim,omitzero"`
		Size      int64        `json:"size,omitempty"`
		Created   time.Time    `json:"created"`
		Finished  bool         `json:"finished"`
		Path      string       `json:"path,omitempty"`
	}{subvolume + "@" + CSIGroup, v.Named, v.Source, v.Claim, v.Size, v.Created, true, v.Path})
}
