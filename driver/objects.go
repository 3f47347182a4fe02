package driver

import (
	"context"
	"net/http"

	"keelson.dev/keelson/api/v1alpha1"
)

// Names of the container ports on which a gateway serves.
const (
	PortPlain  = "http"
	PortSecure = "https"
	// PortAdmin is for the operator alone; see AdminChannel.
	PortAdmin = "admin"
)

// Object is implemented by a System that offers ObjectStores.
type Object interface {
	// EnsureStore makes the place for the store's data, or brings it in line with its spec.
	EnsureStore(ctx context.Context, c *Cluster, store *v1alpha1.ObjectStore) error
	// ObserveStore wraps ErrNotFound if EnsureStore has not made it.
	ObserveStore(ctx context.Context, c *Cluster, store *v1alpha1.ObjectStore) (DataState, error)
	// Gateway describes the store's gateways, which the core puts behind a Service. certificate is nil
	// if the store has no TLS, and otherwise holds a checked chain and its key, in PEM.
	Gateway(ctx context.Context, c *Cluster, store *v1alpha1.ObjectStore, certificate []byte) (Daemon, error)
	// ReleaseStore revokes the gateways' access and, if the deletion policy says so, erases the store.
	ReleaseStore(ctx context.Context, c *Cluster, store *v1alpha1.ObjectStore) error
	// Buckets gives the buckets of one store.
	Buckets(c *Cluster, store *v1alpha1.ObjectStore, endpoint Endpoint) (Buckets, error)
}

// Endpoint is how the operator reaches a store's Service.
type Endpoint struct {
	URL    string
	Client *http.Client
}

// Buckets are the buckets of one ObjectStore. A Bucket's namespace, name and S3Name together say which
// bucket is its own; no method touches any other.
type Buckets interface {
	// Check makes a signed request.
	Check(ctx context.Context) error
	// List names every bucket, also those that no Bucket stands for.
	List(ctx context.Context) ([]string, error)
	// Ensure makes the bucket and its keys, brings them in line with the spec, and tries the keys.
	Ensure(ctx context.Context, bucket *v1alpha1.Bucket) (BucketState, error)
	// Revoke makes the bucket's keys useless, and the bucket serve nobody until the next Ensure.
	Revoke(ctx context.Context, bucket *v1alpha1.Bucket) error
	// Erase returns kit.Waiting until the bucket and all that it holds have gone.
	Erase(ctx context.Context, bucket *v1alpha1.Bucket) error
}

// BucketState is a bucket that works.
type BucketState struct {
	Region, AccessKey, SecretKey string
	// Swift is nil unless the store serves that API.
	Swift         *SwiftLogin
	Size, Objects int64
}

// SwiftLogin is for version 1 of Swift's authentication.
type SwiftLogin struct {
	// Path follows the store's endpoint.
	Path, User, Key string
}
