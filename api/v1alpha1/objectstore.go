package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ObjectStore is a set of S3 gateways behind a Service. The Service is in keelson-system, and has the same name.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=keelson
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="self.metadata.name.size() <= 40 && self.metadata.name.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')",message="the name must be at most 40 lower-case letters, digits and hyphens, and start with a letter"
// +kubebuilder:printcolumn:name=Cluster,type=string,JSONPath=`.spec.cluster`
// +kubebuilder:printcolumn:name=Protection,type=string,JSONPath=`.status.protection`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Available,type=string,JSONPath=`.status.capacity.available`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type ObjectStore struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec ObjectStoreSpec `json:"spec"`
	// +kubebuilder:default={observedGeneration: 0}
	Status ObjectStoreStatus `json:"status,omitzero"`
}

// ObjectStoreSpec is the desired state of an ObjectStore.
// +kubebuilder:validation:XValidation:rule="has(self.securePort) || !has(self.tls)",message="tls needs a securePort, such as 443"
// +kubebuilder:validation:XValidation:rule="!has(self.port) || self.port != 0 || has(self.securePort)",message="with port 0, give a securePort"
// +kubebuilder:validation:XValidation:rule="!has(self.port) || !has(self.securePort) || self.port != self.securePort",message="port and securePort must differ"
// +kubebuilder:validation:XValidation:rule="!has(self.service) || !has(self.service.nodePort) || !has(self.port) || self.port != 0",message="service.nodePort needs a port"
// +kubebuilder:validation:XValidation:rule="!has(self.service) || !has(self.service.secureNodePort) || has(self.securePort)",message="service.secureNodePort needs a securePort"
// +kubebuilder:validation:XValidation:rule="!has(self.existing) || (!has(self.metadataDeviceClass) && self.deletionPolicy != 'Delete')",message="an existing store is left as it is: take out metadataDeviceClass and deletionPolicy"
// +kubebuilder:validation:XValidation:rule="!has(self.existing) || !(has(self.replication) || has(self.tiers))",message="an existing store is left as it is: take out replication and tiers"
// +kubebuilder:validation:XValidation:rule="!(has(self.replication) && has(self.tiers))",message="a store can have replication or tiers, but not both"
type ObjectStoreSpec struct {
	// Cluster is the name of the StorageCluster.
	// +kubebuilder:validation:MaxLength=40
	// +kubebuilder:validation:XValidation:rule=`self.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')`,message="must be lower-case letters, digits and hyphens, start with a letter and not end with a hyphen"
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cluster cannot change"
	Cluster string `json:"cluster"`

	Layout `json:",inline"`

	// MetadataDeviceClass is the class of the devices that hold the bucket indexes. The default is deviceClass.
	MetadataDeviceClass DeviceClass `json:"metadataDeviceClass,omitempty"`

	// Instances is the number of gateways.
	// +kubebuilder:default=2
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000
	Instances int32 `json:"instances,omitempty"`

	// Port is the Service's port for plain HTTP. Set it to 0 to serve no plain HTTP.
	// +kubebuilder:default=80
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=65535
	Port *int32 `json:"port,omitempty"`
	// SecurePort is the Service's port for HTTPS. Without tls, Keelson issues and renews the certificate.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	SecurePort int32          `json:"securePort,omitempty"`
	TLS        *TLS           `json:"tls,omitempty"`
	Service    ServiceOptions `json:"service,omitzero"`

	// Hostnames are the names under which clients outside Kubernetes reach the store. For each, a bucket is also served
	// as BUCKET.HOSTNAME. A public bucket is a static site at BUCKET.website.HOSTNAME, under the first of them.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:MaxLength=180
	// +kubebuilder:validation:items:XValidation:rule=`self.matches(r'^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?\.)+[a-z]([-a-z0-9]{0,61}[a-z0-9])?$')`,message="must be a host name in lower case, such as s3.example.com, without a wildcard, scheme or port"
	Hostnames []string `json:"hostnames,omitempty"`

	// Swift also serves the buckets through the Swift API, and adds its keys to each Bucket's Secret.
	Swift bool `json:"swift,omitempty"`

	// AllowedNamespaces selects the namespaces whose Buckets may use the store. If it is absent or empty, all may.
	AllowedNamespaces *metav1.LabelSelector `json:"allowedNamespaces,omitempty"`

	Replication *Replication `json:"replication,omitempty"`

	// Tiers are buckets in other S3 stores, to which a Bucket's expiry rules can move objects. They need Ceph 20.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=8
	Tiers []Tier `json:"tiers,omitempty"`

	DaemonOptions `json:",inline"`

	// DeletionPolicy says what happens to the data when the ObjectStore is deleted. Retain keeps it, so that applying
	// the ObjectStore again adopts it, and Delete erases it.
	// +kubebuilder:default=Retain
	DeletionPolicy DeletionPolicy `json:"deletionPolicy,omitempty"`
}

// Replication exchanges every Bucket's objects with the ObjectStore of the same name on another site. Both take writes.
type Replication struct {
	// Peer is the name of the Peer for that site.
	// +kubebuilder:validation:MaxLength=40
	// +kubebuilder:validation:XValidation:rule=`self.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')`,message="must be lower-case letters, digits and hyphens, start with a letter and not end with a hyphen"
	Peer string `json:"peer"`
}

