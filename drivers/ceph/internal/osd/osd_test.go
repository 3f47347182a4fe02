package osd

import (
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"

	"k8s.io/apimachinery/pkg/api/resource"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/osd/osdtest"
	"keelson.dev/keelson/drivers/ceph/launch"
	"keelson.dev/keelson/drivers/ceph/model"
)

func TestPlacement(t *testing.T) {
	const placed = `{"bucket": "n0", "parent": "r0", "rack": "r0"}`
	for name, c := range map[string]struct {
		node   driver.Node
		change func(Maps)
		owed   bool
		want   []string
	}{
		"at rest":                {node: driver.Node{Rack: "r0"}},
		"its label is taken off": {},
		"it gets a zone, without its rack": {node: driver.Node{Zone: "z"},
			want: []string{"crush move name=n0 args=[root=default,zone=z,rack=rack_z_r0]", "parent:rack_z_r0"}},
		"its zone has a host's name": {node: driver.Node{Zone: "n1", Rack: "new"}, want: []string{"zone=zone_n1,rack=new]", "parent:new"}},
		"an administrator has moved it": {node: driver.Node{Rack: "new"},
			change: func(m Maps) { m.Crush.Buckets[1].Name = "theirs" }},
		"an OSD has no class":             {change: func(m Maps) { m.Crush.Devices[0].Class = "" }, want: []string{"class=hdd"}},
		"an administrator has removed it": {change: func(m Maps) { m.Crush.Buckets[0].Items = nil }},
		"the spec gives another class": {node: driver.Node{DeviceClass: "nvme"},
			want: []string{"rm-device-class ids=[0]", "set-device-class class=nvme ids=[0]", "class:nvme"}},
		"a disk has been replaced": {owed: true, want: []string{"crush add id=0 weight=0.000000 args=[host=n0]", "class=hdd"},
			change: func(m Maps) { m.Crush.Buckets[0].Items, m.Crush.Devices[0].Class, m.OSDs.OSDs[0].UpFrom = nil, "", 0 }},
		"a disk has come from another node": {want: []string{"create-or-move id=0 weight=1.000000 args=[host=n0]"},
			change: func(m Maps) {
				m.Crush.Buckets[0].Items, m.Crush.Buckets[2].Items = nil, append(m.Crush.Buckets[2].Items, m.Crush.Buckets[0].Items...)
			}},
		"a new node's OSD has no record": {want: []string{"owed:2", "crush add", "key=host/n0"},
			change: func(m Maps) { m.Crush.Buckets = nil; clear(m.Records) }},
		"another operator has named its host": {node: driver.Node{Rack: "new"}, want: []string{"key=host/n0 val={bucket:n0-example-com,"},
			change: func(m Maps) { m.Crush.Buckets[0].Name = "n0-example-com"; clear(m.Records) }},
		"the node is new": {owed: true, want: []string{"args=[host=n0,root=default]", "key=host/n0 val={bucket:n0,parent:default}"},
			change: func(m Maps) { m.Crush.Buckets = nil; clear(m.Records) }},
	} {
		osdmap, crush := osdtest.Maps("ru ru ru")
		m := Maps{osdmap, crush, osdtest.Records("host/n0", placed, "host/n1", `{"bucket": "n1"}`)}
		if c.change != nil {
			c.change(m)
		}
		if c.node.Name = "n0"; c.owed {
			maps.Copy(m.Records, osdtest.Records("osd/u0", `{"owed": 2}`))
		}
		c.node.Devices = []v1alpha1.Device{{ID: "u0", Size: resource.MustParse("2Ti"), Formatted: true, Rotational: true}}
		ceph := scripted(t, m)
		osdtest.WantError(t, name, new(OSDs).Place(t.Context(), ceph.Ceph, c.node, v1alpha1.CephOptions{}), "")
		osdtest.WantWrites(t, name, ceph.Writes(), c.want...)
	}
}

