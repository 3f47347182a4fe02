package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/disks/selector"
	"keelson.dev/keelson/internal/placement"
)

// site is a node, as one cluster's spec sees it.
type site struct {
	*corev1.Node
	// entry and disks are nil if spec.storage does not select the node.
	entry *v1alpha1.Storage
	disks *selector.Selector
	// barred says why a selected node can have no storage daemon.
	barred string
}

// surveyNodes gives each node its entry. Like the operator, it does nothing if one entry is faulty.
func (p *planner) surveyNodes() bool {
	for i := range p.state.Nodes {
		p.sites = append(p.sites, &site{Node: &p.state.Nodes[i]})
	}
	for i := range p.spec.Storage {
		entry := &p.spec.Storage[i]
		nodes := labels.Everything()
		disks, err := selector.Compile(entry.Disks)
		if err == nil && entry.NodeSelector != nil {
			nodes, err = metav1.LabelSelectorAsSelector(entry.NodeSelector)
		}
		if err != nil {
			p.problem("spec.storage[%d]: %v. No disk is taken until this is corrected.", i, err)
			return false
		}
		for _, s := range p.sites {
			named := slices.Contains(entry.Nodes, v1alpha1.NodeName(s.Name))
			if s.entry != nil || (len(entry.Nodes) > 0 && !named) || !nodes.Matches(labels.Set(s.Labels)) {
				continue
			}
			s.entry, s.disks, s.barred = entry, disks, whyBarred(p.spec, p.model.storageDaemon, s.Node)
			if named && s.barred != "" && !p.spec.RetiresNode(s.Name) {
				p.problem("%s cannot be used: %s.", s.Name, s.barred)
			} else if s.barred == "" && !isUp(s.Node) {
				p.problem("%s is not Ready, or is cordoned. Its disks are counted, but its daemons may have to wait.", s.Name)
			}
		}
		for _, name := range entry.Nodes {
			if !p.spec.RetiresNode(string(name)) && !slices.ContainsFunc(p.sites, func(s *site) bool { return s.Name == string(name) }) {
				p.problem("spec.storage[%d] names the node %s, which does not exist.", i, name)
			}
		}
	}
	nodes := make([]*corev1.Node, len(p.sites))
	for i, s := range p.sites {
		nodes[i] = s.Node
	}
	never, _ := placement.UnusedEntries(p.spec.Storage, nodes)
	for _, why := range never {
		p.problem("%s.", why)
	}
	return true
}

// whyBarred says why a type of daemon may not be given a node, or returns nothing.
func whyBarred(spec *v1alpha1.StorageClusterSpec, daemonType string, node *corev1.Node) string {
	if spec.RetiresNode(node.Name) {
		return "spec.retire lists it"
	}
	if _, err := placement.Of(spec, daemonType).Fit(node); err != nil {
		return err.Error()
	}
	return ""
}

// hosts returns the nodes that could have a daemon such as a monitor, which keeps to the storage nodes
// unless its own placement selects others.
func (p *planner) hosts(daemonType string) []*site {
	anywhere := placement.Of(p.spec, daemonType).OwnNodes
	return slices.DeleteFunc(slices.Clone(p.sites), func(s *site) bool {
		return (s.entry == nil && !anywhere) || whyBarred(p.spec, daemonType, s.Node) != ""
	})
}

func isUp(node *corev1.Node) bool {
	return !node.Spec.Unschedulable && slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

// within names the node's failure domain, or returns nothing if it lacks the label.
func (s *site) within(domain v1alpha1.FailureDomain) string {
	zone := s.Labels[corev1.LabelTopologyZone]
	switch domain {
	case v1alpha1.DomainZone:
		return zone
	case v1alpha1.DomainRack:
		if rack := placement.Rack(s.Labels); rack != "" {
			return zone + "/" + rack
		}
		return ""
	}
	return s.Name
}
