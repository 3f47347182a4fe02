package controller

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/kit"
)

// mostClosedInAPass keeps a store with thousands of retained buckets within the deadline of a pass.
const mostClosedInAPass = 50

// closedBuckets remembers which of one store's buckets have been closed, so that each costs requests only once.
type closedBuckets struct {
	// opening is held for reading while a Bucket opens its bucket, so that no closing can overtake that.
	opening sync.RWMutex
	// byName has nil for a bucket that is not Keelson's. Only the store's own pass uses it.
	byName map[string]*driver.ClosedBucket
}

// closedByStore holds the closedBuckets of each store.
type closedByStore struct {
	mu     sync.Mutex
	stores map[types.UID]*closedBuckets
}

func (c *closedByStore) of(store *v1alpha1.ObjectStore) *closedBuckets {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stores == nil {
		c.stores = map[types.UID]*closedBuckets{}
	}
	if c.stores[store.UID] == nil {
		c.stores[store.UID] = &closedBuckets{}
	}
	return c.stores[store.UID]
}

func (c *closedByStore) forget(store *v1alpha1.ObjectStore) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.stores, store.UID)
}

// tendRetained reports the buckets that have no Bucket, and closes them. A Bucket's deletion does that itself, unless
// the store is not running at the time.
func (p *storePass) tendRetained(ctx context.Context) error {
	closer, ok := p.buckets.(driver.BucketCloser)
	if !ok {
		return nil
	}
	names, err := p.buckets.List(ctx)
	if err != nil {
		return err
	}
	open, err := p.openBucketNames(ctx)
	if err != nil {
		return err
	}
	known := p.closed.of(p.store)
	closed, closedNow := map[string]*driver.ClosedBucket{}, 0
	var items []v1alpha1.RetainedItem
	for _, name := range names {
		if open[name] {
			continue
		}
		bucket, isClosed := known.byName[name]
		if !isClosed && err == nil {
			if closedNow++; closedNow > mostClosedInAPass {
				err = kit.Waiting("ClosingBuckets", "Closing the buckets that have no Bucket")
			} else {
				bucket, isClosed, err = p.closeBucket(ctx, closer, known, name)
			}
		}
		if isClosed {
			closed[name] = bucket
		}
		if bucket != nil {
			items = append(items, v1alpha1.RetainedItem{
				Kind: "Bucket", Namespace: bucket.Namespace, Name: bucket.Name, BucketName: name, Size: resource.NewQuantity(bucket.Size, resource.BinarySI),
			})
		}
	}
	if known.byName = closed; err == nil {
		p.store.Status.Retained = listRetained(items)
	}
	return err
}

func (p *storePass) closeBucket(ctx context.Context, closer driver.BucketCloser, known *closedBuckets, name string) (_ *driver.ClosedBucket, closed bool, err error) {
	known.opening.Lock()
	defer known.opening.Unlock()
	if open, err := p.openBucketNames(ctx); err != nil || open[name] {
		return nil, false, err
	}
	bucket, err := closer.Close(ctx, name)
	return bucket, err == nil, err
}

// openBucketNames holds the S3 name of each of the store's Buckets, but for those that have been refused their name.
func (p *storePass) openBucketNames(ctx context.Context) (map[string]bool, error) {
	var buckets v1alpha1.BucketList
	err := p.Client.List(ctx, &buckets, client.MatchingFields{indexStore: p.store.Name}, client.UnsafeDisableDeepCopy)
	names := map[string]bool{}
	for i := range buckets.Items {
		bucket := &buckets.Items[i]
		if refused := bucket.Status.BucketName == "" && kit.IsTrue(bucket, v1alpha1.ConditionStalled); !refused {
			names[bucket.S3Name()] = true
		}
	}
	return names, err
}
