package operator

import (
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/workload"
)

// Names need to be unique only for metrics, and checking them would keep a process from calling Run twice.
var controllerOptions = config.Controller{SkipNameValidation: new(true)}

// cacheOptions keep other people's Secrets, pods and the like out of the operator's memory.
func cacheOptions() cache.Options {
	ours := cache.ByObject{Label: labels.SelectorFromSet(labels.Set{v1alpha1.LabelManagedBy: v1alpha1.ManagedBy})}
	oursAtHome := cache.ByObject{Label: ours.Label, Namespaces: map[string]cache.Config{v1alpha1.Namespace: {}}}
	return cache.Options{
		DefaultTransform: cache.TransformStripManagedFields(),
		ByObject: map[client.Object]cache.ByObject{
			&appsv1.Deployment{}:            {Label: ours.Label, Namespaces: oursAtHome.Namespaces, Transform: trim(workload.TrimDeployment)},
			&corev1.Pod{}:                   {Label: ours.Label, Namespaces: oursAtHome.Namespaces, Transform: trim(workload.TrimPod)},
			&corev1.ConfigMap{}:             oursAtHome,
			&policyv1.PodDisruptionBudget{}: oursAtHome,
			&corev1.Service{}:               oursAtHome,
			// A Bucket's or a ClientKey's Secret may be in any namespace.
			&corev1.Secret{}:          ours,
			&storagev1.StorageClass{}: ours,
			// These are the ones that Backups keep.
			&snapshotv1.VolumeSnapshot{}: ours,
			&corev1.Node{}:               {Transform: trim(trimNode)},
			&coordinationv1.Lease{}:      {Namespaces: map[string]cache.Config{corev1.NamespaceNodeLease: {}}},
		},
	}
}

func trim[T client.Object](cut func(T)) func(any) (any, error) {
	return func(obj any) (any, error) {
		if typed, ok := obj.(T); ok {
			cut(typed)
		}
		return obj, nil
	}
}

// trimNode keeps of a Node only what the controllers read, so that the cache stays small and a
// kubelet's heartbeat is no change.
func trimNode(node *corev1.Node) {
	node.ManagedFields, node.Annotations = nil, nil
	status := corev1.NodeStatus{Addresses: node.Status.Addresses}
	for _, c := range node.Status.Conditions {
		if c.Type == corev1.NodeReady {
			status.Conditions = []corev1.NodeCondition{{Type: c.Type, Status: c.Status, LastTransitionTime: c.LastTransitionTime}}
		}
	}
	node.Status = status
}
