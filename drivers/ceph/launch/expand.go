package launch

import (
	"fmt"
	"log"

	"keelson.dev/keelson/drivers/ceph/bluestore"
)

// expand gives the OSD the space by which its device has grown, which it would otherwise count as used. Each
// step can be repeated, and only the last marks the work as done.
//
// It does not run `ceph-bluestore-tool bluefs-bdev-expand`, which takes the new space to be unknown to the
// allocator. After a crash or a power cut that is untrue: an OSD on flash then rebuilds its allocation map for
// the whole device, and may since have put data there. The tool frees that space a second time, and from Ceph
// 19 writes spare labels into it. Rebuilding the map from the objects is right whatever came before.
func (l *launcher) expand(data *device) error {
	label, size, err := data.bluestoreLabel()
	if err != nil || label == nil || !label.CanGrowTo(size) {
		return err
	}
	log.Printf("Expanding osd.%s from %d to %d MiB", l.ID, label.UsableSize()>>20, size>>20)
	if err := l.takeSpace(data, label, size); err != nil {
		return fmt.Errorf("osd.%s cannot take its enlarged disk's new space: %w", l.ID, err)
	}
	return nil
}

func (l *launcher) takeSpace(data *device, label *bluestore.Label, size int64) error {
	freeList, done, err := label.Expansion(size)
	if err != nil {
		return err
	}
	for _, setting := range freeList {
		if err := data.setLabelKey(setting); err != nil {
			return err
		}
	}
	// This opens the store and closes it. The option has it disregard its stored map, as it does after a crash.
	if _, err := run("ceph-osd", append(l.commonArgs(), "--no-mon-config", "--flush-journal", "--bluestore-debug-inject-allocation-from-file-failure=1")...); err != nil {
		return err
	}
	return data.setLabelKey(done)
}
