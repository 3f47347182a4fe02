package mon

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/auth"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/client/clienttest"
	"keelson.dev/keelson/drivers/ceph/internal/cluster"
	"keelson.dev/keelson/drivers/ceph/launch"
	"keelson.dev/keelson/drivers/ceph/model"
	"keelson.dev/keelson/kit"
)

// oneImage is a release with no upgrade and no settings.
type oneImage struct{}

func (oneImage) ImageFor(string) string            { return "image" }
func (oneImage) StartOnly(string, string) []string { return nil }

func handleOn(ceph *client.Client) cluster.Handle {
	keys := auth.NewCache(ceph).Keys(ceph, auth.NewState(), "fsid", nil)
	c := &driver.Cluster{Name: "main", Identity: driver.Identity{ID: "fsid"}}
	return cluster.Handle{Ceph: ceph, Keys: keys, View: cluster.View{Cluster: c, Ceph: ceph.Reader, Keys: keys.Reader, Release: oneImage{}}}
}

// recorder is a Script that keeps the records which it is given.
type recorder struct {
	clienttest.Script
}

func (r *recorder) Send(ctx context.Context, request client.Request) ([]byte, string, error) {
	var c struct{ Prefix, Key, Val string }
	if json.Unmarshal(request.JSON, &c) == nil && c.Prefix == "config-key set" {
		r.Answers["config-key dump"] = fmt.Sprintf(`{%q: %q}`, c.Key, c.Val)
	}
	return r.Script.Send(ctx, request)
}

func TestRecoveryFromTheOSDs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ceph := &recorder{clienttest.Script{Answers: map[string]string{
			"mon dump": `{"mons": [{"name": "a"}], "quorum": [0]}`,
			"osd dump": `{"osds": [{"osd": 0}, {"osd": 1, "state": ["destroyed"]}]}`,
			// An earlier recovery has left this.
			"config-key dump": `{"keelson/v1/recovery": "{\"id\":\"earlier\",\"prepared\":true,\"restored\":true}"}`,
		}}}
		h, ms := handleOn(client.New(ceph)), &Monitors{}
		survey := driver.Survey{Nodes: testNodes(3), Workloads: []driver.Workload{{Type: model.TypeOSD, ID: "0"}}}
		for i := range survey.Nodes {
			survey.Nodes[i].Devices = []v1alpha1.Device{{ID: "uuid", Disk: "disk", Formatted: true}}
		}
		st := bootstrapped(&h.Spec, survey.Nodes)
		offered, _ := st.Offer(h.Cluster, survey)
		survey.Approved = offered[0].ID
		if _, _ = st.Offer(h.Cluster, survey); st.Recovery == nil || st.Restarts != 1 {
			t.Fatalf("after the approval: %+v", st)
		}
		plan := func(want string) []driver.Task {
			t.Helper()
			time.Sleep(time.Second)
			tasks, err := st.PlanRecovery(t.Context(), h.View, survey)
			if !strings.Contains(fmt.Sprint(err), want) {
				t.Fatalf("got %v, want %s", err, want)
			}
			return tasks
		}
		configure := func(imports int) {
			t.Helper()
			// A second call stands for an operator that died before it had stored the next state.
			for range 2 {
				if err := ms.Configure(t.Context(), h, st); err != nil && !kit.IsWaiting(err) {
					t.Fatal(err)
				}
			}
			if got := len(ceph.Sent("auth import")); got != imports || len(ceph.Sent("osd down")) != imports {
				t.Fatalf("the OSDs were given keys %d times, want %d", got, imports)
			}
		}

		plan("stopping the old daemons")
		configure(0)
		survey.Workloads = nil
		tasks := plan("reading the maps on the OSDs of n0")
		survey.Results = map[string]driver.Inspection{}
		for _, task := range tasks {
			survey.Results[task.ID] = driver.Inspection{Text: "no maps", Failed: true}
		}
		plan("No OSD's maps could be read")
		survey.Results[tasks[1].ID], survey.Results[tasks[2].ID] = driver.Inspection{Text: "9"}, driver.Inspection{Text: "8"}
		plan("n1 has the newest maps")
		plan("starting a monitor on n1")
		// The old quorum still answers, and must be left alone.
		plan("starting a monitor on n1")
		configure(0)
		if daemons, err := st.Daemons(h.View, "n1", nil, noOverrides); err != nil || !bytes.Contains(daemons[0].Files[launch.PlanFile], []byte(launch.RebuiltPrefix)) {
			t.Fatalf("the new monitor does not start from the rebuilt store (%v)", err)
		}

		ceph.Answers["mon dump"] = `{"mons": [{"name": "d"}], "quorum": [0]}`
		if plan("starting the other daemons"); st.AwaitPrepared() == nil {
			t.Fatal("the OSDs may start before they have keys")
		}
		configure(1)
		if ids := string(ceph.Sent("osd down")[0].JSON); !strings.Contains(ids, `["0"]`) {
			t.Errorf("got %s", ids)
		}
		if plan("starting the other daemons"); st.AwaitPrepared() != nil {
			t.Fatal("the OSDs still may not start")
		}
		// No OSD is up yet.
		configure(1)
		plan("reading the backup")
		ceph.Answers["status"] = `{"osdmap": {"num_up_osds": 1}}`
		plan("reading the backup")
		configure(1)
		if plan("adding monitors"); st.Recovery != nil {
			t.Errorf("the recovery has not ended: %+v", st.Recovery)
		}
	})
}

func TestStaleStores(t *testing.T) {
	st, monmap := &State{Monitors: []Monitor{{Name: "b"}}}, &model.MonMap{Mons: []model.MonMapEntry{{Name: "c"}}}
	nodes := []driver.Node{{Name: "n0", State: []string{"mon-a", "mon-b", "mon-c", "mon-d.new", "rebuilt-1", "other"}}}
	if got := fmt.Sprint(st.StaleStores(monmap, nodes)); got != "map[n0:[mon-a rebuilt-1]]" {
		t.Errorf("got %s", got)
	}
}

func TestMonitorsOnThePodNetworkWaitForEveryService(t *testing.T) {
	v := handleOn(client.New(&clienttest.Script{})).View
	v.Spec.Network.Mode = v1alpha1.PodNetwork
	st, err := Bootstrap(&v.Spec, testNodes(3), []int{FirstPort})
	if err != nil {
		t.Fatal(err)
	}
	for i, service := range st.Services(&v.Spec) {
		if _, err := st.Daemons(v, "n0", nil, noOverrides); !kit.IsWaiting(err) {
			t.Errorf("with %d Services: got %v", i, err)
		}
		service.IP = fmt.Sprint("10.96.0.", i)
		st.TakeAddresses([]driver.Address{service})
	}
	daemons, err := st.Daemons(v, "n0", nil, noOverrides)
	if err != nil || daemons[0].Standing != driver.Down || !bytes.Contains(daemons[0].Files[launch.PlanFile], []byte("10.96.0.2:3301")) {
		t.Errorf("the first monitor does not know the last one's address (%v)", err)
	}
}

func noOverrides(string) []client.Option { return nil }
