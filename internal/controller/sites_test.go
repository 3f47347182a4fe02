//go:build apiserver

package controller_test

import (
	"context"
	"fmt"
	"net"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/apitest"
	"keelson.dev/keelson/internal/mover/order"
	"keelson.dev/keelson/internal/sites"
)

func shop() *v1alpha1.Mirror    { return &v1alpha1.Mirror{ObjectMeta: in("shop", "shop")} }
func otherSite() *v1alpha1.Peer { return &v1alpha1.Peer{ObjectMeta: named("other")} }
func s3Store() *v1alpha1.ObjectStore {
	return &v1alpha1.ObjectStore{ObjectMeta: named("s3"), Spec: v1alpha1.ObjectStoreSpec{Cluster: "main"}}
}

// hurry spares a test the seconds after which an operator looks at the other site again.
func (r *rig) hurry() {
	ctx, cancel := context.WithCancel(r.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(250 * time.Millisecond) {
			for _, obj := range []client.Object{shop(), otherSite(), s3Store()} {
				// It need not exist.
				_ = r.api.Patch(ctx, obj, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"annotations":{"hurry":"%s"}}}`, time.Now())))
			}
		}
	})
	r.Cleanup(func() {
		cancel()
		running.Wait()
	})
}

// serve makes a store Ready.
func (r *rig) serve(store *v1alpha1.ObjectStore, port int32) {
	store.Spec.Port = &port
	r.create(store)
	r.rollOut("gateway-s3")
	service := &corev1.Service{ObjectMeta: ours("s3")}
	r.exists(service)
	gateway, err := net.Listen("tcp", fmt.Sprint(service.Spec.ClusterIP, ":", port))
	r.must(err)
	r.Cleanup(func() { _ = gateway.Close() })
	r.says(store, ready, "True")
}

func (r *rig) awaitCall(call string) {
	r.Helper()
	apitest.Eventually(r.T, func() error {
		if !r.called(call) {
			return fmt.Errorf("the call %q has not been made", call)
		}
		return nil
	})
}

func (r *rig) isIn(state v1alpha1.MirrorState) *v1alpha1.Mirror {
	r.Helper()
	m := shop()
	r.await(m, func() bool { return m.Status.State == state })
	return m
}

// holds reports whether a claim would be refused a new volume.
func (r *rig) holds(claim string) bool {
	r.must(client.IgnoreAlreadyExists(r.api.Create(r.Context(), claimFor(in("shop", claim)))))
	return sites.HoldClaim(r.Context(), r.api, r.api, client.ObjectKey{Namespace: "shop", Name: claim}) != nil
}

// pair gives each site a Peer for the other, and the Pool fast.
func pair(a, b *rig) {
	a.create(sites.NewKey("main"))
	b.create(&corev1.Secret{ObjectMeta: ours("peer")})
	for r, other := range map[*rig]*rig{a: b, b: a} {
		r.set(func() {
			r.siteState = siteState{other: other.storage, notes: map[string][]byte{}, sent: map[string]driver.Received{}, received: map[string]driver.Received{}}
		})
	}
	for _, r := range []*rig{a, b} {
		r.create(agents(), &v1alpha1.Pool{ObjectMeta: named("fast"), Spec: v1alpha1.PoolSpec{Cluster: "main"}},
			&v1alpha1.Peer{ObjectMeta: otherSite().ObjectMeta, Spec: v1alpha1.PeerSpec{Cluster: "main", SecretName: "peer"}})
	}
}

func TestTwoSites(t *testing.T) {
	a, b := start(t), start(t)
	photos := func() *v1alpha1.Bucket {
		return &v1alpha1.Bucket{ObjectMeta: in("shop", "photos"), Spec: v1alpha1.BucketSpec{Store: "s3", DeletionPolicy: v1alpha1.Delete}}
	}
	keys := &corev1.Secret{ObjectMeta: in("shop", "photos")}
	mirror := func(role v1alpha1.MirrorRole) *v1alpha1.Mirror {
		return &v1alpha1.Mirror{ObjectMeta: shop().ObjectMeta, Spec: v1alpha1.MirrorSpec{Peer: "other", Role: role}}
	}
	setCut := func(cut bool) {
		a.set(func() { a.cut = cut })
		b.set(func() { b.cut = cut })
	}

	t.Log("one invitation pairs the sites, and their stores meet")
	pair(a, b)
	for i, r := range []*rig{a, b} {
		r.create(&v1alpha1.Filesystem{ObjectMeta: named("shared"), Spec: v1alpha1.FilesystemSpec{Cluster: "main"}})
		r.rollOut("mds-shared")
		r.hurry()
		store := s3Store()
		store.Spec.Replication = &v1alpha1.Replication{Peer: "other"}
		r.serve(store, 18090+int32(i))
	}
	a.says(otherSite(), ready, "True")
	b.awaitCall("Exchange true true true")

	t.Log("a claim waits on the other site, even before that has the Mirror")
	a.boundClaim("data", "")
	attachment := &storagev1.VolumeAttachment{ObjectMeta: named("data"), Spec: storagev1.VolumeAttachmentSpec{
		Attacher: "the.test", NodeName: nodes[0], Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: new("pvc-data")},
	}}
	a.create(attachment)
	files, claim := volume("shared", "files"), claimFor(in("shop", "files"))
	files.Spec.CSI.VolumeHandle, claim.Spec.VolumeName = "1:f:main:shared:pvc-files", files.Name
	a.create(files, claim, photos(), mirror(v1alpha1.RolePrimary))
	a.setStatus(claim, func() { claim.Status.Phase = corev1.ClaimBound })
	a.says(shop(), reconciling, "Nothing is copied until")
	peer := otherSite()
	b.await(peer, func() bool { return len(peer.Status.Offered) == 1 && len(peer.Status.Offered[0].Claims) == 2 })
	b.check(b.holds("data") && !b.holds("unrelated"), peer)

	t.Log("the secondary is Ready once it has everything, and gives nothing out")
	b.create(mirror(v1alpha1.RoleSecondary))
	b.isIn(v1alpha1.MirrorSecondary)
	b.create(photos())
	b.says(shop(), ready, "There is no whole copy yet of")
	b.finish("fetch", order.Result{})
	b.set(func() { b.bucket.At = time.Now() })
	b.says(shop(), ready, "True")
	b.says(photos(), ready, "once this site is the primary")
	b.gone(keys)
	b.check(b.holds("files") && b.holds("unrelated"), nil)

	t.Log("a claim that has another volume there is named")
	stray := volume("fast", "stray")
	b.create(stray)
	b.patch(claimFor(in("shop", "data")), `{"spec":{"volumeName":%q}}`, stray.Name)
	b.says(shop(), stalled, "bound to other volumes on this site, and would not get the mirrored ones: data")
	b.deleteClaim("data")

	t.Log("a move waits for the pods, the last snapshot and the Bucket's last writes")
	b.patch(shop(), `{"spec":{"role":"Primary"}}`)
	b.says(shop(), stalled, "The other site is the primary")
	a.patch(shop(), `{"spec":{"role":"Secondary"}}`)
	a.says(shop(), ready, "Stop the pods that use these claims: data on n1")
	a.gone(keys)
	a.delete(attachment)
	demoted := a.isIn(v1alpha1.MirrorDemoted)
	a.check(demoted.Status.Sending, demoted)
	b.says(shop(), ready, "Waiting for the last writes to files, Bucket photos")
	b.finish("fetch", order.Result{})
	b.says(shop(), ready, "Waiting for the last writes to Bucket photos")
	b.wasCalled("Promote pvc-data false", false)
	b.set(func() { b.bucket.Final = true })
	b.isIn(v1alpha1.MirrorPrimary)
	b.wasCalled("Promote pvc-data false", true)
	b.exists(keys)
	var reserved corev1.PersistentVolumeList
	b.must(b.api.List(b.Context(), &reserved))
	b.check(slices.ContainsFunc(reserved.Items, func(pv corev1.PersistentVolume) bool {
		return pv.Spec.CSI.VolumeHandle == "1:b:main:fast:pvc-data" && pv.Spec.ClaimRef.Name == "data"
	}), reserved)
	epoch := b.isIn(v1alpha1.MirrorPrimary).Status.Epoch
	m := shop()
	a.await(m, func() bool {
		return m.Status.State == v1alpha1.MirrorSecondary && m.Status.Epoch != demoted.Status.Epoch
	})

	t.Log("only an approval of the present epoch forces a promotion")
	setCut(true)
	a.check(a.holds("unheard"), nil)
	a.says(otherSite(), ready, "10.0.0.1:3300 does not answer")
	a.patch(shop(), `{"metadata":{"annotations":{%q:"old"}},"spec":{"role":"Primary"}}`, v1alpha1.AnnotationForcePromotion)
	a.says(shop(), ready, "cannot be asked whether it still writes")
	a.annotate(shop(), v1alpha1.AnnotationForcePromotion, m.Status.Epoch)
	a.check(slices.Equal(a.isIn(v1alpha1.MirrorPrimary).Status.Missing, []string{"unheard"}) && a.holds("unheard"), nil)
	a.wasCalled("Promote pvc-data true", true)
	a.wasCalled("Sever "+photos().S3Name(), true)

	t.Log("neither site is overwritten until a resync, which keeps what it discards")
	setCut(false)
	a.says(shop(), stalled, "Diverged")
	b.patch(shop(), `{"spec":{"role":"Secondary"}}`)
	b.says(shop(), stalled, "Diverged")
	b.wasCalled("SetAside pvc-data", false)
	a.wasCalled("Rejoin "+photos().S3Name(), false)
	discarded := sites.Discarded("shop", "photos", epoch)
	discarded.Spec.Store = "s3"
	b.create(discarded)
	b.says(discarded, ready, "opens once the resync")
	b.annotate(shop(), v1alpha1.AnnotationResync, epoch)
	b.finish("keep as", order.Result{})
	b.finish("fetch", order.Result{})
	b.says(shop(), ready, "True")
	b.wasCalled("SetAside pvc-data", true)
	b.wasCalled("SetBucketAside "+photos().S3Name()+" shop", true)
	a.wasCalled("Rejoin "+photos().S3Name(), true)
	b.wasCalled("Rejoin "+photos().S3Name(), true)
	b.says(discarded, ready, "True")

	t.Log("the secondary's deletions erase nothing, and the Peer's revokes its keys")
	b.delete(shop(), otherSite())
	b.gone(shop(), otherSite())
	b.says(photos(), ready, "a Mirror that no longer has it")
	b.delete(photos())
	b.gone(photos())
	b.wasCalled("Erase photos", false)
	b.wasCalled("Discard pvc-data", true)
	b.wasCalled("Delete pvc-files", true)
	b.awaitCall("Withdraw s3")
	left, err := sites.Keys(b.Context(), b.api, "main")
	b.check(err == nil && len(left) == 0, left)
	a.delete(shop())
	a.gone(shop())
	a.wasCalled("StopSending pvc-data", true)
	a.wasCalled("Delete pvc-files", false)
}

func TestTiers(t *testing.T) {
	r, server := start(t), httptest.NewServer(gofakes3.New(s3mem.New()).Server())
	defer server.Close()
	store, second := s3Store(), s3Store()
	store.Spec.Tiers = []v1alpha1.Tier{{Name: "cold", URL: server.URL + "/cold/", SecretName: "cold"}}
	r.serve(store, 18092)
	r.says(store, reconciling, "tier cold: There is no Secret cold")
	r.create(&corev1.Secret{ObjectMeta: ours("cold"), StringData: map[string]string{"AWS_ACCESS_KEY_ID": "\ufeffa\r\n", "AWS_SECRET_ACCESS_KEY": "b"}})
	r.annotate(store, "changed", "now")
	r.await(store, func() bool { return slices.Equal(store.Status.Tiers, []string{"cold"}) })
	r.wasCalled("Tiers [{cold "+server.URL+" cold a b us-east-1 }]", true)

	second.Name, second.Spec.Tiers = "second", store.Spec.Tiers
	r.create(second)
	r.says(second, stalled, "holds the objects of another store")
	moved := client.RawPatch(types.JSONPatchType, []byte(`[{"op":"replace","path":"/spec/tiers/0/url","value":"https://s3.example.com/other"}]`))
	refusal := fmt.Sprint(r.api.Patch(r.Context(), store, moved))
	r.check(strings.Contains(refusal, "url cannot change"), refusal)
	r.patch(store, `{"spec":{"tiers":null,"replication":{"peer":"other"}}}`)
	r.says(store, stalled, "has had a tier cannot be replicated")
	r.patch(store, `{"spec":{"replication":null,"tiers":[{"name":"cold","url":"%s/other","secretName":"cold"}]}}`, server.URL)
	r.says(store, stalled, "has had another url")
	r.check(len(store.Status.Tiers) == 0, store.Status)
}
