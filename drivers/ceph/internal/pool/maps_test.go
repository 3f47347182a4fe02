package pool

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/model"
)

func decoded[T any](t *testing.T, text string) *T {
	t.Helper()
	value, err := client.Decode[T]([]byte(text), nil)
	if err != nil {
		t.Fatal(err)
	}
	return &value
}

// wantError takes an empty text to mean no error.
func wantError(t *testing.T, what string, err error, text string) {
	t.Helper()
	if (text == "") != (err == nil) || (err != nil && !strings.Contains(err.Error(), text)) {
		t.Errorf("%s: got %v, want %q", what, err, text)
	}
}

// threeHosts has OSDs 0 and 3 on h0, 1 on h1 and 2 on h2. Rule 0 spreads by host and rule 1 by disk.
func threeHosts(t *testing.T) *model.CrushMap {
	return decoded[model.CrushMap](t, `{
		"devices": [{"id": 0, "class": "ssd"}, {"id": 1, "class": "ssd"}, {"id": 2, "class": "hdd"}, {"id": 3, "class": "ssd"}],
		"buckets": [
			{"id": -1, "name": "default", "type_name": "root", "items": [{"id": -2}, {"id": -3}, {"id": -4}]},
			{"id": -9, "name": "h0~ssd", "type_name": "host", "items": [{"id": 0, "weight": 65536}]},
			{"id": -2, "name": "h0", "type_name": "host", "items": [{"id": 0, "weight": 65536}, {"id": 3, "weight": 65536}]},
			{"id": -3, "name": "h1", "type_name": "host", "items": [{"id": 1, "weight": 65536}]},
			{"id": -4, "name": "h2", "type_name": "host", "items": [{"id": 2, "weight": 65536}]}],
		"rules": [
			{"rule_id": 0, "steps": [{"item_name": "default"}, {"type": "host"}]},
			{"rule_id": 1, "steps": [{"item_name": "default~ssd"}, {"type": "osd"}]}]}`)
}

// rackedMaps has an OSD of class ssd on each of the hosts n0, n1 and so on. The first three lie in racks. Rule 0
// spreads by host, and rule 1 by rack. There is a pool of three replicas for each of the given rules.
func rackedMaps(weights []int64, rules ...int) (*model.CrushMap, *model.OSDMap) {
	crush, osdmap, root := &model.CrushMap{}, &model.OSDMap{}, model.CrushBucket{ID: -1, Name: model.CrushRoot, Type: "root"}
	crush.Tunables.Tries = 50
	for i, weight := range weights {
		crush.Devices = append(crush.Devices, model.CrushDevice{ID: i, Class: "ssd"})
		osdmap.OSDs = append(osdmap.OSDs, model.OSD{ID: i, UUID: fmt.Sprint("u", i), Up: 1, In: 1, UpFrom: 5})
		top := model.CrushBucket{ID: -10 - i, Name: fmt.Sprint("n", i), Type: "host", Items: []model.CrushItem{{ID: i, Weight: weight << 16}}}
		if i < 3 {
			crush.Buckets = append(crush.Buckets, top)
			top = model.CrushBucket{ID: -20 - i, Name: fmt.Sprint("r", i), Type: "rack", Items: []model.CrushItem{{ID: top.ID}}}
		}
		crush.Buckets, root.Items = append(crush.Buckets, top), append(root.Items, model.CrushItem{ID: top.ID})
	}
	crush.Buckets = append(crush.Buckets, root)
	for id, domain := range []string{"host", "rack"} {
		crush.Rules = append(crush.Rules, model.CrushRule{ID: id, Steps: []model.CrushStep{{Op: "take", Item: model.CrushRoot}, {Type: domain}}})
	}
	for _, rule := range rules {
		osdmap.Pools = append(osdmap.Pools, model.Pool{Name: fmt.Sprint("p", rule), Rule: rule, Size: 3})
	}
	return crush, osdmap
}

// hostsOfOSDs builds maps from one word for each host, with a letter for each OSD: u is up, d is down, o is down
// and out, and n is new and has never been up.
func hostsOfOSDs(layout, domain string) (*model.OSDMap, *model.CrushMap) {
	osdmap, crush := &model.OSDMap{}, &model.CrushMap{Rules: make([]model.CrushRule, 1)}
	crush.Rules[0].Steps = []model.CrushStep{{Op: "take", Item: model.CrushRoot}, {Type: domain}}
	root := model.CrushBucket{ID: -1, Name: model.CrushRoot, Type: "root"}
	for h, states := range strings.Fields(layout) {
		host := model.CrushBucket{ID: -2 - h, Name: fmt.Sprint("host", h), Type: "host"}
		for _, state := range states {
			id := len(osdmap.OSDs)
			osd := map[rune]model.OSD{'u': {Up: 1, In: 1, UpFrom: 5}, 'd': {In: 1, UpFrom: 5}, 'o': {UpFrom: 5}, 'n': {In: 1}}[state]
			osd.ID, osd.UUID = id, fmt.Sprint("uuid", id)
			osdmap.OSDs, host.Items = append(osdmap.OSDs, osd), append(host.Items, model.CrushItem{ID: id, Weight: 100})
		}
		crush.Buckets, root.Items = append(crush.Buckets, host), append(root.Items, model.CrushItem{ID: host.ID})
	}
	crush.Buckets = append(crush.Buckets, root)
	return osdmap, crush
}

var (
	oneReplica = v1alpha1.Layout{Replicas: 1}
	twoPlusOne = v1alpha1.Layout{ErasureCoded: &v1alpha1.ErasureCoding{DataChunks: 2, CodingChunks: 1}}
)

func blockSpec(name string, layout v1alpha1.Layout) Spec {
	return OfPool(&v1alpha1.Pool{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.PoolSpec{Layout: layout}})
}

func fileSpec(name string, layout v1alpha1.Layout) Spec {
	return OfFilesystem(&v1alpha1.Filesystem{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.FilesystemSpec{Layout: layout}})
}

// shown joins commands, for a table.
func shown(writes []client.Write) string {
	var lines []string
	for _, w := range writes {
		lines = append(lines, strings.ReplaceAll(w.String(), `"`, ""))
	}
	return strings.Join(lines, "; ")
}
