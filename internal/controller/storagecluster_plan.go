package controller

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/kit"
)

// inspectorType is the daemon label of the pod that examines an image.
const inspectorType = "inspect"

func (p *clusterPass) plan(ctx context.Context) error {
	p.nodes = p.describeNodes(p.cluster.Status.ID)
	if p.storageInvalid != nil {
		// Every node looks unselected, which is no ground for a decision.
		return nil
	}
	survey := driver.Survey{Nodes: p.nodes}
	for i := range p.deployments {
		survey.Workloads = append(survey.Workloads, workloadOf(&p.deployments[i]))
	}
	var services corev1.ServiceList
	if err := p.Client.List(ctx, &services, madeFor(clusterOwner(p.cluster.Name))); err != nil {
		return err
	}
	for _, s := range services.Items {
		survey.Addresses = append(survey.Addresses, driver.Address{Type: s.Labels[v1alpha1.LabelDaemon], ID: s.Labels[v1alpha1.LabelDaemonID], IP: s.Spec.ClusterIP})
	}
	inspector := &corev1.Pod{}
	if err := p.Client.Get(ctx, client.ObjectKey{Namespace: v1alpha1.Namespace, Name: p.inspector(nil).name()}, inspector); client.IgnoreNotFound(err) != nil {
		return err
	}
	survey.Inspection = inspectionBy(inspector)

	plan, leftOut := p.handle.System.Plan(ctx, p.handle.Cluster, survey)
	p.retireRefusal = kit.WithReason(leftOut, driver.ReasonRetireRefused)
	p.planned, p.notices = plan.Nodes, append(p.notices, plan.Notices...)
	if plan.State != nil && !bytes.Equal(plan.State, p.handle.Cluster.Identity.State) {
		if err := p.storeState(ctx, plan.State); err != nil {
			return errors.Join(leftOut, err)
		}
	}
	errs := []error{p.inspect(ctx, plan.Inspect), leftOut}
	for _, address := range plan.Addresses {
		errs = append(errs, p.giveAddress(ctx, address))
	}
	return errors.Join(errs...)
}

// inspector is named after its image, so that no answer is ever taken for another's.
func (p *clusterPass) inspector(pod *corev1.PodSpec) workload {
	sum := sha256.Sum256([]byte(p.cluster.Spec.Image))
	return workload{owner: clusterOwner(p.cluster.Name), Daemon: driver.Daemon{Type: inspectorType, ID: hex.EncodeToString(sum[:5]), Pod: *cmp.Or(pod, &corev1.PodSpec{})}}
}

func inspectionBy(pod *corev1.Pod) *driver.Inspection {
	for _, c := range pod.Status.ContainerStatuses {
		if ended := c.State.Terminated; ended != nil && ended.Message != "" {
			return &driver.Inspection{Text: strings.TrimSpace(ended.Message), Failed: ended.ExitCode != 0}
		}
	}
	return nil
}

// inspect runs the pod that the plan asks for, and removes any other, and any that has ended without an answer.
func (p *clusterPass) inspect(ctx context.Context, spec *corev1.PodSpec) error {
	w := p.inspector(spec)
	if err := deleteListed(ctx, p.Env, &corev1.PodList{}, func(obj client.Object) bool {
		pod := obj.(*corev1.Pod)
		return spec != nil && pod.Name == w.name() && (pod.Status.Phase != corev1.PodFailed || inspectionBy(pod) != nil)
	}, client.MatchingLabels{v1alpha1.LabelCluster: p.cluster.Name, v1alpha1.LabelDaemon: inspectorType}); err != nil || spec == nil {
		return err
	}
	want := &corev1.Pod{ObjectMeta: w.meta(), Spec: w.deployment(&p.cluster.Spec, p.HelperDir).Spec.Template.Spec}
	want.Spec.RestartPolicy = corev1.RestartPolicyNever
	// A cluster whose nodes are all tainted has its tolerations under one daemon or another.
	for _, key := range slices.Sorted(maps.Keys(p.cluster.Spec.Placement)) {
		want.Spec.Tolerations = append(want.Spec.Tolerations, p.cluster.Spec.Placement[key].Tolerations...)
	}
	live, _, err := findOrCreate(ctx, p.Env, want)
	if err != nil || inspectionBy(live) != nil {
		return err
	}
	if !slices.Equal(live.Spec.ImagePullSecrets, want.Spec.ImagePullSecrets) {
		return client.IgnoreNotFound(p.Client.Delete(ctx, live))
	}
	return troubleOf(live.Name, live)
}

// giveAddress makes a daemon's Service, and makes it again with the same address if it is deleted.
func (p *clusterPass) giveAddress(ctx context.Context, address driver.Address) error {
	w := workload{owner: clusterOwner(p.cluster.Name), Daemon: driver.Daemon{Type: address.Type, ID: address.ID}}
	_, _, err := findOrCreate(ctx, p.Env, &corev1.Service{ObjectMeta: w.meta(), Spec: corev1.ServiceSpec{
		Selector: w.selector(), ClusterIP: address.IP, PublishNotReadyAddresses: true,
		IPFamilies: []corev1.IPFamily{cmp.Or(p.cluster.Spec.Network.Family, corev1.IPv4Protocol)},
		Ports:      []corev1.ServicePort{{Name: address.Type, Port: address.Port}},
	}})
	return err
}

// removeGone removes the daemons that the driver has taken out of the cluster. The Deployment goes last,
// since it is what brings the work up again.
func (p *clusterPass) removeGone(ctx context.Context) error {
	var errs []error
	for i := range p.deployments {
		d := &p.deployments[i]
		if d.Labels[v1alpha1.LabelOwner] != clusterOwner(p.cluster.Name).String() {
			continue
		}
		gone, err := p.handle.System.Gone(ctx, p.handle.Cluster, workloadOf(d))
		if err == nil && gone {
			parts := client.MatchingLabels(d.Spec.Selector.MatchLabels)
			err = errors.Join(deleteListed(ctx, p.Env, &corev1.SecretList{}, nil, parts), deleteListed(ctx, p.Env, &corev1.ServiceList{}, nil, parts))
			if err == nil {
				err = client.IgnoreNotFound(p.Client.Delete(ctx, d.DeepCopy(), client.Preconditions{ResourceVersion: &d.ResourceVersion}))
			}
		}
		// Observing the cluster reports why it cannot be reached.
		if !kit.IsWaiting(err) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}
