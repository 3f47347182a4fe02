package ceph

import (
	"encoding/json"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/ceph/go-ceph/rbd"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/link"
)

// originKey is the image metadata that holds an origin. It carries the version of its JSON.
const originKey = "keelson.v1.origin"

// origin says what an image was made for and from. It is also Keelson's mark: no image is erased without it.
type origin struct {
	// Name is the image's own. A clone starts with its parent's metadata, which this tells apart.
	Name   string       `json:"name"`
	Source string       `json:"source,omitempty"`
	Claim  driver.Claim `json:"claim,omitzero"`
	// Taken is when a snapshot was taken, if its image has been made anew since.
	Taken time.Time `json:"taken,omitzero"`
	// Flattened is set before data is copied into the image of a snapshot, which otherwise has none of its own.
	Flattened bool `json:"flattened,omitempty"`
}

// originOf returns nil for an image whose making has not been finished.
func originOf(image *rbd.Image, name string) (*origin, error) {
	text, err := image.GetMetadata(originKey)
	return parseOrigin(name, text, err)
}

// parseOrigin takes the result of reading originKey.
func parseOrigin(name, text string, err error) (*origin, error) {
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

// isSnapshotImage tells the images that stand for snapshots from those of volumes. It does not say whose they are.
func isSnapshotImage(name string) bool {
	return strings.HasPrefix(name, "snap-") || (strings.HasPrefix(name, "pvc-") && strings.HasSuffix(name, sourceSuffix))
}

// generatedName matches the names that Keelson makes up. It serves where there can be no origin: for an RBD snapshot,
// and for what is left of an image whose header has been erased.
var generatedName = regexp.MustCompile(`^(pvc|snap)-([0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{32})(\.source)?$|^snap-[0-9a-f]+-[0-9a-f]+\.archive$`)
