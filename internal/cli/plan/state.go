package plan

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/cli/manifests"
	"keelson.dev/keelson/internal/cli/manifests/schema"
	"keelson.dev/keelson/internal/cli/screen"
	"keelson.dev/keelson/internal/topology"
)

// State is what Kubernetes holds, with a manifest laid over it.
type State struct {
	Nodes        []corev1.Node
	NodeAgents   []v1alpha1.NodeAgent
	Disks        []v1alpha1.Disk
	StorageNodes []v1alpha1.StorageNode
	Clusters     []v1alpha1.StorageCluster
	Pools        []v1alpha1.Pool
	Filesystems  []v1alpha1.Filesystem
	Stores       []v1alpha1.ObjectStore

	agents appsv1.DaemonSet
	// touched names the clusters that the manifest has a bearing on.
	touched []string
}

// Observe reads the state.
func Observe(ctx context.Context, api client.Reader) (*State, error) {
	var (
		nodes        corev1.NodeList
		nodeAgents   v1alpha1.NodeAgentList
		disks        v1alpha1.DiskList
		storageNodes v1alpha1.StorageNodeList
		clusters     v1alpha1.StorageClusterList
		pools        v1alpha1.PoolList
		filesystems  v1alpha1.FilesystemList
		stores       v1alpha1.ObjectStoreList
		reads        errgroup.Group
	)
	for _, list := range []client.ObjectList{&nodes, &nodeAgents, &disks, &storageNodes, &clusters, &pools, &filesystems, &stores} {
		reads.Go(func() error { return api.List(ctx, list) })
	}
	// Whoever may not read it gets a plan in which every node has an agent.
	var agents appsv1.DaemonSet
	_ = api.Get(ctx, client.ObjectKey{Namespace: v1alpha1.Namespace, Name: v1alpha1.AgentName}, &agents)
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	slices.SortStableFunc(disks.Items, func(a, b v1alpha1.Disk) int {
		return cmp.Or(cmp.Compare(a.Status.Node, b.Status.Node), cmp.Compare(a.Status.Path, b.Status.Path))
	})
	return &State{
		Nodes: nodes.Items, NodeAgents: nodeAgents.Items, Disks: disks.Items, StorageNodes: storageNodes.Items, Clusters: clusters.Items,
		Pools: pools.Items, Filesystems: filesystems.Items, Stores: stores.Items, agents: agents,
	}, nil
}

// inventories has copies of the Disks, which a plan may claim.
func (s *State) inventories() []topology.Inventory {
	disks := map[string][]v1alpha1.Disk{}
	for _, disk := range s.Disks {
		disks[disk.Status.Node] = append(disks[disk.Status.Node], disk)
	}
	nodes := make([]topology.Inventory, len(s.Nodes))
	for i := range s.Nodes {
		nodes[i] = topology.Inventory{Node: &s.Nodes[i], Disks: disks[s.Nodes[i].Name], AgentSelector: s.agents.Spec.Template.Spec.NodeSelector}
		if j := slices.IndexFunc(s.NodeAgents, func(a v1alpha1.NodeAgent) bool { return a.Name == s.Nodes[i].Name }); j >= 0 {
			// Only its claim sets count. Its reports are about the spec as it is, not as it would be.
			nodes[i].Agent = &v1alpha1.NodeAgent{Spec: s.NodeAgents[j].Spec}
		}
	}
	return nodes
}

// directories returns those that a cluster has on a node.
func (s *State) directories(cluster, node string) []v1alpha1.Device {
	for _, n := range s.StorageNodes {
		if n.Spec.Cluster == cluster && n.Spec.Node == node {
			return slices.DeleteFunc(slices.Clone(n.Status.Devices), func(d v1alpha1.Device) bool {
				return d.Disk != "" || d.Missing || n.Spec.FindRemoved(d.ID) != nil
			})
		}
	}
	return nil
}

// classes returns the classes that a cluster reports for its disks on a node, by the Disks' names.
func (s *State) classes(cluster, node string) map[string]v1alpha1.DeviceClass {
	classes := map[string]v1alpha1.DeviceClass{}
	for _, n := range s.StorageNodes {
		for _, d := range n.Status.Devices {
			if n.Spec.Cluster == cluster && n.Spec.Node == node && d.Use != nil && !d.Missing {
				classes[d.Disk] = v1alpha1.DeviceClass(d.Use.Class)
			}
		}
	}
	return classes
}

// IsKeelsons reports whether a document is in Keelson's API group.
func IsKeelsons(d manifests.Document) bool {
	group, _, _ := strings.Cut(d.Get("apiVersion").String(), "/")
	return group == v1alpha1.GroupVersion.Group
}

// Apply lays one of Keelson's objects over the state, or says why the API server would refuse it.
func (s *State) Apply(ctx context.Context, d manifests.Document) error {
	if version := d.Get("apiVersion"); version.String() != v1alpha1.GroupVersion.String() {
		return d.Fault("apiVersion", "apiVersion must be "+v1alpha1.GroupVersion.String())
	}
	var err error
	cluster := d.Get("spec").Get("cluster").String()
	switch d.Get("kind").String() {
	case "StorageCluster":
		cluster = d.Get("metadata").Get("name").String()
		err = replace(ctx, d, &s.Clusters, func(c, old *v1alpha1.StorageCluster) { c.UID, c.Status = old.UID, old.Status })
	case "Pool":
		err = replace(ctx, d, &s.Pools, nil)
	case "Filesystem":
		err = replace(ctx, d, &s.Filesystems, nil)
	case "ObjectStore":
		err = replace(ctx, d, &s.Stores, nil)
	default:
		_, err = admit(ctx, d, nil)
		return err
	}
	if err == nil && !slices.Contains(s.touched, cluster) {
		s.touched = append(s.touched, cluster)
	}
	return err
}

// replace puts a document in the place of the object of its name. keep sets what only the server writes.
func replace[T any, P interface {
	*T
	client.Object
}](ctx context.Context, d manifests.Document, objects *[]T, keep func(object, old P)) error {
	name := d.Get("metadata").Get("name").String()
	i := slices.IndexFunc(*objects, func(o T) bool { return P(&o).GetName() == name })
	var object, old T
	var before []byte
	var err error
	if i >= 0 {
		old = (*objects)[i]
		if before, err = json.Marshal(old); err != nil {
			return err
		}
	}
	admitted, err := admit(ctx, d, before)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(admitted, &object); err != nil {
		return d.Fault("", err.Error())
	}
	if keep != nil {
		keep(&object, &old)
	}
	if i >= 0 {
		(*objects)[i] = object
	} else {
		*objects = append(*objects, object)
	}
	return nil
}

func admit(ctx context.Context, d manifests.Document, old []byte) ([]byte, error) {
	kind, err := schema.Of(d.Get("kind").String())
	if err != nil {
		return nil, d.Fault("kind", err.Error())
	}
	admitted, faults := kind.Admit(ctx, d.JSON(), old)
	if len(faults) == 0 {
		return admitted, nil
	}
	cause := schema.Describe(faults[0])
	if len(faults) > 1 {
		cause += fmt.Sprintf(", and %s", screen.Count(len(faults)-1, "more fault"))
	}
	return nil, d.Fault(faults[0].Field, cause)
}
