// Package podvolumes finds, in the kubelet's directory, the volumes of the claim sets that are on this node.
//
// They are found by the names of their PersistentVolumes, through whichever pod has them. That works for every volume plugin,
// and only Keelson's own pods can use those claims.
package podvolumes

import (
	"fmt"
	"path/filepath"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	"golang.org/x/sys/unix"

	"keelson.dev/keelson/api/v1alpha1"
)

// Finder looks under Root, where the agent sees the node's files.
type Finder struct{ Root, KubeletDir string }

// inPods returns the paths that match a pattern in any pod's directory, with the node's links followed.
func (f Finder) inPods(pattern ...string) (paths []string) {
	pods, err := securejoin.SecureJoin(f.Root, filepath.Join(f.KubeletDir, "pods"))
	if err != nil {
		return nil
	}
	// The only error is a bad pattern, and the name of a PersistentVolume has no special characters.
	matches, _ := filepath.Glob(filepath.Join(append([]string{pods, "*"}, pattern...)...))
	for _, match := range matches {
		if path, err := securejoin.SecureJoin(f.Root, strings.TrimPrefix(match, f.Root)); err == nil {
			paths = append(paths, path)
		}
	}
	return paths
}

// Devices returns the data volumes that are attached, each under one of its paths.
func (f Finder) Devices(sets []v1alpha1.ClaimSet) map[string]v1alpha1.DiskVolume {
	devices := map[string]v1alpha1.DiskVolume{}
	for _, set := range sets {
		for _, data := range set.Data {
			if data.Volume == "" {
				continue
			}
			for _, path := range f.inPods("volumeDevices", "*", data.Volume) {
				var stat unix.Stat_t
				if unix.Stat(path, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFBLK {
					devices[path] = v1alpha1.DiskVolume{Cluster: set.Cluster, Claim: v1alpha1.DataClaimName(set.Name, data.Index), Index: data.Index}
					break
				}
			}
		}
	}
	return devices
}

// StateDir returns a directory on which a set's state volume is mounted. An empty directory that is only waiting for the mount
// must not pass for an empty volume.
func (f Finder) StateDir(set *v1alpha1.ClaimSet) (string, error) {
	if set.StateVolume != "" {
		for _, dir := range f.inPods("volumes", "*", set.StateVolume) {
			// CSI mounts one level deeper than the kubelet's own plugins.
			for _, candidate := range []string{dir, filepath.Join(dir, "mount")} {
				if isMountPoint(candidate) {
					return candidate, nil
				}
			}
		}
	}
	return "", fmt.Errorf("the volume of %s is not mounted", v1alpha1.StateClaimName(set.Name))
}

func isMountPoint(dir string) bool {
	var stat unix.Statx_t
	return unix.Statx(unix.AT_FDCWD, dir, 0, 0, &stat) == nil && stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
}
