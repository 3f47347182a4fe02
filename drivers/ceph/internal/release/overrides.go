package release

import (
	"context"
	"slices"
	"strings"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/model"
)

// A monitor reads its settings from its own store, which changes only while it is in the quorum. So a value that keeps
// it out would stay for ever. An override starts the monitor with the option's default, with which any new one joins too.

func (s setting) reachesMonitors() bool {
	return (s.Section == "global" || strings.HasPrefix(s.Section, model.TypeMon)) && !strings.HasPrefix(s.Name, "mgr/")
}

// OverrideEdited acts on the edits of the monitors' settings that cannot be applied for lack of a quorum.
func (st *State) OverrideEdited(config map[string]v1alpha1.CephSection) {
	wanted := wantedSettings(config)
	for i, have := range st.Settings {
		if want := have.in(wanted); have.reachesMonitors() && (want == nil || want.Value != have.Value) {
			st.Settings[i].Overridden = true
		}
	}
}

// noteApplied records that the quorum has a value, which is nil for a removed setting. The monitors that are absent
// when it changes are behind until they are back.
func (s *setting) noteApplied(ctx context.Context, r *client.Reader, value *string) error {
	changed := s.Overridden || (s.Applied != nil && (value == nil || *value != *s.Applied))
	if s.reachesMonitors() && (changed || len(s.Behind) > 0) {
		monmap, err := r.MonMap(ctx)
		if err != nil {
			return err
		}
		var behind []string
		for _, m := range monmap.Mons {
			missed := slices.Contains(s.Behind, m.Name) || (changed && s.concerns(model.TypeMon, m.Name))
			if missed && !monmap.InQuorum(m.Name) {
				behind = append(behind, m.Name)
			}
		}
		s.Behind = behind
	}
	s.Applied, s.Overridden = value, false
	return nil
}

// Overrides lists the defaults that the operator uses in place of what the monitors have stored.
func (st *State) Overrides() []client.Option { return st.OverridesOf("") }

// OverridesOf lists the defaults that a monitor uses in place of what it has stored.
func (st *State) OverridesOf(monitor string) (options []client.Option) {
	for _, s := range st.Settings {
		if s.Overridden || slices.Contains(s.Behind, monitor) {
			options = append(options, client.Option{Name: s.Name, Value: s.Default})
		}
	}
	return options
}
