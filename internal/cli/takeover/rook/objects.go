package rook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/model"
	"keelson.dev/keelson/internal/cli/takeover/live"
	"keelson.dev/keelson/internal/identity"
	"keelson.dev/keelson/internal/owned"
	"keelson.dev/keelson/kit"
)

func (t *Takeover) disarmAll(ctx context.Context) error {
	return t.Wait.Until(ctx, func() error {
		resources, err := listResources(ctx, t.API)
		return cmp.Or(err, t.changeAll(ctx, resources, disarm))
	})
}

func (t *Takeover) rearmAll(ctx context.Context) error {
	return t.Wait.Until(ctx, func() error {
		resources, err := listResources(ctx, t.API)
		if err != nil {
			return err
		}
		exists := func(owner metav1.OwnerReference) bool {
			return slices.ContainsFunc(resources, func(r unstructured.Unstructured) bool { return r.GetUID() == owner.UID })
		}
		return t.changeAll(ctx, resources, func(object client.Object, b *before) { rearm(object, b, exists) })
	})
}

// create looks first, since a Service that exists is refused for its address, and not for its name.
func (t *Takeover) create(ctx context.Context, object client.Object) error {
	if err := t.API.Get(ctx, client.ObjectKeyFromObject(object), object.DeepCopyObject().(client.Object)); !apierrors.IsNotFound(err) {
		return err
	}
	return client.IgnoreAlreadyExists(t.API.Create(ctx, object.DeepCopyObject().(client.Object)))
}

// makeObjects writes the identity last of all that the cluster needs. Until then spec.id keeps the operator from starting
// anything, even if the manifests have been applied from Git already.
func (t *Takeover) makeObjects(ctx context.Context, r *Record) error {
	key := identity.Secret(r.Cluster.Name)
	kept, _, err := identity.Read(ctx, t.API, r.Cluster.Name)
	switch {
	case apierrors.IsNotFound(err):
		err = t.makeCluster(ctx, r)
	case err == nil && kept.ID != r.Cluster.Spec.ID:
		err = fmt.Errorf("the Secret %s holds the keys of another cluster of that name; go back with --back", key.Name)
	}
	for _, object := range r.objects()[1:] {
		if err == nil {
			err = t.create(ctx, object)
		}
	}
	if err != nil {
		return err
	}
	return t.Wait.Until(ctx, func() error { return t.checkReady(ctx, &v1alpha1.StorageCluster{}, r.Cluster.Name) })
}

func (t *Takeover) makeCluster(ctx context.Context, r *Record) error {
	keys := &corev1.Secret{}
	err := cmp.Or(t.API.Get(ctx, client.ObjectKey{Namespace: t.Namespace, Name: "rook-ceph-mon"}, keys), t.copySecrets(ctx, r), t.create(ctx, r.Cluster))
	if err != nil {
		return err
	}
	inheritance := model.Inheritance{
		Image: r.Cluster.Spec.Image, MonKey: string(keys.Data["mon-secret"]), AdminKey: adminKey(keys), Monitors: r.Monitors, Named: r.NamesUsed, Legacy: r.Legacy,
	}
	var withheld []string
	for _, d := range r.Daemons {
		if d.Type != model.TypeRGW && d.Successor != "" {
			withheld = append(withheld, d.Type+"."+d.Successor)
		}
		if d.Type == model.TypeMgr && d.Successor != "" && !slices.Contains(inheritance.Managers, d.Node) {
			inheritance.Managers = append(inheritance.Managers, d.Node)
		}
	}
	if err := t.editWithheld(ctx, r, func([]string) []string { return withheld }); err != nil {
		return err
	}
	inherited := driver.Identity{Cluster: r.Cluster.Name, Driver: model.DriverName, ID: r.Cluster.Spec.ID, Epoch: 1}
	if inherited.State, err = inheritance.State(); err != nil {
		return err
	}
	encoded, err := inherited.Encode()
	return cmp.Or(err, t.create(ctx, &corev1.Secret{
		ObjectMeta: owned.ByCluster(r.Cluster.Name).Meta(identity.Secret(r.Cluster.Name).Name), Data: map[string][]byte{driver.IdentityFile: encoded},
	}))
}

// copySecrets brings the stores' certificates. Rook also takes a chain and its key together in the entry cert.
func (t *Takeover) copySecrets(ctx context.Context, r *Record) error {
	for name, rooks := range r.Certificates {
		from := &corev1.Secret{}
		if err := t.API.Get(ctx, client.ObjectKey{Namespace: t.Namespace, Name: rooks}, from); err != nil {
			return err
		}
		if both := from.Data["cert"]; both != nil {
			from.Data = map[string][]byte{corev1.TLSCertKey: both, corev1.TLSPrivateKeyKey: both}
		}
		if err := t.create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: v1alpha1.Namespace, Name: name}, Data: from.Data}); err != nil {
			return err
		}
	}
	return nil
}

