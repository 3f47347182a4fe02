package launch

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/drivers/ceph/launch/zones"
)

// fakeAdmin keeps what it is given in files beside itself, and notes each command.
const fakeAdmin = `#!/bin/sh
cd "$(dirname "$0")"; echo "$1 $2" >>commands
case "$1 $2" in
"realm create") echo '{"id":"r","current_period":"p"}' | tee realm; echo '{}' >period ;;
"period update") echo "{\"period_map\":{\"zonegroups\":[$(cat zonegroup)]}}" >period ;;
*" set") tee "$1" ;;
*" get") cat "$1" 2>/dev/null || exit 2 ;;
esac`

// withFakeAdmin returns a function that reads one of its files.
func withFakeAdmin(t *testing.T) func(name string) string {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "radosgw-admin"), []byte(fakeAdmin), 0o755); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	return func(name string) string {
		text, _ := os.ReadFile(filepath.Join(dir, name)) // One that is missing holds nothing.
		return string(text)
	}
}

func TestARealmIsCommittedOnlyWhenTheOtherZoneChanges(t *testing.T) {
	read := withFakeAdmin(t)
	l := &launcher{Settings: &Settings{Gateway: &Gateway{MetaPool: "meta", DataPool: "data", Replicated: true}}}
	for i, other := range []string{"first", "first", "second"} {
		l.Gateway.Realm = &zones.Realm{Own: "own", Other: other}
		if args, err := l.prepareZone(); err != nil || !slices.Contains(args, "--rgw-run-sync-thread=true") {
			t.Fatalf("the arguments are %v: %v", args, err)
		}
		if commits := strings.Count(read("commands"), "period update"); commits != 1+i/2 {
			t.Errorf("after start %d, there have been %d commits", i+1, commits)
		}
	}
	if group := read("zonegroup"); !strings.Contains(group, `"master_zone":"own"`) || strings.Count(group, `"log_data":true`) != 2 {
		t.Errorf("the zone group is %s", group)
	}
	if args, err := l.zoneArgs(); err != nil || !slices.Contains(args, "--rgw-zone-root-pool=meta:realm-v1") {
		t.Errorf("the realm is not kept apart from the plain zone: %v, %v", args, err)
	}
}

func TestATierOutlastsItsEntry(t *testing.T) {
	withFakeAdmin(t)
	l := &launcher{Settings: &Settings{Gateway: &Gateway{MetaPool: "meta", DataPool: "data"}}}
	if args, err := l.prepareZone(); err != nil || len(args) > 0 {
		t.Fatalf("without a tier, the arguments are %v: %v", args, err)
	}
	set := exec.Command("radosgw-admin", "zonegroup", "set")
	set.Stdin = strings.NewReader(`{"placement_targets":[{"name":"default-placement","tier_targets":[{"key":"TIER_COLD"}]}]}`)
	if err := set.Run(); err != nil {
		t.Fatal(err)
	}
	if args, err := l.prepareZone(); err != nil || len(args) != 1 {
		t.Errorf("with a tier that has left the spec, the arguments are %v: %v", args, err)
	}
}
