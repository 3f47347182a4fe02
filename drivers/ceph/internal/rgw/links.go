package rgw

import (
	"cmp"
	"context"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/driver/mtls"
	"keelson.dev/keelson/drivers/ceph/internal/cluster"
	"keelson.dev/keelson/drivers/ceph/internal/pool"
	"keelson.dev/keelson/drivers/ceph/internal/rgw/gateway"
	"keelson.dev/keelson/drivers/ceph/internal/rgw/replica"
	"keelson.dev/keelson/drivers/ceph/launch"
	"keelson.dev/keelson/drivers/ceph/launch/zones"
	"keelson.dev/keelson/drivers/ceph/relay"
	"keelson.dev/keelson/kit"
)

// Links are a store's ways to other stores.
type Links struct {
	Tiers []driver.Tier
	// Notes hold the offers of a replicated store.
	Notes driver.NoteReader
}

// additions is what Links add to a store's gateways.
type additions struct {
	files map[string][]byte
	realm *zones.Realm
	// restartFor is empty for a store without links.
	restartFor []string
}

func (l Links) additionsFor(ctx context.Context, c cluster.View, store *v1alpha1.ObjectStore) (a additions, _ error) {
	a.files = map[string][]byte{}
	if len(l.Tiers) > 0 {
		a.addTiers(l.Tiers)
	}
	if store.Spec.Replication == nil {
		return a, nil
	}
	system, keyErr := systemOf(c, store)
	own, other, err := replica.Offers(ctx, l.Notes, store.Name)
	a.files[launch.SystemKeyFile], a.restartFor = []byte(system.Secret), append(a.restartFor, "replicated")
	if err := cmp.Or(keyErr, err); err != nil || own == nil || other == nil {
		return a, err
	}
	credentials, err := credentialsOf(c, own.Zone, own.Key, mtls.Server)
	// The settings are plain data, which always encodes.
	a.files[relay.File], _ = json.Marshal(relay.Settings{Own: credentials, Other: other.Site(), Gateway: relay.Gateway{
		Address: fmt.Sprint("127.0.0.1:", plainPort), AdminEntry: gateway.AdminEntry, Region: zones.Region, AccessKey: system.Access, SecretKey: system.Secret,
	}})
	a.realm = &zones.Realm{Own: own.Zone, Other: other.Zone}
	a.restartFor = append(a.restartFor, own.Zone, own.Key, other.Zone)
	return a, err
}

func (a *additions) addTiers(tiers []driver.Tier) {
	const partSize = 32 << 20
	var entries []zones.Tier
	for _, t := range tiers {
		entries = append(entries, zones.Tier{Class: driver.TierClass(t.Name), CA: t.CA, S3: zones.TierS3{
			Endpoint: t.Endpoint, Bucket: t.Bucket, Region: t.Region, AccessKey: t.AccessKey, SecretKey: t.SecretKey, Threshold: partSize, PartSize: partSize,
		}})
	}
	// They are plain data, which always encodes.
	a.files[launch.TiersFile], _ = json.Marshal(entries)
	a.restartFor = append(a.restartFor, string(a.files[launch.TiersFile]))
}

func relayContainer(image string) corev1.Container {
	container := driver.NewPod("relay", image, []string{"ceph", "relay"}).Containers[0]
	container.Ports = []corev1.ContainerPort{{Name: driver.PortPeer, ContainerPort: relay.Port}}
	container.Resources.Requests = corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("32Mi")}
	return container
}

func systemOf(c cluster.View, store *v1alpha1.ObjectStore) (gateway.Key, error) {
	secret, err := derive(c, "gateway system "+store.Name)
	return gateway.Key{User: launch.GatewaySystem, Access: launch.GatewaySystem, Secret: hex.EncodeToString(secret)}, err
}

// credentialsOf changes with the key that the other site has been given, so that revoking that ends its access to the store.
func credentialsOf(c cluster.View, zone, key string, role mtls.Role) (mtls.Credentials, error) {
	secret, err := derive(c, "gateway relay "+zone+" "+key)
	if err != nil {
		return mtls.Credentials{}, err
	}
	return mtls.Derive([32]byte(secret), role)
}

