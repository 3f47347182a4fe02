package volumes

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/systems"
	"keelson.dev/keelson/kit"
)

// recoveredClaim names the claim of a PersistentVolume that has been brought back, and is empty for any other.
func recoveredClaim(pv *corev1.PersistentVolume) string {
	if claim := pv.Spec.ClaimRef; claim != nil && pv.Annotations[v1alpha1.AnnotationRestoredFrom] != "" {
		return claim.Namespace + "/" + claim.Name
	}
	return ""
}

// tendLost reports the volumes that have lost their PersistentVolumes, and makes those anew when asked to.
func (r reconciler) tendLost(ctx context.Context, parent *systems.Parent) error {
	lost, err := r.Systems.Lost(ctx, parent)
	if err != nil {
		return err
	}
	recordLost(r.Object, lost)
	if len(lost) == 0 || r.Object.GetAnnotations()[v1alpha1.AnnotationRecoverVolumes] != string(r.Object.GetUID()) {
		return nil
	}
	seen := map[client.ObjectKey]bool{}
	for _, volume := range lost {
		key := client.ObjectKey{Namespace: volume.Claim.Namespace, Name: volume.Claim.Name}
		if seen[key] || r.isTaken(ctx, key, volume.Name) {
			// The newest has the name. An older one is reserved too, or any claim could take it.
			volume.Claim.Name = fmt.Sprintf("%.200s-%s", key.Name, volume.Name)
		} else {
			seen[key] = true
		}
		// The lost PersistentVolume may have been set to Retain, and nothing is left to tell.
		pv := parent.PersistentVolume(volume, corev1.PersistentVolumeReclaimRetain, r.Object.GetUID())
		if err := r.Client.Create(ctx, pv); client.IgnoreAlreadyExists(err) != nil {
			return err
		}
	}
	return kit.Waiting("RecoveringVolumes", "Bringing back %d volumes", len(lost))
}

// isTaken reports whether a lost volume's claim has another volume, or has one reserved.
func (r reconciler) isTaken(ctx context.Context, key client.ObjectKey, volume string) bool {
	var reserved corev1.PersistentVolumeList
	if r.Client.List(ctx, &reserved, client.MatchingFields{systems.IndexRecovered: key.String()}) == nil && len(reserved.Items) > 0 {
		return true
	}
	claim := &corev1.PersistentVolumeClaim{}
	return r.Reader.Get(ctx, key, claim) == nil && claim.Spec.VolumeName != "" && claim.Spec.VolumeName != volume
}
