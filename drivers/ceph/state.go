package ceph

import (
	"encoding/json"
	"errors"
	"fmt"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/cephx"
)

const stateFormat = 1

// state is the driver's part of a cluster's identity.
type state struct {
	Format int `json:"format"`
	// Image is the one that the daemons run.
	Image string `json:"image"`
	// Formed is true once the monitors have had a quorum.
	Formed bool `json:"formed,omitempty"`
	// Keys has a set of each type, because the image decides which type it takes, and asking it first
	// would cost a pod's start. KeyType is the one that the first quorum accepted.
	Keys    map[cephx.KeyType]keySet `json:"keys"`
	KeyType cephx.KeyType            `json:"keyType,omitempty"`
	// OldKernels are the nodes whose kernels know only AES keys.
	OldKernels []string `json:"oldKernels,omitempty"`

	Port     int       `json:"port"`
	Monitors []monitor `json:"monitors"`
	// Named counts the monitors that there have ever been. A name is never used twice.
	Named int `json:"named"`
	// Managers holds the node of each manager.
	Managers []string `json:"managers"`
}

type keySet struct {
	Mon   string `json:"mon"`
	Admin string `json:"admin"`
}

type monitor struct {
	Name string `json:"name"`
	Node string `json:"node"`
	// Address is host:port.
	Address string `json:"address"`
}

func newState(image string) *state {
	st := &state{Format: stateFormat, Image: image, Port: firstPort, Keys: map[cephx.KeyType]keySet{}}
	for _, keyType := range st.keyTypes() {
		st.Keys[keyType] = keySet{Mon: cephx.NewKey(keyType), Admin: cephx.NewKey(keyType)}
	}
	return st
}

func decodeState(identity driver.Identity) (*state, error) {
	st := &state{}
	if json.Unmarshal(identity.State, st) != nil {
		return nil, errors.New("the cluster's state is damaged")
	}
	if st.Format != stateFormat {
		return nil, fmt.Errorf("the cluster's state has format %d, and this version of Keelson reads format %d", st.Format, stateFormat)
	}
	// A node's copy may date from before the first quorum.
	st.Formed = st.Formed || identity.Adopted
	return st, nil
}

// keyTypes lists the types that the cluster's keys may have, the likeliest first.
func (st *state) keyTypes() []cephx.KeyType {
	if st.KeyType != "" {
		return []cephx.KeyType{st.KeyType}
	}
	return []cephx.KeyType{cephx.AES256K, cephx.AES}
}

func (st *state) addresses() []string {
	addresses := make([]string, len(st.Monitors))
	for i, m := range st.Monitors {
		addresses[i] = m.Address
	}
	return addresses
}

func (st *state) keyring(keyType cephx.KeyType) []byte {
	const all = "allow *"
	return cephx.Keyring(
		cephx.Entry{Entity: "mon.", Key: st.Keys[keyType].Mon, Caps: cephx.Caps{Mon: all}},
		cephx.Entry{Entity: "client.admin", Key: st.Keys[keyType].Admin, Caps: cephx.Caps{MDS: all, Mgr: all, Mon: all, OSD: all}},
	)
}

// letters names the nth daemon of a type: a to z, then aa.
func letters(n int) string {
	name := string(rune('a' + n%26))
	if n >= 26 {
		return letters(n/26-1) + name
	}
	return name
}
