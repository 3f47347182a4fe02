package bluestore

import (
	"errors"
	"strconv"
)

// expandedKey holds, in a label, the device's size when Keelson last finished expanding it.
const expandedKey = "keelson_v1_expanded_size"

// leastGrowth is more than any difference that comes from alignment.
const leastGrowth = 1 << 20

// UsableSize is how much of its device the OSD is known to use.
func (l *Label) UsableSize() int64 { return max(l.Size, l.expanded) }

// CanGrowTo reports whether a device of this size has space that the OSD has yet to take.
func (l *Label) CanGrowTo(size int64) bool { return l.Ready && size-l.UsableSize() >= leastGrowth }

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
