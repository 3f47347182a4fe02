// Package bluestore reads the label that Ceph puts on an OSD's device.
package bluestore

import (
	"cmp"
	"errors"
	"io"
	"strconv"
	"strings"

	"keelson.dev/keelson/driver/blockdev"
)

// LabelSize is the size of the block that holds a label.
const LabelSize = 4096

// LabelOffsets are the places of a label. Ceph 18 writes only the first; 19.2 and later write all that fit.
var LabelOffsets = [...]int64{0, 1 << 30, 10 << 30, 100 << 30, 1000 << 30}

// Role is what a device does for its OSD, in the words of its label. All devices of an OSD bear the OSD's UUID.
type Role string

// Every OSD has a Data device. Any role besides these two is that of a write-ahead log.
const (
	Data     Role = "main"
	Database Role = "bluefs db"
)

// DatabaseState is how far Keelson has come with giving an OSD a database. It is a key of the data device's label.
type DatabaseState string

// The states, in order.
const (
	NoDatabase DatabaseState = ""
	// DatabaseAdding says that the OSD does not depend on a database yet, and that one which is found may be half made.
	DatabaseAdding DatabaseState = "adding"
	// DatabaseAdded says that the OSD must never again be opened without its database.
	DatabaseAdded DatabaseState = "added"
	// DatabaseFilled says that the metadata has been moved there too.
	DatabaseFilled DatabaseState = "filled"
)

const (
	databaseKey = "keelson_v1_database"
	clusterKey  = "ceph_fsid"
)

// Attached reports whether the OSD depends on its database.
func (s DatabaseState) Attached() bool { return s != NoDatabase && s != DatabaseAdding }

// Setting returns the key that records the state.
func (s DatabaseState) Setting() Setting { return Setting{databaseKey, string(s)} }

// ClusterSetting returns the key that names a device's cluster.
func ClusterSetting(fsid string) Setting { return Setting{clusterKey, fsid} }

// Label is what Keelson needs of a BlueStore label. The OSD's key, which is there too, is left out.
type Label struct {
	OSDUUID string
	// Size is the device's size when it was formatted, or last expanded by Ceph's own tool. It says which copies
	// of the label exist, so Keelson leaves it as it is.
	Size int64
	Role Role

	// CephFSID, WhoAmI (the OSD's number), Affinity and Ready are written one by one as formatting ends, Ready last.
	CephFSID string
	WhoAmI   string
	Affinity string
	Ready    bool

	Database DatabaseState

	// multi says that the label has copies, of which the one with the highest epoch is the newest.
	multi bool
	epoch uint64
	// These are what an expansion reads.
	expanded, bytesPerBlock, blocksPerKey int64
}

const affinityPrefix = "keelson."

// Affinity is the value for ceph-osd's --osdspec-affinity that puts a cluster's name in the label.
func Affinity(cluster string) string { return affinityPrefix + cluster }

// Identify is the blockdev.Identifier for BlueStore's devices of any role.
func Identify(device io.ReaderAt, size int64) (*blockdev.Label, error) {
	label, err := Read(device, size)
	if label == nil {
		return nil, err
	}
	return label.summary(size), nil
}

// summary is what the core learns of a device of this size.
func (l *Label) summary(size int64) *blockdev.Label {
	found := &blockdev.Label{ClusterID: l.CephFSID, DeviceID: l.OSDUUID, Formatted: l.Ready}
	if cluster, ok := strings.CutPrefix(l.Affinity, affinityPrefix); ok {
		found.Cluster = cluster
	}
	if l.Ready && l.Role == Data {
		found.Growth, found.NeedsDatabase = blockdev.GrowthOf(l.Size, l.UsableSize(), size), l.Database.Attached()
	}
	switch {
	case l.Role == Database:
		found.Role, found.Formatted, found.Description = blockdev.Database, true, "the database of a Ceph OSD"
	case l.Role != Data:
		found.Role, found.Description = blockdev.Log, "the write-ahead log of a Ceph OSD"
	case l.Ready:
		found.Description = strings.TrimSpace("Ceph OSD " + l.WhoAmI)
	default:
		found.Description = "a Ceph OSD that is not fully formatted"
	}
	return found
}

// Read returns a device's label, or nil if it has none. If the first is damaged or cannot be read,
// the newest copy stands in for it.
func Read(device io.ReaderAt, size int64) (*Label, error) {
	first, firstErr := readAt(device, size, 0)
	if first != nil {
		return first, nil
	}
	spare, err := newestCopy(device, size)
	if spare == nil {
		return nil, cmp.Or(firstErr, err)
	}
	// A copy outlives the reuse of its disk, and a partition's label can lie where its disk's copy would.
	signature, err := blockdev.ReadSignature(device, size)
	if signature != nil {
		return nil, firstErr
	}
	if err != nil && size-spare.Size >= LabelSize {
		return nil, err
	}
	return spare, nil
}

func newestCopy(device io.ReaderAt, size int64) (newest *Label, firstErr error) {
	for _, offset := range LabelOffsets[1:] {
		label, err := readAt(device, size, offset)
		firstErr = cmp.Or(firstErr, err)
		if label == nil || !label.multi || label.Size > size || label.Size < offset+LabelSize {
			continue
		}
		if newest == nil || label.OSDUUID == newest.OSDUUID && label.epoch > newest.epoch {
			newest = label
		}
	}
	return newest, firstErr
}

func readAt(device io.ReaderAt, size, offset int64) (*Label, error) {
	if offset+LabelSize > size {
		return nil, nil
	}
	block := make([]byte, LabelSize)
	if n, err := device.ReadAt(block, offset); n < len(block) {
		return nil, err
	}
	return decode(block), nil
}

// expandedKey holds, in a label, the device's size when Keelson last finished expanding it.
const expandedKey = "keelson_v1_expanded_size"

// UsableSize is how much of its device the OSD is known to use.
func (l *Label) UsableSize() int64 { return max(l.Size, l.expanded) }

// CanGrowTo reports whether a device of this size has space that the OSD has yet to take.
func (l *Label) CanGrowTo(size int64) bool {
	return l.Ready && size-l.UsableSize() >= blockdev.LeastGrowth
}

// Setting is one key of a label.
type Setting struct{ Key, Value string }

// Expansion returns the keys that make BlueStore's free list span a device of this size, in the order in
// which Ceph writes them, and the key that says that the expansion is over.
func (l *Label) Expansion(size int64) (freeList []Setting, done Setting, err error) {
	if l.bytesPerBlock <= 0 || l.blocksPerKey <= 0 {
		return nil, done, errors.New("its label does not describe its free list")
	}
	blocks := size / l.bytesPerBlock
	keys := (blocks + l.blocksPerKey - 1) / l.blocksPerKey
	setting := func(key string, value int64) Setting { return Setting{key, strconv.FormatInt(value, 10)} }
	return []Setting{setting("bfm_blocks", keys*l.blocksPerKey), setting("bfm_size", blocks*l.bytesPerBlock)}, setting(expandedKey, size), nil
}
