package claimsets

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/topology"
)

type cloudDriver struct{}

func (cloudDriver) Name() string                        { return "cloud" }
func (cloudDriver) DaemonTypes() []string               { return []string{"osd"} }
func (cloudDriver) StorageDaemon() string               { return "osd" }
func (cloudDriver) DiskAbilities() driver.DiskAbilities { return driver.DiskAbilities{Claims: true} }

var now = time.Now()

// nodeOf reads NAME or NAME:STATE. The first letter of the name is the zone.
func nodeOf(word string) topology.Inventory {
	name, state, _ := strings.Cut(word, ":")
	n := topology.Inventory{
		Node:  &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelTopologyZone: name[:1]}}},
		Agent: &v1alpha1.NodeAgent{Status: v1alpha1.NodeAgentStatus{Clusters: []v1alpha1.ClusterReport{{}}}},
	}
	n.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	switch state {
	case "fenced":
		n.Spec.Taints = []corev1.Taint{{Key: corev1.TaintNodeOutOfService}}
		fallthrough
	case "down":
		n.Status.Conditions = nil
	case "cordoned", "drained":
		n.Spec.Unschedulable = true
	case "detaching":
		n.Spec.Unschedulable, n.Disks = true, []v1alpha1.Disk{{Status: v1alpha1.DiskStatus{Owner: &v1alpha1.DiskOwner{Cluster: "main"}}}}
	case "new":
		n.CreationTimestamp = metav1.NewTime(now.Add(-time.Minute))
	case "monitor":
		n.Agent.Status.Clusters[0].State = []string{"mon-a"}
	}
	return n
}

func TestWhereSetsGo(t *testing.T) {
	for name, c := range map[string]struct {
		// sets names the node of each set. A set after "local" has volumes that only that node can reach.
		nodes, sets, claims, retire string
		want, says                  string
	}{
		"a new cluster":                  {nodes: "a1:new a2:new b1:new b2:new", want: "a1 b1 a2 b2"},
		"with a limit":                   {nodes: "a1 a2 b1", claims: "maxNodes: 2", want: "a1 b1"},
		"a node has gone":                {nodes: "a2 a3 b1", sets: "a1 b1", want: "a2 b1 a3"},
		"its zone has no free node":      {nodes: "b1 b2", sets: "a1 b1", claims: "maxNodes: 2", want: "a1 b1", says: "main-set0 waits for a free node in a"},
		"two sets never share a node":    {nodes: "a3", sets: "a1 a2", want: "a3 a2", says: "main-set1 waits"},
		"even if both name it":           {nodes: "a1", sets: "a1 a1", want: "a1 ", says: "it has no node"},
		"a silent node keeps its set":    {nodes: "a1:down a2", sets: "a1", claims: "maxNodes: 1", want: "a1"},
		"one that is out of service":     {nodes: "a1:fenced a2", sets: "a1", want: "a2"},
		"a drain that has not begun":     {nodes: "a1:cordoned a2", sets: "a1", claims: "maxNodes: 1", want: "a1"},
		"volumes that are still there":   {nodes: "a1:detaching a2", sets: "a1", claims: "maxNodes: 1", want: "a1"},
		"a set that has not been read":   {nodes: "a1 a2", sets: "unread a1", claims: "maxNodes: 1", retire: "{node: a1}", want: "a1"},
		"a drain with a free node":       {nodes: "a1:drained a2", sets: "a1", want: "a2"},
		"a drain for a reboot":           {nodes: "a1:drained", sets: "a1", want: "a1"},
		"a node for an upgrade":          {nodes: "a1 a2 a3 a4:new", sets: "a1 a2 a3", want: "a1 a2 a3"},
		"a node that has stayed":         {nodes: "a1 a2 a3 a4", sets: "a1 a2 a3", want: "a1 a2 a3 a4"},
		"a volume that cannot move":      {nodes: "a2", sets: "local a1", claims: "maxNodes: 1", want: "a1", says: "main-set0 waits"},
		"a node with a store of its own": {nodes: "a1:monitor", says: "a1 gets no claims"},
		"a node that is being emptied":   {nodes: "a1:cordoned a2", sets: "a1", claims: "maxNodes: 1", retire: "{node: a1}", want: "a1"},
		"a node that has been emptied":   {nodes: "a1:drained a2", sets: "a1", claims: "maxNodes: 1", retire: "{node: a1}", want: "retired a2"},
		"an entry that retires a disk":   {nodes: "a2", sets: "a1 a1", retire: "{device: x}", want: "a2 ", says: "main-set1 waits"},
	} {
		s := Survey{Cluster: &v1alpha1.StorageCluster{ObjectMeta: metav1.ObjectMeta{Name: "main"}}, Now: now, Running: map[string]bool{}}
		spec := fmt.Sprintf("{storage: [{claims: {storageClass: gp3, size: 5Gi, %s}}], retire: [%s]}", c.claims, c.retire)
		if err := yaml.UnmarshalStrict([]byte(spec), &s.Cluster.Spec); err != nil {
			t.Fatal(err)
		}
		var nodes []topology.Inventory
		for word := range strings.FieldsSeq(c.nodes) {
			nodes = append(nodes, nodeOf(word))
			s.Running[word[:2]] = strings.HasSuffix(word, "cordoned")
		}
		s.Topology, s.Busy = topology.New(s.Cluster, cloudDriver{}, nodes), s.Running
		homes, local := strings.CutPrefix(c.sets, "local")
		homes, unread := strings.CutPrefix(homes, "unread")
		for i, node := range strings.Fields(homes) {
			state := &corev1.PersistentVolumeClaim{}
			state.CreationTimestamp = metav1.NewTime(now.Add(-time.Hour))
			set := Set{Name: setName("main", i), number: i, place: place{Node: node, Zone: node[:1]}, state: state}
			if unread {
				set.data = map[int32]*corev1.PersistentVolumeClaim{0: {Spec: corev1.PersistentVolumeClaimSpec{VolumeName: "bound"}}}
			}
			if local {
				set.reach = []*corev1.NodeSelector{{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
					MatchFields: []corev1.NodeSelectorRequirement{{Key: "metadata.name", Operator: corev1.NodeSelectorOpIn, Values: []string{node}}},
				}}}}
			}
			s.Sets = append(s.Sets, set)
		}

		d := s.decide()
		var got []string
		for _, set := range d.sets {
			got = append(got, set.Node+map[bool]string{true: "retired"}[set.Retired])
		}
		if said := strings.Join(append(d.stranded, d.occupied...), "; "); strings.Join(got, " ") != c.want || (said == "") != (c.says == "") || !strings.Contains(said, c.says) {
			t.Errorf("%s: got %q and %q, want %q and %q", name, got, said, c.want, c.says)
		}
	}
}
