// Package cephx makes Ceph's keys and the files that hold them.
package cephx

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"strings"
	"time"
)

// KeyType is Ceph's name for a key's cipher.
type KeyType string

// AES256K is known to Ceph from 19.2.6 and 20.2.4, which no longer accept AES by default, and to Linux from 7.0.
const (
	AES     KeyType = "aes"
	AES256K KeyType = "aes256k"
)

// NewKey returns a random key as Ceph writes one: the base64 of its type, the time, and the length and
// bytes of the secret.
func NewKey(keyType KeyType) string {
	code, length := uint16(1), 16
	if keyType == AES256K {
		code, length = 2, 32
	}
	secret := make([]byte, length)
	_, _ = rand.Read(secret) // It never fails.
	le, now := binary.LittleEndian, time.Now()
	key := le.AppendUint16(nil, code)
	key = le.AppendUint32(le.AppendUint32(key, uint32(now.Unix())), uint32(now.Nanosecond()))
	return base64.StdEncoding.EncodeToString(append(le.AppendUint16(key, uint16(length)), secret...))
}

// TypeOf returns the type of a key.
func TypeOf(key string) KeyType {
	if raw, err := base64.StdEncoding.DecodeString(key); err == nil && len(raw) > 0 && raw[0] == 2 {
		return AES256K
	}
	return AES
}

// Caps are what a key may do with each kind of daemon.
type Caps struct {
	MDS string `json:"mds"`
	Mgr string `json:"mgr"`
	Mon string `json:"mon"`
	OSD string `json:"osd"`
}

// Pairs lists the caps as Ceph's commands take them: each kind of daemon, then its grant.
func (c Caps) Pairs() []string {
	var pairs []string
	for _, pair := range [][]string{{"mds", c.MDS}, {"mgr", c.Mgr}, {"mon", c.Mon}, {"osd", c.OSD}} {
		if pair[1] != "" {
			pairs = append(pairs, pair...)
		}
	}
	return pairs
}

// Entry is one key and its holder.
type Entry struct {
	Entity string `json:"entity"`
	Key    string `json:"key"`
	// Pending takes the place of Key when it is first used.
	Pending string `json:"pending_key"`
	Caps    Caps   `json:"caps"`
}

// Next returns the entry as its holder should have it: with the newest key, and without caps.
func (e Entry) Next() Entry { return Entry{Entity: e.Entity, Key: cmp.Or(e.Pending, e.Key)} }

// Keyring returns a keyring file.
func Keyring(entries ...Entry) []byte {
	var text strings.Builder
	for _, entry := range entries {
		fmt.Fprintf(&text, "[%s]\n\tkey = %s\n", entry.Entity, entry.Key)
		for pairs := entry.Caps.Pairs(); len(pairs) > 0; pairs = pairs[2:] {
			fmt.Fprintf(&text, "\tcaps %s = %q\n", pairs[0], pairs[1])
		}
	}
	return []byte(text.String())
}

// Conf returns the ceph.conf that finds a cluster.
func Conf(fsid string, monitors []string) []byte {
	return fmt.Appendf(nil, "[global]\nfsid = %s\nmon_host = %s\n", fsid, MonHost(monitors))
}

// Legacy, before a monitor's host:port, says that it is spoken to in the first version of Ceph's protocol, msgr1.
const Legacy = "v1:"

// MonHost turns host:port addresses into the value of mon_host.
func MonHost(monitors []string) string {
	vectors := make([]string, len(monitors))
	for i, address := range monitors {
		vectors[i] = Vector(address)
	}
	return strings.Join(vectors, ",")
}

// Vector is an address as Ceph writes one that speaks only one version of its protocol: the second, unless it is Legacy.
func Vector(address string) string {
	if strings.HasPrefix(address, Legacy) {
		return "[" + address + "]"
	}
	return "[v2:" + address + "]"
}

// IsKey reports whether text has the form of a key. Ceph's programs log one that has not.
func IsKey(text string) bool {
	const header = 12
	raw, err := base64.StdEncoding.DecodeString(text)
	return err == nil && len(raw) >= header+16 && (raw[0] == 1 || raw[0] == 2) && raw[1] == 0 &&
		int(binary.LittleEndian.Uint16(raw[header-2:])) == len(raw)-header && !strings.ContainsAny(text, "\r\n")
}

// KernelSpeaksV2 reports whether a kernel's client has the second version of Ceph's protocol, the only
// one that Keelson's daemons listen for.
func KernelSpeaksV2(release string) bool { return atLeast(release, 5, 11) }

// KernelKnows reports whether a kernel's client can use a type of key.
func KernelKnows(release string, keyType KeyType) bool {
	return keyType == AES || atLeast(release, 7, 0)
}

func atLeast(release string, major, minor int) bool {
	var haveMajor, haveMinor int
	if _, err := fmt.Sscanf(release, "%d.%d", &haveMajor, &haveMinor); err != nil {
		return false
	}
	return haveMajor > major || (haveMajor == major && haveMinor >= minor)
}

// KernelCanBounce reports whether a kernel's clients have the option rxbounce.
func KernelCanBounce(release string) bool { return atLeast(release, 5, 17) }
