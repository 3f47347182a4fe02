//go:build apiserver

package sim_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"keelson.dev/keelson/drivers/ceph/internal/cephtest"
	"keelson.dev/keelson/drivers/ceph/internal/cephx"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/crushfile"
	"keelson.dev/keelson/drivers/ceph/internal/sim"
	"keelson.dev/keelson/drivers/ceph/internal/sim/process"
	"keelson.dev/keelson/drivers/ceph/model"
)

// subject is a Ceph with the monitor a, the manager a, the metadata server a, and three OSDs on a host each.
type subject struct {
	*testing.T
	send         func(request, input []byte) (out []byte, text string, err error)
	kill, revive func(daemon string)
	// lines holds what it has answered.
	lines []string
}

// TestContract plays one script on the simulated and on a real Ceph. Their refusals must have the same error numbers,
// and their answers the same values in the fields that the driver reads. Where the script waits for a state, both
// must reach it.
func TestContract(t *testing.T) {
	var simulated []string
	synctest.Test(t, func(t *testing.T) { simulated = play(simulatedSubject(t)) })
	c := cephtest.Start(t, cephtest.Options{Release: 20, OSDs: 3, Manager: true, MetadataServer: true})
	actual := play(&subject{
		T: t, send: c.Conn.MonCommandWithInputBuffer,
		kill: func(daemon string) { c.Kill(t, daemon) }, revive: func(daemon string) { c.Revive(t, daemon) },
	})
	for i := range actual {
		if actual[i] != simulated[i] {
			t.Errorf("the answers differ\n     real: %s\nsimulated: %s", actual[i], simulated[i])
		}
	}
	t.Logf("%d answers have been compared", len(actual))
}

func simulatedSubject(t *testing.T) *subject {
	c := sim.New(sim.Options{})
	s := &subject{T: t, send: c.Command, kill: c.Stop}
	s.revive = func(daemon string) {
		d := process.Daemon{Name: daemon, Version: "20.2.4", Disk: diskOf(daemon), Size: 4 << 30, Founders: []process.Monitor{{Name: "a"}}}
		if err := c.Start(d); err != nil {
			t.Fatal(err)
		}
		time.Sleep(5 * time.Second)
	}
	s.revive("mon.a")
	s.must("mon set", "name", "auth_allowed_ciphers", "value", "aes,aes256k")
	s.must("mon set", "name", "auth_preferred_cipher", "value", "aes")
	for id := range 3 {
		name := fmt.Sprint("osd.", id)
		s.must("osd new", "uuid", diskOf(name))
		s.must("osd crush add", "id", id, "weight", 4.0/1024, "args", list("root=default", fmt.Sprint("host=node", id+1)))
		s.must("osd crush set-device-class", "class", "ssd", "ids", list(name))
		s.revive(name)
	}
	s.revive("mgr.a")
	s.revive("mds.a")
	t.Cleanup(func() {
		if unknown := c.Unknown(); len(unknown) > 0 {
			t.Errorf("these commands are not simulated: %q", unknown)
		}
	})
	return s
}

func diskOf(osd string) string { return "00000000-0000-4000-8000-00000000000" + osd[len(osd)-1:] }

func list(items ...string) []string { return items }

const sure = "yes_i_really_mean_it"

// ask takes the names and values of the arguments in turn. The name "input" stands for the data beside the command.
func (s *subject) ask(prefix string, args ...any) ([]byte, syscall.Errno) {
	request, input := map[string]any{"prefix": prefix, "format": "json"}, []byte(nil)
	for pair := range slices.Chunk(args, 2) {
		if number, isFloat := pair[1].(float64); isFloat {
			request[pair[0].(string)] = json.Number(fmt.Sprintf("%f", number))
		} else if pair[0] == "input" {
			input = pair[1].([]byte)
		} else {
			request[pair[0].(string)] = pair[1]
		}
	}
	encoded, err := json.Marshal(request)
	out, _, sendErr := s.send(encoded, input)
	if err = errors.Join(err, sendErr); err != nil && client.Errno(err) == 0 {
		s.Fatal(err)
	}
	return out, client.Errno(err)
}

func (s *subject) must(prefix string, args ...any) []byte {
	s.Helper()
	out, errno := s.ask(prefix, args...)
	if errno != 0 {
		s.Fatalf("%s %v: %v", prefix, args, errno)
	}
	return out
}

