package report

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/csi/handle"
	"keelson.dev/keelson/internal/csi/traffic"
	"keelson.dev/keelson/internal/mover"
	"keelson.dev/keelson/kit"
)

// Volume is one of Keelson's PersistentVolumes, or a claim that is Pending and so has no Name.
type Volume struct {
	Name         string                              `json:"name"`
	Claim        *v1alpha1.ClaimName                 `json:"claim,omitempty"`
	Phase        corev1.PersistentVolumePhase        `json:"phase"`
	Bytes        int64                               `json:"bytes"`
	StorageClass string                              `json:"storageClass,omitempty"`
	AccessModes  []corev1.PersistentVolumeAccessMode `json:"accessModes,omitempty"`
	Cluster      string                              `json:"cluster,omitempty"`
	Pool         string                              `json:"pool,omitempty"`
	Filesystem   string                              `json:"filesystem,omitempty"`
	// Message says why a claim is Pending.
	Message string `json:"message,omitempty"`
	// AttributesClass names the VolumeAttributesClass that is in force.
	AttributesClass string `json:"volumeAttributesClass,omitempty"`
	// UsedBytes is the space that it takes before replication. It and IO are absent while they are not known.
	UsedBytes *int64            `json:"usedBytes,omitempty"`
	IO        *v1alpha1.IORates `json:"io,omitempty"`
	// LastBackup is when the claim's newest good Backup was taken. It is absent if there is none.
	LastBackup *time.Time `json:"lastBackup,omitempty"`
	// Pods is empty also for a user who may not list them.
	Pods []Pod `json:"pods,omitempty"`
}

// Pod has a claim among its volumes, and has not ended.
type Pod struct {
	Name string `json:"name"`
	Node string `json:"node,omitempty"`
}

// Volumes lists the volumes by their claims' names.
func Volumes(ctx context.Context, api client.Reader) ([]Volume, error) {
	var list corev1.PersistentVolumeList
	if err := api.List(ctx, &list); err != nil {
		return nil, err
	}
	ctx, clock := withClock(ctx)
	var agents v1alpha1.NodeAgentList
	var policies v1alpha1.BackupPolicyList
	users, usersErr := podsByClaim(ctx, api)
	pending, pendingErr := pendingClaims(ctx, api)
	if err := cmp.Or(usersErr, pendingErr, listIfAllowed(ctx, api, &agents), listIfAllowed(ctx, api, &policies)); err != nil {
		return nil, err
	}
	backedUp := policies.LastBackups()
	volumes, io := append([]Volume{}, pending...), traffic.Sum(agents.Items, clock.now())
	for i, v := range volumes {
		volumes[i].Pods = users[types.NamespacedName{Namespace: v.Claim.Namespace, Name: v.Claim.Name}]
	}
	for _, pv := range list.Items {
		if pv.Spec.CSI == nil || pv.Spec.CSI.Driver != v1alpha1.CSIDriver || mover.IsJobs(&pv) {
			continue
		}
		v := Volume{Name: pv.Name, Phase: pv.Status.Phase, Bytes: pv.Spec.Capacity.Storage().Value(), StorageClass: pv.Spec.StorageClassName, AccessModes: pv.Spec.AccessModes}
		if v.AttributesClass = ptr.Deref(pv.Spec.VolumeAttributesClassName, ""); len(agents.Items) > 0 {
			v.IO = io.Of(pv.Spec.CSI.VolumeHandle)
		}
		if used, err := strconv.ParseInt(pv.Annotations[v1alpha1.AnnotationUsedBytes], 10, 64); err == nil {
			v.UsedBytes = &used
		}
		// A volume whose handle was mistyped by hand is still listed.
		switch h, _ := handle.Parse(pv.Spec.CSI.VolumeHandle); h.Kind {
		case v1alpha1.BlockVolume:
			v.Cluster, v.Pool = h.Cluster, h.Parent
		case v1alpha1.FileVolume:
			v.Cluster, v.Filesystem = h.Cluster, h.Parent
		}
		if ref := pv.Spec.ClaimRef; ref != nil {
			v.Claim = &v1alpha1.ClaimName{Namespace: ref.Namespace, Name: ref.Name}
			// The name of a released volume's claim may be another's by now.
			if v.Phase == corev1.VolumeBound {
				v.Pods = users[types.NamespacedName{Namespace: ref.Namespace, Name: ref.Name}]
				if at, ok := backedUp[*v.Claim]; ok {
					v.LastBackup = &at.Time
				}
			}
		}
		volumes = append(volumes, v)
	}
	slices.SortStableFunc(volumes, func(a, b Volume) int {
		first, second := cmp.Or(a.Claim, &v1alpha1.ClaimName{}), cmp.Or(b.Claim, &v1alpha1.ClaimName{})
		return cmp.Or(cmp.Compare(first.Namespace, second.Namespace), cmp.Compare(first.Name, second.Name))
	})
	return volumes, nil
}

func podsByClaim(ctx context.Context, api client.Reader) (map[types.NamespacedName][]Pod, error) {
	var pods corev1.PodList
	err := listIfAllowed(ctx, api, &pods)
	users := map[types.NamespacedName][]Pod{}
	for _, pod := range pods.Items {
		if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
			continue
		}
		for _, volume := range pod.Spec.Volumes {
			claim := types.NamespacedName{Namespace: pod.Namespace}
			switch {
			case volume.PersistentVolumeClaim != nil:
				claim.Name = volume.PersistentVolumeClaim.ClaimName
			case volume.Ephemeral != nil:
				claim.Name = pod.Name + "-" + volume.Name
			default:
				continue
			}
			users[claim] = append(users[claim], Pod{Name: pod.Name, Node: pod.Spec.NodeName})
		}
	}
	return users, err
}

// Bucket is an application's bucket.
type Bucket struct {
	Namespace  string `json:"namespace"`
	Name       string `json:"name"`
	Store      string `json:"store"`
	BucketName string `json:"bucketName,omitempty"`
	Ready      bool   `json:"ready"`
	Message    string `json:"message,omitempty"`
	Bytes      int64  `json:"bytes"`
	Objects    int64  `json:"objects"`
	Quota      int64  `json:"quotaBytes,omitempty"`
	// LastBackup is when the Bucket's newest good Backup was taken. It is absent if there is none.
	LastBackup *time.Time `json:"lastBackup,omitempty"`
}

// Buckets lists those of all namespaces.
func Buckets(ctx context.Context, api client.Reader) ([]Bucket, error) {
	var list v1alpha1.BucketList
	if err := api.List(ctx, &list); err != nil {
		return nil, err
	}
	backedUp, err := lastBackupsOf(ctx, api, list.Items)
	if err != nil {
		return nil, err
	}
	buckets := []Bucket{}
	for i := range list.Items {
		from := &list.Items[i]
		b := Bucket{
			Namespace: from.Namespace, Name: from.Name, Store: from.Spec.Store, BucketName: from.Status.BucketName,
			Ready: kit.IsTrue(from, v1alpha1.ConditionReady), Message: kit.Condition(from, v1alpha1.ConditionReady).Message,
		}
		if usage := from.Status.Usage; usage != nil {
			b.Bytes, b.Objects = usage.Size.Value(), usage.Objects
		}
		if at, ok := backedUp[client.ObjectKeyFromObject(from)]; ok {
			b.LastBackup = &at
		}
		b.Quota = quotaBytes(from.Spec.Quota.Size)
		buckets = append(buckets, b)
	}
	return buckets, nil
}
