package disks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/cli/report"
	"keelson.dev/keelson/internal/cli/screen"
	"keelson.dev/keelson/kit"
)

// editRetire adds the entries in place of any others for their devices or nodes, or takes them out. It edits each cluster
// once, so that the operator sees all of a failure domain's disks together.
func editRetire(ctx context.Context, api client.Client, all []retirement, add bool) error {
	byCluster := map[string][]v1alpha1.Retirement{}
	for _, r := range all {
		if !slices.Contains(byCluster[r.cluster], r.Retirement) {
			byCluster[r.cluster] = append(byCluster[r.cluster], r.Retirement)
		}
	}
	for name, entries := range byCluster {
		if err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
			cluster := &v1alpha1.StorageCluster{}
			if err := api.Get(ctx, client.ObjectKey{Name: name}, cluster); err != nil {
				return err
			}
			base := cluster.DeepCopy()
			cluster.Spec.Retire = slices.DeleteFunc(cluster.Spec.Retire, func(old v1alpha1.Retirement) bool {
				return slices.ContainsFunc(entries, func(e v1alpha1.Retirement) bool { return e.Device == old.Device && e.Node == old.Node })
			})
			if add {
				cluster.Spec.Retire = append(cluster.Spec.Retire, entries...)
			}
			return api.Patch(ctx, cluster, client.MergeFromWithOptions(base, client.MergeFromWithOptimisticLock{}))
		}); err != nil {
			return err
		}
	}
	return nil
}

// hasLeft reports whether the device or the node is no longer in its cluster.
func (r retirement) hasLeft(storageNodes []v1alpha1.StorageNode) bool {
	return !slices.ContainsFunc(storageNodes, func(m v1alpha1.StorageNode) bool {
		return m.Spec.Cluster == r.cluster && (m.Spec.Node == string(r.Node) || slices.ContainsFunc(m.Status.Devices, func(d v1alpha1.Device) bool { return d.ID == r.Device }))
	})
}

// followRetirements takes back what is refused, so that it cannot happen later, unwatched.
func followRetirements(ctx context.Context, api client.Client, s *screen.Screen, all []retirement) error {
	left := slices.Clone(all)
	bar := s.StartProgress("Moving data")
	defer bar.Stop()
	var most int64
	for said := ""; ; {
		select {
		case <-ctx.Done():
			return fmt.Errorf("the work goes on for as long as spec.retire lists it: %w", ctx.Err())
		case <-time.After(time.Second):
		}
		// Errors are ridden out: the request is made, and its outcome is what the user needs.
		var storageNodes v1alpha1.StorageNodeList
		disks, err := report.Disks(ctx, api, "")
		if cmp.Or(err, api.List(ctx, &storageNodes)) != nil {
			continue
		}
		left = slices.DeleteFunc(left, func(r retirement) bool {
			return r.hasLeft(storageNodes.Items) && (r.Action != v1alpha1.RetireRebuild || r.isRebuilt(storageNodes.Items, disks))
		})
		if len(left) == 0 {
			// The entry of a rebuilt disk names nothing any more, and spec.retire has only so much room.
			return editRetire(ctx, api, slices.DeleteFunc(all, func(r retirement) bool { return r.Action != v1alpha1.RetireRebuild }), false)
		}
		cluster := &v1alpha1.StorageCluster{}
		if api.Get(ctx, client.ObjectKey{Name: left[0].cluster}, cluster) != nil {
			continue
		}
		progress := kit.Condition(cluster, v1alpha1.ConditionRetiring)
		if progress.Status == metav1.ConditionFalse && progress.ObservedGeneration == cluster.Generation {
			// A disk that has left still needs its entry, to be wiped.
			staying := slices.DeleteFunc(left, func(r retirement) bool { return r.hasLeft(storageNodes.Items) })
			return fmt.Errorf("refused, and taken out of spec.retire again: %w", errors.Join(errors.New(progress.Message), editRetire(ctx, api, staying, false)))
		}
		if text := cmp.Or(progress.Message, kit.Condition(cluster, v1alpha1.ConditionReconciling).Message,
			kit.Condition(cluster, v1alpha1.ConditionStalled).Message); text != said && text != "" {
			said = text
			bar.Say(text)
		}
		// Nothing tells how much there was to move but the most that has been seen waiting.
		if now := cluster.Status.Activity; now != nil && max(most, now.CopiesBehind) > 0 {
			most = max(most, now.CopiesBehind)
			bar.Set(most-now.CopiesBehind, most)
		}
	}
}
