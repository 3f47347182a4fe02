package release

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/cluster"
	"keelson.dev/keelson/drivers/ceph/model"
	"keelson.dev/keelson/kit"
)

const reasonApplying = "ApplyingSettings"

// setting is an entry of spec.ceph.config. It is stored before it is set, so that none is ever forgotten.
type setting struct {
	Section string `json:"section"`
	Name    string `json:"name"`
	Value   string `json:"value"`
	Default string `json:"default"`
	// StartOnly lists the types of daemon that read the option only when they start.
	StartOnly []string `json:"startOnly,omitempty"`
	// Applied is the last value that Ceph took, and Stored the form in which Ceph keeps it.
	Applied *string `json:"applied,omitempty"`
	Stored  string  `json:"stored,omitempty"`
	// Overridden is true while the monitors or the operator use the default, because the stored value may be what has
	// put Ceph out of reach.
	Overridden bool `json:"overridden,omitempty"`
	// Behind names the monitors that have been out of the quorum since the value last changed. They get the default too.
	Behind []string `json:"behind,omitempty"`
}

// receipt is a record that Ceph has taken a value. Its database alone does not show that, since it keeps a value in a
// form of its own, such as 4294967296 for 4G.
type receipt struct {
	Value  string `json:"value"`
	Stored string `json:"stored"`
}

func (s setting) receiptKey() string { return "setting/" + s.Section + "/" + s.Name }

// concerns reports whether a daemon reads the setting's section.
func (s setting) concerns(daemonType, id string) bool {
	name := daemonType + "." + id
	if daemonType == model.TypeRGW || daemonType == model.TypeRBDMirror {
		name = "client." + name
	}
	return s.Section == "global" || strings.HasPrefix(name+".", s.Section+".")
}

func (s setting) refusal(why string) error {
	return kit.Stalled("InvalidSetting", "spec.ceph.config.%s.%s is not applied: %s", s.Section, s.Name, why)
}

// wantedSettings spells names as Ceph keeps them.
func wantedSettings(config map[string]v1alpha1.CephSection) []setting {
	var wanted []setting
	for _, section := range slices.Sorted(maps.Keys(config)) {
		for _, name := range slices.Sorted(maps.Keys(config[section])) {
			s := setting{Section: section, Name: name, Value: string(config[section][name])}
			if !strings.HasPrefix(name, "mgr/") {
				s.Name = strings.NewReplacer(" ", "_", "-", "_").Replace(name)
			}
			if s.in(wanted) == nil {
				wanted = append(wanted, s)
			}
		}
	}
	return wanted
}

// in returns the entry for the same option in the same section, or nil.
func (s setting) in(settings []setting) *setting {
	return model.Find(settings, func(other *setting) bool { return other.Section == s.Section && other.Name == s.Name })
}

// StartOnly lists the settings that a daemon must restart for, with their values.
func (st *State) StartOnly(daemonType, id string) (found []string) {
	for _, s := range st.Settings {
		if s.Applied != nil && slices.Contains(s.StartOnly, daemonType) && s.concerns(daemonType, id) {
			found = append(found, s.Section+"/"+s.Name+"="+*s.Applied)
		}
	}
	slices.Sort(found)
	return found
}

// trace is what Ceph has of a setting. Either part may be nil.
type trace struct {
	stored  *string
	receipt *receipt
}

func (s setting) observe(ctx context.Context, r *client.Reader) (t trace, err error) {
	stored, found, configErr := r.Setting(ctx, s.Section, s.Name)
	if found {
		t.stored = &stored
	}
	t.receipt, err = client.Record[receipt](ctx, r, s.receiptKey())
	return t, cmp.Or(configErr, err)
}

// holds reports whether Ceph has the setting's value.
func (t trace) holds(s setting) bool {
	if t.stored == nil {
		// Ceph may take an option and list it under another name. The receipt is then all that there is to go by.
		return t.receipt != nil && s.Value != "" && *t.receipt == receipt{Value: s.Value}
	}
	if t.receipt != nil {
		return *t.receipt == receipt{s.Value, *t.stored}
	}
	// The setting dates from before there were receipts, or its receipt was lost with the monitors.
	return s.Applied != nil && *s.Applied == s.Value && s.Stored == *t.stored && !s.Overridden
}

