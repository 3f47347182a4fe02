// Package rbdclass asks the OSDs about RBD images where librbd has no call, or only one that is far too costly.
//
// The OSDs keep images through their object class "rbd" (Ceph's src/cls/rbd/cls_rbd.cc). Its methods are the protocol
// between them and every version of librbd and of the kernel, so their arguments stay as they are.
package rbdclass

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"strings"
	"time"

	"github.com/ceph/go-ceph/rados"

	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/wire"
)

const class = "rbd"

// ask calls a method that only reads. If that fails, the answer holds the error.
func ask(io *rados.IOContext, object, method string, arguments []byte) *wire.Decoder {
	op := rados.CreateReadOp()
	defer op.Release()
	step := op.Exec(class, method, arguments)
	if err := op.Operate(io, object, rados.OperationNoFlag); err != nil {
		return &wire.Decoder{Err: fmt.Errorf("%s on %s: %w", method, object, err)}
	}
	rest, err := step.Bytes()
	return &wire.Decoder{Rest: rest, Err: err}
}

// list calls a method that returns a map a page at a time. each must read one value. A missing object is an empty map.
func list(io *rados.IOContext, object, method string, each func(key string, value *wire.Decoder) error) error {
	const page = 1024
	for after := ""; ; {
		reply := ask(io, object, method, binary.LittleEndian.AppendUint64(encodeString(after), page))
		count := reply.Number()
		for range count {
			after = reply.Text()
			if err := each(after, reply); err != nil {
				return err
			}
		}
		if count < page {
			return client.IgnoreMissing(reply.Err)
		}
	}
}

func tell(io *rados.IOContext, object, method string, arguments []byte) error {
	op := rados.CreateWriteOp()
	defer op.Release()
	op.Exec(class, method, arguments)
	if err := op.Operate(io, object, rados.OperationNoFlag); err != nil {
		return fmt.Errorf("%s on %s: %w", method, object, err)
	}
	return nil
}

func encodeString(text string) []byte {
	return append(binary.LittleEndian.AppendUint32(nil, uint32(len(text))), text...)
}

const directoryObject = "rbd_directory"

// HeaderObject names the object that exists for as long as any of the image's data can.
func HeaderObject(id string) string { return "rbd_header." + id }

// IDObject names the object that holds the ID of an image that is not in the trash.
func IDObject(name string) string { return "rbd_id." + name }

// ObjectPrefix returns what the names of an image's objects have before their last dot. librbd's own answer is cut
// off at 24 characters, which is too few where there is a data pool.
func ObjectPrefix(io *rados.IOContext, id string) (string, error) {
	reply := ask(io, HeaderObject(id), "get_object_prefix", nil)
	prefix := reply.Text()
	if reply.Err == nil && !strings.HasSuffix(prefix, "."+id) {
		return "", fmt.Errorf("the objects of image %s have the unexpected prefix %q", id, prefix)
	}
	return prefix, reply.Err
}

// IDOf returns the ID of an image that is not in the trash, which librbd tells only by opening it and all of its ancestors.
func IDOf(io *rados.IOContext, name string) (string, error) {
	reply := ask(io, directoryObject, "dir_get_id", encodeString(name))
	id := reply.Text()
	return id, reply.Err
}

// Names returns those of all images that are not in the trash, by their IDs.
func Names(io *rados.IOContext) (map[string]string, error) {
	names := map[string]string{}
	return names, list(io, directoryObject, "dir_list", func(name string, value *wire.Decoder) error {
		names[value.Text()] = name
		return value.Err
	})
}

// Metadata fails with ENOENT if the image lacks the key. Like Size and Created, it spares opening the image, which
// loads every snapshot of each of its ancestors.
func Metadata(io *rados.IOContext, id, key string) (string, error) {
	reply := ask(io, HeaderObject(id), "metadata_get", encodeString(key))
	value := reply.Text()
	return value, reply.Err
}

