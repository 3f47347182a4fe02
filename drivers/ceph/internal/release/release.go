// Package release decides what the daemons run: the image, the settings of spec.ceph.config, and the muted warnings.
//
// Each change takes three steps. Plan notes the intent in State, which the core stores. Configure then sends Ceph
// whatever the stored intent still lacks. A later Plan sees the result in Ceph, and notes that too. So Keelson never
// makes a change that it has no record of, and can always undo one, however the operator is interrupted.
//
// The package restarts nothing. The core restarts a daemon whose image or start-only settings differ from State's.
package release

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/cluster"
	"keelson.dev/keelson/drivers/ceph/internal/daemon"
	"keelson.dev/keelson/drivers/ceph/model"
	"keelson.dev/keelson/kit"
)

// State is this package's part of a cluster's stored state.
type State struct {
	// Image is the one that the daemons run, but for the types in Images, which an Upgrade has reached.
	Image    string            `json:"image"`
	Images   map[string]string `json:"images,omitempty"`
	Upgrade  *upgrade          `json:"upgrade,omitempty"`
	Settings []setting         `json:"settings,omitempty"`
	// Muted are the health codes that Keelson has muted, or is about to.
	Muted []string `json:"muted,omitempty"`
}

// ImageFor returns the image for a type of daemon. NFS servers and rbd-mirror are only clients, and are upgraded with the gateways.
func (st *State) ImageFor(daemonType string) string {
	if daemonType == model.TypeNFS || daemonType == model.TypeRBDMirror {
		daemonType = model.TypeRGW
	}
	return cmp.Or(st.Images[daemonType], st.Image)
}

// PlanRelease brings the state up to date with the spec and with Ceph, which must have a quorum. It says what is unfinished.
func (st *State) PlanRelease(ctx context.Context, c cluster.View, survey driver.Survey, plan *driver.Plan) error {
	if all, err := readVersions.Cached(ctx, c.Ceph); err == nil {
		plan.Notices = append(plan.Notices, knownFaults(all.running())...)
	}
	var refusal error
	if c.Spec.Image != cmp.Or(st.Upgrade, &upgrade{Image: st.Image}).Image {
		plan.Inspect = new(daemon.NewPod("inspect", c.Spec.Image, "version"))
		refusal = st.planNewImage(ctx, c, survey.Inspection)
	}
	return errors.Join(refusal, st.planUpgrade(ctx, c, survey), st.planSettings(ctx, c), st.planMutes(ctx, c))
}

// PlanSettings is PlanRelease for a cluster whose image must stay as it is.
func (st *State) PlanSettings(ctx context.Context, c cluster.View) error {
	return errors.Join(st.planSettings(ctx, c), st.planMutes(ctx, c))
}

// ConfigureRelease sends Ceph what the stored state still lacks. It returns kit.Waiting if a Plan has yet to see the result.
func (st *State) ConfigureRelease(ctx context.Context, c cluster.Handle) error {
	return errors.Join(st.requireRelease(ctx, c.Ceph), st.configureSettings(ctx, c), st.configureMutes(ctx, c))
}

// planMutes keeps a code that is no longer wanted until it has been unmuted.
func (st *State) planMutes(ctx context.Context, c cluster.View) error {
	status, err := c.Ceph.Status(ctx)
	if err != nil {
		return err
	}
	wanted := c.Spec.Ceph.MutedWarnings
	st.Muted = slices.Concat(wanted, slices.DeleteFunc(st.Muted, func(code string) bool {
		return slices.Contains(wanted, code) || !isMuted(status, code)
	}))
	return nil
}

func isMuted(status *model.Status, code string) bool {
	return slices.Contains(status.Health.Mutes, model.Mute{Code: code})
}

// configureMutes leaves alone what an administrator has muted.
func (st *State) configureMutes(ctx context.Context, c cluster.Handle) error {
	status, err := c.Ceph.Status(ctx)
	if err != nil {
		return err
	}
	var writes []client.Write
	for _, code := range st.Muted {
		if want, muted := slices.Contains(c.Spec.Ceph.MutedWarnings, code), isMuted(status, code); want && !muted {
			writes = append(writes, client.NewWrite("health mute", client.Arg("code", code), client.Arg("sticky", true)))
		} else if muted && !want {
			writes = append(writes, client.NewWrite("health unmute", client.Arg("code", code)))
		}
	}
	if err := c.Ceph.Do(ctx, writes...); err != nil || len(writes) == 0 {
		return err
	}
	return kit.Waiting(reasonApplying, "Applying spec.ceph.mutedWarnings")
}