func (t *Takeover) checkReady(ctx context.Context, object kit.Object, name string) error {
	if err := t.API.Get(ctx, client.ObjectKey{Name: name}, object); err != nil || kit.IsTrue(object, v1alpha1.ConditionReady) {
		return err
	}
	return fmt.Errorf("%s is not ready: %s", name, cmp.Or(kit.Condition(object, v1alpha1.ConditionReady).Message, "it is new"))
}

// editWithheld changes the list of the daemons that Keelson must not run.
func (t *Takeover) editWithheld(ctx context.Context, r *Record, edit func([]string) []string) error {
	cluster := &v1alpha1.StorageCluster{}
	if err := t.API.Get(ctx, client.ObjectKey{Name: r.Cluster.Name}, cluster); err != nil {
		return err
	}
	patch := client.MergeFrom(cluster.DeepCopy())
	names := edit(strings.FieldsFunc(cluster.Annotations[v1alpha1.AnnotationWithheld], func(r rune) bool { return r == ',' }))
	metav1.SetMetaDataAnnotation(&cluster.ObjectMeta, v1alpha1.AnnotationWithheld, strings.Join(slices.Compact(slices.Sorted(slices.Values(names))), ","))
	return t.API.Patch(ctx, cluster, patch)
}

// replaceClasses sends new claims to Keelson. A volume that exists needs nothing of its class.
func (t *Takeover) replaceClasses(ctx context.Context, r *Record) error {
	for _, name := range r.OldClasses {
		class := &storagev1.StorageClass{}
		err := t.API.Get(ctx, client.ObjectKey{Name: name}, class)
		if err == nil && class.Provisioner != v1alpha1.CSIDriver {
			err = t.API.Delete(ctx, class, client.Preconditions{UID: &class.UID})
		}
		if err := cmp.Or(client.IgnoreNotFound(err), t.freeSnapshotClass(ctx, name)); err != nil {
			return err
		}
	}
	var errs []error
	for _, class := range r.Classes {
		errs = append(errs, t.create(ctx, class))
	}
	return errors.Join(errs...)
}

// renamedSuffix ends the name of a VolumeSnapshotClass of ceph-csi's that had the name of a StorageClass.
const renamedSuffix = "-ceph-csi"

// freeSnapshotClass makes room for the VolumeSnapshotClass that Keelson names after a StorageClass.
func (t *Takeover) freeSnapshotClass(ctx context.Context, name string) error {
	class := &snapshotv1.VolumeSnapshotClass{}
	if err := t.API.Get(ctx, client.ObjectKey{Name: name}, class); err != nil || class.Driver == v1alpha1.CSIDriver {
		return client.IgnoreNotFound(err)
	}
	renamed := class.DeepCopy()
	renamed.ObjectMeta = metav1.ObjectMeta{Name: name + renamedSuffix, Labels: class.Labels, Annotations: class.Annotations}
	if err := t.create(ctx, renamed); err != nil {
		return err
	}
	return client.IgnoreNotFound(t.API.Delete(ctx, class))
}

// leftApps are the values of the label app on what Rook runs beside the daemons, and on the Services of its managers.
var leftApps = []string{
	"rook-ceph-mon", "rook-ceph-mgr", "rook-ceph-osd", "rook-ceph-mds", "rook-ceph-rgw",
	"rook-ceph-crashcollector", "rook-ceph-exporter", "rook-ceph-osd-prepare",
}

// removeRook leaves the operator, at zero, and the Secrets and ConfigMaps that ceph-csi and applications read.
func (t *Takeover) removeRook(ctx context.Context, r *Record) error {
	// Something may have been made since the beginning.
	if err := t.disarmAll(ctx); err != nil {
		return err
	}
	resources, err := listResources(ctx, t.API)
	var deployments appsv1.DeploymentList
	var jobs batchv1.JobList
	var services corev1.ServiceList
	var budgets policyv1.PodDisruptionBudgetList
	here := client.InNamespace(t.Namespace)
	if err := cmp.Or(err, t.API.List(ctx, &deployments, here), t.API.List(ctx, &jobs, here), t.API.List(ctx, &services, here), t.API.List(ctx, &budgets, here)); err != nil {
		return err
	}
	doomed := slices.DeleteFunc(slices.Concat(pointers(deployments.Items), pointers(jobs.Items), pointers(services.Items)), func(o client.Object) bool {
		service, isService := o.(*corev1.Service)
		return !slices.Contains(leftApps, o.GetLabels()["app"]) || (isService && service.Spec.Type == corev1.ServiceTypeExternalName)
	})
	for i, budget := range budgets.Items {
		if slices.ContainsFunc(leftApps, func(app string) bool { return strings.HasPrefix(budget.Name, app) }) {
			doomed = append(doomed, &budgets.Items[i])
		}
	}
	errs := []error{t.clearCeph(ctx, r)}
	for _, object := range doomed {
		errs = append(errs, client.IgnoreNotFound(t.API.Delete(ctx, object, client.PropagationPolicy(metav1.DeletePropagationBackground))))
	}
	for _, object := range pointers(resources) {
		errs = append(errs, client.IgnoreNotFound(t.API.Delete(ctx, object, client.PropagationPolicy(metav1.DeletePropagationOrphan))))
	}
	return errors.Join(errs...)
}