func (s *subject) note(what string, value any) {
	encoded, err := json.Marshal(value)
	if err != nil {
		s.Fatal(err)
	}
	s.lines = append(s.lines, fmt.Sprintf("%s: %s", what, encoded))
}

// do notes a command's error number.
func (s *subject) do(prefix string, args ...any) []byte {
	out, errno := s.ask(prefix, args...)
	if i := slices.Index(args, "input"); i >= 0 {
		args = slices.Delete(args, i, i+2)
	}
	s.note(fmt.Sprint(prefix, " ", args), errno.Error())
	return out
}

func decode[T any](s *subject, out []byte) *T {
	s.Helper()
	value, err := client.Decode[T](out, nil)
	if err != nil {
		s.Fatalf("%v in %s", err, out)
	}
	return &value
}

func read[T any](s *subject, prefix string, args ...any) *T {
	s.Helper()
	return decode[T](s, s.must(prefix, args...))
}

// show notes a command's error number and the fields of its answer that T has.
func show[T any](s *subject, prefix string, args ...any) {
	s.Helper()
	if out := s.do(prefix, args...); len(out) > 0 {
		s.note(prefix+" answers", decode[T](s, out))
	} else {
		s.note(prefix+" answers", nil)
	}
}

// await notes what look finds as soon as that is what is wanted, or at last.
func (s *subject) await(what, want string, look func() string) {
	found := look()
	for start := time.Now(); found != want && time.Since(start) < 3*time.Minute; found = look() {
		time.Sleep(300 * time.Millisecond)
	}
	if s.note(what, found); found != want {
		s.Errorf("%s: found %q, want %q", what, found, want)
	}
}

func play(s *subject) []string {
	for _, part := range []func(*subject){
		playMonitors, playSettings, playKeys, playCrush, playNewOSDs, playPools, playFilesystems, playOutages, playRemoval, playManagers,
	} {
		part(s)
	}
	return s.lines
}

func playMonitors(s *subject) {
	m := read[model.MonMap](s, "mon dump")
	s.note("the monitor map", []any{len(m.Mons), m.Mons[0].Name, m.Quorum, m.AllowedCiphers, m.PreferredCipher})
	s.do("mon rm", "name", "a")
	s.do("mon rm", "name", "z")
	s.do("mon set", "name", "auth_preferred_cipher", "value", "rot13")
	s.await("the daemons that have a version", "mds mgr mon osd overall", func() string {
		return strings.Join(slices.Sorted(maps.Keys(*read[map[string]any](s, "versions"))), " ")
	})
	s.do("osd require-osd-release", "release", "tentacle")
	s.do("osd require-osd-release", "release", "squid")
	s.do("health mute", "code", "MON_DISK_LOW")
	s.do("health mute", "code", "MON_DISK_LOW", "sticky", true)
	s.note("the mutes", read[model.Status](s, "status").Health.Mutes)
	s.do("health unmute", "code", "MON_DISK_LOW")
	s.do("health unmute", "code", "MON_DISK_LOW")
}

func playSettings(s *subject) {
	type help struct {
		Default  any
		Services []string
		Live     bool `json:"can_update_at_runtime"`
	}
	for _, option := range list("osd_max_backfills", "osd_op_num_shards", "mon_allow_pool_delete", "no_such_option") {
		show[help](s, "config help", "key", option)
	}
	s.do("config set", "who", "osd", "name", "osd_max_backfills", "value", "2")
	s.do("config set", "who", "osd", "name", "osd_max_backfills", "value", "many")
	s.do("config set", "who", "osd", "name", "no_such_option", "value", "1")
	s.do("config set", "who", "mgr", "name", "mgr/prometheus/server_port", "value", "9284", "force", true)
	type entry struct{ Section, Name, Value, Mask string }
	for _, name := range list("osd_max_backfills", "mgr/prometheus/server_port") {
		s.note(name, model.Find(*read[[]entry](s, "config dump"), func(e *entry) bool { return e.Name == name }))
	}
	s.do("config rm", "who", "osd", "name", "osd_max_backfills")
	s.do("config rm", "who", "osd", "name", "osd_max_backfills")
	s.do("config-key set", "key", "keelson/v1/a", "val", `{"b":1}`)
	s.do("config-key set", "key", "other", "val", "c")
	s.do("config-key set", "key", "keelson/v1/large", "val", strings.Repeat("x", 65<<10))
	s.lines[len(s.lines)-1] = "a large record: " + s.lines[len(s.lines)-1][65<<10:]
	show[model.Records](s, "config-key dump", "key", "keelson/v1/")
	s.do("config-key rm", "key", "keelson/v1/a")
	s.do("config-key rm", "key", "keelson/v1/a")
	s.do("config-key get", "key", "keelson/v1/a")
}

