package install

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
)

const podSecurity = "pod-security.kubernetes.io/"

// namespace admits privileged pods, which the agent and the OSDs are.
func namespace() *corev1.Namespace {
	admits := map[string]string{}
	for _, mode := range []string{"enforce", "audit", "warn"} {
		admits[podSecurity+mode] = "privileged"
	}
	return &corev1.Namespace{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"},
		ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.Namespace, Labels: admits},
	}
}

// ensureNamespace also labels one that was made bare, as Helm makes it. A level that somebody has chosen stays.
func ensureNamespace(ctx context.Context, c client.Client) error {
	want, live := namespace(), &corev1.Namespace{}
	err := c.Get(ctx, client.ObjectKeyFromObject(want), live)
	if apierrors.IsNotFound(err) {
		return client.IgnoreAlreadyExists(c.Create(ctx, want))
	} else if err != nil || live.Labels[podSecurity+"enforce"] != "" {
		return err
	}
	patch := client.MergeFrom(live.DeepCopy())
	live.Labels = labels.Merge(want.Labels, live.Labels)
	if err := c.Patch(ctx, live, patch); err != nil {
		return fmt.Errorf("letting namespace %s admit privileged pods: %w", live.Name, err)
	}
	return nil
}
