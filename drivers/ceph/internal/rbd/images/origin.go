package images

import (
	"encoding/json"
	"regexp"
	"strings"
	"time"

	"github.com/ceph/go-ceph/rbd"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/rbd/rbdclass"
	"keelson.dev/keelson/drivers/ceph/model"
)

const (
	// originKey is the image metadata that holds an Origin. It carries the version of its JSON.
	originKey = model.OriginKey
	// Frozen names the one RBD snapshot that the image of a snapshot has. Volumes are cloned from it.
	Frozen = model.FrozenSnapshot
	// SourceSuffix, after a volume's name, names the snapshot through which it is cloned from another volume.
	SourceSuffix = model.SourceSuffix
)

// Origin says what an image was made for and from. It is also Keelson's mark: no image is erased without it.
type Origin struct {
	// Name is the image's own. A clone starts with its parent's metadata, which this tells apart.
	Name   string       `json:"name"`
	Source string       `json:"source,omitempty"`
	Claim  driver.Claim `json:"claim,omitzero"`
	// Taken is when a snapshot was taken, if its image has been made anew since.
	Taken time.Time `json:"taken,omitzero"`
	// Flattened is set before data is copied into the image of a snapshot, which otherwise has none of its own.
	Flattened bool `json:"flattened,omitempty"`
}

// StoredOrigin returns the origin that an image carries, which may be its parent's, or nil.
func StoredOrigin(image *rbd.Image) (*Origin, error) {
	return parseOrigin(image.GetMetadata(originKey))
}

// OriginOf returns nil for an image that is unfinished, or is not Keelson's.
func OriginOf(image *rbd.Image, name string) (*Origin, error) {
	origin, err := StoredOrigin(image)
	return origin.of(name), err
}

// OriginByID is OriginOf without opening the image, which would load every snapshot of each of its ancestors.
func (p Pool) OriginByID(id, name string) (*Origin, error) {
	origin, err := parseOrigin(rbdclass.Metadata(p.IO, id, originKey))
	return origin.of(name), err
}

func parseOrigin(text string, err error) (*Origin, error) {
	if err != nil {
		return nil, client.IgnoreMissing(err)
	}
	origin := &Origin{}
	if err := json.Unmarshal([]byte(text), origin); err != nil {
		return nil, err
	}
	return origin, nil
}

func (o *Origin) of(name string) *Origin {
	if o == nil || o.Name != name {
		return nil
	}
	return o
}

// Store writes the origin to an image.
func (o Origin) Store(image *rbd.Image) error {
	text, _ := json.Marshal(o) // An Origin is plain data, which always encodes.
	return image.SetMetadata(originKey, string(text))
}

// TimeTaken returns the time at which the snapshot with this origin and image was taken.
func (o Origin) TimeTaken(image *rbd.Image) (time.Time, error) {
	if !o.Taken.IsZero() {
		return o.Taken, nil
	}
	created, err := image.GetCreateTimestamp()
	return time.Unix(created.Sec, created.Nsec), err
}

// MarkOf is OriginOf for an image in the trash. It returns nil unless the image is Keelson's.
func MarkOf(image *rbd.Image, name string) (*Origin, error) {
	origin, err := OriginOf(image, name)
	if origin != nil || err != nil || !strings.HasSuffix(name, SourceSuffix) || !IsGenerated(name) {
		return origin, err
	}
	// Earlier releases put the snapshot behind an abandoned clone in the trash without finishing it. Such an image still
	// has its volume's origin, and was cloned from an RBD snapshot that has its own name.
	parent, err := Parent(image)
	if parent == nil || parent.Snap.SnapName != name {
		return nil, err
	}
	if inherited, err := OriginOf(image, parent.Image.ImageName); inherited == nil {
		return nil, err
	}
	return &Origin{Name: name}, nil
}

var (
	archiveName = regexp.MustCompile(`^snap-([0-9a-f]+)-[0-9a-f]+\.archive$`)
	claimedName = regexp.MustCompile(`^(pvc|snap)-([0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{32})(\.source)?$`)
)

// IsSnapshot tells the images of snapshots and archives from those of volumes. It does not say whose they are.
func IsSnapshot(name string) bool {
	return strings.HasPrefix(name, "snap-") || (strings.HasPrefix(name, "pvc-") && strings.HasSuffix(name, SourceSuffix))
}

// IsGenerated reports whether a name has a form that Keelson makes up. It serves where there can be no origin: for an
// RBD snapshot, and for what is left of an image whose header has been erased.
func IsGenerated(name string) bool { return claimedName.MatchString(name) || IsArchive(name) }

// ArchiveName names a volume's archive after the IDs of the volume and of the first snapshot that is moved to it.
func ArchiveName(volumeID, firstID string) string {
	return "snap-" + volumeID + "-" + firstID + ".archive"
}

// IsArchive reports whether a name is one from ArchiveName.
func IsArchive(name string) bool { return archiveName.MatchString(name) }

// VolumeOfArchive returns the volume's ID in a name from ArchiveName.
func VolumeOfArchive(name string) string { return archiveName.ReplaceAllString(name, "$1") }
