package bluestore

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"strconv"

	"keelson.dev/keelson/drivers/ceph/internal/wire"
)

const (
	magic = "bluestore block device\n"
	// preamble is the magic and a line with the UUID, which are there for people.
	preamble = len(magic) + 37
	// version is the newest encoding that decode understands.
	version = 2
)

// decode reads Ceph's bluestore_bdev_label_t and the checksum after it. It returns nil for anything else.
func decode(block []byte) *Label {
	if !bytes.HasPrefix(block, []byte(magic)) {
		return nil
	}
	outer := wire.Decoder{Rest: block[preamble:]}
	body, written, oldestReader := outer.Structure()
	covered := block[:len(block)-len(outer.Rest)]
	if sum := outer.Number(); outer.Err != nil || oldestReader > version || uint32(sum) != checksum(covered) {
		return nil
	}

	uuid := body.Take(16)
	label := &Label{Size: body.Long()}
	const birthTime = 8
	body.Take(birthTime)
	label.Role = Role(body.Text())
	if written >= 2 {
		for n := body.Number(); n > 0 && body.Err == nil; n-- {
			label.setMeta(body.Text(), body.Text())
		}
	}
	if body.Err != nil {
		return nil
	}
	label.OSDUUID = fmt.Sprintf("%x-%x-%x-%x-%x", uuid[:4], uuid[4:6], uuid[6:8], uuid[8:10], uuid[10:])
	return label
}

func (l *Label) setMeta(key, value string) {
	switch key {
	case databaseKey:
		l.Database = DatabaseState(value)
	case clusterKey:
		l.CephFSID = value
	case "whoami":
		l.WhoAmI = value
	case "osdspec_affinity":
		l.Affinity = value
	case "ready":
		l.Ready = true
	case expandedKey:
		l.expanded, _ = strconv.ParseInt(value, 10, 64)
	case "bfm_bytes_per_block":
		l.bytesPerBlock, _ = strconv.ParseInt(value, 10, 64)
	case "bfm_blocks_per_key":
		l.blocksPerKey, _ = strconv.ParseInt(value, 10, 64)
	case "multi":
		l.multi = value == "yes"
	case "epoch":
		l.epoch, _ = strconv.ParseUint(value, 10, 64)
	}
}

// checksum is CRC-32C as Ceph computes it, without the final inversion.
func checksum(data []byte) uint32 { return ^crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)) }