// Exchange implements driver.LinkedObject. A store that is erased and made again has another pool, and so is another zone.
func Exchange(ctx context.Context, c cluster.View, notes driver.Notes, store *v1alpha1.ObjectStore, terms driver.Terms) error {
	pools, err := pool.Find(ctx, c.Ceph, pool.OfStore(store))
	if err != nil {
		return err
	}
	offer := replica.Offer{Zone: uuid.NewSHA1(uuid.NameSpaceOID, fmt.Append(nil, "keelson zone ", c.Identity.ID, " ", pools.MetaPool.ID)).String()}
	if offer.Credentials, err = credentialsOf(c, offer.Zone, terms.Key, mtls.Client); err != nil {
		return err
	}
	return replica.Exchange(ctx, notes, store.Name, offer, terms)
}

var _ driver.BucketReplicas = (*Buckets)(nil)

// pair returns nil for a store that is not replicated.
func (b *Buckets) pair(ctx context.Context) (*replica.Pair, error) {
	if b.store.Spec.Replication == nil {
		return nil, nil
	}
	pair := &replica.Pair{Memory: b.memory, Ceph: b.cluster.Ceph, Own: b.admin, Gateways: int(max(b.store.Spec.Instances, 1))}
	pair.IsTenant = func(owner, bucket string) bool {
		_, _, ok := bucketOf(owner, bucket)
		return ok
	}
	pools, poolErr := pool.Locate(ctx, b.cluster.Ceph, pool.OfStore(b.store))
	key, keyErr := systemOf(b.cluster, b.store)
	var err error
	pair.MetaPool, pair.DataPool, pair.Own.Key = pools.Meta, pools.Data, key
	pair.Offered, pair.Seen, err = replica.Offers(ctx, b.notes, b.store.Name)
	return pair, cmp.Or(poolErr, keyErr, err)
}

// FollowAll implements driver.BucketReplicas.
func (b *Buckets) FollowAll(ctx context.Context, isErasing func(string) bool) (time.Time, error) {
	pair, err := b.pair(ctx)
	if err != nil {
		return time.Time{}, err
	}
	return pair.FollowAll(func(name string) bool { return isErasing(name) || b.isPurging(name) })
}

// Follow implements driver.BucketReplicas.
func (b *Buckets) Follow(ctx context.Context, name string) (driver.Received, error) {
	pair, err := b.pair(ctx)
	if err != nil {
		return driver.Received{}, err
	}
	return pair.Follow(ctx, name, b.isPurging)
}

// usableRules leaves out each moving of objects that would lose or hide them, and says why.
func (b *Buckets) usableRules(ctx context.Context, owner gateway.Client, bucket *v1alpha1.Bucket) (rules []v1alpha1.ExpiryRule, refusal, _ error) {
	rules = slices.Clone(bucket.Spec.Expiry)
	if !slices.ContainsFunc(rules, func(r v1alpha1.ExpiryRule) bool { return r.MoveTo != "" }) {
		return rules, nil, nil
	}
	versioned, err := owner.HasVersions(ctx, bucket.S3Name())
	for i, rule := range rules {
		switch {
		case rule.MoveTo == "":
			continue
		case versioned:
			refusal = kit.Stalled("NotMoved", "No object is moved to %s: the bucket has had versioning, and Ceph would hide them", rule.MoveTo)
		case !slices.Contains(b.store.Status.Tiers, rule.MoveTo):
			refusal = kit.Stalled("NotMoved", "No object is moved to %s, which is not a working tier of the ObjectStore %s. Its status says why", rule.MoveTo, b.store.Name)
		default:
			continue
		}
		rules[i].Days, rules[i].MoveTo = 0, ""
	}
	return slices.DeleteFunc(rules, func(r v1alpha1.ExpiryRule) bool { return r == v1alpha1.ExpiryRule{Prefix: r.Prefix} }), refusal, err
}
