package rook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	storagev1 "k8s.io/api/storage/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/drivers/ceph/model"
	"keelson.dev/keelson/internal/cli/takeover/cephvolume"
	"keelson.dev/keelson/internal/cli/takeover/live"
)

// The API groups of Rook's kinds.
const rookGroup, bucketGroup = "ceph.rook.io", "objectbucket.io"

// survey is all that the check decides from. Taking it writes nothing.
type survey struct {
	namespace string
	// resources are Rook's own objects, in any namespace.
	resources       []unstructured.Unstructured
	operators       []appsv1.Deployment
	deployments     []appsv1.Deployment
	pods            []corev1.Pod
	services        []corev1.Service
	ingresses       []networkingv1.Ingress
	classes         []storagev1.StorageClass
	snapshotClasses snapshotv1.VolumeSnapshotClassList
	nodes           []corev1.Node
	keepers         keepers
	// keys is the Secret rook-ceph-mon, endpoints the ConfigMap of the monitors, and override that of ceph.conf.
	keys                corev1.Secret
	endpoints, override corev1.ConfigMap

	agents  []v1alpha1.NodeAgent
	disks   []v1alpha1.Disk
	objects []client.Object
	// secrets names those in Keelson's namespace.
	secrets []string

	ceph cephSurvey
}

type cephSurvey struct {
	status   model.Status
	monmap   model.MonMap
	osdmap   *model.OSDMap
	crush    *model.CrushMap
	versions struct{ Overall map[string]int }
	settings []struct{ Section, Name string }
	devices  []cephvolume.Metadata
	// configKeys names what the config-key store holds.
	configKeys []string
}

func (t *Takeover) survey(ctx context.Context) (*survey, error) {
	s := &survey{namespace: t.Namespace}
	var err error
	if s.resources, err = listResources(ctx, t.API); err != nil {
		return nil, err
	} else if len(s.ofKind("CephCluster")) == 0 {
		return nil, fmt.Errorf("there is no CephCluster in the namespace %s; name Rook's with -n", t.Namespace)
	}
	s.keepers, err = readKeepers(ctx, t.API)
	if err := errors.Join(err, s.readRook(ctx, t.API), s.readKeelson(ctx, t.API)); err != nil {
		return nil, err
	}
	if !flag(&s.ofKind("CephCluster")[0], "spec", "external", "enable") {
		err = s.ceph.read(ctx, t.Ceph)
	}
	return s, err
}

// listResources finds Rook's kinds by their definitions, so that one which Keelson has never heard of is seen too.
func listResources(ctx context.Context, api client.Reader) (all []unstructured.Unstructured, _ error) {
	var definitions apiextensionsv1.CustomResourceDefinitionList
	if err := api.List(ctx, &definitions); err != nil {
		return nil, err
	}
	for _, d := range definitions.Items {
		if d.Spec.Group != rookGroup && d.Spec.Group != bucketGroup {
			continue
		}
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(schema.GroupVersionKind{Group: d.Spec.Group, Version: d.Spec.Versions[0].Name, Kind: d.Spec.Names.ListKind})
		if err := api.List(ctx, list); err != nil {
			return nil, err
		}
		all = append(all, list.Items...)
	}
	return all, nil
}

func (s *survey) readRook(ctx context.Context, api client.Reader) error {
	var operators, deployments appsv1.DeploymentList
	var pods corev1.PodList
	var services corev1.ServiceList
	var ingresses networkingv1.IngressList
	var classes storagev1.StorageClassList
	var nodes corev1.NodeList
	here := client.InNamespace(s.namespace)
	get := func(name string, object client.Object) error {
		return client.IgnoreNotFound(api.Get(ctx, client.ObjectKey{Namespace: s.namespace, Name: name}, object))
	}
	err := errors.Join(
		api.List(ctx, &operators, client.MatchingFields{"metadata.name": "rook-ceph-operator"}),
		api.List(ctx, &deployments, here), api.List(ctx, &pods, here), api.List(ctx, &services, here), api.List(ctx, &ingresses, here),
		api.List(ctx, &classes), api.List(ctx, &s.snapshotClasses), api.List(ctx, &nodes),
		get("rook-ceph-mon", &s.keys), get("rook-ceph-mon-endpoints", &s.endpoints), get("rook-config-override", &s.override))
	s.operators, s.deployments, s.pods, s.services = operators.Items, deployments.Items, pods.Items, services.Items
	s.ingresses, s.classes, s.nodes = ingresses.Items, classes.Items, nodes.Items
	return err
}

