package folders

import (
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/driver/steward"
)

const (
	// nearlyFullPercent of a filesystem is left for writing when it counts as nearly full.
	nearlyFullPercent = 5
	// unusableBytes may still count as free in a filesystem that refuses writes.
	unusableBytes = 4 << 20
)

// FullnessOf judges a local filesystem, of which the storage system keeps reservedPercent free.
func FullnessOf(space steward.Space, reservedPercent int64) driver.Fullness {
	writable := space.Available - space.Total/100*reservedPercent
	switch {
	case space.Total == 0:
		return driver.HasRoom
	case writable < unusableBytes:
		return driver.Full
	case writable < space.Total/100*nearlyFullPercent:
		return driver.NearlyFull
	}
	return driver.HasRoom
}
