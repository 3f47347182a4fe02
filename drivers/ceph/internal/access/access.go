// Package access is what the operator tells a node so that it can mount volumes.
package access

import (
	"errors"
	"strings"

	"keelson.dev/keelson/drivers/ceph/internal/cephx"
	"keelson.dev/keelson/drivers/ceph/model"
)

// Keys in a volume's context.
const (
	ContextPool, ContextDataPool, ContextPath = model.ContextPool, model.ContextDataPool, model.ContextPath
	// ContextNamespace is the RADOS namespace of a guest's image.
	ContextNamespace = "ceph.namespace"
)

// Access is the contents of the Secret that the kubelet passes to the agent. Its keys are its format:
// they may be added to, and never change their meaning.
type Access struct {
	FSID string
	// Monitors are host:port addresses. Either all or none of them start with cephx.Legacy.
	Monitors []string
	// User has no "client." before it.
	User, Key string
	// OldUser and OldKey have the same rights with the older type of key. They exist only while some
	// node's kernel needs them.
	OldUser, OldKey string
	// Guest is true if Keelson was given the key, and cannot issue an older one.
	Guest bool
	// Filesystem is what a Filesystem is called in Ceph, if that is not its own name. Its key is FilesystemKey.
	Filesystem string
	// Encrypted has a filesystem's client refuse any connection that is not. Its key is EncryptedKey.
	Encrypted bool
}

// EncryptedKey is added to the result of Encode for a mount from another site.
const EncryptedKey = "encrypted"

// FilesystemKey is added to the result of Encode by the package that knows filesystems.
const FilesystemKey = "filesystem"

// Encode returns the Secret's data.
func (a Access) Encode() map[string][]byte {
	data := map[string][]byte{
		"fsid": []byte(a.FSID), "monitors": []byte(strings.Join(a.Monitors, ",")), "userID": []byte(a.User), "key": []byte(a.Key),
	}
	if a.OldKey != "" {
		data["aesUserID"], data["aesKey"] = []byte(a.OldUser), []byte(a.OldKey)
	}
	if a.Guest {
		data["guest"] = []byte("true")
	}
	return data
}

// Decode reads the Secret's data.
func Decode(data map[string]string) (Access, error) {
	a := Access{FSID: data["fsid"], Monitors: strings.Split(data["monitors"], ","), User: data["userID"], Key: data["key"]}
	a.OldUser, a.OldKey, a.Filesystem, a.Guest = data["aesUserID"], data["aesKey"], data[FilesystemKey], data["guest"] != ""
	a.Encrypted = data[EncryptedKey] != ""
	if a.User == "" || a.Key == "" || data["monitors"] == "" {
		return a, errors.New("the volume's node-stage Secret is not given, or lacks monitors, userID or key")
	}
	if !cephx.IsKey(a.Key) || (a.OldKey != "" && !cephx.IsKey(a.OldKey)) {
		return a, errors.New("the key in the volume's node-stage Secret is damaged; delete the Secret, and it is made anew")
	}
	return a, nil
}
