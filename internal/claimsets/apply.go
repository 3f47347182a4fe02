package claimsets

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/owned"
	"keelson.dev/keelson/internal/topology"
	"keelson.dev/keelson/internal/workload"
	"keelson.dev/keelson/kit"
)

// stateSize has room for a monitor's store, and for a copy of it in a recovery. An administrator may enlarge the claim.
var stateSize = resource.MustParse("20Gi")

// Keeper keeps one cluster's claim sets.
type Keeper struct {
	Workloads *workload.Runner
	Cluster   *v1alpha1.StorageCluster
	// StorageDaemon is the type of daemon that uses the volumes for data.
	StorageDaemon string
}

// Place carries out a decision. pending is nil once every set can be read on a node, and err says all that is amiss.
func (k Keeper) Place(ctx context.Context, s Survey, deployments []appsv1.Deployment) (pending, err error) {
	d := s.decide()
	var waits []error
	for i := range d.sets {
		// The claims record each move before anything acts on it, and a failure here must not let another set have the node.
		if err := k.record(ctx, &d.sets[i]); err != nil {
			return err, err
		}
		waits = append(waits, k.complete(ctx, &d.sets[i], s.node(d.sets[i].Node)))
	}
	d.sets = slices.DeleteFunc(d.sets, func(set Set) bool { return len(set.claims()) == 0 })
	errs := []error{k.tellAgents(ctx, s.Topology.Nodes, d.sets), k.removeStrays(ctx, d.sets, deployments)}
	for i := range d.sets {
		if set, n := &d.sets[i], s.node(d.sets[i].Node); n != nil {
			errs = append(errs, k.resize(ctx, set, n), k.hold(ctx, set))
			waits = append(waits, k.awaitAttached(ctx, set, n))
		}
	}
	if len(d.stranded) > 0 {
		waits = append(waits, kit.Stalled("ClaimsStranded", "%s. Add a node that spec.storage selects", topology.FirstFew(d.stranded)))
	}
	if len(d.occupied) > 0 {
		errs = append(errs, kit.Stalled("NodeUnusable", "%s. Remove those first", topology.FirstFew(d.occupied)))
	}
	pending = errors.Join(waits...)
	return pending, errors.Join(append(errs, pending)...)
}

func (p place) annotate(state *corev1.PersistentVolumeClaim) {
	// A place is plain data, which always encodes.
	text, _ := json.Marshal(p)
	metav1.SetMetaDataAnnotation(&state.ObjectMeta, annotationPlace, string(text))
}

func (k Keeper) record(ctx context.Context, set *Set) error {
	if set.state == nil {
		return nil
	}
	return k.Workloads.Update(ctx, set.state, func() { set.annotate(set.state) })
}

// complete makes a set's missing claims. n is nil if it has no node.
func (k Keeper) complete(ctx context.Context, set *Set, n *topology.Node) error {
	if n == nil || n.Entry == nil || n.Entry.Claims == nil || n.Barred != nil {
		return nil
	}
	claims := n.Entry.Claims
	if set.state == nil {
		state := k.newClaim(v1alpha1.StateClaimName(set.Name), claims.StorageClass, corev1.PersistentVolumeFilesystem, stateSize)
		set.annotate(state)
		if err := k.create(ctx, state); err != nil {
			return err
		}
		set.state = state
	}
	set.data = maps.Collect(maps.All(set.data))
	for index := range cmp.Or(claims.Count, 1) {
		if set.data[index] == nil {
			claim := k.newClaim(v1alpha1.DataClaimName(set.Name, index), claims.StorageClass, corev1.PersistentVolumeBlock, claims.Size)
			if err := k.create(ctx, claim); err != nil {
				return err
			}
			set.data[index] = claim
		}
	}
	return nil
}

func (k Keeper) newClaim(name, class string, mode corev1.PersistentVolumeMode, size resource.Quantity) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{ObjectMeta: owned.ByCluster(k.Cluster.Name).Meta(name), Spec: corev1.PersistentVolumeClaimSpec{
		StorageClassName: &class, VolumeMode: &mode, AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: size}},
	}}
}

// create checks the class first, because a claim can never be given another.
func (k Keeper) create(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	name, class := *claim.Spec.StorageClassName, &storagev1.StorageClass{}
	switch err := k.Workloads.Reader.Get(ctx, client.ObjectKey{Name: name}, class); {
	case apierrors.IsNotFound(err):
		return kit.Stalled("ClassMissing", "There is no StorageClass %s. Create it, or correct claims.storageClass", name)
	case err != nil:
		return err
	case class.Labels[v1alpha1.LabelCluster] == k.Cluster.Name:
		return kit.Stalled("InvalidSpec", "The StorageClass %s is this cluster's own, and a cluster cannot be stored in itself", name)
	}
	return k.Workloads.Client.Create(ctx, claim)
}