func (s *survey) readKeelson(ctx context.Context, api client.Reader) error {
	var agents v1alpha1.NodeAgentList
	var disks v1alpha1.DiskList
	var clusters v1alpha1.StorageClusterList
	var pools v1alpha1.PoolList
	var filesystems v1alpha1.FilesystemList
	var stores v1alpha1.ObjectStoreList
	var secrets metav1.PartialObjectMetadataList
	secrets.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("SecretList"))
	err := cmp.Or(api.List(ctx, &secrets, client.InNamespace(v1alpha1.Namespace)), api.List(ctx, &agents), api.List(ctx, &disks), api.List(ctx, &clusters),
		api.List(ctx, &pools), api.List(ctx, &filesystems), api.List(ctx, &stores))
	s.agents, s.disks = agents.Items, disks.Items
	for _, secret := range secrets.Items {
		s.secrets = append(s.secrets, secret.Name)
	}
	s.objects = slices.Concat(pointers(clusters.Items), pointers(pools.Items), pointers(filesystems.Items), pointers(stores.Items))
	return err
}

func pointers[T any, P interface {
	*T
	client.Object
}](items []T) (objects []client.Object) {
	for i := range items {
		objects = append(objects, P(&items[i]))
	}
	return objects
}

func (c *cephSurvey) read(ctx context.Context, ceph live.Ceph) (err error) {
	if c.status, err = live.Ask[model.Status](ctx, ceph, "ceph", "status"); err != nil {
		return fmt.Errorf("asking Rook's monitors: %w", err)
	}
	var errs [7]error
	c.devices, errs[5] = live.Ask[[]cephvolume.Metadata](ctx, ceph, "ceph", "osd", "metadata")
	c.configKeys, errs[6] = live.Ask[[]string](ctx, ceph, "ceph", "config-key", "ls")
	c.settings, errs[4] = live.Ask[[]struct{ Section, Name string }](ctx, ceph, "ceph", "config", "dump")
	c.monmap, errs[0] = live.Ask[model.MonMap](ctx, ceph, "ceph", "mon", "dump")
	c.osdmap, errs[1] = live.Ask[*model.OSDMap](ctx, ceph, "ceph", "osd", "dump")
	c.crush, errs[2] = live.Ask[*model.CrushMap](ctx, ceph, "ceph", "osd", "crush", "dump")
	c.versions, errs[3] = live.Ask[struct{ Overall map[string]int }](ctx, ceph, "ceph", "versions")
	return errors.Join(errs[:]...)
}

// ofKind returns Rook's objects of one kind in the cluster's namespace.
func (s *survey) ofKind(kind string) []unstructured.Unstructured {
	return slices.DeleteFunc(slices.Clone(s.resources), func(r unstructured.Unstructured) bool {
		return r.GetKind() != kind || r.GetNamespace() != s.namespace
	})
}

// daemons returns Rook's Deployments of one type, such as mon.
func (s *survey) daemons(daemonType string) []appsv1.Deployment {
	return slices.DeleteFunc(slices.Clone(s.deployments), func(d appsv1.Deployment) bool { return d.Labels["app"] != "rook-ceph-"+daemonType })
}

// nodeOf returns the node on which a Deployment has a pod that is ready, or nothing.
func (s *survey) nodeOf(d *appsv1.Deployment) string {
	for i, pod := range s.pods {
		if selects(d.Spec.Selector.MatchLabels, pod.Labels) && live.IsReady(&s.pods[i]) {
			return pod.Spec.NodeName
		}
	}
	return ""
}

func selects(selector, labels map[string]string) bool {
	for key, value := range selector {
		if labels[key] != value {
			return false
		}
	}
	return len(selector) > 0
}

// These read a field of one of Rook's objects, and give the zero value if it is absent.

func text(r *unstructured.Unstructured, path ...string) string {
	value, _, _ := unstructured.NestedString(r.Object, path...)
	return value
}

func flag(r *unstructured.Unstructured, path ...string) bool {
	value, _, _ := unstructured.NestedBool(r.Object, path...)
	return value
}

// envOf returns a variable that any of a Deployment's containers has.
func envOf(d *appsv1.Deployment, name string) string {
	pod := &d.Spec.Template.Spec
	for _, container := range slices.Concat(pod.Containers, pod.InitContainers) {
		for _, variable := range container.Env {
			if variable.Name == name && variable.Value != "" {
				return variable.Value
			}
		}
	}
	return ""
}