func playKeys(s *subject) {
	const entity = "client.test"
	get := func() cephx.Entry { return (*read[[]cephx.Entry](s, "auth get", "entity", entity))[0] }
	s.do("auth get", "entity", entity)
	s.do("auth caps", "entity", entity, "caps", list("mon", "allow r"))
	show[[]struct{ Entity, Caps any }](s, "auth get-or-create", "entity", entity, "caps", list("mon", "allow r"))
	first := get()
	s.do("auth get-or-create", "entity", entity, "caps", list("mon", "allow r"))
	s.do("auth get-or-create", "entity", entity, "caps", list("mon", "allow rw"))
	s.do("auth caps", "entity", entity, "caps", list("mon", "allow rw", "osd", "allow r"))
	s.note("the key keeps its secret", []any{get().Key == first.Key, cephx.TypeOf(first.Key), get().Caps})
	s.do("auth get-or-create-pending", "entity", entity)
	pending := get()
	s.do("auth commit-pending", "entity", entity)
	s.note("the pending key takes over", []any{pending.Key == first.Key, get().Key == pending.Pending, get().Pending})
	imported := cephx.Entry{Entity: entity, Key: cephx.NewKey(cephx.AES)}
	s.do("auth import", "input", cephx.Keyring(imported))
	imported.Caps.Mon = "profile rbd"
	s.do("auth import", "input", cephx.Keyring(imported))
	s.note("the imported key takes over", get() == imported)
	all := read[struct {
		Entries []cephx.Entry `json:"auth_dump"`
	}](s, "auth ls").Entries
	s.note("auth ls has it, and a key for installers", []bool{slices.Contains(all, imported),
		slices.ContainsFunc(all, func(e cephx.Entry) bool { return e.Entity == "client.bootstrap-osd" })})
	s.do("auth rm", "entity", entity)
	s.do("auth rm", "entity", entity)
	s.do("auth get-or-create", "entity", entity, "caps", list("mon", "allow r"), "key_type", "aes256k")
	s.note("the type that was asked for", cephx.TypeOf(get().Key))
}

// noteOSD notes what the maps say of an OSD.
func (s *subject) noteOSD(id int) {
	osdmap, crush := read[model.OSDMap](s, "osd dump"), read[model.CrushMap](s, "osd crush dump")
	what := fmt.Sprint("osd.", id)
	o := osdmap.ByID(id)
	if o == nil {
		s.note(what, "is absent")
		return
	}
	s.note(what, map[string]any{
		"up": o.Up, "in": o.In, "has been up": o.UpFrom > 0, "state": o.State, "has a disk": strings.Trim(o.UUID, "0-") != "",
		"class": crush.Class(id), "host": crush.Parent(id), "rack": crush.Enclosing(id, "rack"), "weight": fmt.Sprintf("%.3f", crush.Weight(id)),
	})
}

