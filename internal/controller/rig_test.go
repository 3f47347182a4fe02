//go:build apiserver

package controller_test

import (
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/apitest"
	"keelson.dev/keelson/internal/install"
	"keelson.dev/keelson/internal/program"
	"keelson.dev/keelson/kit"
	"keelson.dev/keelson/operator"
)

const (
	clusterID = "11111111-1111-4111-8111-111111111111"

	ready       = v1alpha1.ConditionReady
	reconciling = v1alpha1.ConditionReconciling
	stalled     = v1alpha1.ConditionStalled
)

var nodes = []string{"n1", "n2", "n3"}

// deviceOn is the ID in the label of a node's one disk.
func deviceOn(node string) string { return "00000000-0000-4000-8000-00000000000" + node[1:] }

// rig runs the operator with the driver in memory, against a real API server that has three nodes with a disk each.
// The tests play the parts of the agents and of Kubernetes' own controllers.
type rig struct {
	*testing.T
	*storage
	api     client.Client
	cluster *v1alpha1.StorageCluster
}

func newRig(t *testing.T, spec v1alpha1.StorageClusterSpec) *rig {
	server := apitest.StartEmpty(t)
	r := &rig{T: t, storage: &storage{calls: map[string]bool{}, made: map[string]driver.VolumeRequest{}, health: driver.Health{Word: "OK", Version: "1"}}}
	server.Config.QPS = -1
	r.must(install.Prepare(t.Context(), server.Config))
	scheme, err := program.Scheme()
	r.must(err)
	r.api, err = client.New(server.Config, client.Options{Scheme: scheme})
	r.must(err)
	spec.Driver = "memory"
	r.cluster = &v1alpha1.StorageCluster{ObjectMeta: named("main"), Spec: spec}
	for i, name := range nodes {
		r.create(&corev1.Node{ObjectMeta: named(name), Status: corev1.NodeStatus{
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
			Addresses:  []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: fmt.Sprint("127.0.0.", i+1)}},
		}}, agent(name), disk(name))
		r.blank(name)
	}
	r.create(&corev1.Namespace{ObjectMeta: named("shop")}, r.cluster)

	ended, config, d := make(chan error), operator.Config{Kubernetes: server.Config}, r.storage
	ctx := t.Context()
	go func() { ended <- operator.Run(ctx, config, d) }()
	t.Cleanup(func() { r.must(<-ended) })
	return r
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }
func ours(name string) metav1.ObjectMeta  { return in(v1alpha1.Namespace, name) }

func in(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name}
}

func agent(node string) *v1alpha1.NodeAgent { return &v1alpha1.NodeAgent{ObjectMeta: named(node)} }

func disk(node string) *v1alpha1.Disk {
	return &v1alpha1.Disk{ObjectMeta: metav1.ObjectMeta{Name: node + ".a", Labels: map[string]string{v1alpha1.LabelNode: node}}}
}

func storageNode(node string) *v1alpha1.StorageNode {
	return &v1alpha1.StorageNode{ObjectMeta: named("main." + node)}
}

func deployment(daemon string) *appsv1.Deployment {
	return &appsv1.Deployment{ObjectMeta: ours("main-" + daemon)}
}

// step runs a part of a story, which ends at the first part that fails.
func (r *rig) step(name string, run func()) {
	outer := r.T
	if !outer.Run(name, func(t *testing.T) {
		r.T = t
		defer func() { r.T = outer }()
		run()
	}) {
		outer.FailNow()
	}
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) create(objects ...client.Object) {
	r.Helper()
	for _, obj := range objects {
		r.must(r.api.Create(r.Context(), obj))
	}
}

func (r *rig) delete(objects ...client.Object) {
	r.Helper()
	for _, obj := range objects {
		r.must(r.api.Delete(r.Context(), obj, client.GracePeriodSeconds(0)))
	}
}

// get reads an object anew. Decoding over the old one would keep the fields that have been taken out.
func (r *rig) get(obj client.Object) error {
	key := client.ObjectKeyFromObject(obj)
	reflect.ValueOf(obj).Elem().SetZero()
	obj.SetNamespace(key.Namespace)
	obj.SetName(key.Name)
	return r.api.Get(r.Context(), key, obj)
}

func (r *rig) patch(obj client.Object, format string, args ...any) {
	r.Helper()
	r.must(r.api.Patch(r.Context(), obj, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...))))
}

func (r *rig) annotate(obj client.Object, key, value string) {
	r.Helper()
	r.patch(obj, `{"metadata":{"annotations":{%q:%q}}}`, key, value)
}

// setStatus waits for an object to exist, and edits its status.
func (r *rig) setStatus(obj client.Object, edit func()) {
	r.Helper()
	apitest.Eventually(r.T, func() error {
		if err := r.get(obj); err != nil {
			return err
		}
		edit()
		return r.api.Status().Update(r.Context(), obj)
	})
}

// change edits the storage system, and sets off a reconcile of an object.
func (r *rig) change(obj client.Object, edit func()) {
	r.Helper()
	r.set(edit)
	r.annotate(obj, "changed", time.Now().String())
}

