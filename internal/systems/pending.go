package systems

// The keys of a ConfigMap whose name starts with PendingPrefix.
const (
	PendingHandle    = "handle"
	PendingNamespace = "claimNamespace"
	PendingClaim     = "claimName"
)
