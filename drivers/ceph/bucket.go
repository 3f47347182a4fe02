package ceph

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base32"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/gateway"
	"keelson.dev/keelson/drivers/ceph/launch"
	"keelson.dev/keelson/kit"
)

// buckets are those of one ObjectStore. Each has a user of its own, and that user's name, which the
// gateway keeps as the bucket's owner, is the only record of which Bucket it belongs to.
type buckets struct {
	admin  gateway.Client
	store  *v1alpha1.ObjectStore
	purges *chores
}

// Buckets implements driver.Object.
func (s *system) Buckets(c *driver.Cluster, store *v1alpha1.ObjectStore, endpoint driver.Endpoint) (driver.Buckets, error) {
	st, err := decodeState(c.Identity)
	if err != nil {
		return nil, err
	}
	return &buckets{admin: gateway.Client{Endpoint: endpoint, Region: launch.Region, Key: adminKey(st, store)}, store: store, purges: &s.purges}, nil
}

// userOf includes the bucket's name, so that new keys never open a bucket that an earlier Bucket left behind.
func userOf(bucket *v1alpha1.Bucket) string {
	return bucket.Namespace + "_" + bucket.Name + "_" + bucket.S3Name()
}

// accessKeyOf is no secret. Deriving it makes the user's keys show which rotation they belong to.
func accessKeyOf(bucket *v1alpha1.Bucket) string {
	sum := sha256.Sum256(fmt.Append(nil, userOf(bucket), "/", bucket.Spec.Rotation))
	return base32.StdEncoding.EncodeToString(sum[:])[:20]
}

// swiftUserOf changes with the rotation too, which also ends the tokens that the old key was given.
func swiftUserOf(bucket *v1alpha1.Bucket) string {
	return fmt.Sprint(userOf(bucket), ":swift", bucket.Spec.Rotation)
}

// Check implements driver.Buckets.
func (b *buckets) Check(ctx context.Context) error {
	user, err := b.admin.GetUser(ctx, b.admin.User)
	if err == nil && user == nil {
		return errors.New("the gateway does not know the operator's user")
	}
	return err
}

// List implements driver.Buckets.
func (b *buckets) List(ctx context.Context) ([]string, error) { return b.admin.ListBuckets(ctx) }

// Ensure implements driver.Buckets.
func (b *buckets) Ensure(ctx context.Context, bucket *v1alpha1.Bucket) (state driver.BucketState, err error) {
	uid, name := userOf(bucket), bucket.S3Name()
	found, err := b.find(ctx, bucket)
	if err != nil {
		return state, err
	}
	user, err := b.ensureUser(ctx, bucket)
	if err != nil {
		return state, err
	}
	owner := b.admin
	owner.Key = user.Keys[0]
	if found == nil {
		// Only its maker can own a bucket from the start, so the user may make one for as long as that takes.
		err = b.limit(ctx, uid, user, 1)
		if err == nil {
			err = owner.CreateBucket(ctx, name)
		}
		var refusal error
		if found, refusal = b.find(ctx, bucket); found == nil {
			return state, errors.Join(cmp.Or(refusal, err, errors.New("the new bucket has gone")), b.limit(ctx, uid, user, gateway.NoBuckets))
		}
	}
	if err := b.limit(ctx, uid, user, gateway.NoBuckets); err != nil {
		return state, err
	}
	if err := b.configure(ctx, owner, bucket, found); err != nil {
		return state, err
	}
	state = driver.BucketState{
		Region: owner.Region, AccessKey: owner.Access, SecretKey: owner.Secret, Size: found.Usage.Main.Size, Objects: found.Usage.Main.Objects,
	}
	if len(user.SwiftKeys) > 0 {
		state.Swift = &driver.SwiftLogin{Path: "/auth/1.0", User: user.SwiftKeys[0].User, Key: user.SwiftKeys[0].Secret}
	}
	return state, nil
}

// find returns nil if the name is free. It does not say whose a bucket is: that is another tenant's business.
func (b *buckets) find(ctx context.Context, bucket *v1alpha1.Bucket) (*gateway.Bucket, error) {
	found, err := b.admin.GetBucket(ctx, bucket.S3Name())
	if found != nil && found.Owner != userOf(bucket) {
		return nil, kit.Stalled("NameTaken", "The store already has a bucket %s that belongs to somebody else. Delete this Bucket, and apply it with another bucketName", bucket.S3Name())
	}
	return found, err
}

func (b *buckets) limit(ctx context.Context, uid string, user *gateway.User, buckets int) error {
	if user.MaxBuckets == buckets {
		return nil
	}
	user.MaxBuckets = buckets
	return b.admin.LimitUser(ctx, uid, buckets)
}

