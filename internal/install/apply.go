package install

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/crds"
	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/csi/snapshotcrds"
	"keelson.dev/keelson/kit"
)

// Prepare makes sure of what the operator cannot start without: Keelson's CRDs at this version, the
// snapshot CRDs at any, and the namespace.
func Prepare(ctx context.Context, config *rest.Config) error {
	own, err := crds.All()
	if err != nil {
		return err
	}
	if err := kit.RegisterCRDs(ctx, config, own); err != nil {
		return err
	}
	snapshots, groups, err := snapshotcrds.ByGroup()
	if err != nil {
		return err
	}
	for _, definition := range slices.Concat(snapshots, groups) {
		// Only those that are made here get the label, by which Remove knows them.
		metav1.SetMetaDataLabel(&definition.ObjectMeta, v1alpha1.LabelManagedBy, v1alpha1.ManagedBy)
	}
	if err := kit.EnsureCRDs(ctx, config, snapshots); err != nil {
		return err
	}
	// The operator may not make CRDs, and does without these.
	if err := kit.EnsureCRDs(ctx, config, groups); err != nil && !apierrors.IsForbidden(err) {
		return err
	}
	c, err := client.New(config, client.Options{})
	if err != nil {
		return err
	}
	return ensureNamespace(ctx, c)
}

// Apply installs or updates Keelson. Applying the same options again changes nothing.
func Apply(ctx context.Context, config *rest.Config, options Options) error {
	objects, err := Objects(options)
	if err != nil {
		return err
	}
	c, err := client.New(config, client.Options{})
	if err != nil {
		return err
	}
	if err := checkNotHelms(ctx, c, "upgrade"); err != nil {
		return err
	}
	if err := Prepare(ctx, config); err != nil {
		return err
	}
	for _, object := range objects {
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
		if err != nil {
			return err
		}
		delete(fields, "status")
		applied := client.ApplyConfigurationFromUnstructured(&unstructured.Unstructured{Object: fields})
		if err := c.Apply(ctx, applied, client.FieldOwner("keelson-install"), client.ForceOwnership); err != nil {
			return fmt.Errorf("applying %s %s: %w", object.GetObjectKind().GroupVersionKind().Kind, object.GetName(), err)
		}
	}
	return nil
}

// checkNotHelms keeps two installers from undoing each other's work.
func checkNotHelms(ctx context.Context, c client.Client, helmCommand string) error {
	operator := &appsv1.Deployment{}
	err := c.Get(ctx, client.ObjectKey{Namespace: v1alpha1.Namespace, Name: v1alpha1.OperatorName}, operator)
	if release := operator.Annotations["meta.helm.sh/release-name"]; release != "" {
		return fmt.Errorf("this installation is Helm's: use `helm %s %s --namespace %s`", helmCommand, release, operator.Annotations["meta.helm.sh/release-namespace"])
	}
	return client.IgnoreNotFound(err)
}
