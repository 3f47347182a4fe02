//go:build lab

package chaos_test

import (
	"errors"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/test/scenario"
)

// point is a snapshot or a backup of both volumes.
type point struct {
	// before holds what had been acknowledged when it was asked for, and after what had been when it was ready.
	before, after map[string][]ack
}

func (c *clients) soFar() map[string][]ack {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.acks)
}

func snapshotName(kind string, number int) string { return fmt.Sprintf("%s-at-%d", kind, number) }

// snapshot does not wait, so that the faults strike while the snapshots are taken.
func (c *clients) snapshot(w *scenario.World) {
	for kind, class := range classes {
		c.points[snapshotName(kind, c.snapshots)] = &point{before: c.soFar()}
		w.Apply(`{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshot, metadata: {name: %s},
  spec: {volumeSnapshotClassName: %s, source: {persistentVolumeClaimName: %s}}}`, snapshotName(kind, c.snapshots), class, kind)
	}
	c.snapshots++
}

func (c *clients) awaitSnapshots(w *scenario.World) {
	for name, p := range c.points {
		if p.after == nil {
			w.FieldIs("volumesnapshot/"+name, ".status.readyToUse", "true")
			p.after = c.soFar()
		}
	}
}

// auditSnapshots reads each one back, after all the faults that have followed it.
func (c *clients) auditSnapshots(w *scenario.World) (err error) {
	for number := range c.snapshots {
		for kind, class := range classes {
			name := snapshotName(kind, number)
			w.Claim(name, class, volumeSize, scenario.FromSnapshot(name), scenario.Mode(corev1.ReadOnlyMany))
			w.Launch(name, "node1", name)
		}
		for kind := range classes {
			name := snapshotName(kind, number)
			err = errors.Join(err, c.points[name].audit(w, kind, name))
			w.Delete("pod/"+name, "--wait=false")
		}
	}
	w.Logf("%d snapshots of each volume were read back", c.snapshots)
	return err
}

// audit reads the volume of a pod that has been launched.
func (p *point) audit(w *scenario.World, kind, pod string) error {
	if err := auditPoint(p.before[kind], p.after[kind], digestsIn(w, pod)); err != nil {
		return fmt.Errorf("%s: %w", pod, err)
	}
	return nil
}