// Size returns an image's present size.
func Size(io *rados.IOContext, id string) (uint64, error) {
	reply := ask(io, HeaderObject(id), "get_size", binary.LittleEndian.AppendUint64(nil, uint64(rados.SnapHead)))
	_, size := reply.Byte(), reply.Long()
	return uint64(size), reply.Err
}

// Created returns the time at which an image was made.
func Created(io *rados.IOContext, id string) (time.Time, error) {
	reply := ask(io, HeaderObject(id), "get_create_timestamp", nil)
	created := reply.Time()
	return created, reply.Err
}

// Clone is an image that has been cloned from a snapshot.
type Clone struct {
	ID string
	// Elsewhere is true for one in another pool or namespace.
	Elsewhere bool
}

// Clones returns a snapshot's clones of format 2. Those of format 1 need a protected snapshot. To find those too,
// librbd asks every pool of the cluster, for each snapshot, and waits for any pool that is inactive. namespace
// is the one that io is in.
func Clones(io *rados.IOContext, namespace, id string, snapshot uint64) (clones []Clone, err error) {
	reply := ask(io, HeaderObject(id), "children_list", binary.LittleEndian.AppendUint64(nil, snapshot))
	for range reply.Number() {
		fields, _, _ := reply.Structure()
		pool, id := fields.Long(), fields.Text()
		var own string
		if len(fields.Rest) > 0 {
			own = fields.Text()
		}
		if err := cmp.Or(reply.Err, fields.Err); err != nil {
			return nil, err
		}
		clones = append(clones, Clone{ID: id, Elsewhere: pool != io.GetPoolID() || own != namespace})
	}
	return clones, reply.Err
}

// SetSize changes an image's size and leaves its objects alone. librbd would try to delete each one beyond the new end.
func SetSize(io *rados.IOContext, id string, size uint64) error {
	return tell(io, HeaderObject(id), "set_size", binary.LittleEndian.AppendUint64(nil, size))
}

const trashObject = "rbd_trash"

// Values from Ceph's cls_rbd_types.h.
const (
	sourceUser    = 0
	stateNormal   = 0
	stateRemoving = 2
)

// TrashEntry is an image in the trash.
type TrashEntry struct {
	ID, Name string
	Deleted  time.Time
	// KeptUntil is zero unless whoever deleted the image has asked that it be kept for a time.
	KeptUntil time.Time
	// Erasing is true once Ceph refuses to restore the image.
	Erasing bool
}

// ListTrash leaves out the images that Ceph itself keeps in the trash, such as the source of a migration. go-ceph's
// list tells neither those nor the ones that are being erased from the others, and fails above 10,240 entries.
func ListTrash(io *rados.IOContext) (entries []TrashEntry, err error) {
	err = list(io, trashObject, "trash_list", func(id string, value *wire.Decoder) error {
		entry, source, err := decodeEntry(id, value)
		if source == sourceUser {
			entries = append(entries, entry)
		}
		return err
	})
	return entries, err
}

// GetTrashed fails with ENOENT if ListTrash would not give the image.
func GetTrashed(io *rados.IOContext, id string) (TrashEntry, error) {
	entry, source, err := decodeEntry(id, ask(io, trashObject, "trash_get", encodeString(id)))
	if err == nil && source != sourceUser {
		err = rados.ErrNotFound
	}
	return entry, err
}

func decodeEntry(id string, reply *wire.Decoder) (entry TrashEntry, source byte, err error) {
	fields, _, _ := reply.Structure()
	source = fields.Byte()
	entry = TrashEntry{ID: id, Name: fields.Text(), Deleted: fields.Time().Truncate(time.Second)}
	if until := fields.Time().Truncate(time.Second); until.After(entry.Deleted) {
		entry.KeptUntil = until
	}
	entry.Erasing = len(fields.Rest) > 0 && fields.Byte() == stateRemoving
	return entry, source, cmp.Or(reply.Err, fields.Err)
}

// BeginErasure makes Ceph refuse to restore an image. It fails if a restore has come first.
func BeginErasure(io *rados.IOContext, id string) error {
	return tell(io, trashObject, "trash_state_set", append(encodeString(id), stateRemoving, stateNormal))
}
