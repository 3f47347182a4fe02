package systems

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/csi/handle"
	"keelson.dev/keelson/internal/owned"
)

// Attributes returns those of a volume's PersistentVolume.
func (p *Parent) Attributes(volume driver.Volume) map[string]string {
	attributes := map[string]string{handle.ContextDriver: p.Handle.Object.Spec.Driver}
	maps.Copy(attributes, volume.Context)
	return attributes
}

// PersistentVolume builds what the provisioner once made, reserved for the volume's claim.
func (p *Parent) PersistentVolume(volume driver.Claimed, policy corev1.PersistentVolumeReclaimPolicy, by types.UID) *corev1.PersistentVolume {
	h := handle.Handle{Kind: p.VolumeKind, Cluster: p.Handle.Cluster.Name, Parent: p.Object.GetName(), Name: volume.Name}
	pv := &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: volume.Name, Annotations: map[string]string{
			v1alpha1.AnnotationRestoredFrom: string(by), "pv.kubernetes.io/provisioned-by": v1alpha1.CSIDriver,
		}},
		Spec: corev1.PersistentVolumeSpec{
			Capacity:         corev1.ResourceList{corev1.ResourceStorage: *resource.NewQuantity(volume.Size, resource.BinarySI)},
			ClaimRef:         &corev1.ObjectReference{Namespace: volume.Claim.Namespace, Name: volume.Claim.Name},
			StorageClassName: p.ClassName(), MountOptions: p.Class.MountOptions,
			PersistentVolumeReclaimPolicy: policy,
			PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{
				Driver: v1alpha1.CSIDriver, FSType: volume.Claim.FSType, VolumeAttributes: p.Attributes(volume.Volume), VolumeHandle: h.String(),
				NodeStageSecretRef: &corev1.SecretReference{Namespace: v1alpha1.Namespace, Name: owned.ParentOf(h).String()},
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
