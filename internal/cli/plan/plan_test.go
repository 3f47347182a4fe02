package plan

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver/estimate"
	"keelson.dev/keelson/drivers/ceph/model"
	glusterfs "keelson.dev/keelson/drivers/glusterfs/model"
	nfs "keelson.dev/keelson/drivers/nfs/model"
	"keelson.dev/keelson/internal/cli/manifests"
)

const gib = 1 << 30

// machines has a node for each list of sizes in GiB: n1, n2 and so on, with blank disks from /dev/sda on.
func machines(sizes ...[]int64) *State {
	s := &State{}
	for i, disks := range sizes {
		name := fmt.Sprint("n", i+1)
		s.Nodes = append(s.Nodes, corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{}},
			Status: corev1.NodeStatus{
				Conditions:  []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
				Allocatable: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("64Gi")},
			},
		})
		for j, size := range disks {
			kernel := fmt.Sprintf("sd%c", 'a'+j)
			s.Disks = append(s.Disks, v1alpha1.Disk{ObjectMeta: metav1.ObjectMeta{Name: name + "." + kernel}, Status: v1alpha1.DiskStatus{
				Node: name, Path: "/dev/" + kernel, Size: *resource.NewQuantity(size*gib, resource.BinarySI), Type: v1alpha1.DiskLocal, State: v1alpha1.DiskAvailable,
			}})
		}
	}
	return s
}

func alike(nodes int, disks ...int64) *State {
	return machines(slices.Repeat([][]int64{disks}, nodes)...)
}

func object(kind, name, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: keelson.dev/v1alpha1, kind: %s, metadata: {name: %s}, spec: {%s}}\n", kind, name, spec)
}

func ceph(fields string) string {
	return object("StorageCluster", "main", "driver: ceph, image: i, "+fields)
}

func pool(fields string) string { return object("Pool", "p", "cluster: main, "+fields) }

const allDisks = "storage: [{disks: {all: true}}], "

