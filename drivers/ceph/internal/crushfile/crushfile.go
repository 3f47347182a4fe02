// Package crushfile edits a CRUSH map in the binary form of `ceph osd getcrushmap`. The operator has no crushtool.
package crushfile

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
)

const (
	magic = 0x10000
	// setChooseTries is the operation of the rule step of that name.
	setChooseTries = 8
)

// The algorithms of buckets.
const (
	absent = iota
	uniform
	list
	tree
	straw
	straw2
)

// RaiseTries returns a map in which the tunable choose_total_tries, and each rule's set_choose_tries, is at
// least tries. Every other byte stays as it is, also in the parts that later versions of Ceph append.
func RaiseTries(encoded []byte, tries uint32) ([]byte, error) {
	edited := slices.Clone(encoded)
	c := &cursor{rest: edited}
	if c.number() != magic {
		return nil, errors.New("the CRUSH map does not start as one")
	}
	buckets, rules := c.number(), c.number()
	c.skip(4) // The number of devices.
	for ; buckets > 0 && c.err == nil; buckets-- {
		c.skipBucket()
	}
	for ; rules > 0 && c.err == nil; rules-- {
		c.raiseInRule(tries)
	}
	// The names of types, of items and of rules.
	for range 3 {
		for names := c.number(); names > 0 && c.err == nil; names-- {
			c.skip(4)
			c.skip(c.number())
		}
	}
	c.skip(8) // choose_local_tries and choose_local_fallback_tries.
	if c.raise(tries); c.err != nil {
		return nil, c.err
	}
	return edited, nil
}

// cursor walks little-endian fields, and remembers the first fault.
type cursor struct {
	rest []byte
	err  error
}

// take returns zeros after a fault.
func (c *cursor) take(size uint64) []byte {
	if c.err == nil && size > uint64(len(c.rest)) {
		c.err = errors.New("the CRUSH map ends too soon")
	}
	if c.err != nil {
		return make([]byte, 4)
	}
	field := c.rest[:size]
	c.rest = c.rest[size:]
	return field
}

func (c *cursor) skip(size uint64) { c.take(size) }

func (c *cursor) number() uint64 { return uint64(binary.LittleEndian.Uint32(c.take(4))) }

func (c *cursor) raise(least uint32) {
	field := c.take(4)
	binary.LittleEndian.PutUint32(field, max(binary.LittleEndian.Uint32(field), least))
}

func (c *cursor) skipBucket() {
	algorithm := c.number()
	if algorithm == absent {
		return
	}
	c.skip(12) // The ID, type, algorithm, hash and weight.
	items := c.number()
	c.skip(4 * items)
	switch algorithm {
	case uniform:
		c.skip(4)
	case list, straw:
		c.skip(8 * items)
	case tree:
		c.skip(4 * uint64(c.take(1)[0]))
	case straw2:
		c.skip(4 * items)
	default:
		c.err = fmt.Errorf("the CRUSH map has a bucket of the unknown algorithm %d", algorithm)
	}
}

func (c *cursor) raiseInRule(tries uint32) {
	if exists := c.number(); exists == 0 {
		return
	}
	steps := c.number()
	c.skip(4) // The ID, type and range of sizes.
	for ; steps > 0 && c.err == nil; steps-- {
		if c.number() == setChooseTries {
			c.raise(tries)
			c.skip(4)
		} else {
			c.skip(8)
		}
	}
}