// planSettings adds what the spec has gained, notes what Ceph has taken, and forgets what has left both.
func (st *State) planSettings(ctx context.Context, c cluster.View) error {
	wanted := wantedSettings(c.Spec.Ceph.Config)
	var next []setting
	var errs []error
	for _, s := range st.Settings {
		t, err := s.observe(ctx, c.Ceph)
		want := s.in(wanted)
		if want != nil {
			s.Value = want.Value
		}
		switch {
		case err != nil:
		case want == nil && t == trace{}:
			if err = s.noteApplied(ctx, c.Ceph, nil); err == nil && len(s.Behind) == 0 {
				continue
			}
		case want != nil && t.holds(s):
			s.Stored = *cmp.Or(t.stored, new(""))
			err = s.noteApplied(ctx, c.Ceph, &want.Value)
		}
		next, errs = append(next, s), append(errs, err)
	}
	for _, s := range wanted {
		if s.in(next) != nil {
			continue
		}
		if err := s.describe(ctx, c.Ceph); err != nil {
			errs = append(errs, err)
		} else {
			next = append(next, s)
		}
	}
	st.Settings = next
	return errors.Join(errs...)
}

var validSection = regexp.MustCompile(`^(global|(mon|mgr|osd|mds|client)(\.[-_a-zA-Z0-9]+)*)$`)

// optionHelp is the answer to `config help`.
type optionHelp struct {
	Default       json.RawMessage `json:"default"`
	DaemonDefault json.RawMessage `json:"daemon_default"`
	Services      []string        `json:"services"`
	Live          bool            `json:"can_update_at_runtime"`
}

// describe fills in Default and StartOnly from the Ceph that is running.
func (s *setting) describe(ctx context.Context, r *client.Reader) error {
	if !validSection.MatchString(s.Section) {
		return s.refusal("the sections are global, mon, mgr, osd, mds and client, or one daemon such as osd.3")
	}
	help, err := client.NewRead[optionHelp]("config help", client.Arg("key", s.Name)).Get(ctx, r)
	if client.IsMissing(err) {
		return s.refusal("Ceph has no such option. `keelson ceph CLUSTER -- config ls` lists them")
	} else if err != nil {
		return s.blame(err)
	}
	s.Default = cmp.Or(scalarText(help.DaemonDefault), scalarText(help.Default))
	if help.Live || strings.HasPrefix(s.Name, "mgr/") {
		return nil
	}
	readByAll := len(help.Services) == 0 || slices.Contains(help.Services, "common")
	for _, daemonType := range upgradeOrder {
		if readByAll || s.Section != "global" || slices.Contains(help.Services, daemonType) {
			s.StartOnly = append(s.StartOnly, daemonType)
		}
	}
	return nil
}

func scalarText(value json.RawMessage) string {
	var text string
	if json.Unmarshal(value, &text) != nil {
		return string(value)
	}
	return text
}

// blame turns Ceph's refusal of a command into an error that names the setting.
func (s setting) blame(err error) error {
	if refusal, ok := errors.AsType[*client.Refusal](err); ok {
		return s.refusal(refusal.Text)
	}
	return err
}

func (st *State) configureSettings(ctx context.Context, c cluster.Handle) error {
	wanted := wantedSettings(c.Spec.Ceph.Config)
	var errs []error
	for _, s := range st.Settings {
		t, err := s.observe(ctx, c.Ceph.Reader)
		switch want := s.in(wanted); {
		case err != nil:
		case want == nil && t != trace{}:
			remove := client.RemoveConfig(s.Section, s.Name)
			err = cmp.Or(c.Ceph.Do(ctx, remove, client.RemoveRecord(s.receiptKey())), errApplying)
		case want != nil && want.Value == s.Value && !t.holds(s):
			err = s.set(ctx, c.Ceph)
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

var errApplying = kit.Waiting(reasonApplying, "Applying spec.ceph.config")

func (s setting) set(ctx context.Context, ceph *client.Client) error {
	if err := ceph.Do(ctx, client.SetConfig(s.Section, s.Name, s.Value)); err != nil {
		return s.blame(err)
	}
	stored, _, err := ceph.Setting(ctx, s.Section, s.Name)
	if err != nil {
		return err
	}
	return cmp.Or(ceph.Do(ctx, client.SetRecord(s.receiptKey(), receipt{s.Value, stored})), errApplying)
}
