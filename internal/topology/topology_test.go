package topology

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/kit"
)

type twoDaemons struct{}

func (twoDaemons) Name() string          { return "two" }
func (twoDaemons) DaemonTypes() []string { return []string{"mon", "osd"} }
func (twoDaemons) StorageDaemon() string { return "osd" }

func clusterOf(t *testing.T, spec string) *v1alpha1.StorageCluster {
	t.Helper()
	cluster := &v1alpha1.StorageCluster{ObjectMeta: metav1.ObjectMeta{Name: "ours"}, Status: v1alpha1.StorageClusterStatus{ID: "id"}}
	if err := yaml.UnmarshalStrict([]byte("{"+spec+"}"), &cluster.Spec); err != nil {
		t.Fatal(err)
	}
	return cluster
}

// machine is a node whose agent has answered, with blank disks from /dev/sd0 on.
func machine(name string, disks int) Inventory {
	n := Inventory{
		Node:  &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{}}},
		Agent: &v1alpha1.NodeAgent{Status: v1alpha1.NodeAgentStatus{Clusters: []v1alpha1.ClusterReport{{}}}},
	}
	n.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "192.0.2.1"}}
	for i := range disks {
		n.Disks = append(n.Disks, v1alpha1.Disk{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(name, ".sd", i)}, Status: v1alpha1.DiskStatus{
			Path: fmt.Sprint("/dev/sd", i), State: v1alpha1.DiskAvailable, Type: v1alpha1.DiskLocal, Size: resource.MustParse("1Ti"),
		}})
	}
	return n
}

const allDisks = "storage: [{disks: {all: true}}]"

