//go:build apiserver

package rgw

import (
	"bytes"
	"cmp"
	"crypto/hmac"
	"crypto/md5"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	signer "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/cephtest"
	"keelson.dev/keelson/drivers/ceph/internal/cluster/clustertest"
	"keelson.dev/keelson/drivers/ceph/internal/pool"
	"keelson.dev/keelson/drivers/ceph/internal/rgw/gateway"
	"keelson.dev/keelson/drivers/ceph/launch"
	"keelson.dev/keelson/drivers/ceph/launch/zones"
	"keelson.dev/keelson/kit"
)

var (
	sharedCeph = cephtest.Shared(cephtest.Options{})

	must, eventually = clustertest.Must, clustertest.Eventually
)

func newStore() *v1alpha1.ObjectStore {
	store := &v1alpha1.ObjectStore{}
	store.Name, store.Spec.Replicas, store.Spec.Swift = "s3", 1, true
	return store
}

func TestAStoresPoolsKeyAndGateways(t *testing.T) {
	real, store, pools, ctx := sharedCeph(t), newStore(), &pool.Pools{}, t.Context()
	operator, reader := clustertest.Open(t, real), clustertest.OpenReadOnly(t, real)
	if _, err := Daemon(ctx, reader.View, store, nil, Links{}); !kit.IsWaiting(err) {
		t.Errorf("before it has a key: %v", err)
	}
	eventually(t, "it is made", func() error { return Ensure(ctx, operator, pools, store) })
	real.Mon(t, cephtest.Command{"prefix": "osd pool rename", "srcpool": "s3.s3.data", "destpool": "objects"})

	// Its key follows the pool's name even while its layout is refused.
	store.Spec.Replicas = 3
	operator, reader = clustertest.Open(t, real), clustertest.OpenReadOnly(t, real)
	if err := Ensure(ctx, operator, pools, store); !errors.Is(err, driver.ErrTopology) {
		t.Errorf("with three replicas on one OSD: %v", err)
	}
	gateways, err := Daemon(ctx, reader.View, store, []byte("certificate"), Links{})
	key, keyErr := reader.Keys.Get(ctx, Entity("s3"))
	must(t, err, keyErr)
	if plan := string(gateways.Files[launch.PlanFile]); !strings.Contains(plan, `"objects"`) || !strings.Contains(plan, "ssl_port=443") {
		t.Errorf("the gateways start with %s", plan)
	}
	if key.Caps.OSD != "allow rwx pool=objects, allow rwx pool=s3.s3.meta" {
		t.Errorf("their key has %+v", key.Caps)
	}
	// The gateways of existing stores know the operator by this secret.
	mac := hmac.New(sha256.New, []byte("the root key"))
	mac.Write([]byte("gateway admin s3"))
	if string(gateways.Files[launch.KeyFile]) != hex.EncodeToString(mac.Sum(nil)) {
		t.Error("the operator's S3 key has changed")
	}

	for policy, kept := range []bool{true, false} {
		store.Spec.DeletionPolicy = []v1alpha1.DeletionPolicy{v1alpha1.Retain, v1alpha1.Delete}[policy]
		eventually(t, "it is released", func() error { return Release(ctx, operator, pools, store) })
		if left := real.Mon(t, cephtest.Command{"prefix": "osd pool ls"}); bytes.Contains(left, []byte("objects")) != kept {
			t.Errorf("with %s, the pools are %s", store.Spec.DeletionPolicy, left)
		}
		if _, err := operator.Keys.Get(ctx, Entity("s3")); err == nil {
			t.Errorf("with %s, the key is left", store.Spec.DeletionPolicy)
		}
	}
}

// countWrites counts the operator's requests that are no GET.
type countWrites struct{ atomic.Int32 }

func (c *countWrites) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method != http.MethodGet {
		c.Add(1)
	}
	return http.DefaultTransport.RoundTrip(r)
}

