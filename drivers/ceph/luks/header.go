// Package luks keeps an OSD's device in a LUKS2 volume.
//
// LUKS takes the start of the device, where the claim and BlueStore's label would be. Keelson's label therefore lives in a
// token of the LUKS header, where the agent can read it with no key. This file reads that token. Everything that changes a
// header or opens one is done by cryptsetup, from the Ceph image.
package luks

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"io"
	"slices"

	"keelson.dev/keelson/driver/blockdev"
)

const (
	// headerSize is that of each of the two copies of the header, with its JSON.
	headerSize = 16 << 10
	// dataOffset puts every key slot within the 4 MiB that a wipe zeroes.
	dataOffset = 4 << 20

	tokenID     = "0"
	tokenType   = "keelson"
	tokenFormat = 1
)

// Token is Keelson's label in a LUKS2 header.
type Token struct {
	// Type and Keyslots are required by LUKS.
	Type     string   `json:"type"`
	Keyslots []string `json:"keyslots"`
	Format   int      `json:"format"`

	Cluster   string        `json:"cluster"`
	ClusterID string        `json:"clusterID"`
	DeviceID  string        `json:"deviceID"`
	Role      blockdev.Role `json:"role,omitempty"`
	// KeyID changes once no earlier key unlocks the device.
	KeyID string `json:"keyID"`

	Contents
}

// Contents repeats what only BlueStore's label, which is encrypted, could tell. It is zero until BlueStore is formatted.
type Contents struct {
	// FormattedBytes is the device's size at that time, and UsableBytes its size when the OSD last took new space.
	FormattedBytes int64 `json:"formattedBytes,omitempty"`
	UsableBytes    int64 `json:"usableBytes,omitempty"`
	NeedsDatabase  bool  `json:"needsDatabase,omitempty"`
}

// Identify is the blockdev.Identifier for the devices that Keelson has encrypted.
func Identify(device io.ReaderAt, size int64) (*blockdev.Label, error) {
	token, err := Read(device, size)
	if token == nil {
		return nil, err
	}
	label := &blockdev.Label{
		Cluster: token.Cluster, ClusterID: token.ClusterID, DeviceID: token.DeviceID, Role: token.Role, Encrypted: true, KeyID: token.KeyID,
		Formatted: token.FormattedBytes > 0, NeedsDatabase: token.NeedsDatabase, Description: "an encrypted Ceph OSD",
	}
	if token.Role == blockdev.Database {
		label.Description = "the encrypted database of a Ceph OSD"
	} else if label.Formatted {
		label.Growth = blockdev.GrowthOf(token.FormattedBytes, token.UsableBytes, size)
	}
	return label, nil
}

// Read returns the token in the newer of the header's copies that are whole. It returns nil if there is none.
func Read(device io.ReaderAt, size int64) (*Token, error) {
	if size < dataOffset {
		return nil, nil
	}
	first, firstErr := readHeader(device, 0, "LUKS")
	second, secondErr := readHeader(device, headerSize, "SKUL")
	if first == nil && second != nil {
		// The second copy outlives a reuse of the disk that overwrites only its start.
		if signature, err := blockdev.ReadSignature(device, size); err != nil || signature == nil || signature.Use != blockdev.UseLUKS {
			return nil, err
		}
	}
	newest := cmp.Or(first, second)
	if first != nil && second != nil && second.sequence > first.sequence {
		newest = second
	}
	if newest == nil {
		return nil, cmp.Or(firstErr, secondErr)
	}
	if token := newest.Tokens[tokenID]; token.Type == tokenType && token.Format == tokenFormat &&
		slices.Contains([]blockdev.Role{blockdev.Data, blockdev.Database}, token.Role) {
		return &token, nil
	}
	return nil, nil
}

type header struct {
	sequence uint64
	Tokens   map[string]Token `json:"tokens"`
}

// readHeader follows the LUKS2 on-disk format: 4 KiB of binary fields, and then JSON that is padded with zeros.
func readHeader(device io.ReaderAt, offset int64, magic string) (*header, error) {
	const sequenceAt, checksumAt, checksumSize, jsonAt = 16, 448, 64, 4096
	block := make([]byte, headerSize)
	if n, err := device.ReadAt(block, offset); n < len(block) {
		return nil, err
	}
	if !bytes.HasPrefix(block, []byte(magic+"\xba\xbe\x00\x02")) {
		return nil, nil
	}
	stored := [sha256.Size]byte(block[checksumAt:])
	clear(block[checksumAt:][:checksumSize])
	h := &header{sequence: binary.BigEndian.Uint64(block[sequenceAt:])}
	if sha256.Sum256(block) != stored || json.Unmarshal(bytes.TrimRight(block[jsonAt:], "\x00"), h) != nil {
		h = nil
	}
	return h, nil
}