func TestOnlyANewOSDGetsTheClassForNVMe(t *testing.T) {
	for name, c := range map[string]struct {
		path, has    string
		option, node v1alpha1.DeviceClass
		want         []string
	}{
		"without the option":   {path: "/dev/nvme0n1", want: []string{"class=ssd"}},
		"with it":              {path: "/dev/nvme0n1", option: "nvme", want: []string{"class=nvme"}},
		"another SSD":          {path: "/dev/sda", option: "nvme", want: []string{"class=ssd"}},
		"the node has a class": {path: "/dev/nvme0n1", option: "nvme", node: "fast", want: []string{"class=fast"}},
		"an existing OSD":      {path: "/dev/nvme0n1", option: "nvme", has: "ssd"},
	} {
		osdmap, crush := osdtest.Maps("u")
		crush.Devices[0].Class = c.has
		ceph := scripted(t, Maps{osdmap, crush, osdtest.Records("host/n0", `{"bucket":"n0","parent":"default","class":"`+string(c.node)+`"}`)})
		node := driver.Node{Name: "n0", DeviceClass: c.node, Devices: []v1alpha1.Device{{ID: "u0", Path: c.path, Formatted: true}}}
		osdtest.WantError(t, name, new(OSDs).Place(t.Context(), ceph.Ceph, node, v1alpha1.CephOptions{NVMeDeviceClass: c.option}), "")
		osdtest.WantWrites(t, name, ceph.Writes(), c.want...)
	}
}

func TestAHostFollowsItsClaimSet(t *testing.T) {
	osdmap, crush := osdtest.Maps("u u")
	ceph := scripted(t, Maps{osdmap, crush, osdtest.Records("host/old", `{"bucket":"n0","parent":"default","claimSet":"set0"}`,
		"host/new", `{"bucket":"n1","parent":"default","claimSet":"set1"}`, "vacancy/7", `{"node":"old"}`)})
	node := driver.Node{Name: "new", ClaimSet: "set0", Devices: []v1alpha1.Device{{ID: "u0", Formatted: true}}}
	osdtest.WantError(t, "the move", new(OSDs).Place(t.Context(), ceph.Ceph, node, v1alpha1.CephOptions{}), "")
	osdtest.WantWrites(t, "the move", ceph.Writes(), "key=vacancy/7 val={node:new", "rm key=host/old", "key=host/new val={bucket:n0,")
}

func TestAGroupsClassIsItsOwn(t *testing.T) {
	for name, c := range map[string]struct {
		spec              driver.DeviceSpec
		given, nodesClass string
		want              []string
	}{
		"at rest":                  {spec: driver.DeviceSpec{Grouped: true, Class: "nvme"}, given: "nvme"},
		"the group's class is new": {spec: driver.DeviceSpec{Grouped: true, Class: "nvme"}, want: []string{"rm-device-class", "class=nvme", "groupClass:nvme"}},
		"the node's class is new":  {spec: driver.DeviceSpec{Grouped: true}, nodesClass: "bulk", want: []string{"key=host/n0"}},
		"it has left its group":    {given: "ssd", nodesClass: "bulk", want: []string{"rm-device-class", "class=bulk", "rm key=osd/u0", "key=host/n0"}},
	} {
		osdmap, crush := osdtest.Maps("u")
		ceph := scripted(t, Maps{osdmap, crush, osdtest.Records("host/n0", `{"bucket":"n0","parent":"default"}`, "osd/u0", `{"groupClass":"`+c.given+`"}`)})
		node := driver.Node{
			Name: "n0", DeviceClass: v1alpha1.DeviceClass(c.nodesClass), Devices: []v1alpha1.Device{{ID: "u0", Formatted: true}},
			Specs: map[string]driver.DeviceSpec{"u0": c.spec},
		}
		osdtest.WantError(t, name, new(OSDs).Place(t.Context(), ceph.Ceph, node, v1alpha1.CephOptions{}), "")
		osdtest.WantWrites(t, name, ceph.Writes(), c.want...)
	}
}

func TestOnlyAClaimIsRegistered(t *testing.T) {
	for name, c := range map[string]struct {
		device  v1alpha1.Device
		vacancy string
		want    []string
	}{
		"a claim":                   {device: v1alpha1.Device{ID: "new"}, vacancy: "n1", want: []string{"osd new uuid=new", "owed:2"}},
		"the operator died halfway": {device: v1alpha1.Device{ID: "u2"}, want: []string{"key=osd/u2 val={owed:2"}},
		"one that replaces another": {device: v1alpha1.Device{ID: "new"}, vacancy: "n0", want: []string{"crush rm name=osd.1", "unset-group flags=noup who=[osd.1]", "osd new id=1 uuid=new", "owed:2"}},
		"an OSD":                    {device: v1alpha1.Device{ID: "u0"}},
		"a removed OSD":             {device: v1alpha1.Device{ID: "old", Formatted: true}},
		"a claim that has vanished": {device: v1alpha1.Device{ID: "new", Missing: true}},
		"a claim that is retired":   {device: v1alpha1.Device{ID: "retired"}},
	} {
		osdmap, crush := osdtest.Maps("uxn")
		c.device.Size = resource.MustParse("2Ti")
		ceph := scripted(t, Maps{osdmap, crush, osdtest.Records("vacancy/1", `{"node": "`+c.vacancy+`"}`)})
		ceph.Spec.Retire = []v1alpha1.Retirement{{Device: "retired", Action: v1alpha1.RetireRemove}}
		node := driver.Node{Name: "n0", Devices: []v1alpha1.Device{c.device}}
		if _, err := Daemons(t.Context(), ceph.View, node); (err != nil) != (c.want != nil) || len(ceph.Writes()) > 0 {
			t.Errorf("%s: describing it gives %v, and sends %v", name, err, ceph.Writes())
		}
		osdtest.WantError(t, name, new(OSDs).Register(t.Context(), ceph.Handle, node), "")
		osdtest.WantWrites(t, name, ceph.Writes(), c.want...)
	}
}

