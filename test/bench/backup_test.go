//go:build lab

package bench_test

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/test/scenario"
)

// moverMemory adds up the resident memory of a mover's processes, in KiB. The node's first process sees them all.
const moverMemory = `for p in $(pgrep -f '^keelsond backup$'); do ps -o rss= -p $p --ppid $p; done | awk '{sum += $1} END {print sum + 0}'`

// peakMemory samples the movers on node1 while work runs, and returns the most that they had, in MiB.
func peakMemory(w *scenario.World, work func()) (peak float64) {
	var sampling sync.WaitGroup
	done := make(chan struct{})
	sampling.Go(func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(time.Second):
				out, _ := w.Lab.Output(w.Ctx(), "node1", "sh", "-c", moverMemory)
				now, _ := strconv.ParseFloat(strings.TrimSpace(out), 64)
				peak = max(peak, now/1024)
			}
		}
	})
	defer sampling.Wait()
	defer close(done)
	work()
	return peak
}

// TestBackupFigures measures backups into a store of the same lab, beside plain restic on the mounted volume.
func TestBackupFigures(t *testing.T) {
	figures := newTable(t)
	w := scenario.Fresh(t, lab.Size{Nodes: 1, Disks: 3})
	const single = "cluster: main, replicas: 1, allowNoRedundancy: true"
	w.Put("StorageCluster/main", strings.Replace(scenario.OnNode1, "-a$", "", 1))
	w.Put("Pool/fast", single)
	w.Put("ObjectStore/s3", single+", instances: 1, securePort: 443")
	w.Put("Bucket/vault", "store: s3, bucketName: vault")
	keys := w.OpenBucket("vault").Env
	url := keys["AWS_ENDPOINT_URL"] + "/vault"
	w.AddTarget("offsite", url+"/keelson", scenario.BackupPassword, keys)
	w.Settled("BackupTarget/offsite")

	backUp := func(claim, name, row string) {
		var status v1alpha1.BackupStatus
		memory := peakMemory(w, func() { figures.time(row+", s", func() { status = w.BackUp(claim, name) }) })
		figures.add(figures.keelson, row+", MiB read", float64(status.BytesRead)/(1<<20))
		figures.add(figures.keelson, row+", MiB uploaded", float64(status.BytesUploaded)/(1<<20))
		figures.add(figures.keelson, row+", MiB of the mover's memory", memory)
	}
	protect := func(claim, size string) {
		w.Claim(claim, "fast", size)
		w.Bound(claim)
		w.Kubectl("label", "pvc/"+claim, "policy="+claim)
		w.Put("BackupPolicy/"+claim, "target: offsite, selector: {matchLabels: {policy: "+claim+"}}")
	}
	fill := func(claim string, mebibytes, at int) {
		w.In(claim, fmt.Sprintf("dd if=/dev/urandom of=/data/file bs=1M count=%d seek=%d conv=notrunc,fsync iflag=fullblock", mebibytes, at))
	}
	plain := func(line string) {
		w.In("large", fmt.Sprintf("printf %%s '%s' >/tmp/ca; AWS_ACCESS_KEY_ID=%q AWS_SECRET_ACCESS_KEY=%q RESTIC_PASSWORD=plain restic --cacert /tmp/ca -q -r s3:%s/plain %s",
			keys["ca.crt"], keys["AWS_ACCESS_KEY_ID"], keys["AWS_SECRET_ACCESS_KEY"], url, line))
	}

	protect("empty", "1Ti")
	backUp("empty", "empty", "An empty 1 TiB volume")
	protect("small", "410Mi")
	w.Pod("small", "node1", "small")
	fill("small", 350, 0)
	backUp("small", "small", "A full 410 MiB volume")
	protect("large", "4Gi")
	w.Pod("large", "node1", "large", scenario.Tools)
	fill("large", 3500, 0)
	plain("init")
	for i, row := range []string{"A full 4 GiB volume", "The same after 41 MiB have changed"} {
		fill("large", 41*i, 1000)
		backUp("large", fmt.Sprint("large-", i), row)
		figures.add(figures.floor, row+", s", seconds(func() { plain("backup /data") }))
	}
}
