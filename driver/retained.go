package driver

import (
	"context"

	"keelson.dev/keelson/api/v1alpha1"
)

// The kinds of object whose data a cluster holds.
const (
	KindPool        = "Pool"
	KindFilesystem  = "Filesystem"
	KindObjectStore = "ObjectStore"
)

// Stored is the data of one Pool, Filesystem or ObjectStore, whether or not that object still exists.
type Stored struct {
	Kind, Name string
	// Size is nil if the storage system cannot tell.
	Size *int64
}

// Inventory is implemented by a System that can list what it holds. The core reports as retained whatever
// has no object.
type Inventory interface {
	Inventory(ctx context.Context, c *Cluster) ([]Stored, error)
}

// Revoker is implemented by an Inventory whose data has keys of its own.
type Revoker interface {
	// RevokeRetained revokes the keys to data that has no object, as a deletion would have if it had reached the storage
	// system. An object can also be absent because Kubernetes was lost, so it leaves the keys while a node has the data mounted.
	RevokeRetained(ctx context.Context, c *Cluster, retained Stored, nodes []Node) error
}

// BucketCloser is implemented by Buckets that can close a bucket without its Bucket.
type BucketCloser interface {
	// Close makes a bucket serve nobody until Ensure is next called for it. It leaves alone a bucket that no Bucket has
	// made, and returns nil for it.
	Close(ctx context.Context, name string) (*ClosedBucket, error)
}

// ClosedBucket is a bucket that serves nobody.
type ClosedBucket struct {
	// Namespace and Name are those of the Bucket that made it.
	Namespace, Name string
	Size            int64
}

// AdminChannel is implemented by an Object whose gateways serve the operator over TLS, on the port PortAdmin, whatever
// their store offers its users.
type AdminChannel interface {
	// AdminCertificate returns the certificate of that port, in DER.
	AdminCertificate(c *Cluster, store *v1alpha1.ObjectStore) ([]byte, error)
}
