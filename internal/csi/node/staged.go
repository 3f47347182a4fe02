package node

import (
	"slices"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/internal/csi/freeze"
)

// Staged describes a volume for a freeze.
func (s *Server) Staged(id string) (staged freeze.Staged, _ error) {
	v, err := s.load(s.dirOf(id))
	if err != nil || v == nil || !v.Ready || v.Mount.ReadOnly {
		return staged, err
	}
	for _, p := range v.Pods {
		if !p.ReadOnly && !slices.Contains(staged.Writers, p.UID) {
			staged.Writers = append(staged.Writers, p.UID)
		}
	}
	if v.block == nil || v.Raw {
		return staged, nil
	}
	var device unix.Stat_t
	err = unix.Stat(v.Device, &device)
	staged.Filesystem = &freeze.Filesystem{Path: v.Staging, Device: device.Rdev}
	return staged, err
}