// Tier is a bucket in another S3 store. Objects that have moved there stay readable after the entry has been removed.
type Tier struct {
	// Name is what a Bucket's moveTo gives.
	// +kubebuilder:validation:MaxLength=40
	// +kubebuilder:validation:XValidation:rule=`self.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')`,message="must be lower-case letters, digits and hyphens, start with a letter and not end with a hyphen"
	Name string `json:"name"`
	// URL names the server and a bucket that holds no other store's objects, as in https://s3.example.com/bucket.
	// +kubebuilder:validation:MaxLength=512
	// +kubebuilder:validation:XValidation:rule=`self.matches(r'^https?://[^/@?#\s]+/[a-z0-9][-.a-z0-9]*/?$')`,message="url must name a server and a bucket, without a login or a prefix, such as https://s3.example.com/bucket"
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="url cannot change, because the objects are there. Add a tier with another name"
	URL string `json:"url"`
	// SecretName names a Secret in keelson-system with the entries AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and optionally
	// ca.crt and AWS_REGION.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule=`self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')`,message="must be the name of a Secret, such as archive"
	SecretName string `json:"secretName"`
}

// TLS names the certificate for HTTPS.
type TLS struct {
	// SecretName is the name of a Secret in keelson-system that has the entries tls.crt and tls.key.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule=`self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')`,message="must be lower-case letters, digits, hyphens and dots, with a letter or a digit at each end"
	SecretName string `json:"secretName"`
}

// ServiceOptions configure the store's Service.
// +kubebuilder:validation:XValidation:rule="!(has(self.nodePort) || has(self.secureNodePort)) || (has(self.type) && self.type != 'ClusterIP')",message="node ports need the type NodePort or LoadBalancer"
type ServiceOptions struct {
	// Type is the type of the Service. The default is ClusterIP.
	// +kubebuilder:validation:Enum=ClusterIP;NodePort;LoadBalancer
	Type corev1.ServiceType `json:"type,omitempty"`
	// NodePort is the node port for plain HTTP. If it is not set, Kubernetes chooses one.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	NodePort int32 `json:"nodePort,omitempty"`
	// SecureNodePort is the node port for HTTPS. If it is not set, Kubernetes chooses one.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	SecureNodePort int32 `json:"secureNodePort,omitempty"`
}

// DaemonOptions are an object's settings for its own daemons. Each one replaces the StorageCluster's entry for that
// type of daemon. The StorageCluster's entry "all" still applies.
type DaemonOptions struct {
	Profile   Profile    `json:"profile,omitempty"`
	Resources *Resources `json:"resources,omitempty"`
	Placement *Placement `json:"placement,omitempty"`
	// Annotations are added to the daemons' pods, instead of the StorageCluster's entry for their type.
	Annotations Metadata `json:"annotations,omitempty"`
}

// ObjectStoreStatus is the observed state of an ObjectStore.
type ObjectStoreStatus struct {
	DataStatus `json:",inline"`

	// Endpoint is the store's URL within Kubernetes. It is the HTTP URL if the store serves plain HTTP.
	Endpoint string `json:"endpoint,omitempty"`
	// SecureEndpoint is the store's HTTPS URL, with a host name that its certificate covers. If it is set, Buckets get
	// this URL.
	SecureEndpoint string `json:"secureEndpoint,omitempty"`
	// CA is the private certificate authority that clients must trust, in PEM. While the gateways change to a
	// certificate from another authority, it contains both authorities.
	// +kubebuilder:validation:MaxLength=131072
	CA string `json:"ca,omitempty"`
	// Retained lists the deleted Buckets whose objects the store still holds.
	Retained *Retained `json:"retained,omitempty"`
	// Erasing is true once the store is being deleted, has been found empty, and its gateways are being stopped.
	Erasing bool `json:"erasing,omitempty"`
	// Gateways counts the store's gateways.
	Gateways *DaemonCount `json:"gateways,omitempty"`
	// Tiers names those that have been tried, and that every gateway knows.
	Tiers []string `json:"tiers,omitempty"`
	// UsedTiers lists each tier that has ever worked, and so may hold objects.
	UsedTiers   []UsedTier         `json:"usedTiers,omitempty"`
	Replication *ReplicationStatus `json:"replication,omitempty"`
}

// UsedTier is a Tier as it was when it last worked.
type UsedTier struct {
	Name       string `json:"name"`
	URL        string `json:"url"`
	SecretName string `json:"secretName"`
}

// ReplicationStatus says how well this site keeps up with the other. The other site's ObjectStore tells of the way back.
type ReplicationStatus struct {
	// Serving is true once every gateway records its writes for the other site.
	Serving bool `json:"serving,omitempty"`
	// LastSync is the time up to which this site has every write of the other's.
	LastSync *metav1.Time `json:"lastSync,omitempty"`
}

// ServiceNames returns the names of the store's Service in a Kubernetes with the usual cluster domain. The first is the
// one that works in any.
func (s *ObjectStore) ServiceNames() []string {
	short := s.Name + "." + Namespace
	return []string{short + ".svc", short + ".svc.cluster.local", short}
}

// WebsiteHost returns the name under which public buckets are static sites, or nothing.
func (s *ObjectStore) WebsiteHost() string {
	if len(s.Spec.Hostnames) == 0 {
		return ""
	}
	return "website." + s.Spec.Hostnames[0]
}

// CommonStatus returns the part of the status that every kind has.
func (s *ObjectStore) CommonStatus() *Status { return &s.Status.Status }

// ObjectStoreList is a list of ObjectStores.
// +kubebuilder:object:root=true
type ObjectStoreList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ObjectStore `json:"items"`
}
