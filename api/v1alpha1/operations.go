package v1alpha1

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Network says how a cluster's daemons are reached.
// +kubebuilder:validation:XValidation:rule="self.mode != 'Pod' || !(has(self.publicCIDRs) || has(self.clusterCIDRs))",message="publicCIDRs and clusterCIDRs need the mode Host"
type Network struct {
	// Mode says which network the daemons use. With Host, they use the nodes' own network. With Pod, they use the pod
	// network, and each monitor gets a stable address from a Service.
	// +kubebuilder:default=Host
	// +kubebuilder:validation:Enum=Host;Pod
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="network.mode cannot change"
	Mode NetworkMode `json:"mode,omitempty"`
	// Family is the IP version of the daemons' addresses.
	// +kubebuilder:default=IPv4
	// +kubebuilder:validation:Enum=IPv4;IPv6
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="network.family cannot change"
	Family corev1.IPFamily `json:"family,omitempty"`
	// PublicCIDRs are the networks on which clients reach the daemons. The default is each Node's own address.
	// +listType=set
	// +kubebuilder:validation:MaxItems=16
	PublicCIDRs []CIDR `json:"publicCIDRs,omitempty"`
	// ClusterCIDRs are the networks on which the daemons replicate data. The default is the public networks.
	// +listType=set
	// +kubebuilder:validation:MaxItems=16
	ClusterCIDRs []CIDR `json:"clusterCIDRs,omitempty"`
}

// NetworkMode says which network a cluster's daemons use.
type NetworkMode string

const (
	HostNetwork NetworkMode = "Host"
	PodNetwork  NetworkMode = "Pod"
)

// Kubernetes 1.30 refuses a rule that calls isCIDR. An IPv6 network has eight groups and a length, or fewer and "::".

// CIDR is a network, such as 10.1.0.0/24.
// +kubebuilder:validation:MaxLength=43
// +kubebuilder:validation:XValidation:rule=`self.matches('^((25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])[.]){3}(25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])/(3[0-2]|[12]?[0-9])$') || (self.matches('^(?i)([0-9a-f]{1,4}(:[0-9a-f]{1,4})*)?(::([0-9a-f]{1,4}(:[0-9a-f]{1,4})*)?)?/(12[0-8]|1[01][0-9]|[1-9]?[0-9])$') && self.contains('::') != (size(self.findAll('[^:/]+')) == 9) && size(self.findAll('[^:/]+')) <= 9)`,message="must be a network, such as 10.1.0.0/24"
type CIDR string

// UpgradeOptions control the upgrade that starts when the image changes.
type UpgradeOptions struct {
	// Paused stops an upgrade from restarting any more daemons. Keelson keeps managing everything else.
	Paused bool `json:"paused,omitempty"`
	// AllowDowntime lets an upgrade proceed even if a pool will be unavailable whenever one of its daemons restarts.
	AllowDowntime bool `json:"allowDowntime,omitempty"`
}

// Retirement takes a device or a node out of a cluster, after moving its data elsewhere.
// +kubebuilder:validation:XValidation:rule="has(self.device) != has(self.node)",message="give device or node"
// +kubebuilder:validation:XValidation:rule="!has(self.node) || self.action == 'Remove'",message="a node can only be removed; replace or wipe its devices"
type Retirement struct {
	// Device is the ID of the device to take out, as listed in its StorageNode's status.devices.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=64
	Device string `json:"device,omitempty"`
	// Node is the node to take out. It loses all of its devices and daemons, and gets none while it is listed.
	Node NodeName `json:"node,omitempty"`
	// +kubebuilder:default=Remove
	Action RetireAction `json:"action,omitempty"`
}

// RetireAction says what happens to a device after its data has moved. Remove keeps its contents, so that no cluster
// takes it. Replace also gives its place to the next new device on its node, and frees the slice of its database. Wipe
// makes it blank. Rebuild wipes it and takes it again, with the settings that the spec has now.
// +kubebuilder:validation:Enum=Remove;Replace;Wipe;Rebuild
type RetireAction string

const (
	// RetireRemove leaves the device's contents as they are, so that no cluster takes it again.
	RetireRemove RetireAction = "Remove"
	// RetireReplace does the same as RetireRemove, and keeps the device's place for the next new device on its node.
	RetireReplace RetireAction = "Replace"
	// RetireWipe does the same as RetireRemove, and then makes the device blank.
	RetireWipe RetireAction = "Wipe"
	// RetireRebuild does the same as RetireReplace and RetireWipe together, to one failure domain at a time. Data that has
	// nowhere to go meanwhile is restored from its other copies.
	RetireRebuild RetireAction = "Rebuild"
)

