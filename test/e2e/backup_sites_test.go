//go:build lab

package e2e_test

import (
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/internal/lab/image"
	"keelson.dev/keelson/test/scenario"
)

var seaweedFS = flag.String("seaweedfs", "", "the program weed, to serve the target that is not Ceph in place of a small server in memory")

var otherKeys = map[string]string{"AWS_ACCESS_KEY_ID": "other", "AWS_SECRET_ACCESS_KEY": "other-secret"}

// serveOtherS3 runs an S3 server that is not Ceph on node1, and returns the URL of a bucket in it.
func serveOtherS3(w *scenario.World) string {
	program, command := *seaweedFS, "[/s3/server, server, -s3, -dir=/tmp, -ip.bind=0.0.0.0, -volume.max=20, -master.volumeSizeLimitMB=200, -master.telemetry=false]"
	if program == "" {
		program, command = filepath.Join(w.TempDir(), "server"), "[/s3/server]"
		build := exec.Command(scenario.Path("hack", "go.sh"), "build", "-o", program, "./testdata/s3server")
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
		w.Must(scenario.Failure(scenario.Output(build)))
	}
	w.Log("the other S3 server is", program)
	file, err := os.Open(program)
	w.Must(err)
	w.Must(w.Lab.Exec(w.Ctx(), "node1", lab.Streams{In: file}, "sh", "-ec", "mkdir /s3; cat >/s3/server; chmod +x /s3/server"))
	w.Must(file.Close())
	w.Await(func() error {
		return w.TryApply(`apiVersion: v1
kind: Pod
metadata: {name: s3}
spec:
  nodeName: node1
  containers:
    - {name: s3, image: %q, command: %s, ports: [{containerPort: 8333}], volumeMounts: [{name: s3, mountPath: /s3}],
       env: [{name: AWS_ACCESS_KEY_ID, value: other}, {name: AWS_SECRET_ACCESS_KEY, value: other-secret}]}
  volumes: [{name: s3, hostPath: {path: /s3}}]`, image.Tools, command)
	})
	w.Running("s3")
	address := net.JoinHostPort(w.Field("pod/s3", ".status.podIP"), "8333")
	s3, err := minio.New(address, &minio.Options{Creds: credentials.NewStaticV4("other", "other-secret", ""), Transport: w.ServiceClient(nil).Transport.(*http.Transport)})
	w.Must(err)
	w.Await(func() error { return s3.MakeBucket(w.Ctx(), "backups", minio.MakeBucketOptions{}) })
	return "http://" + address + "/backups"
}

const postgres = `PATH=$PATH:/usr/lib/postgresql/17/bin
install -d -o postgres /data /log /run/postgresql
as() { setpriv --reuid postgres --regid postgres --clear-groups "$@"; }
[ -d /data/pg ] || as initdb --data-checksums -D /data/pg --waldir /log/wal --wal-segsize 1
as postgres -D /data/pg -c shared_buffers=16MB -c checkpoint_timeout=30s -c max_wal_size=8MB -c min_wal_size=2MB`

// applyShop applies the same manifests before and after the disaster.
func applyShop(w *scenario.World, ceph, other string, cephKeys map[string]string) {
	w.CephOnNode1()
	w.Put("ObjectStore/s3", smallStore)
	w.AddTarget("site-b", ceph, scenario.BackupPassword, cephKeys)
	w.AddTarget("other", other, scenario.BackupPassword, otherKeys)
	w.Put("BackupPolicy/nightly", "target: site-b, keep: {last: 1}")
	w.Put("BackupPolicy/weekly", "target: other, keep: {last: 1}")
	for _, claim := range []string{"data", "log"} {
		w.Claim(claim, "fast", "512Mi", scenario.FromBackup("BackupPolicy", "nightly"))
	}
	w.Claim("uploads", "shared", "64Mi", scenario.Mode(corev1.ReadWriteMany), scenario.FromBackup("BackupPolicy", "nightly"))
	w.Put("Bucket/photos", "store: s3, dataSourceRef: {kind: BackupPolicy, name: nightly}")
	startShop(w)
}

func startShop(w *scenario.World) {
	w.Launch("postgres", "node1", "data", withClaims("log"), func(p *corev1.PodSpec) {
		p.Containers[0].Image, p.Containers[0].Command = image.Postgres, []string{"sh", "-ec", postgres}
	})
	w.Pod("uploads", "node1", "uploads")
	w.Running("postgres")
	w.Await(func() error { return scenario.Failure(asPostgres(w, "psql -c 'select 1'")) })
}

