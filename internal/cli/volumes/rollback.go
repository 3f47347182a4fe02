package volumes

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/cli/kube"
	"keelson.dev/keelson/internal/cli/report"
	"keelson.dev/keelson/internal/cli/screen"
	"keelson.dev/keelson/internal/owned"
	"keelson.dev/keelson/kit"
)

// A claim cannot change its volume. So a rollback restores the snapshot under another claim, and then makes the claim anew
// for that volume. Before anything is deleted, the new PersistentVolume gets a record of the exchange, from which the same
// command finishes one that was cut short.

// annotationRollback holds an exchange. It carries the version of its JSON.
const annotationRollback = "keelson.dev/rollback-v1"

// exchange is the replacement of a claim's volume.
type exchange struct {
	// Claim is the old claim, less what Kubernetes has set.
	Claim corev1.PersistentVolumeClaim `json:"claim"`
	// Restored is the claim under which the snapshot was restored, and Snapshot is that snapshot.
	Restored string `json:"restored"`
	Snapshot string `json:"snapshot"`
	// Policy is the old PersistentVolume's, which the new one gets in the end.
	Policy corev1.PersistentVolumeReclaimPolicy `json:"policy"`
}

// RollbackCommand returns `keelson volume rollback`.
func RollbackCommand(conn *kube.Connection) *cobra.Command {
	r := rollback{}
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:     "rollback NAMESPACE/CLAIM --to NAME",
		Short:   "Return a claim to a VolumeSnapshot or a Backup, and put its present contents in the trash",
		Example: "  keelson volume rollback shop/database --to before-upgrade",
		Args:    cobra.ExactArgs(1),
		RunE: conn.Run(func(cmd *cobra.Command, api client.Client, args []string) (err error) {
			ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
			defer cancel()
			if r.key, err = claimKey(ctx, conn, api, args[0]); err != nil {
				return err
			}
			r.api, r.out = api, screen.New(cmd.OutOrStdout())
			return r.run(ctx, func() error { return screen.Confirm(cmd, "Roll it back?") })
		}),
	}
	cmd.Flags().StringVar(&r.snapshot, "to", "", "a VolumeSnapshot, or else a Backup, in the claim's namespace")
	cmd.Flags().BoolVarP(&r.yes, "yes", "y", false, "do not ask")
	cmd.Flags().DurationVar(&timeout, "timeout", 24*time.Hour, "how long to wait for the copy")
	cobra.CheckErr(cmd.MarkFlagRequired("to"))
	return cmd
}

type rollback struct {
	api      client.Client
	out      *screen.Screen
	key      client.ObjectKey
	snapshot string
	yes      bool
}

func (r rollback) run(ctx context.Context, confirm func() error) error {
	pv, record, err := r.findBegun(ctx)
	if err == nil && pv == nil {
		pv, record, err = r.prepare(ctx, confirm)
	}
	if err != nil {
		return err
	}
	if err := r.finish(ctx, pv, record); err != nil {
		return fmt.Errorf("the rollback is not finished; run the same command again: %w", err)
	}
	r.out.Line(screen.Good.Of("Rolled back"), screen.Plainf("%s to %s. Its pods can start again.", r.key, record.Snapshot))
	if old := record.Claim.Spec.VolumeName; r.api.Get(ctx, client.ObjectKey{Name: old}, pv) == nil && pv.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete {
		r.out.Line(screen.Plainf("What it held before is kept as the released PersistentVolume %s.", old))
	} else {
		r.out.Line(screen.Plainf("What it held before goes to the trash. To get that back, run: keelson volume restore %s --as %s-%.8s", old, r.key, record.Claim.UID))
	}
	return r.out.Err
}

// findBegun returns nil unless an exchange for the claim is on record.
func (r rollback) findBegun(ctx context.Context) (*corev1.PersistentVolume, *exchange, error) {
	var volumes corev1.PersistentVolumeList
	err := r.api.List(ctx, &volumes)
	for i, pv := range volumes.Items {
		record := &exchange{}
		if json.Unmarshal([]byte(pv.Annotations[annotationRollback]), record) != nil || client.ObjectKeyFromObject(&record.Claim) != r.key {
			continue
		}
		if record.Snapshot != r.snapshot {
			return nil, nil, fmt.Errorf("a rollback of %s was cut short. Finish it first, with --to %s", r.key, record.Snapshot)
		}
		return &volumes.Items[i], record, nil
	}
	return nil, nil, err
}

