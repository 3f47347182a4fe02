package v1alpha1

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

// Names that are the same in every installation.
const (
	Namespace    = "keelson-system"
	OperatorName = "keelson-operator"
	AgentName    = "keelson-agent"
	CSIDriver    = "csi.keelson.dev"

	// DefaultDataDir is where nodes keep their state unless a StorageCluster names another place.
	DefaultDataDir = "/var/lib/keelson"
	// DefaultKubeletDir is the kubelet's folder unless the installation names another.
	DefaultKubeletDir = "/var/lib/kubelet"
)

// Labels on the objects that Keelson makes.
const (
	// LabelManagedBy, with the value ManagedBy, marks an object as Keelson's own.
	LabelManagedBy = "app.kubernetes.io/managed-by"
	ManagedBy      = "keelson"

	LabelCluster  = "keelson.dev/cluster"
	LabelDaemon   = "keelson.dev/daemon"
	LabelDaemonID = "keelson.dev/daemon-id"
	// LabelNode holds NodeLabel of the node's name.
	LabelNode = "keelson.dev/node"
	// LabelOwner names the object that this one was made for, as "<kind>.<name>".
	LabelOwner = "keelson.dev/owner"
)

// LabelRack is the label on a Node that names its rack.
const LabelRack = "topology.keelson.dev/rack"

// AnnotationPaused, set to "true", stops the reconciling of an object.
const AnnotationPaused = "keelson.dev/paused"

// Annotations on a StorageCluster. Each counts only if its value is the cluster's ID.
const (
	// AnnotationAbandon lets a cluster with the policy Retain be deleted whatever still depends on it.
	AnnotationAbandon = "keelson.dev/abandon"
	// AnnotationConfirmErase lets the policy Delete erase the cluster's disks and state.
	AnnotationConfirmErase = "keelson.dev/confirm-erase"
)

// Annotations that approve a recovery. Each names what it approves, so that one left in Git does nothing later.
const (
	// AnnotationRecoverQuorum on a StorageCluster holds the ID of one of its status.recoveries.
	AnnotationRecoverQuorum = "keelson.dev/recover-quorum"
	// AnnotationRecoverVolumes on a Pool or Filesystem holds that object's UID.
	AnnotationRecoverVolumes = "keelson.dev/recover-volumes"
)

// AnnotationNewVolume, set to "true" on a claim, gives it an empty volume although a lost one bears its name.
const AnnotationNewVolume = "keelson.dev/new-volume"

// Finalizer holds an object until what depends on it has gone.
const Finalizer = "keelson.dev/protect"

// NodeLabel turns a node's name, which may have 253 characters, into a label value, which may have 63.
func NodeLabel(node string) string {
	if len(node) <= 63 {
		return node
	}
	sum := sha256.Sum256([]byte(node))
	return strings.TrimRight(node[:46], ".-") + "-" + hex.EncodeToString(sum[:8])
}
