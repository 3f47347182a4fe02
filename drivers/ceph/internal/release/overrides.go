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
// The operator needs one likewise for a value that breaks its own connection.

func (s setting) reachesMonitors() bool {
	return (s.Section == "global" || strings.HasPrefix(s.Section, model.TypeMon)) && !strings.HasPrefix(s.Name, "mgr/")
}

func (s setting) reachesOperator() bool { return s.concerns("client", "admin") }

// OverrideEdited acts on the edits that cannot be applied because Ceph is out of reach, and that may be the cure.
func (st *State) OverrideEdited(config map[string]v1alpha1.CephSection) {
	wanted := wantedSettings(config)
	for i, have := range st.Settings {
		want := have.in(wanted)
		if edited := want == nil || want.Value != have.Value; edited && (have.reachesMonitors() || have.reachesOperator()) {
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

// OperatorOverrides lists the defaults that the operator uses in place of what the monitors hand out.
func (st *State) OperatorOverrides() []client.Option {
	return st.defaults(func(s setting) bool { return s.Overridden && s.reachesOperator() })
}

// MonitorOverrides lists the defaults that a monitor uses in place of what it has stored.
func (st *State) MonitorOverrides(name string) []client.Option {
	return st.defaults(func(s setting) bool { return (s.Overridden && s.reachesMonitors()) || slices.Contains(s.Behind, name) })
}

func (st *State) defaults(overridden func(setting) bool) (options []client.Option) {
	for _, s := range st.Settings {
		if overridden(s) {
			options = append(options, client.Option{Name: s.Name, Value: s.Default})
		}
	}
	return options
}
