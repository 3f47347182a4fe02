package devices

import (
	"k8s.io/apimachinery/pkg/api/resource"

	"keelson.dev/keelson/api/v1alpha1"
)

// defaultSlice stands in for Rook's equal share of a metadata device, whose size is not in the input.
const defaultSlice = 30 << 30

// sliceSizes returns the bytes of a database on each of a node's metadata devices. As in Rook, a size that is given for
// one data disk holds for all that share its metadata device.
func sliceSizes(disks []disk) map[v1alpha1.DevicePath]int64 {
	sizes := map[v1alpha1.DevicePath]int64{}
	for _, d := range disks {
		switch bytes := int64(d.sizeAt.Number()) << 20; {
		case bytes == 0:
		case d.fast == "":
			d.sizeAt.Note("it has no effect on disks without a metadataDevice")
		case bytes < v1alpha1.SmallestSlice:
			d.sizeAt.Note("left out: Rook ignores a size under 1024")
		case sizes[d.fast] != 0 && sizes[d.fast] != bytes:
			d.sizeAt.Refuse("the databases on %s have different sizes, which neither Rook nor Keelson can make; give them one size", d.fast)
		default:
			sizes[d.fast] = bytes
		}
	}
	for _, d := range disks {
		switch {
		case d.fast == "" || sizes[d.fast] != 0:
		case servesWhole(d.fast):
			sizes[d.fast] = v1alpha1.SmallestSlice
			d.fastAt.Note("the database takes all of this device, so database.size is only the least that it must have")
		default:
			sizes[d.fast] = defaultSlice
			d.fastAt.Decide("each database gets a slice of %s, where Rook would share out the whole device; set database.size to a little under "+
				"the device's size divided by the number of its data disks, since the slices cannot be resized", quantity(defaultSlice))
		}
	}
	return sizes
}

func quantity(bytes int64) *resource.Quantity { return resource.NewQuantity(bytes, resource.BinarySI) }

// checkSharing finds the metadata devices that would hold one database, and are asked for more.
func checkSharing(disks []disk) {
	const oneDatabase = "a partition, a logical volume or another virtual device holds the database of only one disk"
	taken := map[v1alpha1.DevicePath]bool{}
	for _, d := range disks {
		switch {
		case !servesWhole(d.fast):
		case len(d.selector.Paths) == 0:
			d.fastAt.Decide("%s; if a node has more, list a device for each in database.disks.paths, or give a whole disk", oneDatabase)
		case taken[d.fast]:
			d.fastAt.Refuse("%s, and several are given this one; give each its own, or give a whole disk", oneDatabase)
		}
		taken[d.fast] = true
	}
}
