package objects

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/owned"
	"keelson.dev/keelson/internal/systems"
	"keelson.dev/keelson/internal/watch"
	"keelson.dev/keelson/kit"
)

const (
	adminServicePort = 7443
	// connectionsLast is how long reconciles share connections. One that was kept for good would outlast the gateway
	// behind it, which serves for only a few seconds after its Service has dropped it.
	connectionsLast = time.Second
)

// plainPort is 0 for a store that serves no plain HTTP.
func plainPort(store *v1alpha1.ObjectStore) int32 { return ptr.Deref(store.Spec.Port, 80) }

// storeService builds a store's Service. Its ports name the gateways' own, so it sends nothing to a
// gateway that has yet to get a certificate.
func storeService(store *v1alpha1.ObjectStore) *corev1.Service {
	spec := &store.Spec
	service := &corev1.Service{
		ObjectMeta: owned.Of(store).Meta(store.Name),
		Spec:       corev1.ServiceSpec{Type: cmp.Or(spec.Service.Type, corev1.ServiceTypeClusterIP), Selector: owned.Of(store).Labels()},
	}
	for _, port := range []corev1.ServicePort{
		{Name: driver.PortPlain, Port: plainPort(store), NodePort: spec.Service.NodePort},
		{Name: driver.PortSecure, Port: spec.SecurePort, NodePort: spec.Service.SecureNodePort},
	} {
		if port.Port != 0 {
			port.Protocol, port.TargetPort = corev1.ProtocolTCP, intstr.FromString(port.Name)
			service.Spec.Ports = append(service.Spec.Ports, port)
		}
	}
	return service
}

// adminService is the operator's way to the gateways. The store's own Service may be open to the outside, so it does
// not get this port.
func adminService(store *v1alpha1.ObjectStore) *corev1.Service {
	return &corev1.Service{ObjectMeta: owned.Of(store).Meta("keelson-admin-" + store.Name), Spec: corev1.ServiceSpec{
		Type: corev1.ServiceTypeClusterIP, Selector: owned.Of(store).Labels(),
		Ports: []corev1.ServicePort{
			{Name: driver.PortAdmin, Protocol: corev1.ProtocolTCP, Port: adminServicePort, TargetPort: intstr.FromString(driver.PortAdmin)},
		},
	}}
}

func (r storeReconciler) publish(ctx context.Context, system driver.Object) error {
	_, err := r.Workloads.EnsureService(ctx, storeService(r.store))
	if err != nil {
		return err
	}
	r.store.Status.Endpoint = cmp.Or(endpointURL("http", serviceHost(r.store.Name), plainPort(r.store)), r.store.Status.SecureEndpoint)
	if _, ok := system.(driver.AdminChannel); ok {
		_, err = r.Workloads.EnsureService(ctx, adminService(r.store))
	}
	return err
}

// reachService connects as a client would, and sends nothing. The operator's own requests go through another
// Service, and so do not show that the store's leads to a gateway.
func (r storeReconciler) reachService(ctx context.Context) error {
	service := storeService(r.store)
	err := r.Client.Get(ctx, client.ObjectKeyFromObject(service), service)
	if apierrors.IsNotFound(err) || (err == nil && len(service.Spec.Ports) == 0) {
		return kit.Waiting("NoGateway", "ObjectStore %s has no Service yet", r.store.Name)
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

// endpointURL leaves out the usual port, which some clients would drop from what they sign.
func endpointURL(scheme, host string, port int32) string {
	if port == 0 {
		return ""
	}
	usual := map[string]string{"http": ":80", "https": ":443"}[scheme]
	return scheme + "://" + strings.TrimSuffix(net.JoinHostPort(host, strconv.Itoa(int(port))), usual)
}

// openBuckets reaches a store's gateways through their admin port or, if the driver has none, as its clients do.
func (c *controller) openBuckets(ctx context.Context, store *v1alpha1.ObjectStore) (driver.Buckets, error) {
	h, system, err := c.findCluster(ctx, store)
	if err != nil {
		return nil, err
	}
	endpoint, err := c.endpointOf(ctx, store, h, system)
	if err != nil {
		return nil, err
	}
	return system.Buckets(h.Cluster, store, endpoint)
}

func (c *controller) endpointOf(ctx context.Context, store *v1alpha1.ObjectStore, h *systems.Handle, system driver.Object) (none driver.Endpoint, _ error) {
	service := storeService(store)
	if channel, ok := system.(driver.AdminChannel); ok {
		certificate, err := channel.AdminCertificate(h.Cluster, store)
		if err != nil {
			return none, err
		}
		c.gateways.trust(certificate)
		service = adminService(store)
	}
	// The secure port comes last.
	port, scheme := service.Spec.Ports[len(service.Spec.Ports)-1], "https"
	if port.Name == driver.PortPlain {
		scheme = "http"
	}
	if err := c.Client.Get(ctx, client.ObjectKeyFromObject(service), service); apierrors.IsNotFound(err) {
		return none, kit.Waiting("NoGateway", "ObjectStore %s has no Service yet", store.Name)
	} else if err != nil {
		return none, err
	}
	return driver.Endpoint{URL: endpointURL(scheme, service.Spec.ClusterIP, port.Port), Client: c.gateways.client()}, nil
}

// gatewayClient trusts exactly the certificates that the operator has given to gateways. Their names and
// their issuers say nothing about the Service's address.
type gatewayClient struct {
	// given is the set of those certificates, in DER.
	given sync.Map

	mu   sync.Mutex
	http *http.Client
	made time.Time
}

func (g *gatewayClient) trust(certificate []byte) { g.given.Store(string(certificate), true) }

// client is good for one reconcile.
func (g *gatewayClient) client() *http.Client {
	g.mu.Lock()
	defer g.mu.Unlock()
	if time.Since(g.made) > connectionsLast {
		g.made, g.http = time.Now(), &http.Client{Transport: &http.Transport{
			IdleConnTimeout: connectionsLast, MaxIdleConnsPerHost: watch.Workers,
			TLSClientConfig: &tls.Config{InsecureSkipVerify: true, VerifyConnection: g.verify},
		}}
	}
	return g.http
}

func (g *gatewayClient) verify(state tls.ConnectionState) error {
	if _, given := g.given.Load(string(state.PeerCertificates[0].Raw)); !given {
		return errors.New("its certificate is not the store's")
	}
	return nil
}
