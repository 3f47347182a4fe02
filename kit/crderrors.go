package kit

import (
	"context"
	"fmt"
)

// NameConflictError says that another definition holds a name that a CRD needs.
type NameConflictError struct {
	CRD    string
	Detail string
}

func (e *NameConflictError) Error() string {
	return fmt.Sprintf("the CRD %s has a name conflict: %s", e.CRD, e.Detail)
}

// CRDTimeoutError says that a CRD was not established in time. It wraps context.DeadlineExceeded.
type CRDTimeoutError struct {
	CRD string
	// Detail is the last thing known of the CRD.
	Detail string
}

func (e *CRDTimeoutError) Error() string {
	return fmt.Sprintf("timed out waiting for the CRD %s: %s", e.CRD, e.Detail)
}

func (e *CRDTimeoutError) Unwrap() error { return context.DeadlineExceeded }

// OldKubernetesError says that the API server is older than MinKubernetes.
type OldKubernetesError struct {
	Version string
}

func (e *OldKubernetesError) Error() string {
	return fmt.Sprintf("this cluster runs Kubernetes %s, and %s or newer is needed", e.Version, MinKubernetes)
}
