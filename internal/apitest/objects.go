package apitest

import (
	"context"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Create makes obj, with the status that it holds, and removes it when the test ends, finalizers or not.
func (s *Server) Create(t testing.TB, obj client.Object) {
	t.Helper()
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj.DeepCopyObject())
	if err != nil {
		t.Fatal(err)
	}
	withStatus := obj.DeepCopyObject().(client.Object)
	if err := s.Client.Create(t.Context(), obj); err != nil {
		t.Fatalf("creating %s: %v", obj.GetName(), err)
	}
	made := obj.DeepCopyObject().(client.Object)
	t.Cleanup(func() { s.remove(t, made) })
	if status, _, _ := unstructured.NestedMap(fields, "status"); len(status) == 0 {
		return
	}
	withStatus.SetName(obj.GetName())
	withStatus.SetResourceVersion(obj.GetResourceVersion())
	if err := s.Client.Status().Update(t.Context(), withStatus); err != nil {
		t.Fatalf("writing the status of %s: %v", obj.GetName(), err)
	}
	s.Refresh(t, obj)
}

func (s *Server) remove(t testing.TB, obj client.Object) {
	ctx := context.Background()
	err := s.Client.Patch(ctx, obj, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`)))
	if err == nil {
		err = s.Client.Delete(ctx, obj, client.GracePeriodSeconds(0))
	}
	if client.IgnoreNotFound(err) != nil {
		t.Errorf("removing %s: %v", obj.GetName(), err)
	}
}

// Refresh reads obj again.
func (s *Server) Refresh(t testing.TB, obj client.Object) {
	t.Helper()
	if err := s.Client.Get(t.Context(), client.ObjectKeyFromObject(obj), obj); err != nil {
		t.Fatalf("reading %s: %v", obj.GetName(), err)
	}
}

// Eventually fails the test unless check returns nil within half a minute.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	deadline := time.Now().Add(30 * time.Second)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting: %v", err)
		}
		time.Sleep(20 * time.Millisecond)
	}
}
