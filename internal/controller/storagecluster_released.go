package controller

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
)

// recordReleased lists the cluster's PersistentVolumes that have outlived their claims, and that nothing will delete.
func (p *clusterPass) recordReleased(ctx context.Context) error {
	var volumes corev1.PersistentVolumeList
	if err := p.Client.List(ctx, &volumes, append(ofCluster(p.cluster), client.UnsafeDisableDeepCopy)...); err != nil {
		return err
	}
	var items []v1alpha1.RetainedItem
	for i := range volumes.Items {
		pv := &volumes.Items[i]
		if pv.Status.Phase != corev1.VolumeReleased || pv.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimRetain {
			continue
		}
		item := v1alpha1.RetainedItem{Kind: "PersistentVolume", Name: pv.Name, Size: new(pv.Spec.Capacity.Storage().DeepCopy())}
		if claim := pv.Spec.ClaimRef; claim != nil {
			item.Claim = claim.Namespace + "/" + claim.Name
		}
		items = append(items, item)
	}
	p.cluster.Status.ReleasedVolumes = listRetained(items)
	return nil
}
