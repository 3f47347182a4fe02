package rgw

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base32"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/cluster"
	"keelson.dev/keelson/drivers/ceph/internal/rgw/gateway"
	"keelson.dev/keelson/drivers/ceph/internal/rgw/replica"
	"keelson.dev/keelson/drivers/ceph/internal/work"
	"keelson.dev/keelson/drivers/ceph/launch/zones"
	"keelson.dev/keelson/kit"
)

// Stores holds what this package keeps in memory about one cluster.
type Stores struct {
	// purges empties buckets, which can take hours, and so has a queue of its own.
	purges work.Queue
	// memories holds a *replica.Memory for each store's name.
	memories sync.Map
}

// Buckets are those of one ObjectStore.
type Buckets struct {
	admin  gateway.Client
	store  *v1alpha1.ObjectStore
	purges *work.Queue

	cluster cluster.View
	notes   driver.NoteReader
	memory  *replica.Memory
}

var _ driver.BucketCloser = (*Buckets)(nil)

// Buckets asks the gateways nothing until a method of its result is called.
func (s *Stores) Buckets(c cluster.View, notes driver.NoteReader, store *v1alpha1.ObjectStore, endpoint driver.Endpoint) (driver.Buckets, error) {
	key, err := adminOf(c, store)
	if err != nil {
		return nil, err
	}
	admin := gateway.Client{Endpoint: endpoint, Region: zones.Region, Key: key}
	memory, _ := s.memories.LoadOrStore(store.Name, &replica.Memory{})
	return &Buckets{admin: admin, store: store.DeepCopy(), purges: &s.purges, cluster: c, notes: notes, memory: memory.(*replica.Memory)}, nil
}

func (b *Buckets) Check(ctx context.Context) error {
	user, err := b.admin.GetUser(ctx, b.admin.User)
	if err == nil && user == nil {
		return errors.New("the gateway does not know the operator's user")
	}
	return err
}

func (b *Buckets) List(ctx context.Context) ([]string, error) { return b.admin.ListBuckets(ctx) }

func (b *Buckets) Ensure(ctx context.Context, bucket *v1alpha1.Bucket) (state driver.BucketState, _ error) {
	done, err := b.memory.Turns.Take(ctx, bucket.S3Name())
	if err != nil {
		return state, err
	}
	defer done()
	pair, pairErr := b.pair(ctx)
	found, err := b.find(ctx, bucket)
	if err := cmp.Or(pairErr, err); err != nil {
		return state, err
	}
	user, err := b.ensureUser(ctx, pair, bucket, loginOf(bucket, b.store.Spec.Swift))
	if err != nil {
		return state, err
	}
	owner := b.admin
	owner.Key = user.Keys[0]
	if found == nil {
		found, err = b.create(ctx, pair, owner, bucket, user)
	}
	if err == nil && pair != nil && pair.Offered != nil && pair.Offered.Since != "" {
		err = pair.Resume(ctx, gateway.BucketID{Name: bucket.S3Name(), ID: found.ID})
	}
	if err != nil {
		return state, err
	}
	rules, refusal, err := b.usableRules(ctx, owner, bucket)
	if err == nil {
		err = b.configure(ctx, owner, bucket, found, rules)
	}
	if err != nil {
		return state, err
	}
	state = driver.BucketState{
		Region: owner.Region, AccessKey: owner.Access, SecretKey: owner.Secret,
		Size: found.Usage.Main.Size, Objects: found.Usage.Main.Objects, Unfinished: errors.Join(refusal, b.confine(ctx, bucket, user)),
	}
	if len(user.SwiftKeys) > 0 {
		state.Swift = &driver.SwiftLogin{Path: "/" + gateway.SwiftLoginPath, User: user.SwiftKeys[0].User, Key: user.SwiftKeys[0].Secret}
	}
	return state, nil
}

// confined is the MaxBuckets of a user whom a policy keeps to its own bucket. Clients such as rclone make sure of their
// bucket by creating it, and the gateway counts a user's buckets before it looks whether that one exists.
const confined = 2

// confine lets a bucket's owner create that bucket again, and no other. Until it has succeeded, the owner can create none.
func (b *Buckets) confine(ctx context.Context, bucket *v1alpha1.Bucket, user *gateway.User) error {
	if user.MaxBuckets == confined {
		return nil
	}
	limit, err := confined, b.admin.ConfineUser(ctx, userOf(bucket), bucket.S3Name())
	if err != nil {
		limit, err = gateway.NoBuckets, kit.Waiting("NoUserPolicy", "Clients cannot yet make sure of the bucket by creating it: %v", err)
	}
	if limit == user.MaxBuckets {
		return err
	}
	return errors.Join(err, b.admin.Do(ctx, gateway.LimitUser(userOf(bucket), limit)))
}