func asPostgres(w *scenario.World, line string) (string, error) {
	return w.TryIn("postgres", "PATH=$PATH:/usr/lib/postgresql/17/bin; setpriv --reuid postgres --regid postgres --clear-groups "+line)
}

// checkedTransactions returns the number of pgbench's transactions, each of which has changed all four of its tables by the same
// amount.
func checkedTransactions(w *scenario.World) int {
	answer, err := asPostgres(w, `psql -At -c "select count(*) from pgbench_history having coalesce(sum(delta), 0) = all(array[
		(select sum(abalance) from pgbench_accounts), (select sum(tbalance) from pgbench_tellers), (select sum(bbalance) from pgbench_branches)])"`)
	w.Must(err)
	count, err := strconv.Atoi(answer)
	w.Must(err)
	return count
}

func TestBackupsOutliveTheirSite(t *testing.T) {
	a := scenario.Fresh(t, lab.Size{Nodes: 1, Disks: 1, TwoSites: true})
	b := a.SiteB()
	b.Keelson("install")
	b.Put(cluster, scenario.OnNode1)
	b.Put("ObjectStore/s3", smallStore+", service: {type: NodePort, nodePort: 30080}")
	b.Put("Bucket/vault", "store: s3, bucketName: vault")
	other, vault := serveOtherS3(b), b.OpenBucket("vault")
	ceph := fmt.Sprintf("http://%s:30080/vault/site-a", b.Field("node/node1", `.status.addresses[?(@.type=="InternalIP")].address`))

	applyShop(a, ceph, other, vault.Env)
	sum := a.Write("uploads", "file", 4)
	putOddObjects(a, a.OpenBucket("photos"))
	a.Must(scenario.Failure(asPostgres(a, "pgbench -i -s 1")))
	a.Must(scenario.Failure(asPostgres(a, "pgbench -c 2 -R 40 -T 3600 >/tmp/load 2>&1 &")))
	a.Await(func() error {
		return scenario.Failure(asPostgres(a, `psql -c "select 1/(count(*)/100) from pgbench_history"`))
	})
	before := checkedTransactions(a)
	a.BackUp("nightly", "on-ceph")
	a.BackUp("weekly", "on-other")
	after := checkedTransactions(a)
	checkShop := func(w *scenario.World) {
		count := checkedTransactions(w)
		w.Logf("the database has %d transactions; it had %d before the Backups, and %d after them", count, before, after)
		scenario.Equal(w, "it is from the time of the Backups", before <= count && count < after, true)
		w.Must(scenario.Failure(asPostgres(w, "pg_amcheck --install-missing --heapallindexed --parent-check")))
		w.Reads("uploads", "file", sum)
		hasOddObjects(w, w.OpenBucket("photos"))
	}

	a.RenewSite()
	a.Step("the same manifests get their data back from the other site's Ceph", func(w *scenario.World) {
		applyShop(w, ceph, other, vault.Env)
		w.Is("Backup/on-ceph", v1alpha1.ConditionReady, true, "by another Kubernetes cluster")
		checkShop(w)
	})
	a.Step("one command restores the namespace from the S3 that is not Ceph", func(w *scenario.World) {
		copied := inNamespace(w, "copy")
		w.Keelson("backup", "restore", "on-other", "-n", "default", "--into", "copy", "--yes")
		startShop(copied)
		checkShop(copied)
	})
	a.Step("the new cluster thins only its own Backups", func(w *scenario.World) {
		w.Put("BackupPolicy/nightly", "target: site-b, keep: {last: 1}, selector: {matchLabels: {small: 'yes'}}")
		w.Kubectl("label", "pvc/uploads", "small=yes")
		w.BackUp("nightly", "new")
		w.BackUp("nightly", "newer")
		w.FieldIs("backups", ".items[*].metadata.name", "newer on-ceph on-other")
		w.Refused(scenario.Failure(w.TryKeelson("backup", "erase", "on-ceph", "-n", "default", "--yes")), "only that one can erase it")
		w.Must(scenario.Holds(w.Keelson("backup", "verify", "on-ceph", "-n", "default"), "is whole"))
		scenario.Equal(w, "the Backups", strings.Count(w.Keelson("backup", "list"), " yes "), 3)
	})
}
