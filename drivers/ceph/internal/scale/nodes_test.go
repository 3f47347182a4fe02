//go:build apiserver

package scale_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/drivers/ceph/internal/sim/simlink"
)

// nodes stands in for the kubelets, the agents and Kubernetes' own controllers.
type nodes struct {
	t     *testing.T
	api   client.Client
	ceph  *slowCeph
	slots chan struct{}
	// disks holds the name of the Disk that has each device's label.
	disks sync.Map
	// daemons holds the node of each daemon that has been started.
	daemons sync.Map
}

// later runs work beside a few others, unless the test has ended.
func (n *nodes) later(after time.Duration, work func(context.Context) error) {
	ctx := n.t.Context()
	time.AfterFunc(after, func() {
		n.slots <- struct{}{}
		defer func() { <-n.slots }()
		if err := work(ctx); err != nil && ctx.Err() == nil {
			n.t.Error(err)
		}
	})
}

func (n *nodes) patchStatus(ctx context.Context, obj client.Object, format string, args ...any) error {
	return n.api.Status().Patch(ctx, obj, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"status":{`+format+"}}", args...)))
}

func (n *nodes) add(ctx context.Context, number, disks int, cluster *v1alpha1.StorageCluster) error {
	name := fmt.Sprintf("node%03d", number)
	meta := func(object string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Name: object, Labels: map[string]string{v1alpha1.LabelNode: name, corev1.LabelHostname: name}}
	}
	node := &corev1.Node{ObjectMeta: meta(name), Status: corev1.NodeStatus{
		Addresses:  []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: fmt.Sprintf("127.78.%d.%d", number/250, number%250+1)}},
		Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
	}}
	agent := &v1alpha1.NodeAgent{ObjectMeta: meta(name)}
	errs := []error{
		n.api.Create(ctx, node), n.api.Patch(ctx, node, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"taints":null}}`))),
		n.api.Create(ctx, agent), n.patchStatus(ctx, agent, `"kernel":"7.2.0","clusters":[{"name":%q,"uid":%q}]`, cluster.Name, cluster.UID),
	}
	for i := range disks {
		disk := &v1alpha1.Disk{ObjectMeta: meta(fmt.Sprintf("%s-nvme-s6eyna0r9%05d", name, i))}
		errs = append(errs, n.api.Create(ctx, disk), n.patchStatus(ctx, disk,
			`"node":%q,"path":"/dev/nvme%dn1","links":["/dev/disk/by-id/%s"],"size":"1Ti","model":"Simulated","type":"Local","state":"Available"`, name, i, disk.Name))
	}
	return errors.Join(errs...)
}

func (n *nodes) follow(caches cache.Cache) {
	on := func(kind client.Object, handler toolscache.ResourceEventHandlerFuncs) {
		informer, err := caches.GetInformer(n.t.Context(), kind)
		must(n.t, err)
		_, err = informer.AddEventHandler(handler)
		must(n.t, err)
	}
	on(&v1alpha1.Disk{}, toolscache.ResourceEventHandlerFuncs{UpdateFunc: func(was, now any) {
		if disk := now.(*v1alpha1.Disk); disk.Spec.Claim != nil && was.(*v1alpha1.Disk).Spec.Claim == nil && disk.Status.Owner == nil {
			n.later(50*time.Millisecond, func(ctx context.Context) error { return n.label(ctx, disk.DeepCopy()) })
		}
	}})
	on(&appsv1.Deployment{}, toolscache.ResourceEventHandlerFuncs{AddFunc: func(obj any) {
		n.later(podStartTakes, func(ctx context.Context) error { return n.run(ctx, obj.(*appsv1.Deployment).DeepCopy()) })
	}})
}

func (n *nodes) label(ctx context.Context, disk *v1alpha1.Disk) error {
	device := uuid.NewString()
	n.disks.Store(device, disk.Name)
	return n.patchStatus(ctx, disk, `"state":"InUse","owner":{"cluster":%q,"clusterID":%q,"deviceID":%q}`, disk.Spec.Claim.Cluster, disk.Spec.Claim.ClusterID, device)
}

func (n *nodes) run(ctx context.Context, d *appsv1.Deployment) error {
	pod := &corev1.Pod{ObjectMeta: d.Spec.Template.ObjectMeta, Spec: d.Spec.Template.Spec}
	pod.Namespace, pod.GenerateName, pod.Spec.NodeName = d.Namespace, d.Name+"-", d.Labels[v1alpha1.LabelNode]
	main, files := pod.Spec.Containers[0], &corev1.Secret{}
	errs := []error{
		n.api.Get(ctx, client.ObjectKeyFromObject(d), files),
		n.api.Create(ctx, pod),
		n.patchStatus(ctx, pod, `"phase":"Running","containerStatuses":[{"name":%q,"image":%q,"imageID":"","ready":true,"restartCount":0,"state":{"running":{}}}]`, main.Name, main.Image),
		n.patchStatus(ctx, d, `"observedGeneration":%d,"replicas":%[2]d,"updatedReplicas":%[2]d,"readyReplicas":%[2]d,"availableReplicas":%[2]d`, d.Generation, *d.Spec.Replicas),
	}
	daemon, _, err := simlink.Launch(files.Data, "20.2.4")
	if err := errors.Join(append(errs, err)...); err != nil {
		return err
	}
	daemon.Size = 1 << 40
	n.daemons.Store(daemon.Name, pod.Spec.NodeName)
	err = n.ceph.Start(daemon)
	if name, ok := n.disks.Load(daemon.Disk); ok && err == nil {
		return n.patchStatus(ctx, &v1alpha1.Disk{ObjectMeta: metav1.ObjectMeta{Name: name.(string)}}, `"owner":{"formatted":true}`)
	}
	return err
}

// hang has a node stop answering Kubernetes and Ceph, as if both had just noticed.
func (n *nodes) hang(name string) {
	for daemon, node := range n.daemons.Range {
		if node == name {
			n.ceph.Stop(daemon.(string))
		}
	}
	must(n.t, n.patchStatus(n.t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}},
		`"conditions":[{"type":"Ready","status":"Unknown","lastTransitionTime":%q}]`, time.Now().UTC().Format(time.RFC3339)))
}