func planOf(t *testing.T, s *State, text string) Forecast {
	t.Helper()
	documents, err := manifests.Read("in", strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	for _, d := range documents {
		if err := s.Apply(t.Context(), d); err != nil {
			t.Fatal(err)
		}
	}
	return Make(s, map[string]estimate.Model{"ceph": model.Driver{}, "glusterfs": glusterfs.Driver{}, "nfs": nfs.Driver{}})
}

func TestWhatBecomesOfEachDisk(t *testing.T) {
	s := machines([]int64{10, 10, 10, 10, 10, 10, 3, 10}, []int64{10}, []int64{10, 10}, []int64{10})
	s.Nodes[1].Spec.Taints = []corev1.Taint{{Key: "busy", Effect: corev1.TaintEffectNoSchedule}}
	s.Disks[1].Status.State, s.Disks[1].Status.Reason, s.Disks[1].Status.Message = v1alpha1.DiskUnavailable, "Filesystem", "It holds ext4"
	for i, owner := range map[int]v1alpha1.DiskOwner{2: {Cluster: "other"}, 3: {Cluster: "main"}, 4: {Cluster: "main", DeviceID: "old"}, 9: {Cluster: "main"}} {
		s.Disks[i].Status.State, s.Disks[i].Status.Owner = v1alpha1.DiskInUse, &owner
	}
	s.Disks[5].Status.Type = v1alpha1.DiskNetwork
	s.Disks[7].Spec.Claim = &v1alpha1.DiskClaim{Cluster: "other"}
	got := planOf(t, s, ceph(`retire: [{device: old}], storage: [{nodes: [n4], directories: [{path: /a, size: 5Gi}, {path: /b, size: 1Gi}]},
  {nodes: [n1, n2, n4], disks: {all: true, minSize: 5Gi}}]`)).Clusters[0]
	want := []string{
		"n1 /dev/sda Take It is blank", "n1 /dev/sdb Refuse Filesystem: It holds ext4", "n1 /dev/sdc Refuse It is in use by the cluster other",
		"n1 /dev/sdd Keep It is in this", "n1 /dev/sde Retire", "n1 /dev/sdf Skip all selects only Local", "n1 /dev/sdg Skip minSize",
		"n1 /dev/sdh Refuse The cluster other selects it too", "n2 /dev/sda Refuse Its node cannot be used: it has the taint busy",
		"n3 /dev/sda Keep It is no longer selected", "n3 /dev/sdb Skip spec.storage does not select the node",
		"n4 /dev/sda Skip The node's entry selects no disks", "n4 /a Take", "n4 /b Refuse It cannot be used: an OSD needs a size of at least 2Gi",
	}
	if !slices.EqualFunc(got.Disks, want, func(d Disk, want string) bool {
		return strings.HasPrefix(fmt.Sprint(d.Node, " ", d.Path, " ", d.Action, " ", d.Reason), want)
	}) || got.RawBytes != 35*gib || got.Nodes != 3 {
		t.Errorf("got %+v", got)
	}
}

func TestCapacityAndFaults(t *testing.T) {
	twoZones := alike(4, 100)
	for i, node := range twoZones.Nodes {
		node.Labels[corev1.LabelTopologyZone] = fmt.Sprint(i % 2)
	}
	type figures struct{ GiB, Survives, Serves int }
	for _, c := range []struct {
		state           *State
		cluster, layout string
		want            figures
	}{
		{alike(3, 100), "", "", figures{95, 2, 1}},
		{machines([]int64{100}, []int64{100}, []int64{900}), "", "", figures{95, 2, 1}},
		{machines([]int64{100}, []int64{100}, []int64{900}), "", "replicas: 2", figures{190, 1, 1}},
		{alike(2, 100), "", "replicas: 2", figures{95, 1, 0}},
		{alike(3, 100), "ceph: {monitors: {count: 1}}", "", figures{95, 2, 0}},
		{alike(5, 100), "ceph: {monitors: {count: 5}}", "replicas: 5", figures{95, 4, 2}},
		{alike(6, 100), "", "erasureCoded: {dataChunks: 4, codingChunks: 2}", figures{380, 2, 1}},
		{alike(1, 100, 100, 100), "", "failureDomain: disk", figures{95, 2, 1}},
		{twoZones, "", "replicas: 2, failureDomain: zone", figures{190, 1, 0}},
		{alike(3, 100), "", "quota: 7Gi", figures{7, 2, 1}},
	} {
		d := planOf(t, c.state, ceph(allDisks+c.cluster)+pool(c.layout)).Clusters[0].Data[0]
		if got := (figures{int(d.UsableBytes / gib), d.Survives, d.ServesThrough}); got != c.want {
			t.Errorf("%s %s: got %+v, want %+v", c.cluster, c.layout, got, c.want)
		}
	}
}

func TestMemory(t *testing.T) {
	got := planOf(t, alike(4, 10, 10), ceph(allDisks+"resources: {osd: {requests: {memory: 6Gi}}, mds: {limits: {memory: 3Gi}}}")+
		object("Filesystem", "f", "cluster: main")+object("ObjectStore", "s", "cluster: main, profile: Small")).Clusters[0]
	want := []Daemons{{"mon", "", 3, 2 * gib}, {"mgr", "", 2, gib}, {"osd", "", 8, 6 * gib}, {"mds", "f", 2, 3 * gib}, {"rgw", "s", 2, gib / 4}}
	if diff := cmp.Diff(want, got.Daemons); diff != "" || got.MemoryBytes != 62*gib+gib/2 {
		t.Errorf("%d bytes (-want +got):\n%s", got.MemoryBytes, diff)
	}
}

func TestOtherDrivers(t *testing.T) {
	files := object("Filesystem", "f", "cluster: main")
	for spec, want := range map[string]struct {
		data   Data
		memory int64
	}{
		"driver: glusterfs, " + allDisks: {Data{"Filesystem", "f", "3 replicas", false, true, 20 * gib, "host", 2, 1}, 4 * gib},
		"driver: nfs, profile: Small, storage: [{nodes: [n1], directories: [{path: /a, size: 7Gi}]}]": {Data{"Filesystem", "f", "1 replica", false, true, 7 * gib, "host", 0, 0}, gib / 8},
	} {
		got := planOf(t, machines([]int64{10, 20}, []int64{30}, []int64{40, 40}, []int64{15, 15}), object("StorageCluster", "main", "image: i, "+spec)+files).Clusters[0]
		if !slices.Equal(got.Data, []Data{want.data}) || got.MemoryBytes != want.memory || len(got.Problems) > 0 {
			t.Errorf("%s: got %+v", spec, got)
		}
	}
}

func TestProblems(t *testing.T) {
	gluster := object("StorageCluster", "main", "driver: glusterfs, image: i, "+allDisks)
	for text, want := range map[string]string{
		gluster + pool(""): "offers only Filesystems",
		gluster + object("Filesystem", "f", "cluster: main, quota: 1Gi"):                                          "spec.quota",
		object("StorageCluster", "b", "driver: nfs, image: i, storage: [{directories: [{path: /a, size: 1Gi}]}]"): "selects 3 nodes",
		object("StorageCluster", "b", "driver: nfs, image: i, "+allDisks):                                         "takes no disks",
		object("StorageCluster", "b", "driver: nfs, image: i, network: {publicCIDRs: [10.0.0.0/8]}"):              "Take out the CIDRs",
		ceph(allDisks + "labels: {odd: {a: b}}"):                                                                  "spec.labels.odd names no daemon",
		ceph(allDisks) + pool(""):                                                                                 "",
		ceph(allDisks) + pool("replicas: 4"):                                                                      "Pool p needs 4 hosts, and the cluster would have 3",
		ceph(allDisks) + pool("failureDomain: rack"):                                                              "needs 3 racks, and the cluster would have 0",
		ceph(allDisks) + object("Filesystem", "f", "cluster: main, metadataDeviceClass: hdd"):                     "3 hosts with disks of class hdd",
		ceph(allDisks + "ceph: {monitors: {count: 5}}"):                                                           "needs 5 nodes for its monitors",
		ceph(allDisks + "resources: {osd: {requests: {memory: 65Gi}}}"):                                           "on n1 would request 65Gi",
		ceph("storage: [{nodes: [n9]}]"):                                                                          "n9 does not exist",
		ceph("storage: [{disks: {paths: [/dev/sdz]}}]"):                                                           "/dev/sdz on n1 is missing",
		ceph("storage: [{disks: {pathRegex: '('}}]"):                                                              "not an RE2 expression",
		ceph(allDisks) + object("StorageCluster", "b", "driver: ceph, image: i, "+allDisks):                       "nowhere to keep data",
		object("StorageCluster", "b", "driver: other, image: i, "+allDisks):                                       "does not know the driver other",
		pool(""): "There is no StorageCluster main",
	} {
		plan := planOf(t, alike(3, 10), text)
		for _, cluster := range plan.Clusters {
			plan.Problems = append(plan.Problems, cluster.Problems...)
		}
		if got := strings.Join(plan.Problems, "\n"); !strings.Contains(got, want) || (want == "" && got != "") {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

func TestARefusalNamesTheFileTheObjectAndTheField(t *testing.T) {
	for text, want := range map[string]string{
		pool("\n  quota: 100MB"): "in: line 3: spec.quota: must be 0 or a size of at least 1Ki",
		pool("replica: 3"):       "in: line 2: spec.replica: there is no such field (in Pool p)",
		ceph("storage: [{disks: {all: true, minSize: 1GB}}]"): "spec.storage[0].disks.minSize: must be 0 or a size",
		ceph("storage: [{disks: {paths: [sdb]}}]"):            "must be a path under /dev",
		`{"apiVersion": "keelson.dev/v1alpha1", "kind": "Pool", "metadata": {"name": "p"}, "spec": {"cluster": "\ud83d\ude00"}}`: "in: spec.cluster: must be lower-case",
	} {
		documents, err := manifests.Read("in", strings.NewReader(text))
		if err == nil {
			err = (&State{}).Apply(t.Context(), documents[0])
		}
		if got := fmt.Sprint(err); !strings.Contains(got, want) || !strings.Contains(got, "(in ") {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

func TestADraftTakesEveryFreeDiskAndFits(t *testing.T) {
	for _, c := range []struct{ nodes, disks, survives int }{{1, 1, 0}, {1, 2, 1}, {2, 2, 1}, {3, 1, 2}, {3, 20, 2}, {200, 2, 2}} {
		s := alike(c.nodes, slices.Repeat([]int64{10}, c.disks)...)
		draft, err := NewDraft(t.Context(), s, "main", "i", nil)
		if err != nil {
			t.Fatal(err)
		}
		text, err := manifests.YAML(draft.Objects)
		if err != nil {
			t.Fatal(err)
		}
		got := planOf(t, s, string(text)).Clusters[0]
		if got.RawBytes != int64(c.nodes*c.disks)*10*gib || len(got.Problems) > 0 || got.Data[0].Survives != c.survives {
			t.Errorf("%+v: got %d bytes, %v and %+v", c, got.RawBytes, got.Problems, got.Data)
		}
	}
}