// prepare restores the snapshot, and records the exchange. It deletes nothing.
func (r rollback) prepare(ctx context.Context, confirm func() error) (*corev1.PersistentVolume, *exchange, error) {
	old, err := openClaim(ctx, r.api, r.key)
	if err != nil {
		return nil, nil, err
	}
	if old.pv.Spec.StorageClassName == "" {
		return nil, nil, fmt.Errorf("%s has no StorageClass with which to restore a snapshot", r.key)
	}
	point, err := findPoint(ctx, r.api, old, r.snapshot)
	if err := cmp.Or(err, old.checkUnshared(ctx, r.api), checkUnused(ctx, r.api, r.key, true)); err != nil {
		return nil, nil, err
	}
	if point.claim != r.key.Name {
		r.out.Line(screen.Plainf("The snapshot %s was not taken of this claim.", r.snapshot))
	}
	r.out.Line(screen.Plainf("%s will have the contents that %s had at %s, and what it holds now is kept.",
		r.key, point.claim, point.taken.UTC().Format(time.RFC3339)))
	if !r.yes {
		if err := confirm(); err != nil {
			return nil, nil, err
		}
	}
	restored, err := r.restore(ctx, old, point)
	if err != nil {
		return nil, nil, err
	}
	// A copy can take hours.
	if old, err = openClaim(ctx, r.api, r.key); err != nil {
		return nil, nil, err
	}
	if err := checkUnused(ctx, r.api, r.key, true); err != nil {
		return nil, nil, err
	}
	record := &exchange{Claim: withoutBinding(old.PersistentVolumeClaim), Restored: restored.Name, Snapshot: r.snapshot, Policy: old.pv.Spec.PersistentVolumeReclaimPolicy}
	text, err := json.Marshal(record)
	if err != nil {
		return nil, nil, err
	}
	return restored.pv, record, r.edit(ctx, restored.pv, func(pv *corev1.PersistentVolume) {
		pv.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
		metav1.SetMetaDataAnnotation(&pv.ObjectMeta, annotationRollback, string(text))
	})
}

// restore goes on with the claim that an earlier try has made for the same snapshot.
func (r rollback) restore(ctx context.Context, old boundClaim, point earlierPoint) (boundClaim, error) {
	claim := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: r.key.Namespace, Name: derivedName(r.key.Name, fmt.Sprintf("rollback-%.8s", point.uid)), Annotations: point.annotations},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: old.Spec.AccessModes, VolumeMode: old.Spec.VolumeMode, StorageClassName: old.Spec.StorageClassName,
			VolumeAttributesClassName: old.Spec.VolumeAttributesClassName,
			Resources:                 corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{}},
			DataSource:                point.dataSource,
		},
	}
	size := old.pv.Spec.Capacity.Storage()
	for _, other := range []*resource.Quantity{old.Spec.Resources.Requests.Storage(), point.size} {
		if other != nil && other.Cmp(*size) > 0 {
			size = other
		}
	}
	claim.Spec.Resources.Requests[corev1.ResourceStorage] = *size
	if err := r.api.Create(ctx, claim); client.IgnoreAlreadyExists(err) != nil {
		return boundClaim{}, fmt.Errorf("restoring the snapshot beside the claim: %w", err)
	}
	key, said := client.ObjectKeyFromObject(claim), ""
	if err := await(ctx, func() (bool, error) {
		if err := r.api.Get(ctx, key, claim); err != nil || claim.Status.Phase == corev1.ClaimBound {
			return true, err
		}
		if reason, err := report.WhyPending(ctx, r.api, claim); err == nil && reason != said {
			said = reason
			r.out.Line(screen.Faint.Of(reason))
		}
		return false, nil
	}); err != nil {
		// An interrupt is reported without its error's text.
		r.out.Line(screen.Plainf("%s is unchanged. Run the command again, or delete the claim %s.", r.key, key))
		return boundClaim{}, err
	}
	return openClaim(ctx, r.api, key)
}

