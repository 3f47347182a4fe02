package driver

import (
	"context"
	"strings"
	"time"

	"keelson.dev/keelson/api/v1alpha1"
)

// PortPeer is the container port on which a gateway serves the other site.
const PortPeer = "peer"

// LinkedObject is implemented by an Object whose stores can have tiers and replication. Its Buckets must be BucketReplicas.
type LinkedObject interface {
	// LinkedGateway takes the place of Gateway. The gateways have PortPeer once Exchange has met the other site's store.
	LinkedGateway(ctx context.Context, c *Cluster, store *v1alpha1.ObjectStore, certificate []byte, tiers []Tier) (Daemon, error)
	// CheckTiers returns kit.Stalled if objects that have moved to a tier could not be read back.
	CheckTiers(ctx context.Context, c *Cluster) error
	// Exchange offers a store to the other site, and remembers what that offers.
	Exchange(ctx context.Context, c *Cluster, store *v1alpha1.ObjectStore, terms Terms) error
	// Withdraw undoes Exchange.
	Withdraw(ctx context.Context, c *Cluster, store *v1alpha1.ObjectStore) error
}

// Tier is a v1alpha1.Tier with the entries of its Secret.
type Tier struct {
	Name, Endpoint, Bucket           string
	AccessKey, SecretKey, Region, CA string
}

// TierClassPrefix starts the S3 storage class of an object that has moved to a tier.
const TierClassPrefix = "TIER_"

// TierClass returns the storage class of a tier's objects.
func TierClass(tier string) string {
	return TierClassPrefix + strings.ToUpper(strings.ReplaceAll(tier, "-", "_"))
}

// Terms are those on which a store is offered to the other site.
type Terms struct {
	// Key names the ClientKey that the other site has. When it changes, so must that site's access to the store.
	Key string
	// Port leads to PortPeer on every node.
	Port int32
	// Serving is true if every gateway has PortPeer.
	Serving bool
	// Remote is nil while the other site cannot be reached.
	Remote Remote
}

// BucketReplicas is implemented by the Buckets of a LinkedObject. A copy is closed until a Bucket opens it.
type BucketReplicas interface {
	BucketCloser
	// FollowAll does what Follow does, in the background, for each of the other site's buckets that is not being erased
	// here. It returns the result of the last time: up to when this site had everything, or zero.
	FollowAll(ctx context.Context, isErasing func(name string) bool) (time.Time, error)
	// Follow makes sure that a bucket of the other site's has a copy here, and says how far that is. It is Final if the
	// bucket is closed there, and the copy lacks nothing.
	Follow(ctx context.Context, name string) (Received, error)
	// Sever stops the exchange of a bucket's objects in both directions, without asking the other site.
	Sever(ctx context.Context, name string) error
	// SetAside closes and severs a bucket, and moves its objects to a closed one that aside would open. It returns kit.Waiting
	// until the bucket is empty.
	SetAside(ctx context.Context, name string, aside *v1alpha1.Bucket) error
	// Rejoin undoes Sever. It refuses while both sites have objects.
	Rejoin(ctx context.Context, name string) error
}
