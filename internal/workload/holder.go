package workload

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/owned"
)

// HolderType is the daemon label of the pod that keeps a claim set attached to its node, so that the agent can read and wipe the
// volumes while no daemon has them. It is drained together with the node's daemons.
const HolderType = "claims"

// Holder describes that pod.
type Holder struct {
	Set, Node string
	Data      []string
	// Like is the type of daemon whose tolerations it gets.
	Like string
}

// Hold applies a holder. Nothing depends on its process, so it restarts whenever it changes.
func (r *Runner) Hold(ctx context.Context, cluster *v1alpha1.StorageCluster, holder Holder) error {
	pod := driver.NewPod("hold", cluster.Spec.Image, []string{"hold"})
	pod.HostNetwork = true
	pod.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("16Mi")}
	for _, claim := range holder.Data {
		driver.MountClaim(&pod, claim, "/dev/"+claim)
	}
	d := Daemon{Owner: owned.ByCluster(cluster.Name), Node: holder.Node, Daemon: driver.Daemon{
		Type: HolderType, ID: strings.TrimPrefix(holder.Set, cluster.Name+"-"), Pod: pod, State: true, ClaimSet: holder.Set, Revision: strings.Join(holder.Data, ","),
		Tolerations: cluster.Spec.Placement[holder.Like].Tolerations,
	}}
	want := r.deployment(d, &cluster.Spec)
	live, _, err := owned.FindOrCreate(ctx, r.API, want)
	if err != nil {
		return err
	}
	same, err := r.hasSettings(ctx, want, live)
	if err != nil || same {
		return err
	}
	return r.updateDeployment(ctx, live, func() { live.Labels, live.Spec.Template = want.Labels, want.Spec.Template })
}