// ensureUser returns a user with one S3 key, and one Swift key if the store has that API.
func (b *buckets) ensureUser(ctx context.Context, bucket *v1alpha1.Bucket) (*gateway.User, error) {
	uid, access, swift := userOf(bucket), accessKeyOf(bucket), ""
	if b.store.Spec.Swift {
		swift = swiftUserOf(bucket)
	}
	// Each round makes one change, and reads its result.
	for range 8 {
		user, err := b.admin.GetUser(ctx, uid)
		switch {
		case err != nil:
		case user == nil:
			err = b.admin.CreateUser(ctx, uid, access, 1)
		case user.Suspended != 0:
			err = b.admin.SuspendUser(ctx, uid, false)
		case !slices.ContainsFunc(user.Keys, func(k gateway.Key) bool { return k.Access == access }):
			err = b.admin.AddKey(ctx, uid, access)
		case swift != "" && !slices.ContainsFunc(user.SwiftKeys, func(k gateway.Key) bool { return k.User == swift }):
			err = b.admin.AddSwiftUser(ctx, uid, swift)
		case len(user.Keys) > 1 || len(user.SwiftKeys) > min(len(swift), 1):
			err = b.dropKeys(ctx, uid, user, access, swift)
		default:
			return user, nil
		}
		if err != nil {
			return nil, err
		}
	}
	return nil, errors.New("the gateway does not keep the changes to the bucket's user")
}

// dropKeys removes all of a user's keys but the named ones.
func (b *buckets) dropKeys(ctx context.Context, uid string, user *gateway.User, access, swift string) error {
	var errs []error
	for _, key := range user.Keys {
		if key.Access != access {
			errs = append(errs, b.admin.RemoveKey(ctx, uid, key.Access))
		}
	}
	for _, key := range user.SwiftKeys {
		if key.User != swift {
			errs = append(errs, b.admin.RemoveSwiftUser(ctx, uid, key.User))
		}
	}
	return errors.Join(errs...)
}

func quotaOf(spec v1alpha1.BucketQuota) gateway.Quota {
	quota := gateway.Quota{Enabled: spec.Size != nil || spec.Objects != nil, Size: -1, Objects: -1}
	if spec.Size != nil {
		quota.Size = max(spec.Size.Value(), 0)
	}
	if spec.Objects != nil {
		quota.Objects = *spec.Objects
	}
	return quota
}

func (b *buckets) configure(ctx context.Context, owner gateway.Client, bucket *v1alpha1.Bucket, found *gateway.Bucket) error {
	name := bucket.S3Name()
	errs := []error{owner.TryBucket(ctx, name), owner.EnsureExpiry(ctx, name, bucket.Spec.Expiry)}
	if bucket.Spec.Versioning != nil {
		errs = append(errs, owner.EnsureVersioning(ctx, name, *bucket.Spec.Versioning))
	}
	if want := quotaOf(bucket.Spec.Quota); want != found.Quota && (want.Enabled || found.Quota.Enabled) {
		errs = append(errs, b.admin.SetQuota(ctx, found.Owner, name, want))
	}
	return errors.Join(errs...)
}

// Revoke implements driver.Buckets. The user stays for as long as it has a bucket to own.
func (b *buckets) Revoke(ctx context.Context, bucket *v1alpha1.Bucket) error {
	found, err := b.find(ctx, bucket)
	if err != nil && !kit.IsStalled(err) {
		return err
	}
	if found == nil {
		return b.admin.RemoveUser(ctx, userOf(bucket))
	}
	user, err := b.admin.GetUser(ctx, found.Owner)
	if user == nil {
		return err
	}
	return errors.Join(b.dropKeys(ctx, found.Owner, user, "", ""), b.suspend(ctx, found.Owner, user))
}

// suspend also ends the access that needs no key of the owner's: public objects, and grants to other users.
func (b *buckets) suspend(ctx context.Context, uid string, user *gateway.User) error {
	if user.Suspended != 0 {
		return nil
	}
	return b.admin.SuspendUser(ctx, uid, true)
}

// Close implements driver.BucketCloser. It keeps the keys, so that they work again if the Bucket is only late, as after
// the loss of Kubernetes.
func (b *buckets) Close(ctx context.Context, name string) (*driver.ClosedBucket, error) {
	found, err := b.admin.GetBucket(ctx, name)
	if found == nil {
		return nil, err
	}
	// Neither a namespace nor a name can hold an underscore.
	parts := strings.Split(found.Owner, "_")
	if len(parts) != 3 || parts[2] != name {
		return nil, nil
	}
	user, err := b.admin.GetUser(ctx, found.Owner)
	if user == nil {
		return nil, err
	}
	return &driver.ClosedBucket{Namespace: parts[0], Name: parts[1], Size: found.Usage.Main.Size}, b.suspend(ctx, found.Owner, user)
}

// Erase implements driver.Buckets.
func (b *buckets) Erase(ctx context.Context, bucket *v1alpha1.Bucket) error {
	chore := b.store.Name + "/" + userOf(bucket)
	found, err := b.find(ctx, bucket)
	if err != nil && !kit.IsStalled(err) {
		return err
	}
	if found == nil && !b.purges.isRunning(chore) {
		return b.admin.RemoveUser(ctx, userOf(bucket))
	}
	failed := b.purges.start(chore, func() error {
		// A purge that is cut short goes on from where it was.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Hour)
		defer cancel()
		// The name may have found another owner while this waited its turn.
		if found, err := b.find(ctx, bucket); found == nil {
			return err
		}
		return b.admin.PurgeBucket(ctx, bucket.S3Name())
	})
	var left int64
	if found != nil {
		left = found.Usage.Main.Objects
	}
	return errors.Join(kit.Waiting("Emptying", "The bucket is being emptied: %d objects are left", left), failed)
}
