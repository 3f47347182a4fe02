package backups

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/backup/targets"
	"keelson.dev/keelson/internal/mover"
	"keelson.dev/keelson/internal/owned"
	"keelson.dev/keelson/kit"
)

// These are the longest lists that the API accepts.
const mostItems, mostNamed = 500, 100

// contents is what a policy selects.
type contents struct {
	claims  []corev1.PersistentVolumeClaim
	buckets []v1alpha1.Bucket
	// requests are those of the namespace's claims and Buckets that are waiting to be filled, selected or not.
	requests []targets.Request
}

func (c *controller) contentsOf(ctx context.Context, policy *v1alpha1.BackupPolicy) (found contents, _ error) {
	selector, err := metav1.LabelSelectorAsSelector(cmp.Or(policy.Spec.Selector, &metav1.LabelSelector{}))
	if err != nil {
		return found, kit.Stalled("InvalidSpec", "spec.selector of BackupPolicy %s is invalid: %v", policy.Name, err)
	}
	selects := func(object client.Object) bool {
		return object.GetDeletionTimestamp() == nil && selector.Matches(labels.Set(object.GetLabels())) && object.GetLabels()[mover.LabelJob] == ""
	}
	var claims corev1.PersistentVolumeClaimList
	var buckets v1alpha1.BucketList
	// Only what is selected is copied out of the cache.
	beside := &client.ListOptions{Namespace: policy.Namespace, UnsafeDisableDeepCopy: new(true)}
	if err := cmp.Or(c.Client.List(ctx, &claims, beside), c.Client.List(ctx, &buckets, beside)); err != nil {
		return found, err
	}
	for _, claim := range claims.Items {
		if claim.Status.Phase == corev1.ClaimPending {
			found.requests = append(found.requests, targets.RequestOfClaim(&claim))
		}
		if selects(&claim) {
			found.claims = append(found.claims, *claim.DeepCopy())
		}
	}
	for _, bucket := range buckets.Items {
		if isFilling(&bucket) {
			found.requests = append(found.requests, targets.RequestOfBucket(&bucket))
		}
		if selects(&bucket) {
			found.buckets = append(found.buckets, *bucket.DeepCopy())
		}
	}
	slices.SortFunc(found.claims, func(a, b corev1.PersistentVolumeClaim) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortFunc(found.buckets, func(a, b v1alpha1.Bucket) int { return cmp.Compare(a.Name, b.Name) })
	return found, nil
}

func isFilling(bucket *v1alpha1.Bucket) bool {
	request, state := targets.RequestOfBucket(bucket), bucket.Status.Restore
	return request != "" && (state == nil || state.Request != string(request) || state.Outcome == "")
}

// selected returns items that have only their names, and say whether they are Buckets.
func (c contents) selected() (items []v1alpha1.BackupItem) {
	for _, claim := range c.claims {
		items = append(items, v1alpha1.BackupItem{Name: claim.Name})
	}
	for _, bucket := range c.buckets {
		items = append(items, v1alpha1.BackupItem{Name: bucket.Name, Form: v1alpha1.FormObjects})
	}
	return items
}

func (c contents) lacksVolume(item v1alpha1.BackupItem) bool {
	return !item.IsBucket() && slices.ContainsFunc(c.claims, func(claim corev1.PersistentVolumeClaim) bool {
		return claim.Name == item.Name && claim.Status.Phase == corev1.ClaimPending
	})
}

func skip(point *v1alpha1.RestorePoint, item v1alpha1.BackupItem, why string) {
	if len(point.Skipped) < mostNamed {
		point.Skipped = append(point.Skipped, item.String()+": "+why)
	}
}

// plan lists what can be backed up now, and what has to be left out.
func (c *controller) plan(ctx context.Context, policy *v1alpha1.BackupPolicy, selected contents) (point v1alpha1.RestorePoint, _ error) {
	add := func(item v1alpha1.BackupItem, manifest client.Object, leftOut string) (err error) {
		if leftOut == "" && item.Consistency == v1alpha1.TakenLive && policy.Spec.Target == "" {
			leftOut = "it cannot have a snapshot, and the policy has no target"
		}
		if i := slices.IndexFunc(point.Items, func(other v1alpha1.BackupItem) bool { return other.Volume == item.Volume }); i >= 0 && item.Volume != "" {
			leftOut = "it has the same volume as the " + point.Items[i].String()
		}
		if leftOut != "" {
			skip(&point, item, leftOut)
			return nil
		}
		item.Manifest.Raw, err = json.Marshal(manifest)
		point.Items = append(point.Items, item)
		return err
	}
	for _, claim := range selected.claims {
		item, leftOut, err := c.itemOf(ctx, &claim)
		if err := cmp.Or(err, add(item, manifestOfClaim(&claim), leftOut)); err != nil {
			return point, err
		}
	}
	for _, bucket := range selected.buckets {
		item, leftOut := v1alpha1.BackupItem{Name: bucket.Name, Form: v1alpha1.FormObjects, Consistency: v1alpha1.TakenLive}, ""
		if bucket.Status.BucketName == "" || isFilling(&bucket) {
			leftOut = "it is still being made"
		}
		if err := add(item, manifestOfBucket(&bucket), leftOut); err != nil {
			return point, err
		}
	}
	if len(point.Items) > mostItems {
		return point, kit.Stalled("TooMany", "BackupPolicy %s selects %d claims and Buckets, and a Backup holds at most %d. Divide them among policies with selectors",
			policy.Name, len(point.Items), mostItems)
	}
	var pods corev1.PodList
	err := c.Reader.List(ctx, &pods, client.InNamespace(policy.Namespace))
	assignGroups(point.Items, pods.Items)
	return point, err
}

// itemOf says why a claim is left out, if it is.
func (c *controller) itemOf(ctx context.Context, claim *corev1.PersistentVolumeClaim) (item v1alpha1.BackupItem, leftOut string, _ error) {
	item.Name = claim.Name
	if claim.Status.Phase != corev1.ClaimBound {
		return item, targets.NoVolume, nil
	}
	pv := &corev1.PersistentVolume{}
	if err := c.Client.Get(ctx, client.ObjectKey{Name: claim.Spec.VolumeName}, pv); err != nil {
		return item, "", err
	}
	h := owned.HandleOf(pv)
	if h.Name == "" {
		return item, "its volume is not Keelson's", nil
	}
	parent, err := c.Systems.Parent(ctx, h.Kind, h.Parent)
	if err != nil {
		return item, "", err
	}
	item.Volume, item.Size, item.Form = h.String(), pv.Spec.Capacity.Storage().Value(), v1alpha1.FormFiles
	_, snapshots := parent.Volumes.(driver.Snapshots)
	// Such a volume may be a view of a snapshot, which cannot have one itself.
	onlyRead := slices.Equal(pv.Spec.AccessModes, []corev1.PersistentVolumeAccessMode{corev1.ReadOnlyMany})
	switch {
	case h.Kind == v1alpha1.BlockVolume && !snapshots:
		return item, "its driver has no snapshots, and a block volume cannot be copied while it is in use", nil
	case h.Kind == v1alpha1.BlockVolume:
		item.Form = v1alpha1.FormImage
	case !snapshots || onlyRead:
		item.Consistency = v1alpha1.TakenLive
	}
	return item, "", nil
}

// assignGroups puts the claims that share a pod, directly or through other claims, in one group. The claims that no pod uses
// are a group too, since a pod may start with any of them.
func assignGroups(items []v1alpha1.BackupItem, pods []corev1.Pod) {
	for i := range items {
		if items[i].Consistency != v1alpha1.TakenLive {
			items[i].Group = 1
		}
	}
	next := int32(2)
	for _, pod := range pods {
		if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
			continue
		}
		joined := map[int32]bool{}
		for i, item := range items {
			if item.Group != 0 && uses(&pod, item.Name) {
				joined[item.Group], items[i].Group = item.Group != 1, next
			}
		}
		for i, item := range items {
			if joined[item.Group] {
				items[i].Group = next
			}
		}
		next++
	}
}

