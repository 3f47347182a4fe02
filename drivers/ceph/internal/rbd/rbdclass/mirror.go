package rbdclass

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/ceph/go-ceph/rados"

	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/wire"
)

// featureNonPrimary keeps every client from writing to an image.
const featureNonPrimary = 1 << 10

// IsCopy reports whether an image is the copy of another site's, or has been demoted.
func IsCopy(io *rados.IOContext, id string) (bool, error) {
	const readOnly = 1
	reply := ask(io, HeaderObject(id), "get_features", append(binary.LittleEndian.AppendUint64(nil, uint64(rados.SnapHead)), readOnly))
	features := reply.Long()
	return features&featureNonPrimary != 0, reply.Err
}

// MakeWritable is the last step of librbd's promotion, which that cannot repeat.
func MakeWritable(io *rados.IOContext, id string) error {
	le := binary.LittleEndian
	return tell(io, HeaderObject(id), "set_features", le.AppendUint64(le.AppendUint64(nil, 0), featureNonPrimary))
}

// MirrorSnapshot is a state of an image that is sent to the other site, or has come from there.
type MirrorSnapshot struct {
	ID uint64
	// Received is false for one that this site has taken. Demoted is true for the last of a primary.
	Received, Demoted bool
	// Complete is false while it is being copied.
	Complete bool
}

// MirrorSnapshots returns an image's newest two, the newest first. go-ceph cannot read their states.
func MirrorSnapshots(io *rados.IOContext, id string) (found []MirrorSnapshot, _ error) {
	const mirrorNamespace, demotedBit, nonPrimaryBit = 3, 1, 2
	all := ask(io, HeaderObject(id), "get_snapcontext", nil)
	all.Long()
	for count := all.Number(); count > 0 && len(found) < 2 && all.Err == nil; count-- {
		reply := ask(io, HeaderObject(id), "snapshot_get", binary.LittleEndian.AppendUint64(nil, uint64(all.Long())))
		info, _, _ := reply.Structure()
		snapshot := uint64(info.Long())
		namespace, _, _ := info.Structure()
		if namespace.Number() == mirrorNamespace {
			state := namespace.Byte()
			found = append(found, MirrorSnapshot{snapshot, state&nonPrimaryBit != 0, state&demotedBit != 0, namespace.Byte() != 0})
		}
		if err := client.IgnoreMissing(cmp.Or(reply.Err, info.Err, namespace.Err)); err != nil {
			return nil, err
		}
	}
	return found, all.Err
}

// MarkMirrored enters an image in the pool's list of mirrored ones, and tells no daemon. librbd removes mirror snapshots only
// from an image that is in that list.
func MarkMirrored(io *rados.IOContext, id, globalID string) error {
	const version, stateEnabled, modeSnapshot = 2, 1, 1
	return tell(io, "rbd_mirroring", "mirror_image_set",
		append(encodeString(id), encodeStructure(version, append(encodeString(globalID), stateEnabled, modeSnapshot))...))
}

func encodeStructure(version byte, fields []byte) []byte {
	return append([]byte{version, 1}, encodeString(string(fields))...)
}

const sourceMirroring = 1

// ListUnmirrored returns the images that rbd-mirror has put in the trash.
func ListUnmirrored(io *rados.IOContext) (entries []TrashEntry, err error) {
	err = list(io, trashObject, "trash_list", func(id string, value *wire.Decoder) error {
		entry, source, err := decodeEntry(id, value)
		if source == sourceMirroring && !entry.Erasing {
			entries = append(entries, entry)
		}
		return err
	})
	return entries, err
}

// ClaimTrashed makes such an entry one that ListTrash gives, with no time for which it must be kept. Removing the entry and
// adding it again would lose the image if that were cut short.
func ClaimTrashed(io *rados.IOContext, entry TrashEntry) error {
	le := binary.LittleEndian
	deleted := le.AppendUint32(le.AppendUint32(nil, uint32(entry.Deleted.Unix())), 0)
	fields := slices.Concat([]byte{sourceUser}, encodeString(entry.Name), deleted, deleted, []byte{stateNormal})
	return io.SetOmap(trashObject, map[string][]byte{"id_" + entry.ID: encodeStructure(2, fields)})
}
