//go:build apiserver

package rgw

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/driver/mtls"
	"keelson.dev/keelson/drivers/ceph/internal/cephtest"
	"keelson.dev/keelson/drivers/ceph/internal/cluster"
	"keelson.dev/keelson/drivers/ceph/internal/cluster/clustertest"
	"keelson.dev/keelson/drivers/ceph/internal/pool"
	"keelson.dev/keelson/drivers/ceph/internal/rgw/gateway"
	"keelson.dev/keelson/drivers/ceph/internal/rgw/replica"
	"keelson.dev/keelson/drivers/ceph/internal/work"
	"keelson.dev/keelson/drivers/ceph/launch/zones"
	"keelson.dev/keelson/drivers/ceph/relay"
	"keelson.dev/keelson/kit"
)

// memoryNotes are those of one site, and are also what the other site reads. They leave the store's name out, because the two
// stores share a Ceph, and so cannot share a name.
type memoryNotes struct {
	driver.Remote
	texts work.Table[string, []byte]
}

func lastPart(note string) string { return note[strings.LastIndex(note, "/"):] }

func (n *memoryNotes) ReadNotes(_ context.Context, note string) (map[string][]byte, error) {
	text, _ := n.texts.Get(lastPart(note))
	return map[string][]byte{note: text}, nil
}

func (n *memoryNotes) WriteNote(_ context.Context, note string, text []byte) error {
	n.texts.Set(lastPart(note), text)
	return nil
}

func (*memoryNotes) Answer(context.Context) ([]byte, error) { return nil, errors.ErrUnsupported }
func (*memoryNotes) ForgetAnswer(context.Context) error     { return errors.ErrUnsupported }
func (*memoryNotes) Monitors() []string                     { return []string{"127.0.0.1:3300"} }

// replicated is one site's store, with a real gateway and its relay.
type replicated struct {
	*Buckets
	t     *testing.T
	url   string
	notes memoryNotes
	// inbound is the relay's port, at which nothing answers while cut is true.
	inbound *httptest.Server
	cut     atomic.Bool
}

func (s *replicated) exchange(h cluster.Handle, store *v1alpha1.ObjectStore, other driver.Remote) error {
	port := int32(s.inbound.Listener.Addr().(*net.TCPAddr).Port)
	return Exchange(s.t.Context(), h.View, &s.notes, store, driver.Terms{Key: "key", Port: port, Serving: true, Remote: other})
}

// realmScript describes a zone as package launch does, which cannot run here.
const realmScript = `admin() { radosgw-admin $args "$@" >/dev/null; }
args=$1 own=$2 other=$3 relay=$4 meta=$5 group=$6 secret=$7
realm=$(radosgw-admin $args realm create | sed -n 's/.*"id": "\(.*\)",/\1/p')
zone() { echo "{\"id\":\"$1\",\"name\":\"$2\",\"endpoints\":[\"$3\"],\"log_data\":true,\"bucket_index_max_shards\":11}"; }
echo "{\"id\":\"$group\",\"name\":\"us-east-1\",\"api_name\":\"us-east-1\",\"is_master\":true,\"master_zone\":\"$own\",\"realm_id\":\"$realm\",
  \"zones\":[$(zone $own keelson $relay/_nowhere),$(zone $other peer $relay)],\"default_placement\":\"default-placement\",
  \"placement_targets\":[{\"name\":\"default-placement\",\"storage_classes\":[\"STANDARD\"]}]}" | admin zonegroup set
pools=$(for p in control gc lc log intent_log usage_log roles reshard user_keys user_email user_swift user_uid otp notif; do echo "\"${p}_pool\":\"$meta:$p\","; done)
echo "{\"id\":\"$own\",\"name\":\"keelson\",\"realm_id\":\"$realm\",\"domain_root\":\"$meta:domain\",$pools\"system_key\":{\"access_key\":\"a\",\"secret_key\":\"b\"},
  \"placement_pools\":[{\"key\":\"default-placement\",\"val\":{\"index_pool\":\"$meta:index\",\"data_extra_pool\":\"$meta:extra\",
  \"storage_classes\":{\"STANDARD\":{\"data_pool\":\"$meta:data\"}}}}]}" | admin zone set
admin period update --commit
admin user create --uid keelson-system --display-name system --system --access-key keelson-system --secret $secret`

