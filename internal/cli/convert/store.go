package convert

import (
	"slices"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/cli/convert/daemons"
	"keelson.dev/keelson/internal/cli/convert/input"
	"keelson.dev/keelson/internal/cli/convert/layouts"
	"keelson.dev/keelson/internal/cli/manifests"
)

func (c *converter) objectStore(s source) {
	if c.refuseExternal(s.at, s.namespace, "object store") {
		return
	}
	in, gateway := s.spec, s.spec.Get("gateway")
	in.Get("zone").Forbid("Keelson does not replicate between sites, which is less redundancy")
	gateway.Get("externalRgwEndpoints").Forbid("Keelson does not connect to gateways that something else runs")
	for _, field := range []string{"kms", "s3"} {
		in.Get("security", field).Forbid("Keelson does not encrypt objects, so the encryption would be lost")
	}
	for _, field := range []string{"rgwConfig", "rgwConfigFromSecret", "rgwCommandFlags"} {
		daemons.RefuseEncryptionIn(gateway.Get(field))
	}
	layouts.KeepOnDelete(in, "preservePoolsOnDelete")

	out := v1alpha1.ObjectStoreSpec{Cluster: c.clusterName(s), Instances: gateway.Get("instances").Number(), DaemonOptions: daemons.Options(gateway)}
	if shared := in.Get("sharedPools"); shared.Get("dataPoolName").Given() || shared.Get("poolPlacements").Given() {
		shared.Refuse("a store has pools of its own in Keelson; give their layouts as dataPool and metadataPool")
	} else if !in.Get("zone").Given() && !gateway.Get("externalRgwEndpoints").Given() {
		out.Layout = layouts.Data(in.Get("dataPool"))
		out.MetadataDeviceClass = layouts.MetadataClass(in.Get("metadataPool"), out.Layout)
	}
	out.Annotations = daemons.Metadata(gateway.Get("annotations"))
	swift := in.Get("protocols", "swift").Node()
	out.Swift = (swift != nil && swift.Kind == manifests.Map) || slices.Contains(in.Get("protocols", "enableAPIs").Texts(), "swift")
	in.Get("protocols", "enableAPIs").Drop("Keelson always serves S3, and Swift if this lists it")

	// Rook serves plain HTTP only if a port is given.
	out.Port, out.SecurePort = new(gateway.Get("port").Number()), gateway.Get("securePort").Number()
	if out.SecurePort != 0 {
		out.TLS = certificate(gateway)
	} else {
		gateway.Get("sslCertificateRef").Drop("left out: there is no securePort")
	}
	out.Hostnames = hostnames(s)
	if *out.Port == 0 && out.SecurePort == 0 {
		out.Port = nil
	}
	if home := c.home(s.namespace); home != nil {
		daemons.Adopt(&home.Spec.Labels, "rgw", gateway.Get("labels"), daemons.Metadata)
		daemons.Adopt(&home.Spec.PriorityClassNames, "rgw", gateway.Get("priorityClassName"), input.Value.Text)
		home.settings().NoteSharedAffinity(gateway.Get("placement", "nodeAffinity"))
	} else {
		leaveToCluster(gateway, "rgw", "labels", "priorityClassName")
	}
	c.emitStore(s, out)
}

func (c *converter) emitStore(s source, spec v1alpha1.ObjectStoreSpec) {
	store := &v1alpha1.ObjectStore{Spec: spec}
	c.emit("ObjectStore", store, s)
	c.stores[store.Name] = store
	c.made = append(c.made, counterpart{"ObjectStore", s.namespace, s.name, store.Name})
}
