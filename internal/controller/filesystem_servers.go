package controller

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/kit"
)

func (p *filesystemPass) runServers(ctx context.Context) error {
	daemons, err := p.file.FilesystemDaemons(ctx, p.handle.Cluster, p.fs)
	errs, names := []error{err}, []string{p.owner.String()}
	var absent []string
	var count *v1alpha1.DaemonCount
	p.fs.Status.NFSAddress = ""
	for _, daemon := range daemons {
		w := workload{Daemon: daemon, owner: p.owner}
		errs, names = append(errs, p.applyDaemon(ctx, p.handle, w)), append(names, w.name())
		serves := daemon.Standing == driver.Serving
		if live := (&appsv1.Deployment{}); daemon.Standing == driver.Probed {
			serves = p.Client.Get(ctx, client.ObjectKey{Namespace: v1alpha1.Namespace, Name: w.name()}, live) == nil && live.Status.ReadyReplicas > 0
		}
		if !serves {
			absent = append(absent, daemon.Type+"."+daemon.ID)
		}
		if slices.ContainsFunc(daemon.Pod.Containers[0].Ports, func(port corev1.ContainerPort) bool { return port.Name == driver.PortNFS }) {
			errs, names = append(errs, p.export(ctx, w)), append(names, p.exportName())
			continue
		}
		count = cmp.Or(count, &v1alpha1.DaemonCount{Type: daemon.Type})
		if count.Total++; serves {
			count.Up++
		}
	}
	if err == nil {
		p.fs.Status.Servers = count
		errs = append(errs, p.removeServers(ctx, func(obj client.Object) bool { return slices.Contains(names, obj.GetName()) }))
	}
	if len(absent) > 0 {
		errs = append(errs, cmp.Or(p.troubleOfOwner(ctx, p.owner), kit.Waiting("DaemonsStarting", "Waiting for %s to come up", kit.Names(absent))))
	}
	return errors.Join(errs...)
}

func (p *filesystemPass) stopServers(ctx context.Context) error { return p.removeServers(ctx, nil) }

func (p *filesystemPass) removeServers(ctx context.Context, keep func(client.Object) bool) error {
	return errors.Join(
		deleteListed(ctx, p.Env, &corev1.ServiceList{}, keep, madeFor(p.owner)),
		deleteListed(ctx, p.Env, &appsv1.DeploymentList{}, keep, madeFor(p.owner)),
		deleteListed(ctx, p.Env, &corev1.SecretList{}, keep, madeFor(p.owner)),
	)
}

const nfsPort = 2049

func (p *filesystemPass) exportName() string { return p.fs.Name + "-nfs" }

// export has Kubernetes keep each client's own address, by which the server admits it.
func (p *filesystemPass) export(ctx context.Context, server workload) error {
	spec := p.fs.Spec.NFS
	want := &corev1.Service{ObjectMeta: p.owner.meta(p.exportName()), Spec: corev1.ServiceSpec{
		Type: spec.ServiceType, Selector: server.selector(),
		Ports: []corev1.ServicePort{{Name: driver.PortNFS, Protocol: corev1.ProtocolTCP, Port: nfsPort, TargetPort: intstr.FromString(driver.PortNFS), NodePort: spec.NodePort}},
	}}
	if spec.ServiceType != corev1.ServiceTypeClusterIP {
		want.Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyLocal
	}
	return ensure(ctx, p.Env, want, func(live *corev1.Service) {
		if spec.NodePort == 0 && spec.ServiceType != corev1.ServiceTypeClusterIP && len(live.Spec.Ports) > 0 {
			want.Spec.Ports[0].NodePort = live.Spec.Ports[0].NodePort
		}
		live.Spec.Type, live.Spec.Selector, live.Spec.Ports, live.Spec.ExternalTrafficPolicy = want.Spec.Type, want.Spec.Selector, want.Spec.Ports, want.Spec.ExternalTrafficPolicy
		p.fs.Status.NFSAddress = p.addressOf(ctx, live)
	})
}

// addressOf prefers a load balancer's address to the node's, and that to the one within Kubernetes.
func (p *filesystemPass) addressOf(ctx context.Context, service *corev1.Service) string {
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		return net.JoinHostPort(cmp.Or(ingress.IP, ingress.Hostname), strconv.Itoa(nfsPort))
	}
	nodePort := service.Spec.Ports[0].NodePort
	if nodePort == 0 {
		return net.JoinHostPort(service.Spec.ClusterIP, strconv.Itoa(nfsPort))
	}
	var pods corev1.PodList
	if p.Client.List(ctx, &pods, client.MatchingLabels(service.Spec.Selector)) == nil {
		for _, pod := range pods.Items {
			if pod.DeletionTimestamp == nil && pod.Status.HostIP != "" {
				return net.JoinHostPort(pod.Status.HostIP, strconv.Itoa(int(nodePort)))
			}
		}
	}
	return ""
}
