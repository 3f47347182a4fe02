// Package model describes a Ceph cluster as plain values: the parts of Ceph's maps that Keelson reads, the arithmetic
// of CRUSH, the names of daemons, and the sizes that follow from a spec. Nothing here talks to Ceph or needs cgo, so
// the operator and the command line reason with the same code.
//
// The types that stand for Ceph's answers are shared between goroutines once they are decoded, and must not be changed.
package model

import (
	"strconv"

	"keelson.dev/keelson/driver"
)

// DriverName is what a StorageCluster's spec.driver says for Ceph.
const DriverName = "ceph"

// The types of daemon.
const (
	TypeMon = "mon"
	TypeMgr = "mgr"
	TypeOSD = "osd"
	TypeMDS = "mds"
	TypeRGW = "rgw"
	TypeNFS = "nfs"
	// TypeRBDMirror copies block volumes from another site.
	TypeRBDMirror = "rbd-mirror"
)

// ManagerPool is the pool in which Ceph's managers keep their own data.
const ManagerPool = ".mgr"

// Namespace is the RADOS namespace of Keelson's own objects, in any pool.
const Namespace = "keelson"

// Letters names the nth daemon of a type: a to z, then aa.
func Letters(n int) string {
	name := string(rune('a' + n%26))
	if n >= 26 {
		return Letters(n/26-1) + name
	}
	return name
}

// OSDNumber returns the ID of the OSD that a workload runs.
func OSDNumber(w driver.Workload) int {
	// The driver has named it by its number.
	id, _ := strconv.Atoi(w.ID)
	return id
}

// Find returns a pointer to the first item that matches, or nil.
func Find[T any](items []T, match func(*T) bool) *T {
	for i := range items {
		if match(&items[i]) {
			return &items[i]
		}
	}
	return nil
}

// Plural counts a noun for a message, as in "1 host" and "3 hosts".
func Plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return strconv.Itoa(n) + " " + noun + "s"
}