// await reads an object until something is true of it.
func (r *rig) await(obj client.Object, holds func() bool) {
	r.Helper()
	apitest.Eventually(r.T, func() error {
		err := r.get(obj)
		if err == nil && !holds() {
			text, _ := json.Marshal(obj)
			err = fmt.Errorf("%s is %s", obj.GetName(), regexp.MustCompile(`"managedFields":.*?}\]},`).ReplaceAll(text, nil))
		}
		return err
	})
}

func (r *rig) exists(obj client.Object) {
	r.Helper()
	r.await(obj, func() bool { return true })
}

// says waits for a condition of the present generation, written as "Status Reason: message", to contain the text.
func (r *rig) says(obj kit.Object, condition, text string) {
	r.Helper()
	r.await(obj, func() bool {
		c := kit.Condition(obj, condition)
		return c.ObservedGeneration == obj.GetGeneration() && strings.Contains(fmt.Sprintf("%s %s: %s", c.Status, c.Reason, c.Message), text)
	})
}

func (r *rig) gone(objects ...client.Object) {
	r.Helper()
	for _, obj := range objects {
		apitest.Eventually(r.T, func() error {
			if err := r.get(obj); !apierrors.IsNotFound(err) {
				return fmt.Errorf("%T %s has not gone: %+v, %v", obj, obj.GetName(), obj, err)
			}
			return nil
		})
	}
}

func (r *rig) wasCalled(call string, want bool) {
	r.Helper()
	if r.called(call) != want {
		r.Errorf("the call %q was made: %t", call, !want)
	}
}

// report has every agent say the same of the cluster.
func (r *rig) report(report v1alpha1.ClusterReport) {
	r.Helper()
	report.Name, report.UID = r.cluster.Name, r.cluster.UID
	for _, node := range nodes {
		a := agent(node)
		r.setStatus(a, func() { a.Status.Clusters = []v1alpha1.ClusterReport{report} })
	}
}

func (r *rig) blank(node string) {
	d := disk(node)
	r.setStatus(d, func() {
		d.Status = v1alpha1.DiskStatus{
			Node: node, Path: "/dev/sda", Size: resource.MustParse("1Ti"), Type: v1alpha1.DiskLocal, State: v1alpha1.DiskAvailable,
		}
	})
}

// label gives a node's disk the cluster's label, as the agent does when it sees the claim.
func (r *rig) label(node string) {
	r.Helper()
	d := disk(node)
	r.await(d, func() bool { return d.Spec.Claim != nil && d.Spec.Claim.ClusterID == clusterID })
	r.setStatus(d, func() {
		d.Status.State = v1alpha1.DiskInUse
		d.Status.Owner = &v1alpha1.DiskOwner{Cluster: "main", ClusterID: clusterID, DeviceID: deviceOn(node)}
	})
}

// rollOut says that a Deployment's pod runs with the present template.
func (r *rig) rollOut(daemon string) {
	r.Helper()
	d := deployment(daemon)
	r.setStatus(d, func() {
		d.Status = appsv1.DeploymentStatus{ObservedGeneration: d.Generation, Replicas: 1, UpdatedReplicas: 1, ReadyReplicas: 1, AvailableReplicas: 1}
	})
}

// startPod gives a Deployment a pod on the first node.
func (r *rig) startPod(daemon string, status corev1.PodStatus) *corev1.Pod {
	r.Helper()
	d := deployment(daemon)
	r.exists(d)
	p := &corev1.Pod{ObjectMeta: ours(d.Name + "-pod"), Spec: pod("image")}
	p.Labels, p.Spec.NodeName = d.Spec.Template.Labels, nodes[0]
	r.create(p)
	r.setStatus(p, func() { p.Status = status })
	return p
}

// start brings up a cluster that has every node's disk.
func start(t *testing.T) *rig {
	r := newRig(t, v1alpha1.StorageClusterSpec{Image: "v1", Storage: []v1alpha1.Storage{{Disks: &v1alpha1.DiskSelector{All: true}}}})
	r.says(r.cluster, ready, "False WaitingForAgents")
	r.wasCalled("Found main", false)
	r.report(v1alpha1.ClusterReport{})
	r.says(r.cluster, ready, "False Starting: Waiting for n1, n2, n3 to join")
	// With a device on only the first node, its daemon would come to tolerate a cordon.
	r.annotate(r.cluster, v1alpha1.AnnotationPaused, "true")
	r.says(r.cluster, reconciling, "False Paused")
	for _, node := range nodes {
		r.label(node)
		s := storageNode(node)
		r.await(s, func() bool { return len(s.Status.Devices) == 1 })
	}
	r.annotate(r.cluster, v1alpha1.AnnotationPaused, "false")
	for _, node := range nodes {
		r.rollOut("osd-" + node)
		r.says(storageNode(node), ready, "True Ready: Serving with osd."+node)
	}
	r.says(r.cluster, reconciling, "False Reconciled")
	return r
}

// volume returns the PersistentVolume of a claim in the namespace shop.
func volume(pool, claim string) *corev1.PersistentVolume {
	return &corev1.PersistentVolume{ObjectMeta: named("pvc-" + claim), Spec: corev1.PersistentVolumeSpec{
		Capacity:    corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")},
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		ClaimRef:    &corev1.ObjectReference{Namespace: "shop", Name: claim},
		PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{
			Driver: v1alpha1.CSIDriver, VolumeHandle: "1:b:main:" + pool + ":pvc-" + claim,
		}},
	}}
}
