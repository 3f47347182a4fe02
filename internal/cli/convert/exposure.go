package convert

import (
	"cmp"
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/cli/convert/input"
)

// storeLabel is on the pods of Rook's gateways, and holds the name of their store.
const storeLabel = "rook_object_store"

// serviceRule reads a Service with which a user has exposed a store, since Rook has no field for that.
var serviceRule = rule{stageUsers, func(c *converter, s source) {
	kind := corev1.ServiceType(s.spec.Get("type").Text())
	name, _ := c.find("ObjectStore", s.namespace, s.spec.Get("selector", storeLabel).Text())
	store := c.stores[name]
	switch {
	case kind != corev1.ServiceTypeNodePort && kind != corev1.ServiceTypeLoadBalancer:
		s.at.Drop("left out: an ObjectStore has a Service of its own name in %s", v1alpha1.Namespace)
		return
	case store == nil:
		s.at.Lose("left out: its store is not in the input; give that file too, or set the ObjectStore's spec.service")
		return
	case store.Spec.Service.Type != "":
		s.at.Lose("left out: an ObjectStore has one Service, and another has given its type")
		return
	}
	out := &store.Spec
	out.Service.Type = kind
	for _, port := range s.spec.Get("ports").Items() {
		number, target := port.Get("port").Number(), port.Get("targetPort").Text()
		secure := out.SecurePort != 0 && (number == out.SecurePort || strings.Contains(target, "443") || target == "https" || (out.Port != nil && *out.Port == 0))
		if nodePort := port.Get("nodePort").Number(); secure {
			out.Service.SecureNodePort = cmp.Or(out.Service.SecureNodePort, nodePort)
		} else {
			out.Service.NodePort = cmp.Or(out.Service.NodePort, nodePort)
		}
	}
	s.at.Decide("its type and node ports go to the Service %s in %s, which has the store's own ports; a node port is free only once this Service is deleted", name, v1alpha1.Namespace)
}}

// hostnames reads the names under which clients outside Kubernetes reach a store.
func hostnames(s source) (names []string) {
	// One more than the CRD takes, so that the list is refused.
	const most = 17
	add := func(v input.Value) {
		name := strings.ToLower(strings.TrimPrefix(v.Unchecked(), "*."))
		_, notAddress := netip.ParseAddr(name)
		switch variable := input.Variable(v.Unchecked()); {
		case name == "":
		case variable != "":
			v.Decide("left out: ${%s} is a variable; add the name to the ObjectStore's hostnames", variable)
		case notAddress == nil || !strings.Contains(name, ".") || strings.HasSuffix(name, ".svc") || strings.Contains(name, ".svc."):
			v.Note("left out: hostnames are names outside Kubernetes, and the store's Service has a new name")
		case len(names) < most:
			names = input.AppendOnce(names, name)
		}
	}
	add(s.spec.Get("hosting", "advertiseEndpoint", "dnsName"))
	for _, name := range s.spec.Get("hosting", "dnsNames").Items() {
		add(name)
	}
	// Only an entry in the chart's values has these.
	for _, key := range []string{"ingress", "route"} {
		if way := s.at.Get(key); way.Get("enabled").Flag() {
			add(way.Get("host", "name"))
			way.Lose("left out, but for the host's name: make one in %s that leads to the store's Service", v1alpha1.Namespace)
		} else {
			way.Drop("left out: it is not enabled")
		}
	}
	return names
}

// certificate returns nil if Keelson is to issue one.
func certificate(gateway input.Value) *v1alpha1.TLS {
	secret := gateway.Get("sslCertificateRef")
	if !secret.Given() {
		gateway.Get("securePort").Decide("no certificate is named, so Keelson issues its own; clients must trust the ca.crt in each Bucket's Secret, unless you set tls.secretName")
		return nil
	}
	secret.Decide("copy this Secret to %s, with the keys tls.crt and tls.key", v1alpha1.Namespace)
	return &v1alpha1.TLS{SecretName: secret.Text()}
}
