package devices

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/cli/convert/input"
)

var (
	// volumePath matches /dev/GROUP/VOLUME, in the letters that LVM allows.
	volumePath = regexp.MustCompile(`^/dev/([-+.\w]+)/([-+.\w]+)$`)
	// notVolumeGroups are directories that drivers and udev make in /dev.
	notVolumeGroups = []string{"block", "cciss", "disk", "drbd", "etherd", "loop", "mapper", "md", "oracleoci", "rbd", "zvol"}
	// wholePath matches partitions and virtual devices.
	wholePath = regexp.MustCompile(`^/dev/((sd|vd|xvd)[a-z]+\d+|(nvme\d+n|mmcblk|loop)\d+p\d+|(dm-|md|zd)\d.*|(mapper|md)/.+|` +
		`disk/(by-part(uuid|label)/.+|by-id/(dm|md)-.+|by-(id|path)/.+-part\d+))$`)
)

// Path reads the name of a device, or its path. Keelson knows a logical volume by its link in /dev/mapper, and not by
// the one in its volume group's directory.
func Path(v input.Value) v1alpha1.DevicePath {
	name := v.Text()
	if name == "" {
		v.Refuse("the device has no name")
	}
	if !strings.HasPrefix(name, "/") {
		name = "/dev/" + name
	}
	name = path.Clean(name)
	if m := volumePath.FindStringSubmatch(name); m != nil && !slices.Contains(notVolumeGroups, m[1]) {
		name = "/dev/mapper/" + strings.ReplaceAll(m[1], "-", "--") + "-" + strings.ReplaceAll(m[2], "-", "--")
		v.Decide("taken to be a logical volume, which Keelson selects as %s; if it is not one, give its link in /dev/disk", name)
	}
	return v1alpha1.DevicePath(name)
}

// servesWhole reports whether a path can only be that of a device which Keelson does not divide into slices.
func servesWhole(device v1alpha1.DevicePath) bool { return wholePath.MatchString(string(device)) }
