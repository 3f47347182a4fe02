package driver

import (
	"context"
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
	// Size is nil if the storage system does not report it.
	Size *int64
}

// Inventory is implemented by a System that can list the data that it holds. The core reports any data that has no
// object as retained.
type Inventory interface {
	Inventory(ctx context.Context, c *Cluster) ([]Stored, error)
}

// Adopter is implemented by a System whose Pools, Filesystems and ObjectStores can stand for data that Keelson did not
// make. With any other, the core refuses spec.existing.
type Adopter interface {
	// TakesExisting does nothing. It only marks the System.
	TakesExisting()
}

// Revoker is implemented by an Inventory whose data has keys of its own.
type Revoker interface {
	// RevokeRetained revokes the keys to data that has no object, as the object's deletion would have done if it had
	// reached the storage system. An object can also be absent because Kubernetes was lost, so the keys must stay valid
	// while any node has the data mounted.
	RevokeRetained(ctx context.Context, c *Cluster, retained Stored, nodes []Node) error
}

// BucketCloser is implemented by Buckets that can block access to a bucket whose Bucket object no longer exists.
type BucketCloser interface {
	// Close blocks all access to a bucket until Ensure is next called for it. If the bucket was not created for a
	// Bucket, Close leaves it alone and returns nil.
	Close(ctx context.Context, name string) (*ClosedBucket, error)
}

// ClosedBucket is a bucket that nobody can access.
type ClosedBucket struct {
	// Namespace and Name identify the Bucket that it was created for.
	Namespace, Name string
	Size            int64
}
