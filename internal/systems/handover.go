package systems

import (
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
)

// LabelHandover, whose value is a cluster's name, marks a Secret in which an agent hands over that
// cluster's identity.
const LabelHandover = "keelson.dev/handover"

// HandoverSecret is the key of the Secret in which one node hands over a cluster's identity.
func HandoverSecret(cluster, node string) client.ObjectKey {
	key := IdentitySecret(cluster)
	key.Name += "." + v1alpha1.NodeLabel(node)
	return key
}
