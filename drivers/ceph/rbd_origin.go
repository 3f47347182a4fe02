package ceph

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"syscall"

	"github.com/ceph/go-ceph/rados"
	"github.com/ceph/go-ceph/rbd"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/link"
)

// originKey is the image metadata that holds an origin. It carries the version of its JSON.
const originKey = "keelson.v1.origin"

// origin says what an image was made for and from.
type origin struct {
	// Name is the image's own. A clone starts with its parent's metadata, which this tells apart.
	Name   string       `json:"name"`
	Source string       `json:"source,omitempty"`
	Claim  driver.Claim `json:"claim,omitzero"`
}

// originOf returns nil for an image whose making has not been finished.
func originOf(image *rbd.Image, name string) (*origin, error) {
	text, err := image.GetMetadata(originKey)
	if link.Errno(err) == syscall.ENOENT {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	o := &origin{}
	if err := json.Unmarshal([]byte(text), o); err != nil || o.Name != name {
		return nil, err
	}
	return o, nil
}

func (o origin) store(image *rbd.Image) error {
	text, err := json.Marshal(o)
	if err != nil {
		return err
	}
	return image.SetMetadata(originKey, string(text))
}

// storeUnopened is store for an image that nobody can have open. It writes where librbd would, because opening
// an image costs as much as making it.
func (o origin) storeUnopened(io *rados.IOContext) error {
	// The object holds the length of the image's ID in four bytes, and then the ID.
	buffer := make([]byte, 64)
	n, err := io.Read("rbd_id."+o.Name, buffer, 0)
	if err == nil && (n <= 4 || int(binary.LittleEndian.Uint32(buffer)) != n-4) {
		err = fmt.Errorf("the ID of image %s cannot be read", o.Name)
	}
	text, textErr := json.Marshal(o)
	if err := cmp.Or(err, textErr); err != nil {
		return err
	}
	return io.SetOmap("rbd_header."+string(buffer[4:n]), map[string][]byte{"metadata_" + originKey: text})
}