func playCrush(s *subject) {
	s.noteOSD(0)
	s.do("osd crush move", "name", "node1", "args", list("root=default", "rack=r1"))
	s.do("osd crush move", "name", "nowhere", "args", list("root=default"))
	s.do("osd crush reweight", "name", "osd.0", "weight", 0.5)
	s.do("osd crush reweight", "name", "osd.9", "weight", 0.5)
	s.do("osd crush add", "id", 9, "weight", 0.0, "args", list("host=node1"))
	s.do("osd crush add", "id", 0, "weight", 0.0, "args", list("host=node1"))
	s.do("osd crush set-device-class", "class", "hdd", "ids", list("0"))
	s.noteOSD(0)
	s.do("osd crush rm-device-class", "ids", list("0"))
	s.do("osd crush create-or-move", "id", 0, "weight", 2.0, "args", list("host=node2"))
	s.noteOSD(0)
	s.do("osd crush set-device-class", "class", "ssd", "ids", list("0"))
	s.do("osd crush create-or-move", "id", 0, "weight", 2.0, "args", list("host=node1"))
	s.do("osd crush reweight", "name", "osd.0", "weight", 4.0/1024)
	s.do("osd crush rm", "name", "r1")
	s.do("osd crush move", "name", "node1", "args", list("root=default"))
	s.do("osd crush rm", "name", "r1")
	s.do("osd crush rm", "name", "r1")
	s.do("osd crush rule create-replicated", "name", "ssds", "root", "default", "type", "host", "class", "ssd")
	s.do("osd crush rule create-replicated", "name", "ssds", "root", "default", "type", "host", "class", "ssd")
	s.do("osd crush rule create-replicated", "name", "disks", "root", "default", "type", "osd")
	s.do("osd crush rule create-replicated", "name", "tapes", "root", "default", "type", "host", "class", "tape")
	s.do("osd crush rule create-replicated", "name", "lost", "root", "nowhere", "type", "host")
	s.do("osd erasure-code-profile set", "name", "coded", "profile", list("k=2", "m=1", "crush-failure-domain=host"))
	s.do("osd erasure-code-profile set", "name", "coded", "profile", list("k=3", "m=1", "crush-failure-domain=host"))
	s.do("osd crush rule create-erasure", "name", "coded", "profile", "coded")

	version := read[model.OSDMap](s, "osd dump").CrushVersion
	raised, err := crushfile.RaiseTries(s.must("osd getcrushmap"), 150)
	if err != nil {
		s.Fatal(err)
	}
	for _, prior := range []int{version - 2, version} {
		_, errno := s.ask("osd setcrushmap", "input", raised, "prior_version", prior)
		s.note(fmt.Sprint("osd setcrushmap, behind by ", version-prior), errno.Error())
	}
	m := read[model.CrushMap](s, "osd crush dump")
	s.note("the rules and the tries", []any{m.Rules, m.Tunables, m.Domains("ssd")})

	s.do("osd set-group", "flags", "noout", "who", list("node2", "nowhere"))
	s.do("osd set-group", "flags", "noway", "who", list("node2"))
	s.do("osd set-full-ratio", "ratio", 0.96)
	s.do("osd set-nearfull-ratio", "ratio", 1)
	s.do("osd blocklist", "blocklistop", "add", "addr", "192.0.2.1:0/7", "expire", 3600.0)
	osdmap := read[model.OSDMap](s, "osd dump")
	s.note("the OSD map", []any{osdmap.BucketFlags, osdmap.Flags, model.PercentOf(osdmap.FullRatio), osdmap.Release})
	s.note("the blocklist has it", read[struct{ Blocklist map[string]string }](s, "osd dump").Blocklist["192.0.2.1:0/7"] != "")
	s.awaitChecks("OSD_FLAGS")
	s.do("osd blocklist", "blocklistop", "rm", "addr", "192.0.2.1:0/7")
	s.do("osd blocklist", "blocklistop", "rm", "addr", "192.0.2.1:0/7")
	s.do("osd unset-group", "flags", "noout", "who", list("node2"))
}

// playNewOSDs registers, replaces and removes an OSD that never runs.
func playNewOSDs(s *subject) {
	secret := func() []byte {
		return fmt.Appendf(nil, `{"cephx_secret":%q,"crush_device_class":"hdd"}`, cephx.NewKey(cephx.AES))
	}
	first := secret()
	show[map[string]int](s, "osd new", "uuid", diskOf("7"), "input", first)
	s.do("osd new", "uuid", diskOf("7"), "input", first)
	s.do("osd new", "uuid", diskOf("7"), "input", secret())
	s.do("osd new", "uuid", diskOf("8"), "id", 3, "input", secret())
	s.do("osd crush add", "id", 3, "weight", 0.0, "args", list("host=node1"))
	s.noteOSD(3)
	s.do("osd set-group", "flags", "noup", "who", list("osd.3"))
	s.do("osd out", "ids", list("3", "9"))
	s.do("osd destroy-actual", "id", 3)
	s.do("osd destroy-actual", "id", 3, sure, true)
	s.do("osd destroy-actual", "id", 3, sure, true)
	s.do("auth get", "entity", "osd.3")
	s.noteOSD(3)
	s.awaitChecks("OSD_FLAGS")
	s.do("osd unset-group", "flags", "noup", "who", list("osd.3"))
	s.do("osd crush rm", "name", "osd.3")
	s.do("osd new", "uuid", diskOf("8"), "id", 3, "input", secret())
	s.noteOSD(3)
	s.do("osd purge-actual", "id", 3, sure, true)
	s.do("osd purge-actual", "id", 3, sure, true)
	s.do("osd purge-actual", "id", 0, sure, true)
	s.noteOSD(3)
}

