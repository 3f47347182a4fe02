package node

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
)

// Traffic is the way to the operator for the volumes' limits and their I/O.
type Traffic interface {
	Limits(ctx context.Context) ([]v1alpha1.VolumeLimit, error)
	Report(ctx context.Context, io *v1alpha1.NodeIO) error
}

// limitOf is empty for a volume that has no limit.
func limitOf(limits []v1alpha1.VolumeLimit, id string) v1alpha1.VolumeLimit {
	if i := slices.IndexFunc(limits, func(limit v1alpha1.VolumeLimit) bool { return limit.Volume == id }); i >= 0 {
		return limits[i]
	}
	return v1alpha1.VolumeLimit{}
}

// podsLimitFile returns the io.max of the cgroup that holds all pods, or nothing without cgroup v2. A limit on a device
// there covers every pod that shares the volume, and what they write through the page cache too.
func (s *Server) podsLimitFile() string {
	// Only cgroup v2 has this file.
	if _, err := os.Stat(filepath.Join(s.Cgroups, "cgroup.controllers")); err != nil {
		return ""
	}
	for _, pattern := range []string{"kubepods*", "*/*kubepods*"} {
		// The patterns are valid.
		if found, _ := filepath.Glob(filepath.Join(s.Cgroups, pattern, "io.max")); len(found) > 0 {
			return found[0]
		}
	}
	return ""
}

// needsThrottler reports whether a volume has a limit that the kernel cannot enforce.
func (s *Server) needsThrottler(ctx context.Context, id string) bool {
	if s.Traffic == nil {
		return false
	}
	// If they cannot be read now, checkLimits tells the pods later.
	limits, _ := s.Traffic.Limits(ctx)
	return limitOf(limits, id) != v1alpha1.VolumeLimit{} && s.podsLimitFile() == ""
}

var errUnenforced = errors.New("the node has no cgroup v2, and the volume's client was started without limits")

// checkLimits keeps each block volume to the limits of its VolumeAttributesClass.
func (s *Server) checkLimits() check {
	told := map[string]v1alpha1.VolumeLimit{}
	return func(ctx context.Context, volumes []*volume) {
		limits, err := s.Traffic.Limits(ctx)
		if err != nil {
			// The NodeAgent is yet to be made, which is no reason to lift a limit.
			return
		}
		earlier, file := told, s.podsLimitFile()
		told = map[string]v1alpha1.VolumeLimit{}
		for _, v := range volumes {
			if v.block == nil || !v.Ready {
				continue
			}
			limit := limitOf(limits, v.ID)
			err := v.enforce(limit, file)
			if err == nil || len(v.Pods) == 0 {
				continue
			}
			if told[v.ID] = limit; earlier[v.ID] == limit {
				continue
			}
			log.FromContext(ctx).Error(err, "Limiting a volume", "volume", v.Mount.Name)
			for _, p := range v.Pods {
				s.warn(p, "VolumeNotLimited", fmt.Sprintf("The limits of volume %s are not in force until it is mounted again. Stop its pods, "+
					"and start them once it has been detached. Cause: %v", v.Mount.Name, err))
			}
		}
	}
}

// enforce writes nothing if the limit is in force.
func (v *volume) enforce(limit v1alpha1.VolumeLimit, file string) error {
	if throttler, ok := v.block.(driver.Throttler); ok {
		if enforced, err := throttler.Throttle(v.Mount, limit); enforced || err != nil {
			return err
		}
	}
	if file == "" {
		if limit == (v1alpha1.VolumeLimit{}) {
			return nil
		}
		return errUnenforced
	}
	number, err := deviceNumber(v.Device)
	have, readErr := os.ReadFile(file)
	if err := errors.Join(err, readErr); err != nil {
		return err
	}
	if line := changeOfLimit(string(have), number, limit); line != "" {
		return os.WriteFile(file, []byte(line), 0)
	}
	return nil
}

// changeOfLimit returns the line to write to io.max, or nothing. The kernel lists no device that has no limit.
func changeOfLimit(have, number string, limit v1alpha1.VolumeLimit) string {
	amount := func(perSecond int64) string {
		if perSecond == 0 {
			return "max"
		}
		return strconv.FormatInt(perSecond, 10)
	}
	line := fmt.Sprintf("%s rbps=%s wbps=%[2]s riops=%[3]s wiops=%[3]s\n", number, amount(limit.BytesPerSecond), amount(limit.IOPS))
	unlimited := limit.IOPS == 0 && limit.BytesPerSecond == 0
	if have = "\n" + have; strings.Contains(have, "\n"+line) || (unlimited && !strings.Contains(have, "\n"+number+" ")) {
		return ""
	}
	return line
}

// deviceNumber returns a device's MAJOR:MINOR.
func deviceNumber(path string) (string, error) {
	var node unix.Stat_t
	err := unix.Stat(path, &node)
	return fmt.Sprintf("%d:%d", unix.Major(node.Rdev), unix.Minor(node.Rdev)), err
}
