package rook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// annotationBefore holds, on each object that a takeover has changed, what --back must restore. It is written in the same
// request as the change. Its name carries the version of its JSON.
const annotationBefore = "keelson.dev/before-takeover-v1"

type before struct {
	Owners     []metav1.OwnerReference `json:"owners,omitempty"`
	Finalizers []string                `json:"finalizers,omitempty"`
	Replicas   *int32                  `json:"replicas,omitempty"`
	// Confirmation is a CephCluster's permission to wipe its disks, and Reclaim an ObjectBucket's policy.
	Confirmation string `json:"confirmation,omitempty"`
	Reclaim      string `json:"reclaim,omitempty"`
}

var confirmationPath, reclaimPath = []string{"spec", "cleanupPolicy", "confirmation"}, []string{"spec", "reclaimPolicy"}

// remember lets change alter an object and its note, and sends both together if either has changed.
func remember(ctx context.Context, api client.Client, object client.Object, change func(*before)) error {
	var noted before
	old, annotations := object.DeepCopyObject().(client.Object), object.GetAnnotations()
	if text := annotations[annotationBefore]; text != "" && json.Unmarshal([]byte(text), &noted) != nil {
		return fmt.Errorf("the annotation %s of %s is damaged", annotationBefore, object.GetName())
	}
	change(&noted)
	delete(annotations, annotationBefore)
	if text, _ := json.Marshal(noted); string(text) != "{}" { // It is plain data, which always encodes.
		if annotations == nil {
			annotations = map[string]string{}
		}
		annotations[annotationBefore] = string(text)
	}
	object.SetAnnotations(annotations)
	if changes, err := client.MergeFrom(old).Data(object); err != nil || string(changes) == "{}" {
		return err
	}
	return client.IgnoreNotFound(api.Patch(ctx, object, client.MergeFromWithOptions(old, client.MergeFromWithOptimisticLock{})))
}

func isRooks(name string) bool {
	return strings.Contains(name, rookGroup) || strings.Contains(name, bucketGroup)
}

// split moves the items that match from one list to another.
func split[T any](from []T, to *[]T, match func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(from), func(item T) bool {
		if match(item) {
			*to = append(*to, item)
		}
		return match(item)
	})
}

// disarm takes from an object all that would let the deletion of Rook's objects destroy it, or the data behind it.
func disarm(object client.Object, b *before) {
	object.SetOwnerReferences(split(object.GetOwnerReferences(), &b.Owners, func(o metav1.OwnerReference) bool { return isRooks(o.APIVersion) }))
	object.SetFinalizers(split(object.GetFinalizers(), &b.Finalizers, isRooks))
	r, isResource := object.(*unstructured.Unstructured)
	if !isResource {
		return
	}
	if confirmation := text(r, confirmationPath...); confirmation != "" {
		b.Confirmation = confirmation
		unstructured.RemoveNestedField(r.Object, confirmationPath...)
	}
	if r.GetKind() == "ObjectBucket" && text(r, reclaimPath...) == string(corev1.PersistentVolumeReclaimDelete) {
		b.Reclaim = text(r, reclaimPath...)
		setText(r, string(corev1.PersistentVolumeReclaimRetain), reclaimPath)
	}
}

// rearm undoes disarm. It leaves out an owner that has been deleted meanwhile, which would take the object with it.
func rearm(object client.Object, b *before, exists func(metav1.OwnerReference) bool) {
	object.SetOwnerReferences(append(object.GetOwnerReferences(), slices.DeleteFunc(b.Owners, func(o metav1.OwnerReference) bool { return !exists(o) })...))
	object.SetFinalizers(append(object.GetFinalizers(), b.Finalizers...))
	if r, ok := object.(*unstructured.Unstructured); ok {
		setText(r, b.Confirmation, confirmationPath)
		setText(r, b.Reclaim, reclaimPath)
	}
	*b = before{Replicas: b.Replicas}
}

func setText(r *unstructured.Unstructured, value string, path []string) {
	if value != "" {
		// It fails only if the spec is no map, which the API server has ruled out.
		_ = unstructured.SetNestedField(r.Object, value, path...)
	}
}

// dependentKinds are those of the objects that Rook's own, and that must outlast them.
var dependentKinds = []schema.GroupVersionKind{
	{Version: "v1", Kind: "Secret"}, {Version: "v1", Kind: "ConfigMap"}, {Version: "v1", Kind: "Service"},
	{Group: "apps", Version: "v1", Kind: "Deployment"}, {Group: "apps", Version: "v1", Kind: "DaemonSet"},
	{Group: "csi.ceph.io", Kind: "CephConnection"}, {Group: "csi.ceph.io", Kind: "ClientProfile"},
}

// changeAll calls change for all that Rook's objects may own, and then for those objects themselves.
func (t *Takeover) changeAll(ctx context.Context, resources []unstructured.Unstructured, change func(client.Object, *before)) error {
	var objects []client.Object
	for _, kind := range dependentKinds {
		mapping, err := t.API.RESTMapper().RESTMapping(kind.GroupKind())
		if kind.Version == "" && err != nil {
			// Older releases of Rook have no such kind.
			continue
		} else if err != nil {
			return err
		}
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(mapping.GroupVersionKind)
		if err := t.API.List(ctx, list); err != nil {
			return err
		}
		objects = append(objects, pointers(list.Items)...)
	}
	var errs []error
	for _, object := range append(objects, pointers(resources)...) {
		errs = append(errs, remember(ctx, t.API, object, func(b *before) { change(object, b) }))
	}
	return errors.Join(errs...)
}

// stop scales a Deployment to zero, and waits until its pods have gone.
func (t *Takeover) stop(ctx context.Context, key client.ObjectKey) error {
	return t.Wait.Until(ctx, func() error {
		d := &appsv1.Deployment{}
		if err := t.API.Get(ctx, key, d); err != nil {
			return client.IgnoreNotFound(err)
		}
		if err := remember(ctx, t.API, d, func(b *before) {
			if *d.Spec.Replicas > 0 {
				b.Replicas, d.Spec.Replicas = d.Spec.Replicas, new(int32(0))
			}
		}); err != nil {
			return err
		}
		return t.checkNoPods(ctx, d.Namespace, d.Spec.Selector.MatchLabels)
	})
}

// restart undoes stop, and waits until the Deployment is ready.
func (t *Takeover) restart(ctx context.Context, key client.ObjectKey) error {
	return t.Wait.Until(ctx, func() error {
		d := &appsv1.Deployment{}
		if err := t.API.Get(ctx, key, d); err != nil {
			return err
		}
		err := remember(ctx, t.API, d, func(b *before) {
			if b.Replicas != nil {
				d.Spec.Replicas, b.Replicas = b.Replicas, nil
			}
		})
		if err == nil && d.Status.ReadyReplicas < *d.Spec.Replicas {
			err = fmt.Errorf("the Deployment %s is not ready", key)
		}
		return err
	})
}

func (t *Takeover) checkNoPods(ctx context.Context, namespace string, labels client.MatchingLabels) error {
	var pods corev1.PodList
	if err := t.API.List(ctx, &pods, client.InNamespace(namespace), labels); err != nil || len(pods.Items) == 0 {
		return err
	}
	return fmt.Errorf("the pod %s/%s has not stopped", namespace, pods.Items[0].Name)
}
