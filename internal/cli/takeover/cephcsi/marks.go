package cephcsi

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/drivers/ceph/model"
	"keelson.dev/keelson/internal/cli/takeover/live"
)

type imageInfo struct {
	Name     string   `json:"name"`
	DataPool string   `json:"data_pool"`
	Features []string `json:"features"`
}

func (v Volume) image() string { return v.attribute("pool") + "/" + v.Handle.Name }

// checkExists makes sure that the volume is in this cluster, and not in another that has a pool of the same name.
func (m *Mover) checkExists(ctx context.Context, v Volume) error {
	command := []string{"rbd", "info", v.image()}
	if v.Handle.Kind == v1alpha1.FileVolume {
		command = []string{"ceph", "fs", "subvolume", "getpath", v.attribute("fsName"), v.Handle.Name, model.CSIGroup}
	}
	if err := live.Do(ctx, m.Ceph, command...); err != nil {
		return fmt.Errorf("the claim %s: %w", v.Claim(), err)
	}
	return nil
}

// checkUnwatched returns nil if no client has an image open, whatever Kubernetes says.
func (m *Mover) checkUnwatched(ctx context.Context, v Volume) error {
	status, err := live.Ask[struct{ Watchers []struct{ Address string } }](ctx, m.Ceph, "rbd", "status", v.image())
	if err == nil && len(status.Watchers) > 0 {
		err = fmt.Errorf("the client at %s still has the image of %s open", status.Watchers[0].Address, v.Claim())
	}
	return err
}

func (m *Mover) mark(ctx context.Context, v Volume) error {
	if v.Handle.Kind == v1alpha1.FileVolume {
		return m.enter(ctx, v.attribute("fsName"), v.inherited())
	}
	return m.markImage(ctx, v.image(), v.inherited())
}

// lockFeatures need a lock that Keelson's clients do not take. Each depends on those after it.
var lockFeatures = []string{"journaling", "object-map", "exclusive-lock"}

func (m *Mover) markImage(ctx context.Context, image string, v model.InheritedVolume) error {
	info, err := live.Ask[imageInfo](ctx, m.Ceph, "rbd", "info", image)
	for _, feature := range lockFeatures {
		if err == nil && slices.Contains(info.Features, feature) {
			err = live.Do(ctx, m.Ceph, "rbd", "feature", "disable", image, feature)
		}
	}
	origin, encodingErr := v.Origin()
	if err := cmp.Or(err, encodingErr); err != nil {
		return err
	}
	return live.Do(ctx, m.Ceph, "rbd", "image-meta", "set", image, model.OriginKey, string(origin))
}

// enter writes a subvolume's or a snapshot's entry in a filesystem's index.
func (m *Mover) enter(ctx context.Context, filesystem string, v model.InheritedVolume) error {
	pool, err := m.metadataPoolOf(ctx, filesystem)
	entry, encodingErr := v.IndexEntry()
	if err := cmp.Or(err, encodingErr); err != nil {
		return err
	}
	return live.Do(ctx, m.Ceph, "rados", "--pool", pool, "--namespace", model.Namespace, "setomapval", model.IndexObject, v.Name, string(entry))
}

func (m *Mover) metadataPoolOf(ctx context.Context, filesystem string) (string, error) {
	type listed struct {
		Name     string `json:"name"`
		Metadata string `json:"metadata_pool"`
	}
	all, err := live.Ask[[]listed](ctx, m.Ceph, "ceph", "fs", "ls")
	fs := model.Find(all, func(fs *listed) bool { return fs.Name == filesystem })
	if err != nil || fs == nil {
		return "", cmp.Or(err, fmt.Errorf("there is no filesystem %s", filesystem))
	}
	return fs.Metadata, nil
}
