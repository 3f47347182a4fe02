//go:build lab

package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/test/scenario"
)

// shortDays makes a day of the expiry rules last ten seconds.
const shortDays = `ceph: {config: {client.rgw: {rgw_lc_debug_interval: "10"}}}`

func addTier(w *scenario.World, store, url string) {
	w.Patch("ObjectStore/"+store, fmt.Sprintf("tiers: [{name: cold, url: %q, secretName: cold}]", url))
}

func addTierKeys(w *scenario.World) {
	applyEverywhere(w, fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: cold, namespace: %s}, stringData: {AWS_ACCESS_KEY_ID: %q, AWS_SECRET_ACCESS_KEY: %q}}`,
		v1alpha1.Namespace, otherKeys["AWS_ACCESS_KEY_ID"], otherKeys["AWS_SECRET_ACCESS_KEY"]+"\n"))
}

func awaitKeys(w *scenario.World, bucket scenario.Bucket, want string) {
	w.Helper()
	w.Await(func() error {
		var listed []string
		for _, object := range objectsIn(w, bucket, "") {
			listed = append(listed, *object.Key+"="+string(object.StorageClass))
		}
		if got := strings.Join(listed, " "); got != want {
			return fmt.Errorf("the bucket lists %s", got)
		}
		return nil
	})
}

const tieredBucket = "store: s3, expiry: [{prefix: old/, days: 1, moveTo: cold}, {prefix: tmp/, days: 1}]"

func openTiered(w *scenario.World, name string) scenario.Bucket {
	w.Put("Bucket/"+name, "store: s3")
	defer w.Put("Bucket/"+name, tieredBucket)
	return w.OpenBucket(name)
}

func TestTiers(t *testing.T) {
	w := scenario.Fresh(t, lab.Size{Nodes: 1, Disks: 1})
	w.Put(cluster, scenario.OnNode1+", "+shortDays)
	w.Put("ObjectStore/s3", smallStore)
	url := strings.TrimSuffix(serveOtherS3(w), "backups") + "cold"
	logs := openTiered(w, "logs")
	objects := map[string]string{"old/small": "text", "old/a b+ü%": "odd", "old/large": strings.Repeat("0123456789abcdef", 5<<19), "stays": "here"}
	for key, text := range objects {
		w.Must(logs.Put(key, text))
	}
	w.Must(logs.Put("tmp/file", "goes"))

	w.Step("plain expiry deletes, and a rule without its tier does nothing", func(w *scenario.World) {
		w.Stalled("Bucket/logs", "not a working tier")
		awaitKeys(w, logs, "old/a b+ü%=STANDARD old/large=STANDARD old/small=STANDARD stays=STANDARD")
	})
	w.Step("objects move, stay listed, and are read back", func(w *scenario.World) {
		addTier(w, "s3", url)
		w.Is("ObjectStore/s3", v1alpha1.ConditionReconciling, true, "There is no Secret cold")
		addTierKeys(w)
		w.Settled("ObjectStore/s3", "Bucket/logs")
		awaitKeys(w, logs, "old/a b+ü%=TIER_COLD old/large=TIER_COLD old/small=TIER_COLD stays=STANDARD")
		for _, key := range []string{"old/large", "old/a b+ü%"} {
			arrives(w, logs, key, objects[key])
		}
	})
	w.Step("a bucket with versions, and another store, are refused", func(w *scenario.World) {
		w.Refused(w.TryPut("Bucket/versions", tieredBucket+", versioning: true"), "moveTo cannot be used with versioning")
		w.Put("Bucket/versions", tieredBucket)
		versions := w.OpenBucket("versions")
		_, err := versions.PutBucketVersioning(w.Ctx(), &s3.PutBucketVersioningInput{
			Bucket: versions.Name, VersioningConfiguration: &types.VersioningConfiguration{Status: types.BucketVersioningStatusEnabled},
		})
		w.Must(err)
		w.Stalled("Bucket/versions", "has had versioning")
		w.Put("ObjectStore/second", smallStore)
		addTier(w, "second", url)
		w.Stalled("ObjectStore/second", "objects of another store")
	})
	w.Step("what has moved stays readable without the tier's entry", func(w *scenario.World) {
		w.Patch("ObjectStore/s3", "tiers: null")
		w.Settled("ObjectStore/s3")
		arrives(w, logs, "old/small", "text")
	})
}

func TestTiersAreRefusedOnCeph18(t *testing.T) {
	w := scenario.Fresh(t, lab.Size{Nodes: 1, Disks: 1})
	w.Put(cluster, strings.Replace(scenario.OnNode1, "ceph:20", "ceph:18", 1)+", "+shortDays)
	w.Put("ObjectStore/s3", smallStore)
	addTierKeys(w)
	addTier(w, "s3", "http://127.0.0.1:1/cold")
	logs := openTiered(w, "logs")
	w.Stalled("ObjectStore/s3", "Tiers need Ceph 20")
	w.Stalled("Bucket/logs", "not a working tier")
	w.Must(logs.Put("old/file", "stays"))
	w.Must(logs.Put("tmp/file", "goes"))
	awaitKeys(w, logs, "old/file=STANDARD")
}
