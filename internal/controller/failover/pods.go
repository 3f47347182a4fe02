package failover

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/csi/handle"
	"keelson.dev/keelson/internal/owned"
)

// automaticPools are the Pools that fail over.
type automaticPools []v1alpha1.Pool

func (pools automaticPools) hold(h handle.Handle) bool {
	return h.Kind == v1alpha1.BlockVolume && slices.ContainsFunc(pools, func(p v1alpha1.Pool) bool { return p.Name == h.Parent })
}

// candidate is a pod that has a volume in such a Pool.
type candidate struct {
	pod     *corev1.Pod
	volumes []handle.Handle
	// obstacle keeps the pod from moving, even off a node that is dead.
	obstacle error
}

// candidatesOn goes by the API server's own word.
func (c *controller) candidatesOn(ctx context.Context, node string, pools automaticPools) (found []candidate, _ error) {
	var pods corev1.PodList
	err := c.Reader.List(ctx, &pods, client.MatchingFields{"spec.nodeName": node})
	for i := range pods.Items {
		if pod := &pods.Items[i]; pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
			if examined := c.examine(ctx, pod, pools); len(examined.volumes) > 0 {
				found = append(found, examined)
			}
		}
	}
	return found, err
}

func (c *controller) examine(ctx context.Context, pod *corev1.Pod, pools automaticPools) candidate {
	found := candidate{pod: pod}
	for _, volume := range pod.Spec.Volumes {
		key := client.ObjectKey{Namespace: pod.Namespace, Name: pod.Name + "-" + volume.Name}
		if volume.PersistentVolumeClaim != nil {
			key.Name = volume.PersistentVolumeClaim.ClaimName
		} else if volume.Ephemeral == nil {
			continue
		}
		claim, pv := &corev1.PersistentVolumeClaim{}, &corev1.PersistentVolume{}
		err := c.Reader.Get(ctx, key, claim)
		if err == nil {
			err = c.Client.Get(ctx, client.ObjectKey{Name: claim.Spec.VolumeName}, pv)
		}
		switch {
		case err != nil:
			found.obstacle = fmt.Errorf("its claim %s cannot be read: %w", key.Name, err)
		case pools.hold(owned.HandleOf(pv)):
			found.volumes = append(found.volumes, owned.HandleOf(pv))
		case !slices.Contains(pv.Spec.AccessModes, corev1.ReadWriteMany) && !slices.Contains(pv.Spec.AccessModes, corev1.ReadOnlyMany):
			found.obstacle = fmt.Errorf("its claim %s has no automatic failover", key.Name)
		}
	}
	if owner := metav1.GetControllerOf(pod); pod.DeletionTimestamp == nil && (owner == nil || owner.Kind == "DaemonSet" || owner.Kind == "Node") {
		found.obstacle = errors.New("nothing would start it on another node")
	}
	return found
}

// probesAtOnce is high, because the probe of a dead client takes seconds and only waits.
const probesAtOnce = 64

// probeClients asks the storage system about the node's client of each volume.
func (c *controller) probeClients(ctx context.Context, node string, candidates []candidate) ([]driver.ClientState, error) {
	var volumes []handle.Handle
	for _, candidate := range candidates {
		volumes = append(volumes, candidate.volumes...)
	}
	states := make([]driver.ClientState, len(volumes))
	var probes errgroup.Group
	probes.SetLimit(probesAtOnce)
	for i, volume := range volumes {
		probes.Go(func() error {
			parent, err := c.Systems.Parent(ctx, volume.Kind, volume.Parent)
			if err != nil {
				return err
			}
			if prober, ok := parent.Block.(driver.ClientProber); ok {
				states[i], err = prober.ProbeClient(ctx, volume.Name, node)
			}
			return err
		})
	}
	return states, probes.Wait()
}
