package objects

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/backup/remote"
	"keelson.dev/keelson/internal/systems"
	"keelson.dev/keelson/kit"
)

// ownerObject says whose a tier's bucket is. Two stores would overwrite each other's objects. Its name carries the version.
const ownerObject = "keelson.v1.owner"

// tierTrial is the result of trying a tier.
type tierTrial struct {
	at  time.Time
	err error
}

// readTiers returns the tiers that the gateways are to know. One that has worked stays while its server is away, and after it
// has left the spec.
func (r storeReconciler) readTiers(ctx context.Context, h *systems.Handle, system driver.Object) (tiers []driver.Tier, _ error) {
	linked, ok := system.(driver.LinkedObject)
	status := &r.store.Status
	if len(r.store.Spec.Tiers)+len(status.UsedTiers) == 0 {
		return nil, nil
	} else if !ok {
		return nil, kit.Stalled("NotOffered", "The driver %s has no tiers. Take out spec.tiers", h.Object.Spec.Driver)
	}
	if len(status.UsedTiers) == 0 {
		if err := linked.CheckTiers(ctx, h.Cluster); err != nil {
			return nil, err
		}
	}
	var errs []error
	state, trials := r.stateOf(r.store), map[driver.Tier]tierTrial{}
	for _, spec := range r.store.Spec.Tiers {
		tier, err := r.readTier(ctx, spec)
		if r.hasMoved(spec) {
			err = kit.Stalled("TierMoved", "It has had another url, where objects may be. Give the new one another name")
		} else if err == nil {
			trial := state.trials[tier]
			if age := time.Since(trial.at); age > 10*time.Minute || (trial.err != nil && age > 10*time.Second) {
				trial = tierTrial{time.Now(), tryTier(ctx, tier, h.Cluster.Identity.ID+"/"+r.store.Name)}
			}
			if trials[tier], err = trial, trial.err; err == nil {
				status.UsedTiers = append(slices.DeleteFunc(status.UsedTiers, func(used v1alpha1.UsedTier) bool { return used.Name == spec.Name }), v1alpha1.UsedTier(spec))
			}
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("tier %s: %w", spec.Name, err))
		}
	}
	state.trials = trials
	slices.SortFunc(status.UsedTiers, func(a, b v1alpha1.UsedTier) int { return cmp.Compare(a.Name, b.Name) })
	for _, used := range status.UsedTiers {
		// Without its Secret, the gateways go on with the key that they last had.
		if tier, err := r.readTier(ctx, v1alpha1.Tier(used)); err == nil {
			tiers = append(tiers, tier)
		}
	}
	return tiers, errors.Join(errs...)
}

func (r storeReconciler) hasMoved(spec v1alpha1.Tier) bool {
	return slices.ContainsFunc(r.store.Status.UsedTiers, func(used v1alpha1.UsedTier) bool { return used.Name == spec.Name && used.URL != spec.URL })
}

func (r storeReconciler) readTier(ctx context.Context, spec v1alpha1.Tier) (driver.Tier, error) {
	secret := &corev1.Secret{}
	err := r.Reader.Get(ctx, client.ObjectKey{Namespace: v1alpha1.Namespace, Name: spec.SecretName}, secret)
	entry := func(name string) string {
		return strings.TrimSpace(strings.TrimPrefix(string(secret.Data[name]), "\ufeff"))
	}
	endpoint, bucket := path.Split(strings.TrimSuffix(spec.URL, "/"))
	tier := driver.Tier{
		Name: spec.Name, Endpoint: strings.TrimSuffix(endpoint, "/"), Bucket: bucket, CA: entry("ca.crt"),
		AccessKey: entry("AWS_ACCESS_KEY_ID"), SecretKey: entry("AWS_SECRET_ACCESS_KEY"), Region: cmp.Or(entry("AWS_REGION"), "us-east-1"),
	}
	if apierrors.IsNotFound(err) {
		err = kit.Waiting("SecretMissing", "There is no Secret %s in %s; create it", spec.SecretName, v1alpha1.Namespace)
	} else if err == nil && (tier.AccessKey == "" || tier.SecretKey == "") {
		err = kit.Stalled("InvalidSecret", "Secret %s needs the entries AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", spec.SecretName)
	}
	return tier, err
}

// tryTier reads and writes as the gateways will.
func tryTier(ctx context.Context, tier driver.Tier, owner string) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	bucket, err := remote.Location{URL: tier.Endpoint + "/" + tier.Bucket, AccessKey: tier.AccessKey, SecretKey: tier.SecretKey, Region: tier.Region, CA: tier.CA}.Open()
	if err != nil {
		return err
	}
	// A gateway starts by creating the bucket, and moves nothing if that is refused for any other reason.
	err = bucket.Client.MakeBucket(ctx, tier.Bucket, minio.MakeBucketOptions{Region: tier.Region})
	if code := minio.ToErrorResponse(err).Code; err != nil && code != minio.BucketAlreadyOwnedByYou && code != minio.BucketAlreadyExists {
		return explainTier("create its bucket", err)
	}
	found, err := bucket.Read(ctx, ownerObject)
	switch {
	case remote.IsMissing(err):
		return explainTier("write", bucket.Write(ctx, ownerObject, []byte(owner)))
	case err == nil && string(found) != owner:
		return kit.Stalled("TierTaken", "Its bucket holds the objects of another store, as its object %s says. Give the tier a bucket of its own", ownerObject)
	}
	return explainTier("read", err)
}

func explainTier(request string, err error) error {
	if answer := minio.ToErrorResponse(err); answer.StatusCode != 0 {
		return kit.Stalled("TierRefused", "Its server answers a request to %s with %d %s. Check its url, and the keys and the region in its Secret",
			request, answer.StatusCode, answer.Code)
	} else if err != nil {
		return kit.Waiting("TierUnreachable", "Its server cannot be reached: %v", err)
	}
	return nil
}
