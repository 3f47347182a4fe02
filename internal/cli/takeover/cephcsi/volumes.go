package cephcsi

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/model"
	"keelson.dev/keelson/internal/csi/handle"
	"keelson.dev/keelson/internal/owned"
)

// move stops a group's pods, moves its volumes, and lets the pods start again. If it fails before it has changed a volume,
// they start again with ceph-csi.
func (m *Mover) move(ctx context.Context, g Group) error {
	for _, v := range g.Volumes {
		if err := m.checkExists(ctx, v); err != nil {
			return err
		}
	}
	if err := m.Wait.Until(ctx, func() error { return m.evict(ctx, g, true) }); err != nil {
		return err
	}
	if err := m.stop(ctx, g); err != nil {
		return errors.Join(err, m.Release(context.WithoutCancel(ctx)))
	}
	for _, v := range g.Volumes {
		if err := m.swap(ctx, v); err != nil {
			return fmt.Errorf("the claim %s: %w. Its pods are held back until you run this again", v.Claim(), err)
		}
	}
	return m.Release(ctx)
}

func (m *Mover) stop(ctx context.Context, g Group) error {
	if err := m.hold(ctx, g); err != nil {
		return err
	}
	if err := m.evict(ctx, g, false); err != nil {
		return err
	}
	return m.Wait.Until(ctx, func() error {
		err := m.checkIdle(ctx, g)
		for _, v := range g.Volumes {
			if err == nil && v.Handle.Kind == v1alpha1.BlockVolume {
				err = m.checkUnwatched(ctx, v)
			}
		}
		return err
	})
}

func (m *Mover) swap(ctx context.Context, v Volume) error {
	if err := m.note(ctx, volumeNotes, v.Old); err != nil {
		return err
	}
	if err := m.mark(ctx, v); err != nil {
		return err
	}
	if err := m.remake(ctx, v.Old, v.successor(), `{"spec": {"persistentVolumeReclaimPolicy": "Retain"}}`); err != nil {
		return err
	}
	claim := &corev1.PersistentVolumeClaim{}
	provisioner := fmt.Appendf(nil, `{"metadata": {"annotations": {"volume.kubernetes.io/storage-provisioner": %[1]q, "volume.beta.kubernetes.io/storage-provisioner": %[1]q}}}`, v1alpha1.CSIDriver)
	if err := m.Wait.Until(ctx, func() error {
		if err := m.API.Get(ctx, v.Claim(), claim); err != nil {
			return client.IgnoreNotFound(err)
		}
		// The change also makes Kubernetes look at the claim again.
		if err := m.API.Patch(ctx, claim, client.RawPatch(types.MergePatchType, provisioner)); err != nil || claim.Status.Phase == corev1.ClaimBound {
			return err
		}
		return errors.New("it is not bound again yet")
	}); err != nil {
		return err
	}
	if err := m.clearVolume(ctx, v); err != nil {
		return err
	}
	return client.IgnoreNotFound(m.API.Delete(ctx, volumeNotes.of(v.Old)))
}

func (v Volume) attribute(key string) string { return v.Old.Spec.CSI.VolumeAttributes[key] }

func (v Volume) isRaw() bool {
	return v.Old.Spec.VolumeMode != nil && *v.Old.Spec.VolumeMode == corev1.PersistentVolumeBlock
}

// fsType is empty for a raw volume and a file volume.
func (v Volume) fsType() string {
	if v.isRaw() || v.Handle.Kind == v1alpha1.FileVolume {
		return ""
	}
	return cmp.Or(v.Old.Spec.CSI.FSType, "ext4")
}

func (v Volume) inherited() model.InheritedVolume {
	claim := driver.Claim{Namespace: v.Claim().Namespace, Name: v.Claim().Name, FSType: v.fsType(), Raw: v.isRaw()}
	for _, mode := range v.Old.Spec.AccessModes {
		claim.AccessModes = append(claim.AccessModes, string(mode))
	}
	return model.InheritedVolume{Name: v.Handle.Name, Claim: claim, Created: v.Old.CreationTimestamp.Time}
}

// successor is the PersistentVolume that Keelson would have made for the same claim.
func (v Volume) successor() *corev1.PersistentVolume {
	const secret = "volume.kubernetes.io/provisioner-deletion-secret-"
	pv := &corev1.PersistentVolume{ObjectMeta: keptMeta(v.Old, secret+"name", secret+"namespace"), Spec: *v.Old.Spec.DeepCopy()}
	pv.Annotations["pv.kubernetes.io/provisioned-by"] = v1alpha1.CSIDriver
	attributes := map[string]string{handle.ContextDriver: model.DriverName}
	if v.Handle.Kind == v1alpha1.FileVolume {
		attributes[model.ContextPath] = v.attribute("subvolumePath")
	} else {
		attributes[model.ContextPool], attributes[model.ContextDataPool] = v.attribute("pool"), cmp.Or(v.attribute("dataPool"), v.attribute("pool"))
	}
	pv.Spec.CSI = &corev1.CSIPersistentVolumeSource{
		Driver: v1alpha1.CSIDriver, VolumeHandle: v.Handle.String(), FSType: v.fsType(), ReadOnly: v.Old.Spec.CSI.ReadOnly, VolumeAttributes: attributes,
		NodeStageSecretRef: &corev1.SecretReference{Namespace: v1alpha1.Namespace, Name: owned.ParentOf(v.Handle).String()},
	}
	// Its class of attributes and its topology are ceph-csi's own.
	pv.Spec.VolumeAttributesClassName, pv.Spec.NodeAffinity, pv.Spec.ClaimRef.ResourceVersion = nil, nil, ""
	return pv
}
