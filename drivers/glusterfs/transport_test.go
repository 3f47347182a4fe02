package glusterfs

import (
	"slices"
	"testing"

	"keelson.dev/keelson/driver/logins"
	"keelson.dev/keelson/drivers/glusterfs/glusterd"
)

func TestMigrationSteps(t *testing.T) {
	one, mounted, silent := []string{"x"}, logins.Holdouts{Mounts: []string{"x"}}, logins.Holdouts{Nodes: []string{"x"}}
	for name, c := range map[string]struct {
		migration
		want   glusterd.Transport
		secure []string
	}{
		"a member's helper is old":         {migration{oldHelpers: one, holdouts: silent}, glusterd.Plain, nil},
		"old mounts need not go first":     {migration{holdouts: mounted, plainVolumes: one}, glusterd.BridgedPlain, nil},
		"a node lacks the bridge":          {migration{transport: glusterd.BridgedPlain, behind: one, plainVolumes: one}, glusterd.BridgedPlain, nil},
		"an old mount is left":             {migration{transport: glusterd.BridgedPlain, holdouts: mounted, plainVolumes: one}, glusterd.BridgedPlain, nil},
		"an old agent may have one":        {migration{transport: glusterd.BridgedPlain, holdouts: silent}, glusterd.BridgedPlain, nil},
		"the options come before restarts": {migration{transport: glusterd.BridgedPlain, plainVolumes: one}, glusterd.BridgedPlain, one},
		"the options are set":              {migration{transport: glusterd.BridgedPlain}, glusterd.BridgedTLS, nil},
		"a node is still plain":            {migration{transport: glusterd.BridgedTLS, behind: one}, glusterd.BridgedTLS, nil},
		"a plain mount came late":          {migration{transport: glusterd.BridgedTLS, holdouts: mounted}, glusterd.BridgedTLS, nil},
		"a plain volume came late":         {migration{transport: glusterd.BridgedTLS, plainVolumes: one}, glusterd.BridgedTLS, one},
		"the bridge can go":                {migration{transport: glusterd.BridgedTLS}, glusterd.TLS, nil},
		"it never opens again":             {migration{transport: glusterd.TLS, oldHelpers: one, holdouts: mounted}, glusterd.TLS, nil},
	} {
		if got, secure := c.next(); got != c.want || !slices.Equal(secure, c.secure) {
			t.Errorf("%s: got %q and %v, want %q and %v", name, got, secure, c.want, c.secure)
		}
	}
}

func TestAnOldStateCatchesUpWithTheNodes(t *testing.T) {
	for _, c := range []struct{ stored, a, b, want glusterd.Transport }{
		{glusterd.Plain, glusterd.TLS, glusterd.TLS, glusterd.TLS},
		{glusterd.BridgedTLS, glusterd.TLS, glusterd.BridgedTLS, glusterd.BridgedTLS},
		{glusterd.TLS, glusterd.BridgedTLS, glusterd.BridgedTLS, glusterd.TLS},
	} {
		v := &view{
			state:  &state{Transport: c.stored, Members: []member{{Node: "a", Joined: true}, {Node: "b", Joined: true}, {Node: "down", Joined: true}}},
			states: map[string]*glusterd.State{"a": {Transport: c.a}, "b": {Transport: c.b}},
		}
		if v.catchUp(); v.Transport != c.want {
			t.Errorf("%+v: got %q", c, v.Transport)
		}
	}
}
