package model

import (
	"encoding/json"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/driver/estimate"
	"keelson.dev/keelson/drivers/ceph/internal/cephx"
	"keelson.dev/keelson/kit"
)

// Driver is the part of Ceph's driver that needs no cluster. It implements estimate.Model.
type Driver struct{}

// Name implements driver.Driver.
func (Driver) Name() string { return DriverName }

// DaemonTypes implements driver.Driver.
func (Driver) DaemonTypes() []string {
	return []string{TypeMon, TypeMgr, TypeOSD, TypeMDS, TypeRGW, TypeNFS, TypeRBDMirror}
}

// StorageDaemon implements driver.Driver.
func (Driver) StorageDaemon() string { return TypeOSD }

// DiskAbilities implements driver.DiskUser.
func (Driver) DiskAbilities() driver.DiskAbilities {
	return driver.DiskAbilities{Groups: true, Encryption: true, Databases: true, Rebuild: true, Claims: true}
}

// Requests implements estimate.Model.
func (Driver) Requests(profile v1alpha1.Profile, daemonType string) corev1.ResourceList {
	return Requests(profile, daemonType)
}

// CheckDirectory implements estimate.Model.
func (Driver) CheckDirectory(bytes int64) error {
	if bytes < v1alpha1.SmallestDisk {
		return fmt.Errorf("an OSD needs a size of at least %dGi", v1alpha1.SmallestDisk>>30)
	}
	return nil
}

// Needs implements estimate.Model.
func (Driver) Needs(c estimate.Cluster) (daemons []estimate.Daemons, err error) {
	hosts := len(c.Hosts(TypeMon))
	monitors := Monitors(c.Spec, hosts)
	if monitors > hosts {
		err = fmt.Errorf("the cluster needs %s for its monitors, and %d could have one", Plural(monitors, "node"), hosts)
	}
	daemons = []estimate.Daemons{
		{Type: TypeMon, Count: min(monitors, hosts), Quorum: true},
		{Type: TypeMgr, Count: min(Managers, len(c.Hosts(TypeMgr)))},
	}
	for _, node := range c.Nodes {
		daemons = append(daemons, estimate.Daemons{Type: TypeOSD, Count: len(node.Devices), Node: node.Name})
	}
	for _, fs := range c.Filesystems {
		daemons = append(daemons, estimate.Daemons{Type: TypeMDS, Count: MetadataServers(fs.Spec.ActiveServers), For: fs.Name})
		if fs.Spec.NFS != nil {
			daemons = append(daemons, estimate.Daemons{Type: TypeNFS, Count: 1, For: fs.Name})
		}
	}
	for _, store := range c.Stores {
		daemons = append(daemons, estimate.Daemons{
			Type: TypeRGW, Count: int(store.Spec.Instances), For: store.Name, Options: store.Spec.DaemonOptions,
		})
	}
	return daemons, err
}

// Shape implements estimate.Model.
func (Driver) Shape(_ kit.Object, layout v1alpha1.Layout) (estimate.Shape, error) {
	s := estimate.Shape{Width: Width(layout), Needed: 1, Serving: MinSize(layout), MetadataReplicas: MetadataReplicas(layout)}
	if layout.ErasureCoded != nil {
		s.Needed = int(layout.ErasureCoded.DataChunks)
	}
	return s, nil
}

// Usable implements estimate.Model.
func (Driver) Usable(domains [][]int64, s estimate.Shape) int64 {
	sizes := make([]int64, len(domains))
	var total, count int64
	for i, devices := range domains {
		for _, size := range devices {
			sizes[i], total, count = sizes[i]+size, total+size, count+1
		}
	}
	full := float64(FullPercent(total/max(count, 1))) / 100
	return int64(float64(LargestStripe(sizes, s.Width)) * float64(s.Needed) * full)
}

// Entry implements estimate.Addressed. A client first talks to the monitors.
func (Driver) Entry() (daemonType, greeting string) { return TypeMon, "ceph v" }

// AddressesElsewhere implements estimate.Addressed.
func (Driver) AddressesElsewhere(state []byte) (addresses []string) {
	var external struct {
		Monitors []string `json:"monitors"`
	}
	if json.Unmarshal(state, &external) != nil {
		return nil
	}
	for _, monitor := range external.Monitors {
		addresses = append(addresses, strings.TrimPrefix(monitor, cephx.Legacy))
	}
	return addresses
}

// AddressIn implements estimate.Addressed. It reads a part of launch.Settings, whose package builds only for Linux.
func (Driver) AddressIn(files map[string][]byte) string {
	var settings struct {
		Monitor struct {
			Address string `json:"address"`
		} `json:"monitor"`
	}
	if json.Unmarshal(files["launch.json"], &settings) != nil {
		return ""
	}
	return settings.Monitor.Address
}