// create lets the user make one bucket for as long as that takes, because only its maker can own a bucket from the start.
func (b *Buckets) create(ctx context.Context, pair *replica.Pair, owner gateway.Client, bucket *v1alpha1.Bucket,
	user *gateway.User) (*gateway.Bucket, error) {
	var createErr error
	if user.MaxBuckets = gateway.NoBuckets; pair != nil {
		createErr = pair.Create(ctx, bucket.S3Name(), userOf(bucket))
	} else if createErr = b.admin.Do(ctx, gateway.LimitUser(userOf(bucket), 1)); createErr == nil {
		createErr = owner.CreateBucket(ctx, bucket.S3Name())
	}
	// Whatever the answer was, the bucket may have been made, or somebody else may have been first.
	found, err := b.find(ctx, bucket)
	if found == nil {
		err = cmp.Or(err, createErr, errors.New("the new bucket has gone"))
	}
	return found, errors.Join(err, b.admin.Do(ctx, gateway.LimitUser(userOf(bucket), gateway.NoBuckets)))
}

// find returns nil if the name is free. It does not say whose a bucket is: that is another tenant's business.
func (b *Buckets) find(ctx context.Context, bucket *v1alpha1.Bucket) (*gateway.Bucket, error) {
	found, err := b.admin.GetBucket(ctx, bucket.S3Name())
	if found != nil && found.Owner != userOf(bucket) {
		return nil, kit.Stalled("NameTaken", "The store already has a bucket %s that belongs to somebody else. "+
			"Delete this Bucket, and apply it with another bucketName", bucket.S3Name())
	}
	return found, err
}