// A change in a revision restarts every OSD of every user who upgrades Keelson.
func TestDaemonsStayTheSame(t *testing.T) {
	osdmap, crush := osdtest.Maps("ud")
	vacancy := `{"uuid": "replaced", "upFrom": 5}`
	ceph := scripted(t, Maps{osdmap, crush, osdtest.Records("osd/u0", `{"restartBytes": 7}`, "osd/u1", `{"owed": 1}`, "vacancy/1", vacancy)})
	daemons, err := Daemons(t.Context(), ceph.View, driver.Node{Devices: []v1alpha1.Device{
		{ID: "u0", Disk: "n0.sdb", Link: "/dev/disk/by-id/x", Size: resource.MustParse("4Ti")},
		{ID: "u1", Path: "/srv", Size: resource.MustParse("10Gi")},
	}})
	if err != nil || len(daemons) != 2 {
		t.Fatalf("got %d daemons, and %v", len(daemons), err)
	}
	for i, want := range []struct {
		revision, plan string
		standing       driver.Standing
	}{
		{"60a6859f84a3d104", `timeout=10"],"osd":{"uuid":"u0","link":"/dev/disk/by-id/x"}}`, driver.Serving},
		{"51ae2cb399071373", `benchmark=true"],"osd":{"uuid":"u1","directory":true,"new":true}}`, driver.Down},
	} {
		got, plan := daemons[i], string(daemons[i].Files[launch.PlanFile])
		if got.Revision != want.revision || !strings.HasSuffix(plan, want.plan) || got.Standing != want.standing {
			t.Errorf("osd.%d has the revision %s, the standing %d and the plan %s", i, got.Revision, got.Standing, plan)
		}
	}
}

func TestAnOSDThatHasJustBeenRemovedIsNoFailure(t *testing.T) {
	for after, want := range map[string]string{"": "", "u": "auth get"} {
		// The clock stands still, so the cached map stays in use.
		synctest.Test(t, func(t *testing.T) {
			osdmap, crush := osdtest.Maps("u")
			ceph := scripted(t, Maps{OSDs: osdmap, Crush: crush})
			_, err := ceph.View.Ceph.OSDMap(t.Context())
			osdtest.WantError(t, "reading the map", err, "")
			osdmap, _ = osdtest.Maps(after)
			ceph.Answers["osd dump"], ceph.Refusals = osdtest.JSON(osdmap), map[string]syscall.Errno{"auth get": syscall.ENOENT}
			daemons, err := Daemons(t.Context(), ceph.View, driver.Node{Devices: []v1alpha1.Device{{ID: "u0", Formatted: true}}})
			osdtest.WantError(t, "with the OSDs "+after, err, want)
			if len(daemons) > 0 || len(ceph.Sent("auth get")) != 1 {
				t.Errorf("got %d daemons after %d requests for the key", len(daemons), len(ceph.Sent("auth get")))
			}
		})
	}
}

func TestAbsentAndGone(t *testing.T) {
	osdmap, crush := osdtest.Maps("uddx")
	node := driver.Node{Devices: []v1alpha1.Device{
		{ID: "u0"}, {ID: "u1", Path: "b"}, {ID: "u2", Missing: true}, {ID: "claim", Path: "d"}, {ID: "removed", Formatted: true},
	}}
	if got := Absent(osdmap, node); !slices.Equal(got, []string{"osd.1 on b", "the OSD of d"}) {
		t.Errorf("these are absent: %q", got)
	}
	ceph := scripted(t, Maps{OSDs: osdmap, Crush: crush})
	for id, want := range map[string]bool{"0": false, "1": false, "3": true, "9": true} {
		if got, err := Gone(t.Context(), ceph.View.Ceph, driver.Workload{Type: model.TypeOSD, ID: id}); got != want || err != nil {
			t.Errorf("osd.%s is gone: %v, %v", id, got, err)
		}
	}
}
