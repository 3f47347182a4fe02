//go:build lab

package e2e_test

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/test/scenario"
)

func arrives(w *scenario.World, bucket scenario.Bucket, key, text string) {
	w.Helper()
	w.Await(func() error { return bucket.Has(key, text) })
}

// storeSyncedSince waits until a site's store has all that the other's had at an instant.
func storeSyncedSince(w *scenario.World, instant time.Time) {
	w.Helper()
	w.Await(func() error {
		if at, err := time.Parse(time.RFC3339, w.Field("ObjectStore/s3", ".status.replication.lastSync")); err != nil || !at.After(instant) {
			return fmt.Errorf("the last sync is of %v: %s", at, w.Field("ObjectStore/s3", ".status.conditions[*].message"))
		}
		return nil
	})
}

// openOnBoth waits until a Bucket has the same keys on both sites.
func openOnBoth(a, b *scenario.World, name string) (here, there scenario.Bucket) {
	a.Helper()
	a.Await(func() error {
		if here, there = a.OpenBucket(name), b.OpenBucket(name); here.Keys() != there.Keys() {
			return fmt.Errorf("the Bucket %s has other keys on each site", name)
		}
		return nil
	})
	return here, there
}

func TestReplicatedStores(t *testing.T) {
	first := scenario.Released(t, lab.Size{Nodes: 1, Disks: 1, TwoSites: true})
	second := first.SiteB()
	second.InstallRelease()
	step := func(name string, do func(a, b *scenario.World)) {
		first.Step(name, func(a *scenario.World) { do(a, second.During(a)) })
	}

	step("two stores of the release are paired with their objects whole", func(a, b *scenario.World) {
		for _, w := range []*scenario.World{a, b} {
			w.Put(cluster, scenario.OnNode1)
			w.Put("ObjectStore/s3", smallStore)
		}
		a.Put("Bucket/photos", "store: s3, bucketName: admin")
		b.Put("Bucket/notes", "store: s3, versioning: true")
		putOddObjects(a, a.OpenBucket("photos"))
		b.Must(b.OpenBucket("notes").Put("note", "old"))
		b.Must(b.OpenBucket("notes").Put("note", "new"))
		b.Put("Bucket/photos", "store: s3, bucketName: admin")
		b.Ready("Bucket/photos")
		a.UpgradeKeelson()
		b.UpgradeKeelson()
		pairSites(a, b)
		stop := a.OpenBucket("photos").StartLoad()
		a.Patch("ObjectStore/s3", "replication: {peer: b}")
		b.Patch("ObjectStore/s3", "replication: {peer: a}, instances: 2")
		storeSyncedSince(a, time.Time{})
		storeSyncedSince(b, time.Time{})
		a.Must(stop(a))
		storeSyncedSince(b, time.Now())
		a.Put("Bucket/notes", "store: s3, versioning: true")
		here, there := openOnBoth(a, b, "photos")
		scenario.Equal(b, "the objects", len(objectsIn(b, there, "")), len(objectsIn(a, here, "")))
		notes, _ := openOnBoth(a, b, "notes")
		versions, err := notes.ListObjectVersions(a.Ctx(), &s3.ListObjectVersionsInput{Bucket: notes.Name})
		a.Must(err)
		scenario.Equal(a, "the versions", len(versions.Versions), 2)
		a.Must(notes.Has("note", "new"))
		for _, object := range objectsIn(a, here, "") {
			text, err := here.Get(*object.Key)
			b.Must(err)
			b.Must(there.Has(*object.Key, text))
		}
	})
	step("both take writes, and a key is rotated on both", func(a, b *scenario.World) {
		here, there := openOnBoth(a, b, "photos")
		a.Must(here.Put("log", "from a"))
		b.Must(there.Put("metadata/bucket", "from b"))
		arrives(b, there, "log", "from a")
		arrives(a, here, "metadata/bucket", "from b")
		for _, w := range []*scenario.World{a, b} {
			w.Patch("Bucket/photos", "rotation: 1")
			w.FieldIs("Bucket/photos", ".status.rotation", "1")
		}
		rotated, _ := openOnBoth(a, b, "photos")
		a.Must(rotated.Has("log", "from a"))
		b.Refused(there.Has("log", "from a"), "403")
	})
	step("each site goes on alone, new Buckets included", func(a, b *scenario.World) {
		a.Must(a.Lab.SiteCut(a.Ctx()))
		for name, w := range map[string]*scenario.World{"a": a, "b": b} {
			w.Put("Bucket/both", "store: s3, deletionPolicy: Delete")
			w.Put("Bucket/only-"+name, "store: s3")
			for _, bucket := range []string{"both", "only-" + name, "photos"} {
				w.Must(w.OpenBucket(bucket).Put("cut-"+name, name))
			}
		}
		a.Is("ObjectStore/s3", "Reconciling", true, "cannot be reached at", a.Field("Peer/b", ".status.addresses[0]")[:len("10.201.0.11:")])
		a.CrashOperator()
		a.Must(a.Lab.SiteHeal(a.Ctx()))
		for _, name := range []string{"both", "photos"} {
			here, there := openOnBoth(a, b, name)
			arrives(a, here, "cut-b", "b")
			arrives(b, there, "cut-a", "a")
		}
		storeSyncedSince(a, time.Now())
		a.Put("Bucket/only-b", "store: s3")
		a.Must(a.OpenBucket("only-b").Has("cut-b", "b"))
	})
	step("a Bucket that is erased on one site stays on the other", func(a, b *scenario.World) {
		a.Delete("Bucket/both")
		// The gateways look for changes every 20 seconds.
		storeSyncedSince(b, time.Now().Add(20*time.Second))
		b.Must(b.OpenBucket("both").Has("cut-a", "a"))
		b.Delete("Bucket/both")
		for _, w := range []*scenario.World{a, b} {
			w.Put("Bucket/both", "store: s3, deletionPolicy: Delete")
		}
		here, there := openOnBoth(a, b, "both")
		b.Must(there.Put("again", "b"))
		arrives(a, here, "again", "b")
	})
	step("a Mirror's Bucket moves with every write, and its settings", func(a, b *scenario.World) {
		a, b = inNamespace(a, "shop"), inNamespace(b, "shop")
		a.Put("Mirror/shop", "peer: b, interval: 10s, role: Primary")
		b.Put("Mirror/shop", "peer: a, role: Secondary")
		for _, w := range []*scenario.World{a, b} {
			w.Put("Bucket/orders", "store: s3")
		}
		here := a.OpenBucket("orders")
		b.Is("Bucket/orders", "Ready", false, "once this site is the primary")
		_, err := here.PutBucketTagging(a.Ctx(), &s3.PutBucketTaggingInput{
			Bucket: here.Name, Tagging: &types.Tagging{TagSet: []types.Tag{{Key: aws.String("team"), Value: aws.String("shop")}}},
		})
		a.Must(err)
		syncedSince(b, time.Now())
		// The client goes on until it is refused.
		a.Patch("Mirror/shop", "role: Secondary")
		written := 0
		for ; here.Put(fmt.Sprint(written), "order") == nil; written++ {
			scenario.Equal(a, "the Bucket is closed in time", written < 900, true)
		}
		onShop(a, "demote")
		onShop(b, "promote")
		there := b.OpenBucket("orders")
		scenario.Equal(b, "the keys", there.Keys() == here.Keys(), true)
		scenario.Equal(b, "the objects", len(objectsIn(b, there, "")), written)
		tags, err := there.GetBucketTagging(b.Ctx(), &s3.GetBucketTaggingInput{Bucket: there.Name})
		b.Must(err)
		scenario.Equal(b, "the tags", len(tags.TagSet), 1)
	})
	step("a forced promotion overwrites neither site's objects, and a resync keeps those that it discards", func(b, a *scenario.World) {
		// Site b is the primary by now, so it plays the one that is lost.
		a, b = inNamespace(a, "shop"), inNamespace(b, "shop")
		lost := a.OpenBucket("orders")
		a.Must(lost.Put("old", "old"))
		syncedSince(b, time.Now())
		a.Must(a.Lab.SiteCut(a.Ctx()))
		onShop(b, "promote", "--force")
		alone := b.OpenBucket("orders")
		b.Must(alone.Put("both", "kept"))
		a.Must(lost.Put("both", "discarded"))
		_, err := lost.DeleteObject(a.Ctx(), &s3.DeleteObjectInput{Bucket: lost.Name, Key: aws.String("old")})
		a.Must(err)
		a.Must(a.Lab.SiteHeal(a.Ctx()))
		a.Is("Mirror/shop", "Stalled", true, "neither is overwritten")
		// The gateways look for changes every 20 seconds.
		time.Sleep(45 * time.Second)
		a.Must(lost.Has("both", "discarded"))
		b.Must(errors.Join(alone.Has("both", "kept"), alone.Has("old", "old")))

		discarded := regexp.MustCompile(`orders-discarded-\w+`).FindString(onShop(a, "resync"))
		a.Put("Bucket/"+discarded, "store: s3")
		a.Must(a.OpenBucket(discarded).Has("both", "discarded"))
		syncedSince(a, time.Now())
		onShop(b, "demote")
		onShop(a, "promote")
		back := a.OpenBucket("orders")
		a.Must(errors.Join(back.Has("both", "kept"), back.Has("old", "old")))
	})
	step("a site that is lost is done without, and deleting the Peer ends the replication", func(a, b *scenario.World) {
		a.Must(a.Lab.SiteOff(a.Ctx()))
		b.Put("Bucket/alone", "store: s3")
		b.Must(b.OpenBucket("alone").Put("key", "text"))
		b.Delete("Peer/a")
		b.Patch("ObjectStore/s3", "replication: null")
		b.Settled("ObjectStore/s3")
		scenario.Equal(b, "the way in is closed", strings.Contains(b.Kubectl("get", "services", "-A"), "keelson-peer"), false)
		b.Must(b.OpenBucket("alone").Has("key", "text"))
		b.Must(b.OpenBucket("photos").Has("cut-a", "a"))
	})
}
