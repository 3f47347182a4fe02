//go:build lab

package e2e_test

import (
	"crypto/x509"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	certutil "k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/test/scenario"
)

// issueCertificate puts a new self-signed certificate in the Secret s3-tls, and returns a pool of it alone.
func issueCertificate(w *scenario.World) *x509.CertPool {
	chain, key, err := certutil.GenerateSelfSignedCertKey("s3."+v1alpha1.Namespace+".svc", nil, nil)
	w.Must(err)
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: v1alpha1.Namespace, Name: "s3-tls"},
		Type:       corev1.SecretTypeTLS, Data: map[string][]byte{corev1.TLSCertKey: chain, corev1.TLSPrivateKeyKey: key},
	}
	w.Must(client.IgnoreAlreadyExists(w.Client.Create(w.Ctx(), secret.DeepCopy())))
	w.Must(w.Client.Update(w.Ctx(), secret))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(chain)
	return roots
}

func TestGateways(t *testing.T) {
	w := scenario.Quickstart(t)
	const store = "ObjectStore/s3"
	withStore(w, "s3", "instances: 2")
	b := newBucket(w, "data", "s3", "")
	w.Must(b.Put("key", "value"))
	nodes := func(w *scenario.World) int {
		names := map[string]bool{}
		for _, pod := range w.Daemons("rgw") {
			names[pod.Spec.NodeName] = true
		}
		return len(names)
	}
	through := func(w *scenario.World, endpoint string, roots *x509.CertPool) error {
		return w.OpenBucket("data", func(o *s3.Options) {
			o.BaseEndpoint, o.HTTPClient, o.RetryMaxAttempts = &endpoint, w.ServiceClient(roots), 1
		}).Has("key", "value")
	}
	const secure = "https://s3." + v1alpha1.Namespace + ".svc:8443"

	w.Step("killing one of two loses no acknowledged object", func(w *scenario.World) {
		w.Settled(store)
		scenario.Equal(w, "nodes with a gateway", nodes(w), 2)
		stop := b.StartLoad()
		for _, gateway := range w.Daemons("rgw") {
			w.Kill(gateway)
			w.Await(func() error {
				return scenario.Holds(w.Kubectl("-n", v1alpha1.Namespace, "get", "pod", gateway.Name, "-o", "jsonpath={..restartCount} {..ready}"), "1 true")
			})
		}
		w.Log(stop(w))
	})
	stop := b.StartLoad()
	w.Step("scaling", func(w *scenario.World) {
		for _, instances := range []int{3, 1} {
			w.Patch(store, fmt.Sprint("instances: ", instances))
			w.Settled(store)
			scenario.Equal(w, "nodes with a gateway", nodes(w), instances)
		}
	})
	roots := issueCertificate(w)
	w.Step("every setting is applied", func(w *scenario.World) {
		w.Patch(store, `securePort: 8443, tls: {secretName: s3-tls}, service: {type: NodePort, nodePort: 30080}, profile: Standard,
  resources: {requests: {cpu: 70m}}, annotations: {note: hello}, placement: {nodeSelector: {kubernetes.io/hostname: node3}}`)
		w.Settled(store)
		pod := w.Daemons("rgw")[0]
		requests := pod.Spec.Containers[0].Resources.Requests
		scenario.Equal(w, "the gateway", fmt.Sprintln(pod.Spec.NodeName, pod.Annotations["note"], requests.Cpu(), requests.Memory()), "node3 hello 70m 1Gi\n")
		w.Must(errors.Join(through(w, secure, roots), through(w, "http://"+w.Field("node/node2", ".status.addresses[0].address")+":30080", nil)))
	})
	w.Step("Buckets get the HTTPS endpoint and its authority, although there is a plain port", func(w *scenario.World) {
		w.Await(func() error { return scenario.Holds(w.Secret(w.Namespace, "data")["AWS_ENDPOINT_URL"], secure) })
		w.Must(w.OpenBucket("data").Has("key", "value"))
	})

	w.Step("no answer waits for an acknowledgement", func(w *scenario.World) {
		// These requests leave new connections open. An older one may lead to a gateway that is being replaced.
		w.Must(errors.Join(through(w, secure, roots), through(w, "http://s3."+v1alpha1.Namespace+".svc", nil)))
		for _, port := range []int{80, 443} {
			open, delayed := delayedConnections(w, w.Daemons("rgw")[0], port)
			if open == 0 || delayed > 0 {
				w.Fatalf("%d of the %d connections to port %d use Nagle's algorithm", delayed, open, port)
			}
		}
	})

	w.Step("a renewed certificate is served", func(w *scenario.World) {
		roots = issueCertificate(w)
		w.Within(2*time.Minute, func() error { return through(w, secure, roots) })
		w.Settled(store)
		w.Await(func() error { return w.OpenBucket("data").Has("key", "value") })
	})
	w.Step("a broken certificate is refused", func(w *scenario.World) {
		w.Kubectl("-n", v1alpha1.Namespace, "patch", "secret/s3-tls", "-p", `{"stringData":{"tls.key":"junk"}}`)
		w.Stalled(store, "CertificateInvalid")
		w.Must(through(w, secure, roots))
	})
	w.Must(stop(w))
	w.Step("TLS alone", func(w *scenario.World) {
		roots = issueCertificate(w)
		w.Patch(store, "port: 0, service: null")
		w.Settled(store)
		w.Await(func() error { return scenario.Holds(w.Secret(w.Namespace, "data")["AWS_ENDPOINT_URL"], secure) })
		w.Must(through(w, secure, roots))
	})
}
