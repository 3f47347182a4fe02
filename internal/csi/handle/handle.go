// Package handle names volumes and snapshots, and fixes the keys of a StorageClass's parameters.
package handle

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"keelson.dev/keelson/api/v1alpha1"
)

// Keys in a StorageClass's parameters. A class has exactly one of them.
const (
	ParamPool       = "pool"
	ParamFilesystem = "filesystem"
)

// ParamRestore is added to a class's parameters for a claim that asks to be filled from a Backup. It holds the request.
const ParamRestore = "keelson.dev/restore"

// ContextDriver is the key, in a volume's context, of the name of its storage driver.
const ContextDriver = "keelson.dev/driver"

// ContextJob is the key, in a volume's context, of the name of the job to which its PersistentVolume only lends it.
const ContextJob = "keelson.dev/job"

// LiveSuffix follows the handle in the PersistentVolume that lends a job a volume which pods may be using. Kubernetes then
// attaches and mounts it apart from theirs. Parse ignores it.
const LiveSuffix = ":live"

// Handle locates a volume or a snapshot. Its text is "1:<b|f|B|F>:<cluster>:<parent>:<name>", in at
// most 128 bytes: the format's version, block or file (a capital for a snapshot), and three names. The last
// has two characters more than Name gives if ceph-csi made the volume.
type Handle struct {
	Kind     v1alpha1.VolumeKind
	Snapshot bool
	Cluster  string
	// Parent is the Pool or Filesystem.
	Parent string
	Name   string
}

var (
	validName = regexp.MustCompile(`^[a-z][-a-z0-9]{0,41}$`)
	format    = regexp.MustCompile(`^1:([bfBF]):([a-z][-a-z0-9]{0,39}):([a-z][-a-z0-9]{0,39}):([a-z][-a-z0-9]{0,43})(?:` + LiveSuffix + `)?$`)
)

// Name turns the name that Kubernetes asks for into one that fits a handle and is safe in any storage
// system. Kubernetes' own names stay recognisable.
func Name(requested string, snapshot bool) string {
	name, prefix := requested, "pvc-"
	if snapshot {
		prefix = "snap-"
		if uid, ok := strings.CutPrefix(requested, "snapshot-"); ok {
			name = prefix + uid
		}
	}
	if strings.HasPrefix(name, prefix) && validName.MatchString(name) {
		return name
	}
	sum := sha256.Sum256([]byte(requested))
	return prefix + hex.EncodeToString(sum[:16])
}

// InGroup returns the handle that a volume's snapshot has in a group of snapshots.
func (h Handle) InGroup(group string) Handle {
	h.Snapshot, h.Name = true, Name(group+" of "+h.String(), true)
	return h
}

// ErrForeign is the error for an ID that no version of Keelson gives out, so that nothing exists under it.
// Every format, present or future, has a colon after its version.
var ErrForeign = errors.New("no volume or snapshot of Keelson's has such an ID")

// Parse reads the text of a handle. An error other than ErrForeign means that the text may well stand for a volume.
func Parse(text string) (Handle, error) {
	parts := format.FindStringSubmatch(text)
	switch {
	case parts == nil && !strings.Contains(text, ":"):
		return Handle{}, fmt.Errorf("%w as %q", ErrForeign, text)
	case parts == nil:
		return Handle{}, fmt.Errorf("the handle %q cannot be read: it is damaged, or a later version of Keelson gave it out. This version reads 1:KIND:CLUSTER:PARENT:NAME", text)
	}
	h := Handle{Kind: v1alpha1.BlockVolume, Snapshot: parts[1] == "B" || parts[1] == "F", Cluster: parts[2], Parent: parts[3], Name: parts[4]}
	if strings.EqualFold(parts[1], "f") {
		h.Kind = v1alpha1.FileVolume
	}
	return h, nil
}

func (h Handle) String() string {
	letter := string(h.Kind[:1])
	if h.Snapshot {
		letter = strings.ToUpper(letter)
	}
	return strings.Join([]string{"1", letter, h.Cluster, h.Parent, h.Name}, ":")
}