// resize enlarges the claims that the spec asks for. It deletes one beyond their count only once that has been wiped.
func (k Keeper) resize(ctx context.Context, set *Set, n *topology.Node) error {
	if n.Entry == nil || n.Entry.Claims == nil {
		return nil
	}
	var errs []error
	for index, claim := range set.data {
		want := n.Entry.Claims.Size
		isBlank := slices.ContainsFunc(n.Disks, func(d v1alpha1.Disk) bool {
			return d.Status.VolumeOf != nil && d.Status.VolumeOf.Claim == claim.Name && d.Status.State == v1alpha1.DiskAvailable && d.Spec.Claim == nil
		})
		switch surplus := index >= cmp.Or(n.Entry.Claims.Count, 1); {
		case claim.DeletionTimestamp != nil:
		case surplus && isBlank:
			errs = append(errs, k.Workloads.Delete(ctx, claim))
		case !surplus && claim.Status.Phase == corev1.ClaimBound && claim.Spec.Resources.Requests.Storage().Cmp(want) < 0:
			err := k.Workloads.Update(ctx, claim, func() { claim.Spec.Resources.Requests[corev1.ResourceStorage] = want })
			if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) {
				err = kit.Stalled("ClaimNotEnlarged", "%s cannot be enlarged: %v", claim.Name, err)
			}
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

func (s *Set) isHeld() bool { return !s.Retired && s.state != nil && s.state.DeletionTimestamp == nil }

// hold lets go of a claim that is being deleted, which then goes once no daemon has it.
func (k Keeper) hold(ctx context.Context, set *Set) error {
	if !set.isHeld() {
		return nil
	}
	holder := workload.Holder{Set: set.Name, Node: set.Node, Like: k.StorageDaemon}
	for _, claim := range set.claims()[1:] {
		if claim.DeletionTimestamp == nil {
			holder.Data = append(holder.Data, claim.Name)
		}
	}
	return k.Workloads.Hold(ctx, k.Cluster, holder)
}

func (k Keeper) awaitAttached(ctx context.Context, set *Set, n *topology.Node) error {
	for _, claim := range set.claims() {
		isRead := n.Report != nil && n.Report.ClaimSet == set.Name && n.Report.Error == "" && (claim == set.state || hasDisk(n, claim))
		switch {
		case claim.DeletionTimestamp != nil:
			return kit.Waiting("ClaimDeleted", "%s is being deleted. It goes, and is made again, once no daemon uses it", claim.Name)
		case claim.Spec.VolumeName == "":
			return kit.Waiting("ClaimPending", "Waiting for the volume of %s. `kubectl -n %s describe pvc %[1]s` says why", claim.Name, claim.Namespace)
		case !isRead:
			holder := client.MatchingLabels{v1alpha1.LabelCluster: k.Cluster.Name, v1alpha1.LabelDaemon: workload.HolderType, v1alpha1.LabelNode: v1alpha1.NodeLabel(n.Name)}
			return cmp.Or(k.Workloads.Trouble(ctx, holder), kit.Waiting("ClaimDetached", "Waiting for %s to be attached to %s", claim.Name, n.Name))
		}
	}
	return nil
}

// tellAgents takes each set away from its last node before it gives it to the next.
func (k Keeper) tellAgents(ctx context.Context, nodes []topology.Node, sets []Set) error {
	for _, giving := range []bool{false, true} {
		for _, n := range nodes {
			i := slices.IndexFunc(sets, func(set Set) bool { return set.Node == n.Name })
			if n.Agent == nil || (i >= 0) != giving || (i < 0 && n.ClaimSet == nil) {
				continue
			}
			told := slices.DeleteFunc(slices.Clone(n.Agent.Spec.ClaimSets), func(c v1alpha1.ClaimSet) bool { return c.Cluster == k.Cluster.Name })
			if giving {
				told = append(told, sets[i].forAgent(k.Cluster.Name))
			}
			slices.SortFunc(told, func(a, b v1alpha1.ClaimSet) int { return cmp.Compare(a.Cluster, b.Cluster) })
			if err := k.Workloads.Update(ctx, n.Agent, func() { n.Agent.Spec.ClaimSets = told }); err != nil {
				return err
			}
		}
	}
	return nil
}

// removeStrays deletes the Deployments that are still pinned to a set's last node. One that started there again would keep the
// volumes from the new node.
func (k Keeper) removeStrays(ctx context.Context, sets []Set, deployments []appsv1.Deployment) error {
	var errs []error
	for i := range deployments {
		d := &deployments[i]
		claim, daemon := d.Labels[workload.LabelClaim], workload.Describe(d)
		isLive := slices.ContainsFunc(sets, func(set Set) bool { return set.has(claim) && set.isHeld() })
		if IsElsewhere(sets, claim, daemon.Node) || (daemon.Type == workload.HolderType && !isLive) {
			errs = append(errs, k.Workloads.Delete(ctx, d.DeepCopy()))
		}
	}
	return errors.Join(errs...)
}

// Release takes the sets off their nodes' agents, and deletes their claims if the cluster is being erased.
func (k Keeper) Release(ctx context.Context, nodes []topology.Node, sets []Set, erase bool) error {
	errs := []error{k.tellAgents(ctx, nodes, nil)}
	for i := range sets {
		for _, claim := range sets[i].claims() {
			if erase {
				errs = append(errs, k.Workloads.Delete(ctx, claim))
			}
		}
	}
	return errors.Join(errs...)
}
