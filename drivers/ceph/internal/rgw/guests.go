package rgw

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/rgw/gateway"
	"keelson.dev/keelson/kit"
)

// A guest is a gateway user of its own, whom the bucket's policy lets in. The policy ends with the bucket, so a guest
// never reaches a later bucket of the same name. A subuser of the owner would not do: the gateway lets even a read-only
// one change the bucket's settings.

var _ driver.BucketSharer = (*Buckets)(nil)

// guestOf has four parts, so that it is never the name of a bucket's owner.
func guestOf(guest *v1alpha1.BucketAccess) string {
	bucket := sha256.Sum256([]byte(guest.BucketNamespace() + "/" + guest.Spec.Bucket.Name))
	return fmt.Sprintf("%s_%s_guest_%x", guest.Namespace, guest.Name, bucket[:6])
}

// Share implements driver.BucketSharer.
func (b *Buckets) Share(ctx context.Context, bucket *v1alpha1.Bucket, guests []v1alpha1.BucketAccess) error {
	user, err := b.admin.GetUser(ctx, userOf(bucket))
	if err != nil || user == nil || len(user.Keys) == 0 {
		return cmp.Or(err, errors.New("the bucket's owner has no key"))
	}
	owner := b.admin
	owner.Key = user.Keys[0]
	sharing := gateway.Sharing{Public: bucket.Spec.PublicRead}
	for _, guest := range guests {
		if guest.Spec.Access == v1alpha1.ReadWrite {
			sharing.Writers = append(sharing.Writers, guestOf(&guest))
		} else {
			sharing.Readers = append(sharing.Readers, guestOf(&guest))
		}
	}
	slices.Sort(sharing.Readers)
	slices.Sort(sharing.Writers)
	if err := owner.EnsureSharing(ctx, bucket.S3Name(), sharing); err != nil || !sharing.Public || b.store.WebsiteHost() == "" {
		return err
	}
	return owner.EnsureWebsite(ctx, bucket.S3Name())
}

// EnsureGuest implements driver.BucketSharer.
func (b *Buckets) EnsureGuest(ctx context.Context, bucket *v1alpha1.Bucket, guest *v1alpha1.BucketAccess) (driver.BucketState, error) {
	pair, err := b.pair(ctx)
	if err != nil {
		return driver.BucketState{}, err
	}
	user, err := b.ensureUser(ctx, pair, bucket, login{uid: guestOf(guest), access: accessKeyOf(guestOf(guest), 0)})
	if err != nil {
		return driver.BucketState{}, err
	}
	client := b.admin
	client.Key = user.Keys[0]
	var refusal *gateway.Refusal
	if err = client.TryBucket(ctx, bucket.S3Name()); errors.As(err, &refusal) && refusal.Status == http.StatusForbidden {
		err = kit.Waiting("NotAdmitted", "Waiting for the bucket's policy to admit the key")
	}
	return driver.BucketState{Region: client.Region, AccessKey: client.Access, SecretKey: client.Secret}, err
}

// RevokeGuest implements driver.BucketSharer.
func (b *Buckets) RevokeGuest(ctx context.Context, guest *v1alpha1.BucketAccess) error {
	return b.admin.Do(ctx, gateway.RemoveUser(guestOf(guest)))
}