// keepWithoutTrash gives the old PersistentVolume the policy Retain if deleting it would erase the volume at once.
func (r rollback) keepWithoutTrash(ctx context.Context, name string) error {
	old := &corev1.PersistentVolume{}
	if err := r.api.Get(ctx, client.ObjectKey{Name: name}, old); err != nil {
		return client.IgnoreNotFound(err)
	}
	volume := owned.HandleOf(old)
	pool, fs, key := &v1alpha1.Pool{}, &v1alpha1.Filesystem{}, client.ObjectKey{Name: volume.Parent}
	var keeps bool
	if volume.Kind == v1alpha1.BlockVolume {
		keeps = r.api.Get(ctx, key, pool) == nil && ptr.Deref(pool.Spec.KeepDeleted, metav1.Duration{}).Duration > 0
	} else {
		keeps = r.api.Get(ctx, key, fs) == nil && ptr.Deref(fs.Spec.KeepDeleted, metav1.Duration{}).Duration > 0 && kit.IsTrue(fs, v1alpha1.ConditionKeepsDeleted)
	}
	if keeps {
		return nil
	}
	return r.edit(ctx, old, func(pv *corev1.PersistentVolume) {
		pv.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
	})
}

func withoutBinding(claim *corev1.PersistentVolumeClaim) corev1.PersistentVolumeClaim {
	bare := corev1.PersistentVolumeClaim{Spec: claim.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID,
		Labels: claim.Labels, Annotations: maps.Clone(claim.Annotations), OwnerReferences: claim.OwnerReferences,
	}}
	maps.DeleteFunc(bare.Annotations, func(name, _ string) bool {
		return strings.HasPrefix(name, "pv.kubernetes.io/") || strings.HasPrefix(name, "volume.kubernetes.io/") || strings.HasSuffix(name, "/storage-provisioner")
	})
	return bare
}

// finish reserves the new volume before the old claim goes, so that it also binds to a claim that Argo CD or a StatefulSet
// makes first.
func (r rollback) finish(ctx context.Context, pv *corev1.PersistentVolume, record *exchange) error {
	if err := r.keepWithoutTrash(ctx, record.Claim.Spec.VolumeName); err != nil {
		return err
	}
	if ref := pv.Spec.ClaimRef; ref != nil && ref.Name == record.Restored {
		if err := r.deleteClaim(ctx, client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}, ref.UID); err != nil {
			return err
		}
		if err := r.edit(ctx, pv, func(pv *corev1.PersistentVolume) {
			pv.Spec.ClaimRef = &corev1.ObjectReference{Namespace: r.key.Namespace, Name: r.key.Name}
			metav1.SetMetaDataAnnotation(&pv.ObjectMeta, v1alpha1.AnnotationRestoredFrom, string(record.Claim.UID))
		}); err != nil {
			return err
		}
	}
	if err := r.deleteClaim(ctx, r.key, record.Claim.UID); err != nil {
		return err
	}
	claim := record.Claim.DeepCopy()
	// Naming the volume in the claim would keep its manifest from being applied again.
	claim.UID, claim.Spec.VolumeName = "", ""
	if err := r.api.Create(ctx, claim); client.IgnoreAlreadyExists(err) != nil {
		return err
	}
	if err := await(ctx, func() (bool, error) {
		err := r.api.Get(ctx, r.key, claim)
		return claim.Status.Phase == corev1.ClaimBound, err
	}); err != nil {
		return err
	} else if claim.Spec.VolumeName != pv.Name {
		return fmt.Errorf("%s has been made anew with the volume %s. Delete it, so that it can get %s", r.key, claim.Spec.VolumeName, pv.Name)
	}
	return r.edit(ctx, pv, func(pv *corev1.PersistentVolume) {
		pv.Spec.PersistentVolumeReclaimPolicy = record.Policy
		delete(pv.Annotations, annotationRollback)
	})
}

// deleteClaim waits until that very claim has gone, and names a pod that has started to use it meanwhile.
func (r rollback) deleteClaim(ctx context.Context, key client.ObjectKey, uid types.UID) error {
	return await(ctx, func() (bool, error) {
		claim := &corev1.PersistentVolumeClaim{}
		if err := r.api.Get(ctx, key, claim); err != nil || claim.UID != uid {
			return true, client.IgnoreNotFound(err)
		}
		if err := checkUnused(ctx, r.api, key, true); err != nil {
			return false, err
		}
		return false, client.IgnoreNotFound(r.api.Delete(ctx, claim, client.Preconditions{UID: &uid}))
	})
}

func (r rollback) edit(ctx context.Context, pv *corev1.PersistentVolume, change func(*corev1.PersistentVolume)) error {
	patch := client.MergeFrom(pv.DeepCopy())
	change(pv)
	return r.api.Patch(ctx, pv, patch)
}
