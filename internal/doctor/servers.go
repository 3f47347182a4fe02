package doctor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/probe"
)

// serversOf returns the servers that a node first talks to when it mounts one of a cluster's volumes.
func serversOf(ctx context.Context, api client.Reader, cluster *v1alpha1.StorageCluster) ([]probe.Server, error) {
	find := declaredPorts
	if cluster.Spec.Driver == "ceph" {
		find = monitors
	}
	servers, err := find(ctx, api, cluster.Name)
	if err == nil && len(servers) == 0 {
		err = errors.New("none of its daemons has an address yet")
	}
	return servers, err
}

// monitors reads the address that each is started with, since a monitor that is down has no pod to ask.
func monitors(ctx context.Context, api client.Reader, cluster string) ([]probe.Server, error) {
	var secrets corev1.SecretList
	if err := api.List(ctx, &secrets, client.InNamespace(v1alpha1.Namespace), client.MatchingLabels{v1alpha1.LabelCluster: cluster, v1alpha1.LabelDaemon: "mon"}); err != nil {
		return nil, err
	}
	var servers []probe.Server
	for _, secret := range secrets.Items {
		var plan struct {
			Monitor struct {
				Address string `json:"address"`
			} `json:"monitor"`
		}
		if json.Unmarshal(secret.Data["launch.json"], &plan) != nil || plan.Monitor.Address == "" {
			return nil, fmt.Errorf("the Secret %s does not give its monitor's address", secret.Name)
		}
		servers = append(servers, probe.Server{Name: secret.Name, Address: plan.Monitor.Address, Greeting: "ceph v2\n"})
	}
	return servers, nil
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
