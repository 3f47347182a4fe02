// Package blockdev finds a node's block devices, and reads and writes the disk claim: the block that Keelson puts on a
// device to reserve it until a storage system formats it.
//
// The agent uses it to list disks, to test whether they are blank, and to claim and wipe them. The programs that start
// daemons use it to find a disk by its label. It imports nothing from Kubernetes, so that those programs stay small.
package blockdev

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
)

// NodeDev is where a daemon's container sees the node's /dev.
const NodeDev = "/keelson/dev"

// Label is what a device says about its owner.
type Label struct {
	// Cluster is the name of the StorageCluster; it is empty on a device that Keelson did not format.
	Cluster string `json:"cluster"`
	// ClusterID may be empty while the storage system is formatting the device.
	ClusterID string `json:"clusterID"`
	// DeviceID is a UUID that is generated when the claim is written. No second device gets it with the same Role.
	DeviceID string `json:"deviceID"`
	Role     Role   `json:"role,omitempty"`
	// Encrypted is true if the device is encrypted. In a claim, it says that it must be.
	Encrypted bool `json:"encrypted,omitempty"`
	// SliceBytes is the size of each slice, with the role Slices.
	SliceBytes int64 `json:"sliceBytes,omitempty"`
	// KeyID identifies the key that unlocks an encrypted device.
	KeyID string `json:"-"`
	// Formatted is true once the storage system has finished formatting the device.
	Formatted bool `json:"-"`
	// NeedsDatabase is true if the device is of no use without the one that has its DeviceID and the role Database.
	NeedsDatabase bool `json:"-"`
	// Description names the contents for a person, such as "Ceph OSD 3".
	Description string `json:"-"`
	// Growth is zero unless the device has been enlarged since it was formatted, and the storage system can use the new
	// space.
	Growth Growth `json:"-"`
}

// Role is what a device does for its cluster. The values are those of the API's DiskRole.
type Role string

// The roles. A Database or a Log supports the Data device that has the same DeviceID.
const (
	Data     Role = ""
	Database Role = "Database"
	Log      Role = "Log"
	Slices   Role = "Slices"
)

// Member is one of the devices that share a DeviceID.
type Member struct {
	DeviceID string
	Role     Role
}

// Member returns which device the label is on.
func (l *Label) Member() Member { return Member{l.DeviceID, l.Role} }

// LeastGrowth is more than any difference in a device's size that comes from alignment.
const LeastGrowth = 1 << 20

// GrowthOf compares a device's present size with the size at which it was formatted, and with how much of it is in use.
func GrowthOf(formatted, usable, size int64) Growth {
	switch {
	case size-usable >= LeastGrowth:
		return Growth{From: formatted, To: size, Usable: usable}
	case usable > formatted:
		return Growth{From: formatted, To: usable, Usable: usable}
	}
	return Growth{}
}

// Growth holds three sizes of an enlarged device: the size at which it was formatted, its current size, and the size
// that the storage system has taken into use.
type Growth struct{ From, To, Usable int64 }

// Identifier returns the label of a device that one storage system has formatted, or nil for any other device.
type Identifier func(device io.ReaderAt, size int64) (*Label, error)

// ClaimSize is the size of a claim, which is at the start of the device. A claim consists of the magic line, the length
// of the label's JSON and its CRC-32 (four bytes each, little-endian), the JSON, and zeros.
const ClaimSize = 4096

const (
	claimMagic = "keelson claim v1\n"
	// claimMagic2 marks a claim with a role or with encryption. A program that knows only version 1 sees no claim there, and
	// so cannot format the device as plain data.
	claimMagic2 = "keelson claim v2\n"
	claimHeader = len(claimMagic) + 8
)

// EncodeClaim returns the block that reserves a device for a cluster. A device may be formatted only if it has such a
// claim, and formatting overwrites it.
func EncodeClaim(label Label) ([]byte, error) {
	body, err := json.Marshal(label)
	if err != nil {
		return nil, err
	}
	if claimHeader+len(body) > ClaimSize {
		return nil, fmt.Errorf("a label of %d bytes does not fit in a claim", len(body))
	}
	block := make([]byte, ClaimSize)
	if label.Role == Data && !label.Encrypted {
		copy(block, claimMagic)
	} else {
		copy(block, claimMagic2)
	}
	binary.LittleEndian.PutUint32(block[len(claimMagic):], uint32(len(body)))
	binary.LittleEndian.PutUint32(block[len(claimMagic)+4:], crc32.ChecksumIEEE(body))
	copy(block[claimHeader:], body)
	return block, nil
}

// ReadClaim is the Identifier for claims. It treats a damaged claim, or one of a later version, as no claim.
func ReadClaim(device io.ReaderAt, size int64) (*Label, error) {
	if size < ClaimSize {
		return nil, nil
	}
	block := make([]byte, ClaimSize)
	if _, err := device.ReadAt(block, 0); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if !bytes.HasPrefix(block, []byte(claimMagic)) && !bytes.HasPrefix(block, []byte(claimMagic2)) {
		return nil, nil
	}
	length := binary.LittleEndian.Uint32(block[len(claimMagic):])
	if length > uint32(ClaimSize-claimHeader) {
		return nil, nil
	}
	body := block[claimHeader:][:length]
	label := &Label{Description: "Keelson's claim, not yet formatted"}
	if crc32.ChecksumIEEE(body) != binary.LittleEndian.Uint32(block[len(claimMagic)+4:]) || json.Unmarshal(body, label) != nil ||
		!slices.Contains([]Role{Data, Database, Slices}, label.Role) {
		return nil, nil
	}
	return label, nil
}

// Identify returns the label from the device's claim, or else from the first identifier that recognises the device. It
// returns nil if there is none.
func Identify(device io.ReaderAt, size int64, identifiers ...Identifier) (*Label, error) {
	for _, identify := range append([]Identifier{ReadClaim, readSliced}, identifiers...) {
		if label, err := identify(device, size); label != nil || err != nil {
			return label, err
		}
	}
	return nil, nil
}
