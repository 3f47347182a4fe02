package convert

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/cli/convert/daemons"
	"keelson.dev/keelson/internal/cli/convert/devices"
	"keelson.dev/keelson/internal/cli/convert/input"
	"keelson.dev/keelson/internal/cli/convert/layouts"
)

// edgeCluster gives a Ceph cluster on the nodes and disks of an EdgeFS one.
func (c *converter) edgeCluster(s source) {
	made, in := c.newHome(s, ""), s.spec
	s.at.Decide("Ceph takes the place of EdgeFS")
	storage := in.Get("storage")
	dialect := c.withDirectories(made)
	dialect.OneMedium = true
	devices.Storage(made.StorageCluster, storage, dialect)
	made.Spec.Network.Mode = v1alpha1.PodNetwork
	if in.Get("network", "serverIfName").Given() || in.Get("network", "brokerIfName").Given() || in.Get("network", "provider").Text() == "host" {
		made.Spec.Network.Mode = v1alpha1.HostNetwork
	}
	if in.Get("resourceProfile").Text() == "embedded" {
		made.Spec.Profile = v1alpha1.ProfileSmall
	}
	// A target is EdgeFS's storage daemon.
	daemons.Adopt(&made.Spec.Placement, v1alpha1.AllDaemons, in.Get("placement", "all"), daemons.Placement)
	daemons.Adopt(&made.Spec.Placement, "osd", in.Get("placement", "target"), daemons.Placement)
	daemons.Adopt(&made.Spec.Annotations, v1alpha1.AllDaemons, in.Get("annotations", "all"), daemons.Metadata)
	daemons.Adopt(&made.Spec.Annotations, "osd", in.Get("annotations", "target"), daemons.Metadata)

	made.storeLayout = layouts.Replicated(in.Get("sysRepCount").Or(in.Get("systemReplicationCount")).Number())
	made.storeLayout.FailureDomain = layouts.FailureDomain(in.Get("failureDomain"))
	zoned := func(v input.Value) bool { return v.Get("config", "zone").Given() }
	if slices.ContainsFunc(storage.Get("nodes").Items(), zoned) {
		made.storeLayout.FailureDomain = cmp.Or(made.storeLayout.FailureDomain, v1alpha1.DomainZone)
		storage.Get("nodes").Decide("Keelson reads a node's zone from its label %s; set that from each config.zone", corev1.LabelTopologyZone)
	}
	for _, field := range []string{"sysRepCount", "systemReplicationCount", "failureDomain"} {
		in.Get(field).Drop("in Keelson each store has its own; those in the input get this one")
	}
}

func (c *converter) edgeGateway(s source) {
	const port, securePort = 4000, 4443
	in := s.spec
	out := v1alpha1.ObjectStoreSpec{Cluster: c.clusterName(s), Instances: in.Get("instances").Number(), DaemonOptions: daemons.Options(in)}
	if home := c.home(s.namespace); home != nil {
		out.Layout = home.storeLayout
	}
	out.Annotations = daemons.Metadata(in.Get("annotations"))
	out.Port = new(cmp.Or(in.Get("port").Number(), port))
	out.Service = v1alpha1.ServiceOptions{Type: corev1.ServiceType(in.Get("serviceType").Text())}
	exposed := out.Service.Type != "" && out.Service.Type != corev1.ServiceTypeClusterIP
	if exposed {
		out.Service.NodePort = in.Get("externalPort").Number()
	}
	if in.Get("sslCertificateRef").Given() || in.Get("securePort").Number() != 0 {
		out.TLS, out.SecurePort = certificate(in), cmp.Or(in.Get("securePort").Number(), securePort)
		if exposed {
			out.Service.SecureNodePort = in.Get("secureExternalPort").Number()
		}
	}
	if in.Get("resourceProfile").Text() == "embedded" {
		out.Profile = v1alpha1.ProfileSmall
	}
	s.at.Decide("the ObjectStore serves plain S3, without the extensions of S3X")
	c.emitStore(s, out)
}