// application sends a request with a bucket's keys, and returns the status and the answer.
func application(t *testing.T, keys driver.BucketState, method, url, body string) string {
	t.Helper()
	r, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	must(t, err)
	digest := md5.Sum([]byte(body))
	r.Header.Set("Content-MD5", base64.StdEncoding.EncodeToString(digest[:]))
	r.Header.Set("X-Amz-Content-Sha256", "UNSIGNED-PAYLOAD")
	credentials := aws.Credentials{AccessKeyID: keys.AccessKey, SecretAccessKey: keys.SecretKey}
	must(t, signer.NewSigner().SignHTTP(t.Context(), credentials, r, "UNSIGNED-PAYLOAD", "s3", keys.Region, time.Now(),
		func(o *signer.SignerOptions) { o.DisableURIPathEscaping = true }))
	response, err := http.DefaultClient.Do(r)
	must(t, err)
	answer, err := io.ReadAll(response.Body)
	must(t, err, response.Body.Close())
	return fmt.Sprintf("status %d: %s", response.StatusCode, answer)
}

func holds(t *testing.T, what string, got any, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(fmt.Sprint(got), part) {
			t.Errorf("%s: got %v, want %s", what, got, part)
		}
	}
}

func TestBuckets(t *testing.T) {
	real, ctx, writes := sharedCeph(t), t.Context(), &countWrites{}
	view := clustertest.Open(t, real).View
	url := real.StartGateway(t, "--rgw-admin-entry="+gateway.AdminEntry)
	opened, err := (&Stores{}).Buckets(view, nil, newStore(), driver.Endpoint{URL: url, Client: &http.Client{Transport: writes}})
	must(t, err)
	b := opened.(*Buckets)
	// cutShort leaves a user as a write does that ends before the key's index. The gateway hears nothing of it.
	cutShort := func(t *testing.T, index, id string, command ...string) {
		real.Run(t, append([]string{"radosgw-admin", "--rgw-cache-enabled=false"}, command...)...)
		real.Run(t, "rados", "-p", "default.rgw.meta", "-N", index, "rm", id)
	}
	cutShort(t, "users.keys", b.admin.Access, "user", "create", "--uid", b.admin.User, "--display-name", "operator",
		"--access-key", b.admin.Access, "--secret", b.admin.Secret, "--caps", "buckets=*;users=*;metadata=*")
	holds(t, "the operator, before the next gateway starts", b.Check(ctx), "403 InvalidAccessKeyId")
	keyFile := filepath.Join(t.TempDir(), "key")
	real.OnPath(t, "radosgw-admin")
	must(t, os.WriteFile(keyFile, []byte(b.admin.Secret), 0o600), zones.Tool{}.EnsureUser(b.admin.User, keyFile, false))
	eventually(t, "the gateway answers", func() error { return b.Check(ctx) })
	ensure := func(t *testing.T, bucket *v1alpha1.Bucket) driver.BucketState {
		t.Helper()
		state, err := b.Ensure(ctx, bucket)
		must(t, err, state.Unfinished)
		return state
	}

	t.Run("its keys open it and nothing else", func(t *testing.T) {
		// Amazon's SDK would take this name for one of another service, and its user's is too long for the IAM API.
		bucket := bucketNamed("shop", "plain-but-with-a-name-that-goes-on-and-on", "plain--use1-az4--x-s3")
		keys := ensure(t, bucket)
		holds(t, "an object whose name XML cannot hold", application(t, keys, "PUT", url+"/"+bucket.S3Name()+"/%01", "x"), "status 200")
		holds(t, "another bucket", application(t, keys, "PUT", url+"/another", ""), "status 403")
		holds(t, "a longer name", application(t, keys, "PUT", url+"/"+bucket.S3Name()+"x", ""), "status 403")
		holds(t, "its own bucket again", application(t, keys, "PUT", url+"/"+bucket.S3Name(), ""), "status 200")
		holds(t, "lifting the rule", application(t, keys, "POST",
			url+"/?Action=DeleteUserPolicy&PolicyName=keelson-v1-one-bucket&UserName="+userOf(bucket), ""), "status 40")
		if again := ensure(t, bucket); again.SecretKey != keys.SecretKey || again.Objects != 1 || again.Swift == nil {
			t.Errorf("it now has %d objects, or other keys", again.Objects)
		}
		thief := bucketNamed("other", "plain", bucket.S3Name())
		holds(t, "its name in another namespace", clustertest.ErrorOf(b.Ensure(ctx, thief)), "belongs to somebody else")
		must(t, b.Revoke(ctx, thief), b.Erase(ctx, thief))

		bucket.Spec.Rotation++
		holds(t, "the new key", application(t, ensure(t, bucket), "GET", url+"/"+bucket.S3Name(), ""), "status 200")
		holds(t, "the old key", application(t, keys, "GET", url+"/"+bucket.S3Name(), ""), "status 403")
	})

	t.Run("its settings leave the application's rules whole", func(t *testing.T) {
		bucket, lifecycle := bucketNamed("shop", "rules", "rules"), url+"/rules?lifecycle="
		keys := ensure(t, bucket)
		holds(t, "the application's rules", application(t, keys, "PUT", lifecycle, `<LifecycleConfiguration>
			<Rule><ID>archive</ID><Filter><ArchiveZone/></Filter><Status>Enabled</Status><Expiration><Days>1</Days></Expiration></Rule>
			<Rule><ID>dated</ID><Prefix>a/</Prefix><Status>Enabled</Status><Expiration><Date>2099-01-01</Date></Expiration></Rule>
			</LifecycleConfiguration>`), "status 200")
		theirs := application(t, keys, "GET", lifecycle, "")
		holds(t, "as the gateway has them", theirs, "<ArchiveZone", "<Date>2099-01-01</Date>")

		bucket.Spec.Versioning, bucket.Spec.Quota.Objects = new(true), new(int64(5))
		bucket.Spec.Expiry = []v1alpha1.ExpiryRule{{Prefix: "tmp/<&>", Days: 7}, {OldVersionDays: 30, UnfinishedUploadDays: 2}}
		ensure(t, bucket)
		holds(t, "the rules", application(t, keys, "GET", lifecycle, ""), "<ArchiveZone", "keelson-01", "tmp/&lt;&amp;&gt;")
		holds(t, "versioning", application(t, keys, "GET", url+"/rules?versioning=", ""), "Enabled")
		if found, err := b.find(ctx, bucket); err != nil || found.Quota != (gateway.Quota{Enabled: true, Size: -1, Objects: 5}) {
			t.Errorf("it is %+v: %v", found, err)
		}
		before := writes.Load()
		if ensure(t, bucket); writes.Load() != before {
			t.Error("a reconcile with nothing to do writes")
		}

		bucket.Spec.Versioning, bucket.Spec.Expiry = new(false), nil
		ensure(t, bucket)
		holds(t, "the rules afterwards", application(t, keys, "GET", lifecycle, ""), theirs)
		holds(t, "versioning afterwards", application(t, keys, "GET", url+"/rules?versioning=", ""), "Suspended")
	})

	t.Run("it is closed, revoked and erased", func(t *testing.T) {
		bucket, object := bucketNamed("shop", "photos", "pictures"), url+"/pictures/cat"
		keys := ensure(t, bucket)
		application(t, keys, "PUT", object, "meow")
		closed, err := b.Close(ctx, "pictures")
		must(t, err)
		if closed == nil || *closed != (driver.ClosedBucket{Namespace: "shop", Name: "photos", Size: 4}) {
			t.Errorf("it is reported as %+v", closed)
		}
		holds(t, "while closed", application(t, keys, "GET", object, ""), "status 403")
		ensure(t, bucket)
		holds(t, "with the same keys afterwards", application(t, keys, "GET", object, ""), "meow")

		must(t, b.Revoke(ctx, bucket))
		holds(t, "applied again", application(t, ensure(t, bucket), "GET", object, ""), "meow")
		holds(t, "with the revoked keys", application(t, keys, "GET", object, ""), "status 403")

		must(t, b.Revoke(ctx, bucket))
		eventually(t, "it is erased", func() error { return b.Erase(ctx, bucket) })
		names, listErr := b.List(ctx)
		if user, err := b.admin.GetUser(ctx, userOf(bucket)); cmp.Or(listErr, err) != nil || user != nil || len(names) != 2 {
			t.Errorf("the buckets are %v, or its user is left: %v", names, cmp.Or(listErr, err))
		}
	})

	t.Run("keys that a dying gateway left out of its index work, with the same secrets", func(t *testing.T) {
		bucket := bucketNamed("shop", "torn", "torn")
		l := loginOf(bucket, true)
		cutShort(t, "users.keys", l.access, "user", "create", "--uid", l.uid, "--display-name", l.uid, "--access-key", l.access, "--secret", "for S3")
		cutShort(t, "users.swift", l.swift, "subuser", "create", "--uid", l.uid, "--subuser", l.swift, "--access", "full", "--key-type", "swift", "--secret", "for Swift")
		swiftLogin := func() string {
			r, err := http.NewRequestWithContext(ctx, http.MethodGet, url+"/"+gateway.SwiftLoginPath, nil)
			must(t, err)
			r.Header = http.Header{"X-Auth-User": {l.swift}, "X-Auth-Key": {"for Swift"}}
			response, err := http.DefaultClient.Do(r)
			must(t, err)
			must(t, response.Body.Close())
			return response.Status
		}
		holds(t, "Swift before", swiftLogin(), "403")
		keys := ensure(t, bucket)
		holds(t, "the secrets", keys.SecretKey+", "+keys.Swift.Key, "for S3, for Swift")
		holds(t, "S3", application(t, keys, "PUT", url+"/torn/cat", "meow"), "status 200")
		holds(t, "Swift", swiftLogin(), "204")
	})

	t.Run("guests get what they are given, and the application keeps its policy", func(t *testing.T) {
		bucket, at := bucketNamed("shop", "shared", "shared"), url+"/shared"
		owner := ensure(t, bucket)
		application(t, owner, "PUT", at+"/cat", "meow")
		holds(t, "the application's policy", application(t, owner, "PUT", at+"?policy=", `{"Version": "2012-10-17", "Statement":
			{"Sid": "Theirs", "Effect": "Allow", "Principal": "*", "Action": "s3:GetObject", "Resource": "arn:aws:s3:::shared/open/*"}}`), "status 20")
		guests, keys := make([]v1alpha1.BucketAccess, 2), make([]driver.BucketState, 2)
		for i, access := range []v1alpha1.Access{v1alpha1.ReadOnly, v1alpha1.ReadWrite} {
			guests[i].Namespace, guests[i].Name, guests[i].Spec.Access = "reports", fmt.Sprint("guest.", i), access
			if keys[i], err = b.EnsureGuest(ctx, bucket, &guests[i]); !kit.IsWaiting(err) {
				t.Errorf("before the bucket is shared: %v", err)
			}
		}
		reader, writer := keys[0], keys[1]
		must(t, b.Share(ctx, bucket, guests), clustertest.ErrorOf(b.EnsureGuest(ctx, bucket, &guests[0])))
		application(t, owner, "PUT", at, "")
		holds(t, "reading", application(t, reader, "GET", at+"/cat", ""), "meow")
		holds(t, "writing", application(t, writer, "PUT", at+"/dog", "woof"), "status 200")
		for _, refused := range []string{"PUT /x", "DELETE /cat"} {
			method, path, _ := strings.Cut(refused, " ")
			holds(t, "a reader's "+refused, application(t, reader, method, at+path, ""), "status 403")
		}
		for _, refused := range []string{"DELETE ", "DELETE ?policy=", "DELETE ?lifecycle=", "PUT /dog?acl=", "PUT -own"} {
			method, path, _ := strings.Cut(refused, " ")
			holds(t, "a writer's "+refused, application(t, writer, method, at+path, ""), "status 403")
		}
		before := writes.Load()
		if must(t, b.Share(ctx, bucket, guests)); writes.Load() != before {
			t.Error("sharing again writes")
		}

		must(t, b.RevokeGuest(ctx, &guests[1]), b.Share(ctx, bucket, guests[1:]))
		holds(t, "a guest who is no longer admitted", application(t, reader, "GET", at+"/cat", ""), "status 403")
		holds(t, "a revoked key", application(t, writer, "GET", at+"/cat", ""), "status 403")
		for _, public := range []bool{true, false} {
			bucket.Spec.PublicRead = public
			must(t, b.Share(ctx, bucket, nil))
			response, err := http.Get(at + "/dog")
			if must(t, err, response.Body.Close()); (response.StatusCode == http.StatusOK) != public {
				t.Errorf("with publicRead %t, anybody gets %s", public, response.Status)
			}
		}
		holds(t, "what a guest has left", application(t, owner, "GET", at+"/dog", ""), "woof")
		holds(t, "the policy", application(t, owner, "GET", at+"?policy=", ""), "shared/open/*")
	})
}
