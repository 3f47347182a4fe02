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
	// DefaultKubeletDir is the kubelet's directory, unless the installation names another.
	DefaultKubeletDir = "/var/lib/kubelet"
)

// Labels on the objects that Keelson creates.
const (
	// LabelManagedBy, with the value ManagedBy, marks an object as Keelson's own.
	LabelManagedBy = "app.kubernetes.io/managed-by"
	ManagedBy      = "keelson"

	LabelCluster  = "keelson.dev/cluster"
	LabelDaemon   = "keelson.dev/daemon"
	LabelDaemonID = "keelson.dev/daemon-id"
	// LabelNode holds the node's name, as shortened by NodeLabel.
	LabelNode = "keelson.dev/node"
	// LabelOwner names the object that this one was created for, as "<kind>.<name>".
	LabelOwner = "keelson.dev/owner"
	// LabelNoBackup, with the value "true", keeps Velero from saving an object that would mislead once it is old.
	LabelNoBackup = "velero.io/exclude-from-backup"
)

// LabelRack is the label on a Node that names its rack.
const LabelRack = "topology.keelson.dev/rack"

// TaintSilent keeps new pods off a node from which pods have failed over, until Kubernetes has marked the node as unreachable
// or its kubelet is heard again.
const TaintSilent = "keelson.dev/silent"

// AnnotationPaused, set to "true", stops Keelson from reconciling an object.
const AnnotationPaused = "keelson.dev/paused"

// Annotations on a StorageCluster. Each takes effect only if its value is the cluster's ID.
const (
	// AnnotationAbandon allows a cluster with the deletion policy Retain to be deleted while it is still in use.
	AnnotationAbandon = "keelson.dev/abandon"
	// AnnotationConfirmErase allows the deletion policy Delete to erase the cluster's disks and state.
	AnnotationConfirmErase = "keelson.dev/confirm-erase"
)

// Annotations that approve a recovery. Each names what it approves, so that one left in Git does nothing later.
const (
	// AnnotationRecoverQuorum on a StorageCluster holds the ID of one of its status.recoveries.
	AnnotationRecoverQuorum = "keelson.dev/recover-quorum"
	// AnnotationRecoverVolumes on a Pool or Filesystem holds that object's UID.
	AnnotationRecoverVolumes = "keelson.dev/recover-volumes"
)

// AnnotationWithheld is on a StorageCluster while it is being taken over from another operator. It lists, with commas
// between them, the daemons that the other still runs, such as osd.3. Keelson runs none of those, and until the annotation
// has gone it changes nothing that the other could not take back.
const AnnotationWithheld = "keelson.dev/withheld"

// AnnotationNewVolume, set to "true" on a PersistentVolumeClaim, gives it an empty volume even though an old volume
// without a PersistentVolume belongs to a claim of the same name.
const AnnotationNewVolume = "keelson.dev/new-volume"

// AnnotationRestoredFrom on a PersistentVolume holds the UID of the object that brought it back. While such a volume is
// reserved for a claim, that claim gets no new one.
const AnnotationRestoredFrom = "keelson.dev/restored-from"

// Finalizer keeps an object until everything that depends on it has been deleted.
const Finalizer = "keelson.dev/protect"

// NodeLabel turns a node's name, which may have 253 characters, into a label value, which may have 63.
func NodeLabel(node string) string {
	if len(node) <= 63 {
		return node
	}
	sum := sha256.Sum256([]byte(node))
	return strings.TrimRight(node[:46], ".-") + "-" + hex.EncodeToString(sum[:8])
}
