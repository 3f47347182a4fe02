package driver

import (
	"encoding/json"
	"errors"
	"fmt"
)

// IdentityFile is the name of an encoded Identity, both in its Secret and in a node's state folder.
const IdentityFile = "identity.json"

const identityFormat = 1

// Identity is what makes a cluster itself. The core keeps it in a Secret; the driver's daemons keep
// copies on their nodes, from which the core gets it back if Kubernetes loses it.
type Identity struct {
	Cluster string `json:"cluster"`
	Driver  string `json:"driver"`
	ID      string `json:"id"`
	// Epoch grows with each change, so that the newest of several copies can be told.
	Epoch int64 `json:"epoch"`
	// Adopted is true if this came back from a node, so that State may be behind the cluster's.
	Adopted bool `json:"adopted,omitempty"`
	// State is the driver's own. It may hold keys.
	State json.RawMessage `json:"state"`
}

type identityFile struct {
	Format int `json:"format"`
	Identity
}

// Encode returns the contents of an IdentityFile.
func (i Identity) Encode() ([]byte, error) {
	return json.Marshal(identityFile{Format: identityFormat, Identity: i})
}

// DecodeIdentity reads an IdentityFile. Its errors never quote the contents.
func DecodeIdentity(data []byte) (Identity, error) {
	var file identityFile
	if json.Unmarshal(data, &file) != nil || file.ID == "" {
		return Identity{}, errors.New("the identity is damaged")
	}
	if file.Format != identityFormat {
		return Identity{}, fmt.Errorf("the identity has format %d, and this version of Keelson reads format %d", file.Format, identityFormat)
	}
	return file.Identity, nil
}