// clearCeph revokes the keys of the daemons that have gone, which would hold up a renewal of all daemons' keys.
func (t *Takeover) clearCeph(ctx context.Context, r *Record) error {
	entities := []string{"client.crash", "client.ceph-exporter"}
	for _, d := range r.Daemons {
		if d.Type == model.TypeRGW {
			entities = append(entities, gatewayEntity(d.Deployment))
		} else if d.ID != d.Successor {
			entities = append(entities, d.String())
		}
	}
	var errs []error
	for _, entity := range entities {
		if err := live.Do(ctx, t.Ceph, "ceph", "auth", "rm", entity); !live.IsMissing(err) {
			errs = append(errs, err)
		}
	}
	errs = append(errs, live.Do(ctx, t.Ceph, "ceph", "config-key", "set", model.RecordPrefix+model.OldKeysRecord, "true"))
	// This module of the manager calls on Rook, and fails without it.
	return errors.Join(append(errs, live.Do(ctx, t.Ceph, "ceph", "config", "rm", "mgr", "mgr/orchestrator/orchestrator"),
		live.Do(ctx, t.Ceph, "ceph", "mgr", "module", "disable", "rook"))...)
}

func (t *Takeover) finish(ctx context.Context, r *Record) error {
	removal := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:null}}}`, v1alpha1.AnnotationWithheld)
	if err := t.API.Patch(ctx, r.Cluster.DeepCopy(), client.RawPatch(types.MergePatchType, removal)); err != nil {
		return err
	}
	for _, object := range r.objects() {
		if err := t.Wait.Until(ctx, func() error { return t.checkReady(ctx, object.DeepCopyObject().(kit.Object), object.GetName()) }); err != nil {
			return err
		}
	}
	r.Finished = true
	return t.store(ctx, r)
}

// checkUnused refuses the way back if it would strand something that only Keelson can serve.
func (t *Takeover) checkUnused(ctx context.Context, r *Record) error {
	cluster := &v1alpha1.StorageCluster{}
	if err := t.API.Get(ctx, client.ObjectKey{Name: r.Cluster.Name}, cluster); err != nil || !kit.IsTrue(cluster, v1alpha1.ConditionInUse) {
		return client.IgnoreNotFound(err)
	}
	return fmt.Errorf("%s. Delete those first", kit.Condition(cluster, v1alpha1.ConditionInUse).Message)
}

// removeKeelson erases nothing: the objects stand for existing data, and the cluster's policy is Retain.
func (t *Takeover) removeKeelson(ctx context.Context, r *Record) error {
	for _, object := range slices.Backward(r.objects()) {
		if err := t.Wait.Until(ctx, func() error { return t.checkDeleted(ctx, object.DeepCopyObject().(client.Object)) }); err != nil {
			return err
		}
	}
	kept, secret, err := identity.Read(ctx, t.API, r.Cluster.Name)
	if err == nil && kept.ID == r.Cluster.Spec.ID {
		err = t.API.Delete(ctx, secret)
	}
	errs := []error{client.IgnoreNotFound(err), live.Do(ctx, t.Ceph, "ceph", "auth", "rm", "client.keelson.crash")}
	for _, store := range r.Stores {
		zone := string(store.Spec.Existing)
		errs = append(errs, live.Do(ctx, t.Ceph, "radosgw-admin", "user", "rm", "--uid", "keelson", "--rgw-realm", zone, "--rgw-zonegroup", zone, "--rgw-zone", zone))
	}
	return errors.Join(slices.DeleteFunc(errs, live.IsMissing)...)
}

func (t *Takeover) checkDeleted(ctx context.Context, object client.Object) error {
	if err := t.API.Delete(ctx, object); err != nil {
		return client.IgnoreNotFound(err)
	}
	return fmt.Errorf("%s is being deleted", object.GetName())
}