func (s *subject) notePool(name string) {
	pool := *read[model.OSDMap](s, "osd dump").Pool(name)
	// The real manager has made a pool of its own at some point. The fixture turns the autoscaler off.
	pool.ID, pool.Autoscale = 0, ""
	s.note("the pool "+name, pool)
}

// awaitGroups waits until all placement groups of a pool have a state, apart from being stale if they are inactive.
func (s *subject) awaitGroups(pool, want string) {
	s.await("the placement groups of "+pool, want, func() string {
		osdmap, states := read[model.OSDMap](s, "osd dump"), map[string]bool{}
		for _, pg := range read[model.PGStates](s, "pg dump", "dumpcontents", list("pgs_brief")).PGs {
			if p := osdmap.PoolOfGroup(pg.ID); p != nil && p.Name == pool {
				// Ceph calls a placement group degraded only if it has objects, which those of the real one lack.
				states[strings.Replace(pg.State, "+degraded", "", 1)] = true
			}
		}
		return strings.Join(slices.Sorted(maps.Keys(states)), " ")
	})
}

// awaitChecks heeds only the checks that the script brings about.
func (s *subject) awaitChecks(want string) {
	s.await("the health checks", want, func() string {
		failing := read[struct{ Checks map[string]any }](s, "health", "detail", "detail").Checks
		heeded := list("MGR_DOWN", "OSD_DOWN", "OSD_FLAGS", "OSD_HOST_DOWN")
		return strings.Join(slices.DeleteFunc(heeded, func(code string) bool { return failing[code] == nil }), " ")
	})
}

func (s *subject) createPool(name string, size int) {
	s.do("osd pool create", "pool", name, "pool_type", "replicated", "rule", "ssds", "size", size, "pg_num", 2, "pgp_num", 2, "pg_num_min", 2)
}

func (s *subject) set(pool, name, value string) {
	s.do("osd pool set", "pool", pool, "var", name, "val", value)
}

func (s *subject) deletePool(name string) {
	s.do("osd pool delete", "pool", name, "pool2", name, "yes_i_really_really_mean_it", true)
}

func playPools(s *subject) {
	s.createPool(".hidden", 3)
	s.do("osd pool create", "pool", "lost", "pool_type", "replicated", "rule", "nowhere", "pg_num", 2, "pgp_num", 2)
	s.do("osd pool create", "pool", "huge", "pool_type", "replicated", "rule", "ssds", "size", 3, "pg_num", 4096, "pgp_num", 4096)
	s.createPool("fast", 3)
	s.createPool("fast", 3)
	s.awaitGroups("fast", "active+clean")
	s.do("osd pool application set", "pool", "fast", "app", "rbd", "key", "owner", "value", "me")
	s.do("osd pool application enable", "pool", "fast", "app", "rbd")
	s.do("osd pool application enable", "pool", "fast", "app", "rgw")
	s.do("osd pool application set", "pool", "fast", "app", "rbd", "key", "owner", "value", "me")
	s.do("osd pool application set", "pool", "fast", "app", "rbd", "key", "long", "value", strings.Repeat("x", 129))
	s.do("osd pool application rm", "pool", "fast", "app", "rbd", "key", "absent")
	show[any](s, "osd pool application get", "pool", "fast")
	s.set("absent", "size", "2")
	s.set("fast", "size", "1")
	s.set("fast", "min_size", "4")
	s.set("fast", "crush_rule", "nowhere")
	s.set("fast", "pg_num_min", "8")
	s.set("fast", "allow_ec_overwrites", "true")
	s.set("fast", "compression_mode", "aggressive")
	s.set("fast", "compression_algorithm", "zstd")
	s.do("osd pool set-quota", "pool", "fast", "field", "max_bytes", "val", "1073741824")
	s.notePool("fast")

	s.do("osd pool create", "pool", "coded", "pool_type", "erasure", "rule", "coded", "erasure_code_profile", "coded", "pg_num", 2, "pgp_num", 2)
	s.awaitGroups("coded", "active+clean")
	s.set("coded", "size", "2")
	s.set("coded", "allow_ec_overwrites", "true")
	s.notePool("coded")
	s.deletePool("coded")
	s.do("config set", "who", "mon", "name", "mon_allow_pool_delete", "value", "true")
	s.do("osd pool delete", "pool", "coded")
	s.await("the pool is deleted once the monitor has the setting", "0", func() string {
		_, errno := s.ask("osd pool delete", "pool", "coded", "pool2", "coded", "yes_i_really_really_mean_it", true)
		return fmt.Sprint(int(errno))
	})
	s.deletePool("coded")
}

