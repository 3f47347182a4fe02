//go:build lab

package core_test

import (
	"strings"

	"keelson.dev/keelson/test/scenario"
)

// tryThePageOnBackups takes the Secret of the Bucket that serves as the target.
func tryThePageOnBackups(w *scenario.World, vault map[string]string) {
	w.Namespace = "refilled"
	w.Kubectl("create", "namespace", w.Namespace)
	apply := func() {
		applyPage(w, "../backups", "ACCESS-KEY", vault["AWS_ACCESS_KEY_ID"], "SECRET-KEY", vault["AWS_SECRET_ACCESS_KEY"], "verifyEvery: 168h", "",
			"https://s3.example.com/bucket", "http://s3.keelson-system.svc/"+vault["BUCKET_NAME"], "namespace: shop", "namespace: refilled")
	}
	apply()
	w.Pod("app", "node1", "data")
	w.Must(w.OpenBucket("photos").Put("a cät", "meow"))
	w.Write("app", "file", 8)
	first := w.BackUp("nightly", "first")
	sum := w.Write("app", "other", 1)
	if second := w.BackUp("nightly", "second"); second.BytesUploaded*2 > first.BytesUploaded {
		w.Errorf("the Backups uploaded %d and %d bytes", first.BytesUploaded, second.BytesUploaded)
	}
	w.Patch("bucket/photos", "deletionPolicy: Delete")
	w.Delete("pod/app", "pvc/data", "bucket/photos")
	apply()
	w.Pod("app", "node2", "data")
	w.Reads("app", "other", sum)
	w.Must(w.OpenBucket("photos").Has("a cät", "meow"))
	scenario.Equal(w, "the status names the policy", strings.Contains(w.Keelson("status"), "refilled/nightly"), true)
	w.NoMoverLeft()
}
