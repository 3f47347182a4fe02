package controller

import (
	"cmp"
	"context"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/csi/handle"
	"keelson.dev/keelson/internal/systems"
	"keelson.dev/keelson/kit"
)

// annotationRestored on a PersistentVolume holds the UID of the DeletedVolume, Pool or Filesystem that brought it back.
const annotationRestored = "keelson.dev/restored-from"

// mostLost is the API's bound.
const mostLost = 100

// tendLost reports the volumes that have lost their PersistentVolumes, and makes those anew when asked to.
func (p *parentPass) tendLost(ctx context.Context) error {
	if !p.state.Serving {
		return nil
	}
	parent, err := p.Systems.Parent(ctx, p.kind, p.owner.name)
	if err != nil {
		return err
	}
	lost, err := p.Systems.Lost(ctx, parent)
	if err != nil {
		return err
	}
	*p.lost = nil
	if len(lost) == 0 {
		return nil
	}
	*p.lost = &v1alpha1.LostVolumes{Count: int32(len(lost))}
	for _, volume := range lost[:min(len(lost), mostLost)] {
		(*p.lost).Claims = append((*p.lost).Claims, volume.Claim.Namespace+"/"+volume.Claim.Name)
	}
	if p.object.GetAnnotations()[v1alpha1.AnnotationRecoverVolumes] != string(p.object.GetUID()) {
		return nil
	}
	seen := map[[2]string]bool{}
	for _, volume := range lost {
		claim := &volume.Claim
		if key := [2]string{claim.Namespace, claim.Name}; seen[key] || p.hasOtherVolume(ctx, volume) {
			// The newest has the name. An older one is reserved too, or any claim could take it.
			claim.Name = fmt.Sprintf("%.200s-%s", claim.Name, volume.Name)
		} else {
			seen[key] = true
		}
		// The lost PersistentVolume may have been set to Retain, and nothing is left to tell.
		pv := persistentVolume(parent, volume, corev1.PersistentVolumeReclaimRetain, p.object.GetUID())
		if err := p.Client.Create(ctx, pv); client.IgnoreAlreadyExists(err) != nil {
			return err
		}
	}
	return kit.Waiting("RecoveringVolumes", "Bringing back %d volumes", len(lost))
}

// hasOtherVolume reports whether a lost volume's claim is taken.
func (p *parentPass) hasOtherVolume(ctx context.Context, volume driver.Claimed) bool {
	var reserved corev1.PersistentVolumeList
	claim, key := &corev1.PersistentVolumeClaim{}, client.ObjectKey{Namespace: volume.Claim.Namespace, Name: volume.Claim.Name}
	return (p.Client.List(ctx, &reserved, client.MatchingFields{systems.IndexRecovered: key.String()}) == nil && len(reserved.Items) > 0) ||
		(p.Reader.Get(ctx, key, claim) == nil && claim.Spec.VolumeName != "" && claim.Spec.VolumeName != volume.Name)
}

// persistentVolume builds what the provisioner once made, reserved for the volume's claim.
func persistentVolume(parent *systems.Parent, volume driver.Claimed, policy corev1.PersistentVolumeReclaimPolicy, by types.UID) *corev1.PersistentVolume {
	h := handle.Handle{Kind: parent.VolumeKind, Cluster: parent.Handle.Cluster.Name, Parent: parent.Object.GetName(), Name: volume.Name}
	attributes := map[string]string{handle.ContextDriver: parent.Handle.Object.Spec.Driver}
	maps.Copy(attributes, volume.Context)
	pv := &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: volume.Name, Annotations: map[string]string{
			annotationRestored: string(by), "pv.kubernetes.io/provisioned-by": v1alpha1.CSIDriver,
		}},
		Spec: corev1.PersistentVolumeSpec{
			Capacity:         corev1.ResourceList{corev1.ResourceStorage: *resource.NewQuantity(volume.Size, resource.BinarySI)},
			ClaimRef:         &corev1.ObjectReference{Namespace: volume.Claim.Namespace, Name: volume.Claim.Name},
			StorageClassName: cmp.Or(parent.Class.Name, h.Parent), MountOptions: parent.Class.MountOptions,
			PersistentVolumeReclaimPolicy: policy,
			PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{
				Driver: v1alpha1.CSIDriver, FSType: volume.Claim.FSType, VolumeAttributes: attributes, VolumeHandle: h.String(),
				NodeStageSecretRef: &corev1.SecretReference{Namespace: v1alpha1.Namespace, Name: parentOfHandle(h).String()},
			}},
		},
	}
	if volume.Claim.Raw {
		pv.Spec.VolumeMode = new(corev1.PersistentVolumeBlock)
	}
	for _, mode := range volume.Claim.AccessModes {
		pv.Spec.AccessModes = append(pv.Spec.AccessModes, corev1.PersistentVolumeAccessMode(mode))
	}
	if len(pv.Spec.AccessModes) == 0 {
		pv.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	}
	return pv
}
