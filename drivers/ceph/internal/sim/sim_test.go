package sim_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"keelson.dev/keelson/drivers/ceph/internal/sim"
	"keelson.dev/keelson/drivers/ceph/internal/sim/managers"
	"keelson.dev/keelson/drivers/ceph/internal/sim/monitors"
	"keelson.dev/keelson/drivers/ceph/internal/sim/process"
)

// These tests cover the rules that take minutes or several monitors, which the contract test's small Ceph cannot show.

type cluster struct {
	*sim.Cluster
	t *testing.T
}

// withCluster runs a test on three monitors, a manager, four hosts with an OSD each, and a pool with three copies.
func withCluster(t *testing.T, test func(cluster)) {
	synctest.Test(t, func(t *testing.T) {
		c := cluster{sim.New(sim.Options{}), t}
		c.start("mon.a", "mon.b", "mon.c")
		for id := range 4 {
			c.must(`"osd new","uuid":"osd.%d"`, id)
			c.must(`"osd crush add","id":%d,"weight":1.0,"args":["host=node%[1]d","root=default"]`, id)
		}
		c.start("mgr.a", "osd.0", "osd.1", "osd.2", "osd.3")
		c.must(`"osd pool create","pool":"fast","pg_num":32`)
		time.Sleep(time.Minute)
		test(c)
	})
}

func (c cluster) start(daemons ...string) {
	c.t.Helper()
	for _, name := range daemons {
		d := process.Daemon{Name: name, Version: "18.2.7", Disk: name, Size: 1 << 30, Founders: []process.Monitor{{Name: "a"}, {Name: "b"}, {Name: "c"}}}
		if err := c.Start(d); err != nil {
			c.t.Fatal(err)
		}
	}
	time.Sleep(5 * time.Second)
}

// send takes the JSON that follows "prefix":.
func (c cluster) send(format string, args ...any) (string, error) {
	out, _, err := c.Command(fmt.Appendf(nil, `{"prefix":`+format+"}", args...), nil)
	return string(out), err
}

func (c cluster) must(format string, args ...any) string {
	c.t.Helper()
	out, err := c.send(format, args...)
	if err != nil {
		c.t.Fatal(err)
	}
	return out
}

// after waits, and then wants a text in the answer to a command.
func (c cluster) after(wait time.Duration, prefix, want string) {
	c.t.Helper()
	time.Sleep(wait)
	if out := c.must("%q", prefix); !strings.Contains(out, want) {
		c.t.Errorf("%s lacks %s: %s", prefix, want, out)
	}
}

func TestQuorum(t *testing.T) {
	withCluster(t, func(c cluster) {
		c.Kill("mon.c")
		c.after(monitors.Lease-time.Second, "mon dump", `"quorum":[0,1,2]`)
		c.after(time.Second, "mon dump", `"quorum":[0,1]`)
		c.Kill("mon.b")
		if _, err := c.send(`"status"`); !errors.Is(err, monitors.ErrNoQuorum) {
			c.t.Errorf("one of three monitors answers with %v", err)
		}
		c.start("mon.c", "mon.d")
		c.after(0, "mon dump", `"quorum":[0,2,3]`)
		c.must(`"mon rm","name":"b"`)
		if err := c.Start(process.Daemon{Name: "mon.b"}); err == nil {
			c.t.Error("a monitor that was removed has started again")
		}
	})
}

func TestASilentOSDIsMarkedDownAndOutAndItsCopiesAreMadeAnew(t *testing.T) {
	withCluster(t, func(c cluster) {
		c.Kill("osd.0")
		c.after(sim.HeartbeatGrace-time.Second, "osd stat", `"num_up_osds":4`)
		c.after(time.Second, "osd stat", `"num_up_osds":3`)
		c.after(0, "status", "stale+active+clean")
		c.after(sim.DownOutInterval-time.Second, "status", "active+undersized+degraded")
		c.after(time.Second, "osd stat", `"num_in_osds":3`)
		c.after(10*time.Second, "status", "backfilling")
		c.after(time.Minute, "status", `[{"count":32,"state_name":"active+clean"}]`)
		c.start("osd.0")
		c.after(0, "osd stat", `"num_in_osds":4`)
	})
}

func TestNoOutKeepsAnOSDIn(t *testing.T) {
	withCluster(t, func(c cluster) {
		c.must(`"osd set-group","flags":"noout","who":["node0"]`)
		c.Stop("osd.0")
		c.after(time.Hour, "osd stat", `"num_in_osds":4`)
		c.must(`"osd unset-group","flags":"noout","who":["node0"]`)
		c.after(0, "osd stat", `"num_in_osds":3`)
	})
}

func TestACopyThatIsBehindDoesNotSaveTheData(t *testing.T) {
	withCluster(t, func(c cluster) {
		c.Stop("osd.0")
		time.Sleep(time.Minute)
		c.Erase("osd.1")
		if slices.ContainsFunc(c.Truth().Groups, sim.Group.Lost) {
			c.t.Error("data is lost with a current copy left")
		}
		c.Erase("osd.2")
		c.start("osd.0")
		if !slices.ContainsFunc(c.Truth().Groups, sim.Group.Lost) {
			c.t.Error("no data is lost with both current copies erased")
		}
		c.after(time.Minute, "status", "incomplete")
	})
}

func TestAStandbyManagerTakesOver(t *testing.T) {
	withCluster(t, func(c cluster) {
		c.start("mgr.b")
		c.Kill("mgr.a")
		if _, err := c.send(`"osd df"`); err == nil {
			c.t.Error("a manager that has ended answers")
		}
		c.after(managers.BeaconGrace-time.Second, "mgr stat", `"active_name":"a"`)
		c.after(3*time.Second, "pg dump", `"pg_ready":false`)
		c.after(managers.ReportDelay, "pg dump", `"pg_ready":true`)
	})
}

func TestAPoolFillsUp(t *testing.T) {
	withCluster(t, func(c cluster) {
		c.must(`"osd pool set-quota","pool":"fast","field":"max_bytes","val":"1000"`)
		c.Fill("fast", 1000)
		c.after(0, "osd dump", "full,full_quota")
		c.Fill("fast", 2<<30)
		c.after(0, "health", "OSD_FULL")
	})
}

func TestACommandThatIsNotSimulatedIsNamed(t *testing.T) {
	withCluster(t, func(c cluster) {
		if _, err := c.send(`"osd frobnicate"`); err == nil || !slices.Equal(c.Unknown(), []string{"osd frobnicate"}) {
			c.t.Errorf("it ends with %v, and %q are unknown", err, c.Unknown())
		}
	})
}
