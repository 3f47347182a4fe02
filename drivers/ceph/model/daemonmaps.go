package model

import (
	"cmp"
	"slices"

	"keelson.dev/keelson/drivers/ceph/internal/cephx"
)

// Daemons and clients ping their monitor this often, and turn to another after this long without an answer. With Ceph's own 10
// and 30 seconds, an OSD whose monitor has died with a node cannot report that node's OSDs for up to 40.
const MonitorPingSeconds, MonitorLostSeconds = "3", "10"

// MonMap is the answer to `mon dump`.
type MonMap struct {
	FSID   string        `json:"fsid"`
	Mons   []MonMapEntry `json:"mons"`
	Quorum []int         `json:"quorum"`
	// AllowedCiphers is absent before Ceph had a second type of key.
	AllowedCiphers  []Cipher `json:"auth_allowed_ciphers"`
	PreferredCipher Cipher   `json:"auth_preferred_cipher"`
}

// NewKeyType is the type that the monitors give to new keys.
func (m *MonMap) NewKeyType() cephx.KeyType {
	return cmp.Or(cephx.KeyType(m.PreferredCipher.Name), cephx.AES)
}

// Has reports whether a monitor is in the map.
func (m *MonMap) Has(name string) bool {
	return slices.ContainsFunc(m.Mons, func(e MonMapEntry) bool { return e.Name == name })
}

// Allows reports whether the monitors list a type of key as allowed.
func (m *MonMap) Allows(keyType cephx.KeyType) bool {
	return slices.ContainsFunc(m.AllowedCiphers, func(c Cipher) bool { return c.Name == string(keyType) })
}

// CanSpare reports whether the others would keep a quorum, with as much to spare as there is now.
func (m *MonMap) CanSpare(name string) bool {
	return !m.InQuorum(name) || (len(m.Quorum) == len(m.Mons) && len(m.Mons) > 1)
}

// Cipher names a type of key.
type Cipher struct {
	Name string `json:"name"`
}

// MonMapEntry is one monitor.
type MonMapEntry struct {
	Rank      int    `json:"rank"`
	Name      string `json:"name"`
	Addresses struct {
		Vector []struct {
			// Protocol is v1 or v2.
			Protocol string `json:"type"`
			Address  string `json:"addr"`
		} `json:"addrvec"`
	} `json:"public_addrs"`
}

// Address is the monitor's host:port.
func (m MonMapEntry) Address() string {
	if len(m.Addresses.Vector) == 0 {
		return ""
	}
	return m.Addresses.Vector[0].Address
}

// Addresses lists the monitors in the newest version of the protocol that all of them speak.
func (m *MonMap) Addresses() []string {
	var modern, legacy []string
	for _, monitor := range m.Mons {
		for _, entry := range monitor.Addresses.Vector {
			if entry.Protocol == "v1" {
				legacy = append(legacy, cephx.Legacy+entry.Address)
			} else {
				modern = append(modern, entry.Address)
			}
		}
	}
	if len(modern) < len(legacy) {
		return legacy
	}
	return modern
}

// InQuorum reports whether a monitor is in the quorum.
func (m *MonMap) InQuorum(name string) bool {
	return slices.ContainsFunc(m.Mons, func(e MonMapEntry) bool { return e.Name == name && slices.Contains(m.Quorum, e.Rank) })
}

// MgrStat is the answer to `mgr stat`.
type MgrStat struct {
	Available bool   `json:"available"`
	Active    string `json:"active_name"`
	Standbys  int    `json:"num_standby"`
}

// Serves reports whether a manager is active or stands by. Ceph only counts the standbys, which is enough because
// there are at most two managers.
func (m *MgrStat) Serves(name string) bool {
	if m.Active == name {
		return m.Available
	}
	return m.Standbys > 0
}

// FSMap is the answer to `fs dump`.
type FSMap struct {
	Standbys    []MDS        `json:"standbys"`
	Filesystems []Filesystem `json:"filesystems"`
}

// MDS is a metadata server.
type MDS struct {
	Name  string `json:"name"`
	State string `json:"state"`
	// Rank is the one that it serves or follows.
	Rank int `json:"rank"`
	// Address is host:port/nonce. LaggySince is set for a server that is silent, and has no standby to replace it.
	Address    string `json:"addr"`
	LaggySince string `json:"laggy_since"`
}

// Filesystem is a CephFS filesystem.
type Filesystem struct {
	Map struct {
		Name         string         `json:"fs_name"`
		MetadataPool int64          `json:"metadata_pool"`
		DataPools    []int64        `json:"data_pools"`
		Damaged      []int          `json:"damaged"`
		Servers      map[string]MDS `json:"info"`
		// Ranks are those that exist, and WantedRanks is how many there should be.
		Ranks       []int `json:"in"`
		WantedRanks int   `json:"max_mds"`
		Flags       struct {
			StandbyReplay   bool `json:"allow_standby_replay"`
			Joinable        bool `json:"joinable"`
			OwnStandbysOnly bool `json:"refuse_standby_for_another_fs"`
		} `json:"flags_state"`
	} `json:"mdsmap"`
}

// Filesystem returns the filesystem of that name, or nil.
func (m *FSMap) Filesystem(name string) *Filesystem {
	return Find(m.Filesystems, func(f *Filesystem) bool { return f.Map.Name == name })
}

// The states of a metadata server that serves clients, of one that follows its journal, and of one that only waits.
const MDSActive, MDSFollowing, MDSStandby = "up:active", "up:standby-replay", "up:standby"

// IsChanging reports whether a server is taking up a rank or giving one up, and has not fallen silent.
func (m *FSMap) IsChanging(name string) bool {
	for _, fs := range m.Filesystems {
		for _, server := range fs.Map.Servers {
			if server.Name == name {
				return !m.Serves(name) && server.LaggySince == ""
			}
		}
	}
	return false
}

// Serves reports whether a server is active, or ready to be.
func (m *FSMap) Serves(name string) bool {
	for _, fs := range m.Filesystems {
		for _, server := range fs.Map.Servers {
			if server.Name == name {
				return server.State == MDSActive || server.State == MDSFollowing
			}
		}
	}
	return slices.ContainsFunc(m.Standbys, func(server MDS) bool { return server.Name == name })
}
