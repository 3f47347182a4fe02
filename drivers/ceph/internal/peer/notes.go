// Package peer is what connects a cluster to that of another site: the notes that each leaves for the other, the key that
// it gives, the connection that it makes with the other's key, and the rbd-mirror daemon. Package rbd mirrors the images.
package peer

import (
	"context"
	"maps"

	"github.com/ceph/go-ceph/rados"

	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/model"
)

// The notes are the keys of one object, in a pool that every cluster has. The monitors' own store would log each reading.
// The objects' names carry the version of this layout.
const (
	namespace    = "keelson-peer"
	notesObject  = "keelson.v1.notes"
	answerObject = "keelson.v1.answer"
)

func inNamespace(ctx context.Context, ceph *client.Reader, do func(*rados.IOContext) error) error {
	return ceph.InPool(ctx, model.ManagerPool, func(_ *rados.Conn, pool *rados.IOContext) error {
		pool.SetNamespace(namespace)
		// A site must be able to say that it has been demoted, however full it is.
		if err := pool.SetPoolFullTry(); err != nil {
			return err
		}
		return do(pool)
	})
}

type noteReader struct{ ceph *client.Reader }

func (r noteReader) ReadNotes(ctx context.Context, prefix string) (map[string][]byte, error) {
	notes := map[string][]byte{}
	return notes, inNamespace(ctx, r.ceph, func(pool *rados.IOContext) error {
		const page = 64
		found, err := pool.GetAllOmapValues(notesObject, "", prefix, page)
		maps.Copy(notes, found)
		return client.IgnoreMissing(err)
	})
}

// Notes implements driver.Notes.
type Notes struct{ noteReader }

// NotesOf takes a Client, since it writes.
func NotesOf(ceph *client.Client) Notes { return Notes{noteReader{ceph.Reader}} }

func (n Notes) WriteNote(ctx context.Context, name string, text []byte) error {
	return inNamespace(ctx, n.ceph, func(pool *rados.IOContext) error {
		if text == nil {
			return client.IgnoreMissing(pool.RmOmapKeys(notesObject, []string{name}))
		}
		return pool.SetOmap(notesObject, map[string][]byte{name: text})
	})
}

func (n Notes) Answer(ctx context.Context) (text []byte, err error) {
	err = inNamespace(ctx, n.ceph, func(pool *rados.IOContext) error {
		const longest = 16 << 10
		buffer := make([]byte, longest)
		read, err := pool.Read(answerObject, buffer, 0)
		if read > 0 {
			text = buffer[:read]
		}
		return client.IgnoreMissing(err)
	})
	return text, err
}

func (n Notes) ForgetAnswer(ctx context.Context) error {
	return inNamespace(ctx, n.ceph, func(pool *rados.IOContext) error { return client.IgnoreMissing(pool.Delete(answerObject)) })
}