// Erases reports whether the action makes the device blank.
func (a RetireAction) Erases() bool { return a == RetireWipe || a == RetireRebuild }

// RetiresNode reports whether spec.retire lists a node.
func (s *StorageClusterSpec) RetiresNode(node string) bool {
	return node != "" && slices.ContainsFunc(s.Retire, func(r Retirement) bool { return string(r.Node) == node })
}

// RetireActionFor returns the action that spec.retire asks for on a device, or an empty action if the device is to
// stay. If several entries name the device, the last one counts. A device on a retired node is removed, unless its own
// entry asks for a wipe.
func (s *StorageClusterSpec) RetireActionFor(node, device string) (action RetireAction) {
	for _, r := range s.Retire {
		if r.Device == device {
			action = cmp.Or(r.Action, RetireRemove)
		}
	}
	if action != RetireWipe && s.RetiresNode(node) {
		return RetireRemove
	}
	return action
}

// CephOptions are the settings that apply only to the driver ceph.
// +kubebuilder:validation:XValidation:rule="!has(self.external) || !(has(self.monitors) || has(self.config) || has(self.encryptInTransit) || has(self.nvmeDeviceClass) || has(self.dashboard))",message="Keelson does not configure an external Ceph: only mutedWarnings can go with external"
type CephOptions struct {
	// External makes Keelson use a Ceph that something else runs. It then starts no daemon and takes no disk.
	External *CephExternal `json:"external,omitempty"`

	Monitors CephMonitors `json:"monitors,omitzero"`
	// Config holds Ceph's own options, by section. A section is global, a type of daemon, or one daemon such as osd.3.
	// +kubebuilder:validation:MaxProperties=64
	Config map[string]CephSection `json:"config,omitempty"`
	// EncryptInTransit encrypts all traffic between daemons and clients.
	EncryptInTransit bool `json:"encryptInTransit,omitempty"`
	// NVMeDeviceClass is the class, such as nvme, that an NVMe disk gets when it becomes an OSD. The default is ssd.
	// Existing OSDs keep their class, and the deviceClass of a node's entry in spec.storage takes precedence.
	NVMeDeviceClass DeviceClass `json:"nvmeDeviceClass,omitempty"`

	Dashboard CephDashboard `json:"dashboard,omitzero"`

	// MutedWarnings are health codes, such as MON_DISK_LOW, that do not count against the cluster's health.
	// +listType=set
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=64
	// +kubebuilder:validation:items:XValidation:rule=`self.matches('^[A-Z][A-Z0-9_]*$')`,message="must be a health code in capitals, such as MON_DISK_LOW"
	MutedWarnings []string `json:"mutedWarnings,omitempty"`
}

// ClassAt returns the class that these options give a new OSD on the disk with this path, if any.
func (o CephOptions) ClassAt(path string) DeviceClass {
	if strings.HasPrefix(path, "/dev/nvme") {
		return o.NVMeDeviceClass
	}
	return ""
}

// CephExternal says how to reach a Ceph that Keelson does not run.
type CephExternal struct {
	// SecretName is the name of a Secret in keelson-system that has the entries userID, key and monitors.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule=`self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')`,message="must be lower-case letters, digits, hyphens and dots, with a letter or a digit at each end"
	SecretName string `json:"secretName"`
}

// CephMonitors configure the monitors.
type CephMonitors struct {
	// Count is the number of monitors. The default is 3, or 1 if fewer than three nodes can run a monitor.
	// +kubebuilder:validation:Enum=1;3;5;7
	Count int32 `json:"count,omitempty"`

	// FailoverAfter is how long Keelson waits before it replaces a monitor that is out of the quorum, or a manager
	// whose node is unavailable. The default is 10m.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule=`self.matches('^([0-9]{1,5}(h|m|s))+$')`,message="failoverAfter must be hours, minutes or seconds, such as 10m"
	// +kubebuilder:validation:XValidation:rule="!self.matches('^([0-9]{1,5}(h|m|s))+$') || duration(self) >= duration('10s')",message="failoverAfter must be at least 10s"
	FailoverAfter *metav1.Duration `json:"failoverAfter,omitempty"`
}

// CephSection maps the names of options to their values.
// +kubebuilder:validation:MaxProperties=128
type CephSection map[string]CephValue

// CephValue is the value of one of Ceph's options.
// +kubebuilder:validation:MaxLength=1024
type CephValue string

// CephDashboard configures Ceph's own web interface.
type CephDashboard struct {
	// Enabled serves the dashboard over HTTPS through the Service CLUSTER-dashboard. The Secret of that name holds a
	// read-only login.
	Enabled bool `json:"enabled,omitempty"`
}