func playFilesystems(s *subject) {
	s.createPool("meta", 3)
	s.createPool("data", 3)
	s.do("fs new", "fs_name", "files", "metadata", "meta", "data", "absent")
	s.do("fs new", "fs_name", "files", "metadata", "meta", "data", "data")
	s.do("fs new", "fs_name", "files", "metadata", "meta", "data", "data")
	s.do("fs new", "fs_name", "other", "metadata", "meta", "data", "data")
	s.do("fs set", "fs_name", "files", "var", "refuse_standby_for_another_fs", "val", "true")
	s.do("fs set", "fs_name", "files", "var", "allow_standby_replay", "val", "true")
	s.do("fs set", "fs_name", "absent", "var", "joinable", "val", "true")
	s.await("the metadata server", "a up:active", func() (found string) {
		for _, server := range read[model.FSMap](s, "fs dump").Filesystems[0].Map.Servers {
			found += server.Name + " " + server.State
		}
		return found
	})
	s.note("the filesystem's flags", read[model.FSMap](s, "fs dump").Filesystems[0].Map.Flags)
	show[any](s, "osd pool application get", "pool", "data")
	show[any](s, "fs volume ls")
	where := []any{"vol_name", "files", "group_name", "keelson", "sub_name", "one"}
	s.do("fs subvolume info", where...)
	s.do("fs subvolumegroup create", where[:4]...)
	s.do("fs subvolume create", append(where, "size", 1<<20)...)
	show[struct {
		State string
		Quota any `json:"bytes_quota"`
	}](s, "fs subvolume info", where...)
	show[any](s, "fs subvolume ls", where[:4]...)
	s.do("fs subvolume rm", where...)
	s.do("fs subvolume rm", where...)
	s.deletePool("data")
	s.do("fs rm", "fs_name", "files", sure, true)
	s.do("fs fail", "fs_name", "files", sure, true)
	s.do("fs rm", "fs_name", "files")
	s.do("fs rm", "fs_name", "files", sure, true)
	s.do("fs rm", "fs_name", "files", sure, true)
	s.deletePool("data")
	s.deletePool("meta")
}

// leaveOnlyFast waits for a manager that has forgotten the other pools, so that its counts can be compared.
func (s *subject) leaveOnlyFast() {
	s.await("the placement groups that are left", "2", func() string {
		s.must("osd pool delete", "pool", ".mgr", "pool2", ".mgr", "yes_i_really_really_mean_it", true)
		return fmt.Sprint(len(read[model.PGStates](s, "pg dump", "dumpcontents", list("pgs_brief")).PGs))
	})
}

// okToStop compares the answer with the rule that the simulation follows, since the two place their copies differently.
func (s *subject) okToStop(ids ...int) {
	var report struct {
		AlreadyInactive []string `json:"bad_already_inactive"`
		BecomeInactive  []string `json:"bad_become_inactive"`
	}
	var inactive, inactiveThen []string
	asked := func(id int) bool { return slices.Contains(ids, id) }
	for _, pg := range read[model.PGStates](s, "pg dump", "dumpcontents", list("pgs_brief")).PGs {
		if !asked(pg.Acting[len(pg.Acting)-1]) {
			continue
		}
		if !strings.HasPrefix(pg.State, "active") {
			inactive = append(inactive, pg.ID)
		}
		if len(slices.DeleteFunc(pg.Acting, asked)) < 2 {
			inactiveThen = append(inactiveThen, pg.ID)
		}
	}
	out, errno := s.ask("osd ok-to-stop", "ids", strings.Fields(strings.Trim(fmt.Sprint(ids), "[]")))
	if err := json.Unmarshal(out, &report); err != nil {
		s.Fatal(err)
	}
	same := func(a, b []string) bool {
		return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
	}
	if !same(report.AlreadyInactive, inactive) || !same(report.BecomeInactive, inactiveThen) {
		s.Errorf("ok-to-stop %v answers %s; want %v inactive, and %v inactive then", ids, out, inactive, inactiveThen)
	}
	if refused := len(inactive)+len(inactiveThen) > 0; refused != (errno == syscall.EBUSY) || (!refused && errno != 0) {
		s.Errorf("ok-to-stop %v ends with %v", ids, errno)
	}
}

