package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/kit"
)

func storageNodeName(cluster, nodeLabel string) string { return cluster + "." + nodeLabel }

// offersStorage reports whether the spec selects the node and lets storage daemons run on it.
func (p *clusterPass) offersStorage(i int) bool {
	_, fits := p.nodes[i].Fit[p.driver.StorageDaemon()]
	return p.sites[i].entry != nil && fits
}

// fanOut gives a StorageNode to each node that is selected, runs a daemon or holds a device. It
// removes one only if it has nothing left.
func (p *clusterPass) fanOut(ctx context.Context) error {
	var errs []error
	wanted := map[string]bool{}
	for i, s := range p.sites {
		name := s.node.Name
		holds := len(p.nodes[i].Devices) > 0 || (s.report != nil && slices.Contains(s.report.DeviceOwners, p.cluster.Status.ID))
		if !p.offersStorage(i) && !holds && !slices.Contains(p.planned, name) {
			continue
		}
		wanted[name] = true
		want := &v1alpha1.StorageNode{
			ObjectMeta: metav1.ObjectMeta{Name: storageNodeName(p.cluster.Name, v1alpha1.NodeLabel(name)), Labels: clusterOwner(p.cluster.Name).labels()},
			Spec:       v1alpha1.StorageNodeSpec{Cluster: p.cluster.Name, ClusterID: p.cluster.Status.ID, Node: name},
		}
		want.Labels[v1alpha1.LabelNode] = v1alpha1.NodeLabel(name)
		if p.offersStorage(i) {
			want.Spec.Directories = s.entry.Directories
		}
		errs = append(errs, ensure(ctx, p.Env, want, func(live *v1alpha1.StorageNode) { live.Spec = want.Spec }))
	}

	var members v1alpha1.StorageNodeList
	errs = append(errs, deleteListed(ctx, p.Env, &members, func(obj client.Object) bool {
		member := obj.(*v1alpha1.StorageNode)
		keep := wanted[member.Spec.Node] || p.storageInvalid != nil || len(member.Status.Devices)+len(member.Status.Daemons) > 0
		if keep && member.Spec.ClusterID == p.cluster.Status.ID {
			p.members = append(p.members, *member)
			delete(wanted, member.Spec.Node)
			return true
		}
		return false
	}, ofCluster(p.cluster)...))
	slices.SortFunc(p.members, func(a, b v1alpha1.StorageNode) int { return cmp.Compare(a.Name, b.Name) })
	for name := range wanted {
		p.joining = append(p.joining, name)
	}
	p.cluster.Status.Nodes = int32(len(p.members) + len(wanted))
	return errors.Join(errs...)
}

// followMembers passes on what the StorageNodes are waiting for.
func (p *clusterPass) followMembers(context.Context) error {
	devices := map[string]int{}
	for _, node := range p.nodes {
		devices[node.Name] = len(node.Devices)
	}
	var stalled, waiting []string
	for i := range p.members {
		member := &p.members[i]
		say := func(condition string) string {
			return fmt.Sprintf("%s: %s", member.Spec.Node, kit.Condition(member, condition).Message)
		}
		switch {
		case kit.IsTrue(member, v1alpha1.ConditionStalled):
			stalled = append(stalled, say(v1alpha1.ConditionStalled))
		case kit.IsTrue(member, v1alpha1.ConditionReconciling):
			waiting = append(waiting, say(v1alpha1.ConditionReconciling))
			if !member.Status.Joined {
				p.joining = append(p.joining, member.Spec.Node)
			}
		case member.Status.ObservedGeneration != member.Generation || len(member.Status.Devices) < devices[member.Spec.Node]:
			p.joining = append(p.joining, member.Spec.Node)
		}
	}
	slices.Sort(p.joining)
	p.joining = slices.Compact(p.joining)

	var errs []error
	if len(stalled) > 0 {
		errs = append(errs, kit.Stalled("NodeStalled", "%s", firstFew(stalled)))
	}
	if len(waiting) > 0 {
		errs = append(errs, kit.Waiting("WaitingForNodes", "%s", firstFew(waiting)))
	} else if len(p.joining) > 0 {
		errs = append(errs, kit.Waiting("WaitingForNodes", "Waiting for %s to join", kit.Names(p.joining)))
	}
	return errors.Join(errs...)
}

// firstFew joins sentences, of which a large cluster could give hundreds.
func firstFew(sentences []string) string {
	const most = 3
	text := ""
	for i, sentence := range sentences {
		if i == most {
			return fmt.Sprintf("%s; and %d more", text, len(sentences)-most)
		}
		if i > 0 {
			text += "; "
		}
		text += sentence
	}
	return text
}
