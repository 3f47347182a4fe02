package controller

import (
	"cmp"
	"context"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/systems"
	"keelson.dev/keelson/kit"
)

// storeService builds a store's Service. Its ports name the gateways' own, so it sends nothing to a
// gateway that has yet to get a certificate.
func storeService(store *v1alpha1.ObjectStore) *corev1.Service {
	spec := &store.Spec
	service := &corev1.Service{
		ObjectMeta: storeOwner(store).meta(store.Name),
		Spec:       corev1.ServiceSpec{Type: cmp.Or(spec.Service.Type, corev1.ServiceTypeClusterIP), Selector: storeOwner(store).labels()},
	}
	for _, port := range []corev1.ServicePort{
		{Name: driver.PortPlain, Port: spec.PlainPort(), NodePort: spec.Service.NodePort},
		{Name: driver.PortSecure, Port: spec.SecurePort, NodePort: spec.Service.SecureNodePort},
	} {
		if port.Port != 0 {
			port.Protocol, port.TargetPort = corev1.ProtocolTCP, intstr.FromString(port.Name)
			service.Spec.Ports = append(service.Spec.Ports, port)
		}
	}
	return service
}

func (p *storePass) publish(ctx context.Context) error {
	want := storeService(p.store)
	if err := ensure(ctx, p.Env, want, func(live *corev1.Service) {
		for i, port := range want.Spec.Ports {
			// A node port that Kubernetes has chosen stays.
			j := slices.IndexFunc(live.Spec.Ports, func(have corev1.ServicePort) bool { return have.Name == port.Name })
			if j >= 0 && port.NodePort == 0 && want.Spec.Type != corev1.ServiceTypeClusterIP {
				want.Spec.Ports[i].NodePort = live.Spec.Ports[j].NodePort
			}
		}
		live.Spec.Type, live.Spec.Selector, live.Spec.Ports = want.Spec.Type, want.Spec.Selector, want.Spec.Ports
	}); err != nil {
		return err
	}
	p.store.Status.Endpoint = cmp.Or(endpointURL("http", serviceHost(p.store.Name), p.store.Spec.PlainPort()), p.store.Status.SecureEndpoint)
	if _, ok := p.driver.(driver.AdminChannel); !ok {
		return nil
	}
	admin := adminService(p.store)
	return ensure(ctx, p.Env, admin, func(live *corev1.Service) {
		live.Spec.Selector, live.Spec.Ports = admin.Spec.Selector, admin.Spec.Ports
	})
}

// reachService connects as a client would, and sends nothing. The operator's own requests go through another
// Service, and so do not show that the store's leads to a gateway.
func (p *storePass) reachService(ctx context.Context) error {
	service := storeService(p.store)
	if err := p.Client.Get(ctx, client.ObjectKeyFromObject(service), service); apierrors.IsNotFound(err) || (err == nil && len(service.Spec.Ports) == 0) {
		return kit.Waiting("NoGateway", "ObjectStore %s has no Service yet", p.store.Name)
	} else if err != nil {
		return err
	}
	address := net.JoinHostPort(service.Spec.ClusterIP, strconv.Itoa(int(service.Spec.Ports[0].Port)))
	conn, err := (&net.Dialer{Timeout: 10 * time.Second}).DialContext(ctx, "tcp", address)
	if err != nil {
		return kit.Waiting("NoGateway", "The store's Service leads to no gateway: %v", err)
	}
	return conn.Close()
}

func serviceHost(store string) string { return store + "." + v1alpha1.Namespace + ".svc" }

const adminServicePort = 7443

// adminService is the operator's way to the gateways. The store's own Service may be open to the outside, so it does not get this port.
func adminService(store *v1alpha1.ObjectStore) *corev1.Service {
	return &corev1.Service{ObjectMeta: storeOwner(store).meta("keelson-admin-" + store.Name), Spec: corev1.ServiceSpec{
		Selector: storeOwner(store).labels(),
		Ports:    []corev1.ServicePort{{Name: driver.PortAdmin, Protocol: corev1.ProtocolTCP, Port: adminServicePort, TargetPort: intstr.FromString(driver.PortAdmin)}},
	}}
}

// endpointURL leaves out the usual port, which some clients would drop from what they sign.
func endpointURL(scheme, host string, port int32) string {
	if port == 0 {
		return ""
	}
	usual := map[string]string{"http": ":80", "https": ":443"}[scheme]
	return scheme + "://" + strings.TrimSuffix(net.JoinHostPort(host, strconv.Itoa(int(port))), usual)
}

// openBuckets reaches a store's gateways through their admin port or, if the driver has none, as its clients do.
func (e *Env) openBuckets(ctx context.Context, store *v1alpha1.ObjectStore) (driver.Buckets, error) {
	h, err := e.Systems.Get(ctx, store.Spec.Cluster)
	if err != nil {
		return nil, err
	}
	objects, err := systems.As[driver.Object](h, "ObjectStore")
	if err != nil {
		return nil, err
	}
	service := storeService(store)
	if channel, ok := objects.(driver.AdminChannel); ok {
		certificate, err := channel.AdminCertificate(h.Cluster, store)
		if err != nil {
			return nil, err
		}
		e.gateways.trust(certificate)
		service = adminService(store)
	}
	// The secure port comes last.
	port, scheme := service.Spec.Ports[len(service.Spec.Ports)-1], "https"
	if port.Name == driver.PortPlain {
		scheme = "http"
	}
	if err = e.Client.Get(ctx, client.ObjectKeyFromObject(service), service); apierrors.IsNotFound(err) {
		return nil, kit.Waiting("NoGateway", "ObjectStore %s has no Service yet", store.Name)
	} else if err != nil {
		return nil, err
	}
	return objects.Buckets(h.Cluster, store, driver.Endpoint{URL: endpointURL(scheme, service.Spec.ClusterIP, port.Port), Client: e.gateways.client()})
}
