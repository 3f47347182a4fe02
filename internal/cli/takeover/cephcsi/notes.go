package cephcsi

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
)

// notes is a sort of ConfigMap, each of which holds an object as it was while that is being made anew.
type notes string

const volumeNotes, contentNotes notes = "volume", "snapshot"

// labelNote has the sort as its value. Its name carries the version of the note.
const labelNote, noteEntry = "keelson.dev/moving-v1", "old.json"

func (n notes) of(old client.Object) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
		Namespace: v1alpha1.Namespace, Name: "moving-" + string(old.GetUID()), Labels: map[string]string{labelNote: string(n)},
	}}
}

// restore puts each noted object into a list, in the place of any that has its name now.
func restore[T any, P interface {
	*T
	client.Object
}](ctx context.Context, api client.Reader, n notes, list *[]T) error {
	var noted corev1.ConfigMapList
	if err := api.List(ctx, &noted, client.InNamespace(v1alpha1.Namespace), client.MatchingLabels{labelNote: string(n)}); err != nil {
		return err
	}
	for _, note := range noted.Items {
		var old T
		if err := json.Unmarshal([]byte(note.Data[noteEntry]), &old); err != nil {
			return fmt.Errorf("the ConfigMap %s is damaged: %w", note.Name, err)
		}
		*list = append(slices.DeleteFunc(*list, func(now T) bool { return P(&now).GetName() == P(&old).GetName() }), old)
	}
	return nil
}

func (m *Mover) note(ctx context.Context, n notes, old client.Object) error {
	text, err := json.Marshal(old)
	if err != nil {
		return err
	}
	note := n.of(old)
	note.Data = map[string]string{noteEntry: string(text)}
	return client.IgnoreAlreadyExists(m.API.Create(ctx, note))
}

// remake replaces an object that has been noted. The patch retain must keep ceph-csi from erasing the data behind it.
func (m *Mover) remake(ctx context.Context, old, successor client.Object, retain string) error {
	return m.Wait.Until(ctx, func() error {
		now := old.DeepCopyObject().(client.Object)
		if err := m.API.Get(ctx, client.ObjectKeyFromObject(old), now); apierrors.IsNotFound(err) {
			return m.API.Create(ctx, successor)
		} else if err != nil || now.GetUID() != old.GetUID() {
			return err
		}
		patch := func(text string) error {
			return m.API.Patch(ctx, now, client.RawPatch(types.MergePatchType, []byte(text)))
		}
		if err := patch(retain); err != nil {
			return err
		}
		if err := m.API.Delete(ctx, now, client.Preconditions{UID: new(old.GetUID())}); err != nil {
			return err
		}
		if err := patch(`{"metadata": {"finalizers": null}}`); err != nil {
			return err
		}
		return m.API.Create(ctx, successor)
	})
}

// keptMeta returns an object's name, labels and annotations, without the annotations that are ceph-csi's.
func keptMeta(old client.Object, dropped ...string) metav1.ObjectMeta {
	meta := metav1.ObjectMeta{Name: old.GetName(), Labels: old.GetLabels(), Annotations: map[string]string{}}
	for key, value := range old.GetAnnotations() {
		if !slices.Contains(dropped, key) {
			meta.Annotations[key] = value
		}
	}
	return meta
}
