package plan

import (
	"cmp"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/disks/selector"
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
	return true
}

// whyBarred says why a type of daemon may not be given a node, or returns nothing.
func whyBarred(spec *v1alpha1.StorageClusterSpec, daemonType string, node *corev1.Node) string {
	if spec.RetiresNode(node.Name) {
		return "spec.retire lists it"
	}
	var tolerations []corev1.Toleration
	for _, entry := range []v1alpha1.Placement{spec.Placement[v1alpha1.AllDaemons], spec.Placement[daemonType]} {
		pod := &corev1.Pod{Spec: corev1.PodSpec{NodeSelector: entry.NodeSelector, Affinity: &corev1.Affinity{NodeAffinity: entry.NodeAffinity}}}
		if ok, err := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node); err != nil {
			return "spec.placement is not valid: " + err.Error()
		} else if !ok {
			return "spec.placement leaves it out"
		}
		tolerations = append(tolerations, entry.Tolerations...)
	}
	// Kubernetes' own taints last only as long as a fault or a drain.
	lasting := func(taint *corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule && !strings.HasPrefix(taint.Key, "node.kubernetes.io/")
	}
	if taint, found := corehelpers.FindMatchingUntoleratedTaint(logr.Discard(), node.Spec.Taints, tolerations, lasting, false); found {
		return "it has the taint " + taint.ToString() + ", which spec.placement does not tolerate"
	}
	return ""
}

// hosts returns the nodes that could have a daemon such as a monitor, which keeps to the storage nodes
// unless its own placement selects others.
func (p *planner) hosts(daemonType string) []*site {
	own := p.spec.Placement[daemonType]
	anywhere := len(own.NodeSelector) > 0 || (own.NodeAffinity != nil && own.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil)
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
		if rack := cmp.Or(s.Labels[v1alpha1.LabelRack], s.Labels["topology.kubernetes.io/rack"], s.Labels["topology.rook.io/rack"]); rack != "" {
			return zone + "/" + rack
		}
		return ""
	}
	return s.Name
}
