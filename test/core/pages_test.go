//go:build lab

package core_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"keelson.dev/keelson/internal/lab/image"
	"keelson.dev/keelson/test/scenario"
)

var (
	yamlBlock = regexp.MustCompile("(?s)```yaml\n(.*?)```")
	imageLine = regexp.MustCompile(`image: \S+`)
)

// applyPage applies the manifests of one of the pages for applications' owners. The lab can pull no image, so a pod gets
// the lab's tools if it has a command, and otherwise only sleeps.
func applyPage(w *scenario.World, page string, replacements ...string) {
	w.Helper()
	text, err := os.ReadFile(scenario.Path("docs", "apps", page+".md"))
	w.Must(err)
	blocks := yamlBlock.FindAllStringSubmatch(string(text), -1)
	scenario.Equal(w, page+" has manifests", len(blocks) > 0, true)
	for _, block := range blocks {
		standIn := image.Busybox
		if strings.Contains(block[1], "command:") {
			standIn = image.Tools
		}
		manifest, in := strings.NewReplacer(replacements...).Replace(imageLine.ReplaceAllString(block[1], "image: "+standIn)), *w
		if strings.Contains(manifest, "namespace: ") {
			// kubectl refuses an object that names another namespace than its flag does.
			in.Namespace = ""
		}
		in.Apply("%s", manifest)
	}
}

func TestPagesForApplications(t *testing.T) {
	w := scenario.Quickstart(t)
	w.Spoil()
	w.Namespace = "shop"
	w.Kubectl("create", "namespace", w.Namespace)
	w.ApplyFile("filesystem.yaml")
	w.ApplyFile("objectstore.yaml")
	w.Ready("Filesystem/shared")
	for _, page := range []string{"database", "shared-folder", "virtual-machine"} {
		applyPage(w, page)
	}
	w.Bound("uploads")
	applyPage(w, "other-namespace", "CSI", w.Field("pv/"+w.Bound("uploads"), ".spec.csi"))
	applyPage(w, "bucket")
	reports := *w
	reports.Namespace = "reports"

	w.Running("postgres-0")
	w.In("postgres-0", "mkdir /data/postgres; echo before >/data/postgres/row; sync")
	applyPage(w, "rollback")
	w.Bound("before-upgrade")
	w.In("postgres-0", "echo after >/data/postgres/row")
	rollback := strings.Fields("volume rollback shop/data-postgres-0 --to before-upgrade --yes")
	w.Refused(scenario.Failure(w.TryKeelson(rollback...)), "postgres-0", "kubectl -n shop scale statefulset postgres --replicas 0")
	w.Kubectl("scale", "statefulset", "postgres", "--replicas", "0")
	w.Kubectl("delete", "pod", "postgres-0", "--grace-period", "1", "--ignore-not-found")
	w.Must(scenario.Holds(w.Keelson(rollback...), "Rolled back", "keelson volume restore pvc-"))
	w.Kubectl("scale", "statefulset", "postgres", "--replicas", "1")

	w.FieldIs("deployment/web", ".status.readyReplicas", "2")
	w.In("deployment/web", "echo picture >/data/cat")
	w.Launch("guest", "node1", "vm-disk", scenario.Device)
	reports.Pod("reader", "node2", "uploads")
	scenario.Equal(w, "the other namespace reads", reports.In("reader", "cat /data/cat"), "picture")
	reports.Refused(scenario.Failure(reports.TryIn("reader", ": >/data/dog")), "Read-only")
	w.FieldIs("job/restic-init", ".status.succeeded", "1")
	reports.FieldIs("job/list-photos", ".status.succeeded", "1")
	w.Running("guest", "postgres-0")
	scenario.Equal(w, "the row", w.In("postgres-0", "cat /data/postgres/row"), "before")
	w.Await(func() error { return scenario.Holds(w.Keelson("volume", "trash"), "shop/data-postgres-0") })
	w.Step("a claim and a Bucket refill themselves from their backup", func(w *scenario.World) { tryThePageOnBackups(w, w.OpenBucket("photos").Env) })
}