func uses(pod *corev1.Pod, claim string) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		return (v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == claim) || (v.Ephemeral != nil && pod.Name+"-"+v.Name == claim)
	})
}

func bareMeta(object client.Object) metav1.ObjectMeta {
	annotations := maps.Clone(object.GetAnnotations())
	maps.DeleteFunc(annotations, func(name, _ string) bool {
		prefix, _, _ := strings.Cut(name, "/")
		ofKubernetes := []string{"pv.kubernetes.io", "volume.kubernetes.io", "volume.beta.kubernetes.io", "kubectl.kubernetes.io"}
		return slices.Contains(ofKubernetes, prefix) || name == v1alpha1.AnnotationRestore || name == v1alpha1.AnnotationNewVolume || name == v1alpha1.AnnotationPaused
	})
	return metav1.ObjectMeta{Name: object.GetName(), Labels: object.GetLabels(), Annotations: annotations}
}

func manifestOfClaim(claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolumeClaim {
	bare := &corev1.PersistentVolumeClaim{ObjectMeta: bareMeta(claim), Spec: claim.Spec}
	bare.Spec.VolumeName, bare.Spec.Selector = "", nil
	return bare
}

func manifestOfBucket(bucket *v1alpha1.Bucket) *v1alpha1.Bucket {
	return &v1alpha1.Bucket{ObjectMeta: bareMeta(bucket), Spec: bucket.Spec}
}