func (s *replicated) start(real *cephtest.Ceph, h cluster.Handle, store *v1alpha1.ObjectStore, other *replicated) {
	t, meta := s.t, store.Name+".s3.meta"
	own, seen, err := replica.Offers(t.Context(), &s.notes, store.Name)
	system, systemErr := systemOf(h.View, store)
	admin, adminErr := adminOf(h.View, store)
	must(t, err, systemErr, adminErr)
	outbound := httptest.NewUnstartedServer(nil)
	t.Cleanup(outbound.Close)
	args := []string{"--rgw-realm=keelson", "--rgw-zonegroup=us-east-1", "--rgw-zone=keelson"}
	for _, root := range []string{"zone", "zonegroup", "realm", "period"} {
		args = append(args, "--rgw-"+root+"-root-pool="+meta+":realm")
	}
	real.Run(t, "sh", "-ec", realmScript+"\nadmin user create --uid keelson --display-name operator --access-key keelson --secret $8 --caps 'buckets=*;users=*;metadata=*'",
		"sh", strings.Join(args, " "), own.Zone, seen.Zone, "http://"+outbound.Listener.Addr().String(), meta, zones.GroupID, system.Secret, admin.Secret)
	s.url = real.StartGateway(t, append(args, "--rgw-admin-entry="+gateway.AdminEntry, "--rgw-obj-tombstone-cache-size=0")...)

	credentials, err := credentialsOf(h.View, own.Zone, own.Key, mtls.Server)
	must(t, err)
	var config *tls.Config
	config, err = credentials.Config()
	must(t, err)
	beside := relay.Gateway{Address: strings.TrimPrefix(s.url, "http://"), AdminEntry: gateway.AdminEntry, Region: zones.Region, AccessKey: system.Access, SecretKey: system.Secret}
	outbound.Config.Handler = beside.Outbound(seen.Site().Dial)
	outbound.Start()
	inbound := beside.Inbound()
	s.inbound.TLS, s.inbound.Config.Handler = config, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.cut.Load() || other.cut.Load() {
			panic(http.ErrAbortHandler)
		}
		inbound.ServeHTTP(w, r)
	})
	s.inbound.StartTLS()
	t.Cleanup(s.inbound.Close)
	opened, err := (&Stores{}).Buckets(h.View, &s.notes, store, driver.Endpoint{URL: s.url, Client: http.DefaultClient})
	must(t, err)
	s.Buckets = opened.(*Buckets)
	eventually(t, "the gateway answers", func() error { return s.Check(t.Context()) })
}

func (s *replicated) open(bucket *v1alpha1.Bucket) driver.BucketState {
	s.t.Helper()
	state, err := s.Ensure(s.t.Context(), bucket)
	must(s.t, err, state.Unfinished)
	return state
}

func (s *replicated) send(keys driver.BucketState, request, body, want string) {
	s.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	holds(s.t, request, application(s.t, keys, method, s.url+path, body), want)
}

// catchUp waits until the site has all that the other has now.
func (s *replicated) catchUp() {
	s.t.Helper()
	now := time.Now()
	eventually(s.t, "the site has caught up", func() error {
		synced, err := s.FollowAll(s.t.Context(), func(string) bool { return false })
		if err == nil && synced.Before(now) {
			err = fmt.Errorf("it has everything up to %v", synced)
		}
		return err
	})
}

func (s *replicated) awaitCopy(name string) {
	s.t.Helper()
	eventually(s.t, name+" has a copy", func() error {
		received, err := s.Follow(s.t.Context(), name)
		if err == nil && received.At.IsZero() {
			err = errors.New("it has not been copied")
		}
		return err
	})
}

