package report

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/topology"
	"keelson.dev/keelson/kit"
)

// Host is a Kubernetes node, and its part in each cluster.
type Host struct {
	Name string `json:"name"`
	// Down is true if Kubernetes says that the node is not ready.
	Down     bool                    `json:"down,omitempty"`
	Cordoned bool                    `json:"cordoned,omitempty"`
	Zone     string                  `json:"zone,omitempty"`
	Rack     string                  `json:"rack,omitempty"`
	Kernel   string                  `json:"kernel,omitempty"`
	Clients  []v1alpha1.VolumeClient `json:"clients,omitempty"`
	Clusters []Member                `json:"clusters"`
}

// Member is a StorageNode.
type Member struct {
	Cluster string                  `json:"cluster"`
	Ready   bool                    `json:"ready"`
	Message string                  `json:"message,omitempty"`
	Daemons []v1alpha1.DaemonStatus `json:"daemons,omitempty"`
	Devices []Device                `json:"devices,omitempty"`
}

// Device is a disk or a directory that a cluster uses.
type Device struct {
	ID        string                   `json:"id"`
	Encrypted bool                     `json:"encrypted,omitempty"`
	Database  *v1alpha1.DeviceDatabase `json:"database,omitempty"`
	// Disk is empty for a directory.
	Disk    string              `json:"disk,omitempty"`
	Path    string              `json:"path"`
	Link    string              `json:"link,omitempty"`
	Bytes   int64               `json:"bytes"`
	Missing bool                `json:"missing,omitempty"`
	Use     *v1alpha1.DeviceUse `json:"use,omitempty"`
}

// Hosts lists the nodes that run Linux or that Keelson remembers, by name.
func Hosts(ctx context.Context, api client.Reader) ([]Host, error) {
	var (
		nodes        corev1.NodeList
		agents       v1alpha1.NodeAgentList
		storageNodes v1alpha1.StorageNodeList
	)
	if err := cmp.Or(
		api.List(ctx, &storageNodes), listIfAllowed(ctx, api, &agents),
		listIfAllowed(ctx, api, &nodes, client.MatchingLabels{corev1.LabelOSStable: string(corev1.Linux)}),
	); err != nil {
		return nil, err
	}
	hosts, index := []Host{}, map[string]int{}
	host := func(name string) *Host {
		if _, known := index[name]; !known {
			index[name], hosts = len(hosts), append(hosts, Host{Name: name, Clusters: []Member{}})
		}
		return &hosts[index[name]]
	}
	for i, node := range nodes.Items {
		h := host(node.Name)
		h.Down, h.Cordoned = !NodeReady(&nodes.Items[i]), node.Spec.Unschedulable
		h.Zone, h.Rack = node.Labels[corev1.LabelTopologyZone], topology.Rack(node.Labels)
	}
	for _, agent := range agents.Items {
		h := host(agent.Name)
		h.Kernel, h.Clients = agent.Status.Kernel, agent.Status.Clients
	}
	for i := range storageNodes.Items {
		h := host(storageNodes.Items[i].Spec.Node)
		m := member(&storageNodes.Items[i])
		m.Ready = m.Ready && !h.Down
		h.Clusters = append(h.Clusters, m)
	}
	slices.SortFunc(hosts, func(a, b Host) int { return cmp.Compare(a.Name, b.Name) })
	return hosts, nil
}

// NodeReady is Kubernetes' own verdict.
func NodeReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

func member(from *v1alpha1.StorageNode) Member {
	m := Member{
		Cluster: from.Spec.Cluster, Ready: kit.IsTrue(from, v1alpha1.ConditionReady),
		Message: kit.Condition(from, v1alpha1.ConditionReady).Message, Daemons: from.Status.Daemons,
	}
	for _, d := range from.Status.Devices {
		m.Devices = append(m.Devices, Device{ID: d.ID, Disk: d.Disk, Path: d.Path, Link: d.Link, Bytes: d.Size.Value(), Missing: d.Missing, Use: d.Use,
			Encrypted: d.Encrypted})
		if d.HasDatabase() {
			m.Devices[len(m.Devices)-1].Database = d.Database
		}
	}
	return m
}