// findOwn also returns nil for somebody else's bucket.
func (b *Buckets) findOwn(ctx context.Context, bucket *v1alpha1.Bucket) (*gateway.Bucket, error) {
	found, err := b.admin.GetBucket(ctx, bucket.S3Name())
	if found == nil || found.Owner != userOf(bucket) {
		return nil, err
	}
	return found, nil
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

func (b *Buckets) configure(ctx context.Context, owner gateway.Client, bucket *v1alpha1.Bucket, found *gateway.Bucket, rules []v1alpha1.ExpiryRule) error {
	name := bucket.S3Name()
	errs := []error{owner.TryBucket(ctx, name), owner.EnsureExpiry(ctx, name, rules)}
	if bucket.Spec.Versioning != nil {
		errs = append(errs, owner.EnsureVersioning(ctx, name, *bucket.Spec.Versioning))
	}
	if want := quotaOf(bucket.Spec.Quota); want != found.Quota && (want.Enabled || found.Quota.Enabled) {
		errs = append(errs, b.admin.Do(ctx, gateway.SetQuota(found.Owner, name, want)))
	}
	return errors.Join(errs...)
}

// Revoke implements driver.Buckets. The user stays for as long as it has a bucket to own.
func (b *Buckets) Revoke(ctx context.Context, bucket *v1alpha1.Bucket) error {
	return b.memory.Turns.Do(ctx, bucket.S3Name(), func() error { return b.revoke(ctx, bucket) })
}

func (b *Buckets) revoke(ctx context.Context, bucket *v1alpha1.Bucket) error {
	found, err := b.findOwn(ctx, bucket)
	if err != nil {
		return err
	}
	if found == nil {
		return b.admin.Do(ctx, gateway.RemoveUser(userOf(bucket)))
	}
	user, err := b.admin.GetUser(ctx, found.Owner)
	if user == nil {
		return err
	}
	return b.admin.Do(ctx, append(login{uid: found.Owner}.dropOtherKeys(user), suspension(found.Owner, user)...)...)
}

// Close implements driver.BucketCloser. It keeps the keys, so that they work again if the Bucket is only late, as after
// the loss of Kubernetes.
func (b *Buckets) Close(ctx context.Context, name string) (*driver.ClosedBucket, error) {
	found, err := b.admin.GetBucket(ctx, name)
	if found == nil {
		return nil, err
	}
	namespace, object, ok := bucketOf(found.Owner, name)
	if !ok {
		return nil, nil
	}
	user, err := b.admin.GetUser(ctx, found.Owner)
	if user == nil {
		return nil, err
	}
	closed := &driver.ClosedBucket{Namespace: namespace, Name: object, Size: found.Usage.Main.Size}
	return closed, b.admin.Do(ctx, suspension(found.Owner, user)...)
}

func (b *Buckets) Erase(ctx context.Context, bucket *v1alpha1.Bucket) error {
	found, err := b.findOwn(ctx, bucket)
	if err != nil {
		return err
	}
	if found == nil && !b.isPurging(bucket.S3Name()) {
		return b.admin.Do(ctx, gateway.RemoveUser(userOf(bucket)))
	}
	failed := b.purges.Start(b.store.Name+"/"+bucket.S3Name(), func() error { return b.purge(bucket) })
	var left int64
	if found != nil {
		left = found.Usage.Main.Objects
	}
	return errors.Join(kit.Waiting("Emptying", "The bucket is being emptied: %d objects are left", left), failed)
}

func (b *Buckets) isPurging(name string) bool { return b.purges.IsRunning(b.store.Name + "/" + name) }

// purge goes on from where it was, if it is cut short.
func (b *Buckets) purge(bucket *v1alpha1.Bucket) error {
	ctx, cancel := context.WithTimeout(b.cluster.Ceph.Background(), time.Hour)
	defer cancel()
	pair, pairErr := b.pair(ctx)
	// The name may have found another owner while this waited its turn.
	found, err := b.findOwn(ctx, bucket)
	if err = cmp.Or(pairErr, err); err != nil || found == nil {
		return err
	} else if pair == nil {
		return b.admin.Do(ctx, gateway.PurgeBucket(bucket.S3Name()))
	}
	for done := false; !done && err == nil; {
		err = pair.Turns.Do(ctx, bucket.S3Name(), func() (err error) {
			done, err = pair.EraseSome(ctx, gateway.BucketID{Name: bucket.S3Name(), ID: found.ID})
			return err
		})
	}
	return err
}

// userOf includes the bucket's name, so that new keys never open a bucket that an earlier Bucket left behind.
func userOf(bucket *v1alpha1.Bucket) string {
	return bucket.Namespace + "_" + bucket.Name + "_" + bucket.S3Name()
}

// bucketOf undoes userOf for the owner of a bucket. Neither a namespace nor a name can hold an underscore.
func bucketOf(owner, s3Name string) (namespace, name string, ok bool) {
	parts := strings.Split(owner, "_")
	if len(parts) != 3 || parts[2] != s3Name {
		return "", "", false
	}
	return parts[0], parts[1], true
}

// login is a gateway's user as it should be. It has no Swift key if swift is empty, and no S3 key if access is.
type login struct{ uid, access, swift string }

// loginOf derives the ID of the S3 key, which is no secret, so that the user's keys show which rotation they belong to.
// The Swift user changes with the rotation too, which also ends the tokens that the old key was given.
func loginOf(bucket *v1alpha1.Bucket, swift bool) login {
	l := login{uid: userOf(bucket), access: accessKeyOf(userOf(bucket), bucket.Spec.Rotation)}
	if swift {
		l.swift = fmt.Sprint(l.uid, ":swift", bucket.Spec.Rotation)
	}
	return l
}

func accessKeyOf(uid string, rotation int32) string {
	sum := sha256.Sum256(fmt.Append(nil, uid, "/", rotation))
	return base32.StdEncoding.EncodeToString(sum[:])[:20]
}

// nextChanges returns the next step towards the login, or nothing. A new key is added before the old one goes.
func (l login) nextChanges(user *gateway.User) []gateway.Change {
	switch {
	case user == nil:
		return []gateway.Change{gateway.CreateUser(l.uid, l.access, gateway.NoBuckets)}
	case user.Suspended != 0:
		return []gateway.Change{gateway.SuspendUser(l.uid, false)}
	case !slices.ContainsFunc(user.Keys, func(k gateway.Key) bool { return k.Access == l.access }):
		return []gateway.Change{gateway.AddKey(l.uid, l.access)}
	case l.swift != "" && !slices.ContainsFunc(user.SwiftKeys, func(k gateway.Key) bool { return k.User == l.swift }):
		return []gateway.Change{gateway.AddSwiftUser(l.uid, l.swift)}
	}
	return l.dropOtherKeys(user)
}

func (l login) dropOtherKeys(user *gateway.User) (changes []gateway.Change) {
	for _, key := range user.Keys {
		if key.Access != l.access {
			changes = append(changes, gateway.RemoveKey(l.uid, key.Access))
		}
	}
	for _, key := range user.SwiftKeys {
		if key.User != l.swift {
			changes = append(changes, gateway.RemoveSwiftUser(l.uid, key.User))
		}
	}
	return changes
}

// suspension also ends the access that needs no key of the owner's: public objects, and grants to other users.
func suspension(uid string, user *gateway.User) []gateway.Change {
	if user.Suspended != 0 {
		return nil
	}
	return []gateway.Change{gateway.SuspendUser(uid, true)}
}

// ensureUser returns a user that has exactly the login's keys, and whom the gateways know by them.
func (b *Buckets) ensureUser(ctx context.Context, pair *replica.Pair, bucket *v1alpha1.Bucket, l login) (*gateway.User, error) {
	// Each round takes one step, and the next reads its result.
	for round := range 8 {
		user, err := b.admin.GetUser(ctx, l.uid)
		if err != nil {
			return nil, err
		}
		changes := l.nextChanges(user)
		changed := len(changes) > 0
		if changed {
			err = b.admin.Do(ctx, changes...)
		} else if pair != nil {
			changed, err = pair.AgreeOnKeys(ctx, l.uid, bucket.S3Name(), round > 0)
		}
		if err != nil {
			return nil, err
		} else if !changed {
			return user, b.admin.MendKeys(ctx, l.uid, user)
		}
	}
	return nil, errors.New("the gateway does not keep the changes to the bucket's user")
}