// resyncs has b go on alone, and then a give up what it has written meanwhile.
func resyncs(t *testing.T, a, b *replicated) {
	ctx := t.Context()
	plain, versioned := bucketNamed("shop", "plain", "plain"), bucketNamed("shop", "versioned", "versioned")
	versioned.Spec.Versioning = new(true)
	buckets := []*v1alpha1.Bucket{plain, versioned}
	write := func(site *replicated, text string, requests ...string) {
		for _, bucket := range buckets {
			keys := site.open(bucket)
			for _, request := range requests {
				site.send(keys, strings.Replace(request, " ", " /"+bucket.Name+"/", 1), text, "status 20")
			}
		}
	}
	write(a, "old", "PUT same", "PUT both", "PUT deleted", "PUT a%20b%2B%25%3F//c")
	b.catchUp()
	a.cut.Store(true)
	must(t, b.Sever(ctx, "plain"), b.Sever(ctx, "versioned"))
	write(b, "from b", "PUT both", "PUT only-b")
	write(a, "from a", "PUT both", "PUT only-a", "DELETE deleted")
	a.cut.Store(false)
	eventually(t, "b says why it does not follow", func() error {
		if _, err := b.Follow(ctx, "plain"); !errors.Is(err, kit.Cause("BucketApart")) {
			return fmt.Errorf("it says %v", err)
		}
		return nil
	})
	eventually(t, "so does a", func() error {
		if _, err := a.Follow(ctx, "plain"); !errors.Is(err, kit.Cause("BucketApart")) {
			return fmt.Errorf("it says %v", err)
		}
		return nil
	})
	holds(t, "while both have objects", b.Rejoin(ctx, "plain"), "both still have objects")
	holds(t, "for another namespace", a.SetAside(ctx, "plain", bucketNamed("other", "kept", "kept")), "belongs to somebody else")
	for _, bucket := range buckets {
		aside := bucketNamed("shop", bucket.Name+"-kept", bucket.Name+"-kept")
		eventually(t, "it is set aside", func() error { return a.SetAside(ctx, bucket.Name, aside) })
		must(t, a.Rejoin(ctx, bucket.Name), b.Rejoin(ctx, bucket.Name))
		keys := a.open(aside)
		for key, want := range map[string]string{"both": "from a", "only-a": "from a", "same": "old", "a%20b%2B%25%3F//c": "old", "deleted": "status 404", "only-b": "status 404"} {
			a.send(keys, "GET /"+aside.Name+"/"+key, "", want)
		}
		if bucket == versioned && a.open(aside).Objects != 6 {
			t.Errorf("%d versions are kept", a.open(aside).Objects)
		}
	}
	a.catchUp()
	b.catchUp()
	if copied, err := b.admin.GetBucket(ctx, "plain-kept"); copied != nil || err != nil {
		t.Errorf("what a has set aside has reached b: %v", err)
	}
	for _, site := range []*replicated{a, b} {
		for _, bucket := range buckets {
			keys := site.open(bucket)
			for key, want := range map[string]string{"both": "from b", "only-b": "from b", "same": "old", "deleted": "old", "only-a": "status 404"} {
				site.send(keys, "GET /"+bucket.Name+"/"+key, "", want)
			}
		}
	}
}

func TestReplicatedStores(t *testing.T) {
	t.Parallel()
	for _, release := range []int{18, 20} {
		t.Run(fmt.Sprint("Ceph ", release), func(t *testing.T) { replicateStores(t, release) })
	}
}

