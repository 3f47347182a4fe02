package doctor

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver/estimate"
	"keelson.dev/keelson/internal/identity"
	"keelson.dev/keelson/internal/probe"
)

// serversOf returns the servers that a node first talks to when it mounts one of a cluster's volumes.
func (d *Doctor) serversOf(ctx context.Context, cluster *v1alpha1.StorageCluster) (servers []probe.Server, err error) {
	if model, ok := d.Models[cluster.Spec.Driver].(estimate.Addressed); ok && cluster.Spec.Ceph.External != nil {
		servers, err = addressesElsewhere(ctx, d.API, cluster.Name, model)
	} else if ok {
		servers, err = recordedAddresses(ctx, d.API, cluster.Name, model)
	} else {
		servers, err = declaredPorts(ctx, d.API, cluster.Name)
	}
	if err == nil && len(servers) == 0 {
		err = errors.New("none of its daemons has an address yet")
	}
	return servers, err
}

// recordedAddresses reads the address that each daemon is started with, since one that is down has no pod to ask.
func recordedAddresses(ctx context.Context, api client.Reader, cluster string, model estimate.Addressed) ([]probe.Server, error) {
	daemonType, greeting := model.Entry()
	var secrets corev1.SecretList
	labels := client.MatchingLabels{v1alpha1.LabelCluster: cluster, v1alpha1.LabelDaemon: daemonType}
	if err := api.List(ctx, &secrets, client.InNamespace(v1alpha1.Namespace), labels); err != nil {
		return nil, err
	}
	var servers []probe.Server
	for _, secret := range secrets.Items {
		address := model.AddressIn(secret.Data)
		if address == "" {
			return nil, fmt.Errorf("the Secret %s does not give its daemon's address", secret.Name)
		}
		servers = append(servers, probe.Server{Name: secret.Name, Address: address, Greeting: greeting})
	}
	return servers, nil
}

func addressesElsewhere(ctx context.Context, api client.Reader, cluster string, model estimate.Addressed) (servers []probe.Server, _ error) {
	daemonType, greeting := model.Entry()
	known, _, err := identity.Read(ctx, api, cluster)
	for _, address := range model.AddressesElsewhere(known.State) {
		servers = append(servers, probe.Server{Name: cluster + "'s " + daemonType, Address: address, Greeting: greeting})
	}
	return servers, client.IgnoreNotFound(err)
}

func declaredPorts(ctx context.Context, api client.Reader, cluster string) ([]probe.Server, error) {
	var pods corev1.PodList
	if err := api.List(ctx, &pods, client.InNamespace(v1alpha1.Namespace), client.MatchingLabels{v1alpha1.LabelCluster: cluster}, client.HasLabels{v1alpha1.LabelDaemon}); err != nil {
		return nil, err
	}
	var servers []probe.Server
	for _, pod := range pods.Items {
		if pod.Status.PodIP == "" || pod.DeletionTimestamp != nil {
			continue
		}
		port := servingPort(&pod.Spec.Containers[0])
		if port == 0 {
			continue
		}
		servers = append(servers, probe.Server{Name: pod.Name, Address: net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(port))})
	}
	if len(servers) == 0 && len(pods.Items) > 0 {
		return nil, errors.New("no running pod of it declares a port")
	}
	return servers, nil
}

func servingPort(container *corev1.Container) int {
	for _, port := range container.Ports {
		if port.Protocol == corev1.ProtocolTCP {
			return int(port.ContainerPort)
		}
	}
	for _, check := range []*corev1.Probe{container.ReadinessProbe, container.LivenessProbe} {
		if check != nil && check.TCPSocket != nil && check.TCPSocket.Host == "" {
			return check.TCPSocket.Port.IntValue()
		}
	}
	return 0
}