func TestNextClaim(t *testing.T) {
	ours, theirs := &v1alpha1.DiskClaim{Cluster: "ours", ClusterID: "id"}, &v1alpha1.DiskClaim{Cluster: "theirs"}
	for name, c := range map[string]struct {
		spec             string
		have, want       *v1alpha1.DiskClaim
		state            v1alpha1.DiskState
		paused, deleting bool
	}{
		"blank and selected":     {spec: allDisks, want: ours},
		"not selected":           {spec: "storage: [{}]"},
		"not blank":              {spec: allDisks, state: v1alpha1.DiskUnavailable},
		"no longer blank":        {spec: allDisks, have: ours, state: v1alpha1.DiskUnavailable},
		"no longer selected":     {spec: "storage: [{}]", have: ours},
		"another cluster's":      {spec: allDisks, have: theirs, want: theirs},
		"paused":                 {spec: allDisks, have: ours, paused: true},
		"the cluster is deleted": {spec: allDisks, have: ours, deleting: true},
		"its node retires":       {spec: allDisks + ", retire: [{node: a}]"},
		"placement leaves it":    {spec: allDisks + ", placement: {osd: {nodeSelector: {a: b}}}"},
		"a later entry is wrong": {spec: "storage: [{disks: {all: true}}, {disks: {}}]"},
	} {
		cluster, node := clusterOf(t, c.spec), machine("a", 1)
		disk := &node.Disks[0]
		disk.Spec.Claim, disk.Annotations = c.have, map[string]string{v1alpha1.AnnotationPaused: fmt.Sprint(c.paused)}
		if c.state != "" {
			disk.Status.State = c.state
		}
		if c.deleting {
			cluster.DeletionTimestamp = &metav1.Time{}
		}
		topology := New(cluster, twoDaemons{}, []Inventory{node})
		if got := topology.NextClaim(topology.Nodes[0], disk, "id"); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestAClusterThatIsTooLargeTakesNothing(t *testing.T) {
	for size, want := range map[[2]int]string{
		{1000, 10}: "", {1, 256}: "", {1001, 1}: "1001 nodes, and the limit is 1000",
		{1, 257}: "257 devices on node0, and the limit is 256", {101, 100}: "10100 devices, and the limit is 10000",
	} {
		var nodes []Inventory
		for i := range size[0] {
			nodes = append(nodes, machine(fmt.Sprint("node", i), size[1]))
		}
		got := New(clusterOf(t, allDisks), twoDaemons{}, nodes)
		if err := got.Check(); kit.IsStalled(err) != (want != "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%d nodes with %d disks: got %v, want %q", size[0], size[1], err, want)
		}
		if n := got.Nodes[0]; got.OffersStorage(n) != (want == "") || (got.NextClaim(n, &n.Disks[0], "id") != nil) != (want == "") {
			t.Errorf("%d nodes with %d disks: storage is taken: %v", size[0], size[1], want != "")
		}
	}
}

func TestMistakesInStorageLeaveNodesToHealOn(t *testing.T) {
	for storage, c := range map[string]struct {
		invalid bool
		want    string
	}{
		"{disks: {pathRegex: '('}}":                                                            {true, "[joined other]"},
		"{nodes: [other], disks: {all: true}}, {disks: {}}":                                    {true, "[joined other]"},
		"{nodeSelector: {matchExpressions: [{key: a, operator: Near}]}}, {disks: {all: true}}": {true, "[joined]"},
		"{nodeSelector: {matchLabels: {storrage: x}}}":                                         {false, "[joined]"},
		"{nodes: [other]}": {false, "[other]"},
	} {
		got := New(clusterOf(t, "storage: ["+storage+"]"), twoDaemons{}, []Inventory{machine("other", 1), machine("joined", 1)})
		var usable []string
		for _, node := range got.NodesToPlanWith("", []v1alpha1.StorageNode{{Spec: v1alpha1.StorageNodeSpec{Node: "joined"}}}) {
			if _, fits := node.Fit["mon"]; fits {
				usable = append(usable, node.Name)
			}
		}
		if fmt.Sprint(usable) != c.want || (got.Invalid != nil) != c.invalid {
			t.Errorf("%s: a monitor may go to %v, want %s; the error is %v", storage, usable, c.want, got.Invalid)
		}
		for _, n := range got.Nodes {
			if got.NextClaim(n, &n.Disks[0], "id") != nil {
				t.Errorf("%s: a disk is taken", storage)
			}
		}
	}
}

func TestTheTaintsOfAFaultBarNothing(t *testing.T) {
	for _, key := range []string{corev1.TaintNodeUnreachable, v1alpha1.TaintSilent} {
		node := &corev1.Node{Spec: corev1.NodeSpec{Taints: []corev1.Taint{{Key: key, Effect: corev1.TaintEffectNoSchedule}}}}
		if _, err := (Placement{}).Fit(node); err != nil {
			t.Errorf("%s: %v", key, err)
		}
	}
}

func TestANoScheduleTaintBarsOnlyNewDaemons(t *testing.T) {
	for effect, want := range map[corev1.TaintEffect]string{
		corev1.TaintEffectPreferNoSchedule: "map[mon:0 osd:0] []", corev1.TaintEffectNoSchedule: "map[] [mon osd]", corev1.TaintEffectNoExecute: "map[] []",
	} {
		n := machine("a", 0)
		n.Spec.Taints = []corev1.Taint{{Key: "node.cilium.io/agent-not-ready", Effect: effect}}
		if node := NewNode(clusterOf(t, allDisks), twoDaemons{}, n).ForDriver(nil); fmt.Sprint(node.Fit, node.Tainted) != want {
			t.Errorf("%s: got %v %v, want %s", effect, node.Fit, node.Tainted, want)
		}
	}
}

func TestANodeWithoutAnAgentCountsOnlyIfItHasReported(t *testing.T) {
	nodes := []Inventory{machine("selected", 1), machine("silent", 1), machine("was-selected", 1)}
	for i := range nodes {
		nodes[i].AgentSelector = map[string]string{"pool": "a"}
	}
	nodes[0].Labels["pool"], nodes[1].Agent = "a", nil
	nodes[2].Agent = &v1alpha1.NodeAgent{Status: v1alpha1.NodeAgentStatus{Clusters: []v1alpha1.ClusterReport{{UID: "uid"}}}}
	cluster := &v1alpha1.StorageCluster{}
	cluster.UID = "uid"
	if got := New(cluster, twoDaemons{}, nodes).Nodes; len(got) != 2 || got[0].Name != "selected" || got[1].Name != "was-selected" {
		t.Errorf("the nodes are %+v", got)
	}
}

func TestProblemsAndNotices(t *testing.T) {
	a, b, windows := machine("a", 3), machine("b", 1), machine("w", 0)
	a.Disks[1].Status.State, a.Disks[1].Status.Reason = v1alpha1.DiskUnavailable, "LVM"
	a.Disks[2].Status.State, a.Disks[2].Status.Owner = v1alpha1.DiskInUse, &v1alpha1.DiskOwner{Cluster: "theirs"}
	a.Disks[0].Status.Links = []string{"/dev/disk/by-id/a"}
	b.Disks[0].Status.State, b.Disks[0].Status.Owner = v1alpha1.DiskInUse, &v1alpha1.DiskOwner{Cluster: "ours", ClusterID: "id"}
	windows.Labels[corev1.LabelOSStable], windows.Agent = "windows", nil
	for spec, want := range map[string]string{
		allDisks: "",
		"storage: [{disks: {paths: [/dev/disk/by-id/a, /dev/sd0]}}]":        "",
		"storage: [{disks: {all: true, minSize: 500m}}]":                    "disks.minSize is 500m",
		"storage: [{disks: {all: true, maxSize: 500m}}]":                    "disks.maxSize is 500m",
		"storage: [{directories: [{path: /srv, size: 500m}]}]":              "directories[0].size is 500m",
		allDisks + ", labels: {odd: {a: b}}":                                "spec.labels.odd names no daemon",
		allDisks + ", parameters: {a: b}":                                   "has no parameters",
		allDisks + ", network: {family: IPv6}":                              "node a has no address",
		"storage: [{nodes: [w]}]":                                           "node w does not exist",
		"storage: [{nodes: [a]}], placement: {all: {nodeSelector: {k: v}}}": "node a cannot be used: spec.placement leaves it out",
		"storage: [{disks: {paths: [/dev/sd1]}}]":                           "/dev/sd1 on a is unavailable (LVM)",
		"storage: [{disks: {paths: [/dev/sd2]}}]":                           "is in use by cluster theirs; /dev/sd2 on b is missing",
		"storage: [{disks: {paths: [/dev/sd0], minSize: 2Ti}}]":             "/dev/sd0 on a is left out by",
		"storage: [{disks: {paths: [/dev/x, /dev/y, /dev/z]}}]":             "; and 3 more",
		"storage: [{nodes: [a]}]":                                           "no longer selects b:/dev/sd0",
	} {
		topology := New(clusterOf(t, spec), twoDaemons{}, []Inventory{a, b, windows})
		got, err := topology.Notices(), topology.Check()
		if err != nil {
			got = append(got, err.Error())
		}
		if !slices.ContainsFunc(got, func(s string) bool { return strings.Contains(s, want) }) != (want == "") {
			t.Errorf("%s: got %q, want %q", spec, got, want)
		}
		if kit.IsStalled(err) != (len(topology.Problems()) > 0) {
			t.Errorf("%s: the error is %v, and the problems are %q", spec, err, topology.Problems())
		}
	}
}

func TestWhyNoStorage(t *testing.T) {
	node := machine("a", 1)
	node.Disks[0].Status.State, node.Disks[0].Status.Reason = v1alpha1.DiskUnavailable, "LVM"
	for spec, want := range map[string]string{
		"storage: [{nodes: [b]}]":               "selects no node",
		"storage: [{}]":                         "gives no disk and no usable directory",
		"storage: [{disks: {pathRegex: nvme}}]": "no disk matches",
		allDisks:                                "can be taken: /dev/sd0 on a (LVM)",
	} {
		if err := New(clusterOf(t, spec), twoDaemons{}, []Inventory{node}).WhyNoStorage(); !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %q, want %q", spec, err, want)
		}
	}
}