func replicateStores(t *testing.T, release int) {
	real, ctx := cephtest.Start(t, cephtest.Options{Release: release}), t.Context()
	h := clustertest.Open(t, real)
	a, b := &replicated{t: t, inbound: httptest.NewUnstartedServer(nil)}, &replicated{t: t, inbound: httptest.NewUnstartedServer(nil)}
	stores := map[*replicated]*v1alpha1.ObjectStore{a: newStore(), b: newStore()}
	stores[a].Name, stores[b].Name = "a", "b"
	for site, store := range stores {
		store.Spec.Replication = &v1alpha1.Replication{Peer: "other"}
		eventually(t, "it is made", func() error { return errors.Join(Ensure(ctx, h, &pool.Pools{}, store), site.exchange(h, store, nil)) })
	}
	must(t, a.exchange(h, stores[a], &b.notes), b.exchange(h, stores[b], &a.notes))
	gateways, err := Daemon(ctx, h.View, stores[a], nil, Links{Notes: &a.notes})
	if must(t, err); len(gateways.Pod.Containers) != 2 || !strings.Contains(string(gateways.Files[relay.File]), b.inbound.Listener.Addr().String()) {
		t.Errorf("the gateways have no relay to the other site: %v", gateways.Pod.Containers)
	}
	a.start(real, h, stores[a], b)
	b.start(real, h, stores[b], a)

	t.Log("a bucket gets a closed copy, with its keys and its settings")
	photos := bucketNamed("shop", "photos", "admin")
	keys := a.open(photos)
	a.send(keys, "PUT /admin/log", "first", "status 200")
	a.send(keys, "PUT /admin/a%20b%2B%21//c", "odd", "status 200")
	a.send(keys, "PUT /admin?tagging=", "<Tagging><TagSet><Tag><Key>team</Key><Value>shop</Value></Tag></TagSet></Tagging>", "status 20")
	a.send(keys, "PUT /admin", "", "status 200")
	b.catchUp()
	b.send(keys, "PUT /admin/log", "second", "status 403")
	must(t, clustertest.ErrorOf(a.Close(ctx, "admin")))
	if received, err := b.Follow(ctx, "admin"); err != nil || !received.Final {
		t.Errorf("the copy of a closed bucket is %+v: %v", received, err)
	}
	if there := b.open(photos); there.SecretKey != keys.SecretKey || *there.Swift != *keys.Swift {
		t.Error("the copy has other keys")
	}
	b.send(keys, "GET /admin/log", "", "first")
	b.send(keys, "GET /admin/a%20b%2B%21//c", "", "odd")
	b.send(keys, "GET /admin?tagging=", "", "team")

	t.Log("two sites that make a bucket apart end with the same objects and keys")
	both := bucketNamed("shop", "both", "both")
	a.cut.Store(true)
	a.send(a.open(both), "PUT /both/a", "from a", "status 200")
	b.send(b.open(both), "PUT /both/b", "from b", "status 200")
	a.cut.Store(false)
	a.catchUp()
	b.catchUp()
	a.open(both)
	keys = b.open(both)
	a.send(keys, "GET /both/b", "", "from b")
	b.send(keys, "GET /both/a", "", "from a")

	t.Log("a severed bucket merges nothing, and what one site sets aside is kept")
	resyncs(t, a, b)

	t.Log("an erasure stays on its site, and a new bucket follows once the old has gone from both")
	must(t, a.Revoke(ctx, both))
	eventually(t, "it is erased", func() error { return a.Erase(ctx, both) })
	holds(t, "while it is open there", clustertest.ErrorOf(a.Follow(ctx, "both")), "has been erased on this site")
	renewed := a.open(both)
	a.send(renewed, "GET /both/a", "", "status 404")
	a.send(renewed, "PUT /both/new", "new", "status 200")
	holds(t, "the new bucket", clustertest.ErrorOf(b.Follow(ctx, "both")), "Empty one of them")
	b.send(keys, "GET /both/a", "", "from a")
	must(t, b.Revoke(ctx, both))
	eventually(t, "it is erased", func() error { return b.Erase(ctx, both) })
	b.catchUp()
	b.send(b.open(both), "GET /both/new", "", "new")

	t.Log("of two buckets from before the replication, only an empty one gives way")
	empty, full := bucketNamed("shop", "empty", "empty"), bucketNamed("shop", "full", "full")
	for _, site := range []*replicated{a, b} {
		site.store.Spec.Replication = nil
		site.open(empty)
		site.send(site.open(full), "PUT /full/"+site.store.Name, "kept", "status 200")
		site.store.Spec.Replication = &v1alpha1.Replication{}
	}
	a.send(a.open(empty), "PUT /empty/a", "from a", "status 200")
	holds(t, "the site that has objects", clustertest.ErrorOf(a.Follow(ctx, "empty")), "is about to replace it")
	holds(t, "two that have objects", clustertest.ErrorOf(b.Follow(ctx, "full")), "Empty one of them")
	b.awaitCopy("empty")
	b.send(b.open(empty), "GET /empty/a", "", "from a")
	b.send(b.open(full), "GET /full/b", "", "kept")

	t.Log("a copy shares nothing with a bucket that has the same ID")
	twin, found := bucketNamed("shop", "twin", "twin"), gateway.BucketID{Name: "twin"}
	taken, takenErr := b.admin.GetBucket(ctx, "full")
	pair, err := a.pair(ctx)
	must(t, takenErr, err)
	found.ID, found.Marker = taken.ID, taken.ID
	var instance gateway.Instance
	instance.Info.Bucket, instance.Info.Owner, instance.Info.Created, instance.Info.Shards = found, userOf(twin), gateway.Now(), zones.IndexShards
	instance.Info.Group, instance.Info.Placement = zones.GroupID, zones.Placement
	must(t, pair.Own.Do(ctx, gateway.CreateClosedUser(userOf(twin)), gateway.Instances.Put(found.String(), instance),
		gateway.Entries.Put("twin", gateway.Entry{Bucket: found, Owner: userOf(twin), Created: gateway.Now(), Linked: true})))
	a.send(a.open(twin), "PUT /twin/b", "other", "status 200")
	a.send(a.open(twin), "PUT /twin/more", "more", "status 200")
	b.awaitCopy("twin")
	b.send(b.open(twin), "GET /twin/b", "", "other")
	b.send(b.open(full), "GET /full/b", "", "kept")
	if state := b.open(full); state.Objects != 1 {
		t.Errorf("the other bucket lists %d objects", state.Objects)
	}
}