func playOutages(s *subject) {
	s.leaveOnlyFast()
	s.okToStop(0)
	s.okToStop(0, 1)
	s.okToStop(0, 2)
	s.kill("osd.2")
	s.awaitGroups("fast", "active+undersized")
	s.awaitChecks("OSD_DOWN OSD_HOST_DOWN")
	s.noteOSD(2)
	// The OSD map has a field for when an OSD went down, but after a crash only the map of that epoch tells.
	down := read[struct {
		OSDs []struct {
			At int `json:"down_at"`
		}
		Stamps []struct {
			At string `json:"down_stamp"`
		} `json:"osd_xinfo"`
	}](s, "osd dump")
	then, err := time.Parse("2006-01-02T15:04:05.999999-0700", read[struct{ Modified string }](s, "osd dump", "epoch", down.OSDs[2].At).Modified)
	s.note("when it went down", []any{down.Stamps[2].At, err, time.Since(then) < 10*time.Minute})
	s.do("osd dump", "epoch", 100000)
	s.okToStop(0)
	s.okToStop(1)
	s.okToStop(2)
	show[map[string][]int](s, "osd safe-to-destroy", "ids", list("2"))
	s.kill("osd.1")
	s.awaitGroups("fast", "undersized+peered")
	s.okToStop(0)

	// The copy that was there last goes, and one that is behind returns. No peer is left to report the loss.
	s.kill("osd.0")
	s.do("osd down", "ids", list("0"))
	s.revive("osd.2")
	s.awaitGroups("fast", "down")
	s.revive("osd.0")
	s.revive("osd.1")
	s.awaitGroups("fast", "active+clean")
	s.awaitChecks("")
	status := read[model.Status](s, "status")
	s.note("the status", []any{status.Quorum, status.OSDs, status.Managers})
}

// playRemoval moves the copies off an OSD, as a retirement does.
func playRemoval(s *subject) {
	show[map[string][]int](s, "osd safe-to-destroy", "ids", list("2"))
	s.do("osd crush reweight", "name", "osd.2", "weight", 0.0)
	s.awaitGroups("fast", "active+clean+remapped")
	osdmap, serving := read[model.OSDMap](s, "osd dump"), map[string]int{}
	for _, pg := range osdmap.Remapped {
		if osdmap.PoolOfGroup(pg.ID).Name == "fast" {
			serving[fmt.Sprint(slices.Sorted(slices.Values(pg.Acting)))]++
		}
	}
	s.note("the OSDs that serve the remapped placement groups", serving)
	show[map[string][]int](s, "osd safe-to-destroy", "ids", list("2"))
	s.set("fast", "size", "2")
	s.awaitGroups("fast", "active+clean")
	s.notePool("fast")
	s.await("the OSDs that are safe to destroy", "[2]", func() string {
		return fmt.Sprint((*read[map[string][]int](s, "osd safe-to-destroy", "ids", list("1", "2")))["safe_to_destroy"])
	})
	s.do("osd set-group", "flags", "noup", "who", list("osd.2"))
	s.do("osd down", "ids", list("2"))
	s.do("osd out", "ids", list("2"))
	time.Sleep(3 * time.Second)
	s.noteOSD(2)
	s.do("osd unset-group", "flags", "noup", "who", list("osd.2"))
	s.do("osd in", "ids", list("2"))
	s.await("osd.2 is up again", "1", func() string { return fmt.Sprint(read[model.OSDMap](s, "osd dump").ByID(2).Up) })
	s.noteOSD(2)
}

func playManagers(s *subject) {
	show[model.MgrStat](s, "mgr stat")
	s.do("mgr module enable", "module", "absent")
	s.kill("mgr.a")
	s.do("mgr fail", "who", "z")
	s.do("mgr fail", "who", "a")
	show[model.MgrStat](s, "mgr stat")
	s.note("the monitors repeat the last report", read[model.Status](s, "status").PGs.States)
}
