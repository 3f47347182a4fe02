package controller

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"slices"
	"strconv"
	"strings"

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
	host, status := p.store.Name+"."+v1alpha1.Namespace+".svc", &p.store.Status
	status.SecureEndpoint = endpointURL("https", host, p.store.Spec.SecurePort)
	status.Endpoint = cmp.Or(endpointURL("http", host, p.store.Spec.PlainPort()), status.SecureEndpoint)
	return nil
}

// endpointURL leaves out the usual port, which some clients would drop from what they sign.
func endpointURL(scheme, host string, port int32) string {
	if port == 0 {
		return ""
	}
	usual := map[string]string{"http": ":80", "https": ":443"}[scheme]
	return scheme + "://" + strings.TrimSuffix(net.JoinHostPort(host, strconv.Itoa(int(port))), usual)
}

// readCertificate returns the store's chain and key, or nil if it has no TLS.
func (e *Env) readCertificate(ctx context.Context, store *v1alpha1.ObjectStore) ([]byte, error) {
	if store.Spec.TLS == nil {
		return nil, nil
	}
	secret, name := &corev1.Secret{}, store.Spec.TLS.SecretName
	if err := e.Reader.Get(ctx, client.ObjectKey{Namespace: v1alpha1.Namespace, Name: name}, secret); apierrors.IsNotFound(err) {
		return nil, kit.Waiting("CertificateMissing", "The gateways are left as they are until there is a Secret %s in %s", name, v1alpha1.Namespace)
	} else if err != nil {
		return nil, err
	}
	chain, key := secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey]
	pair, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return nil, kit.Stalled("CertificateInvalid", "The gateways are left as they are until Secret %s has a tls.crt and a tls.key that belong together: %v", name, err)
	}
	e.gateways.trust(pair.Certificate[0])
	return slices.Concat(chain, []byte("\n"), key), nil
}

// openBuckets reaches a store as its clients do, through its Service.
func (e *Env) openBuckets(ctx context.Context, store *v1alpha1.ObjectStore) (driver.Buckets, error) {
	h, err := e.Systems.Get(ctx, store.Spec.Cluster)
	if err != nil {
		return nil, err
	}
	objects, err := systems.As[driver.Object](h, "ObjectStore")
	if err != nil {
		return nil, err
	}
	service := &corev1.Service{}
	err = e.Client.Get(ctx, client.ObjectKey{Namespace: v1alpha1.Namespace, Name: store.Name}, service)
	if apierrors.IsNotFound(err) || (err == nil && len(service.Spec.Ports) == 0) {
		return nil, kit.Waiting("NoGateway", "ObjectStore %s has no Service yet", store.Name)
	} else if err != nil {
		return nil, err
	}
	// A port's name is its scheme.
	port := service.Spec.Ports[0]
	return objects.Buckets(h.Cluster, store, driver.Endpoint{URL: endpointURL(port.Name, service.Spec.ClusterIP, port.Port), Client: e.gateways.client()})
}
