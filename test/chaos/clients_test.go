//go:build lab

package chaos_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/test/scenario"
)

// writerScript reports each record to the test once the record and its name are flushed. What the test has
// not heard of does not count as acknowledged.
const writerScript = `writer=$(cat /proc/sys/kernel/random/uuid); cd /data
n=$(ls | grep '^[0-9]*$' | sort -n | tail -n 1)
while n=$((n+1)); do
  yes "record $n of $writer" | head -c 4096 >/tmp/record
  dd if=/tmp/record of=$n conv=fsync; sync .
  until wget -q -T 5 -O /dev/null %s/$n/$writer; do sleep 1; done
  sleep 0.5
done`

// clients write to a block volume, a file volume and perhaps a bucket.
type clients struct {
	kinds    []string
	bucket   scenario.Bucket
	stopPuts func()
	// snapshots counts those of each volume, and points holds them by name.
	snapshots int
	points    map[string]*point

	mu   sync.Mutex
	acks map[string][]ack
}

// classes holds the class of each kind of volume.
var classes = map[string]string{"block": "fast", "files": "shared"}

const volumeSize = "512Mi"

func (c *clients) acknowledge(kind string, a ack) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.acks[kind] = append(c.acks[kind], a)
}

func (c *clients) acknowledged(kind string) []ack {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.acks[kind])
}

func startClients(w *scenario.World, blockNode, filesNode string) *clients {
	c := &clients{kinds: []string{"block", "files"}, stopPuts: func() {}, points: map[string]*point{}, acks: map[string][]ack{}}
	routes := http.NewServeMux()
	routes.HandleFunc("/{kind}/{record}/{writer}", func(_ http.ResponseWriter, r *http.Request) {
		// A number that cannot be read is audited as a lost record.
		record, _ := strconv.Atoi(r.PathValue("record"))
		c.acknowledge(r.PathValue("kind"), ack{record, r.PathValue("writer")})
	})
	server, port := serveInLab(w, routes)
	server.Start()
	url := "http://" + net.JoinHostPort(w.Lab.Hub(), port)

	w.Claim("block", classes["block"], volumeSize)
	w.Claim("files", classes["files"], volumeSize, scenario.Mode(corev1.ReadWriteMany))
	w.StatefulSet("block", blockNode, fmt.Sprintf(writerScript, url+"/block"))
	w.StatefulSet("files", filesNode, fmt.Sprintf(writerScript, url+"/files"))
	return c
}

func (c *clients) startPuts(w *scenario.World) {
	c.kinds, c.bucket = append(c.kinds, "s3"), w.OpenBucket("photos")
	ctx, cancel := context.WithCancel(w.Context())
	var putting sync.WaitGroup
	putting.Go(func() {
		for record := 1; ctx.Err() == nil; record++ {
			a, key := ack{record, "test"}, strconv.Itoa(record)
			put, cancel := context.WithTimeout(ctx, 10*time.Second)
			if _, err := c.bucket.PutObject(put, &s3.PutObjectInput{Bucket: c.bucket.Name, Key: &key, Body: strings.NewReader(a.contents())}); err == nil {
				c.acknowledge("s3", a)
			}
			cancel()
			time.Sleep(time.Second)
		}
	})
	c.stopPuts = func() {
		cancel()
		putting.Wait()
	}
}

// goOn waits until each client has had another write acknowledged.
func (c *clients) goOn(w *scenario.World) {
	w.Helper()
	before := map[string]int{}
	for _, kind := range c.kinds {
		before[kind] = len(c.acknowledged(kind))
	}
	w.Await(func() error {
		for _, kind := range c.kinds {
			if len(c.acknowledged(kind)) == before[kind] {
				return errors.New("the " + kind + " client is stuck")
			}
		}
		return nil
	})
}

func (c *clients) stop(w *scenario.World) {
	c.stopPuts()
	w.Delete("statefulsets,pods", "--all")
}

// digestsIn waits for a pod, and returns the digest of each record in its volume.
func digestsIn(w *scenario.World, pod string) map[int]string {
	w.Running(pod)
	digests := map[int]string{}
	for line := range strings.Lines(w.In(pod, "cd /data; ls | grep '^[0-9]*$' | xargs sha256sum")) {
		var sum string
		var record int
		_, err := fmt.Sscan(line, &sum, &record)
		w.Must(err)
		digests[record] = sum
	}
	return digests
}

// audit reads everything back through new mounts.
func (c *clients) audit(w *scenario.World) map[string]error {
	stored := map[string]map[int]string{"s3": {}}
	for kind := range classes {
		w.Launch(kind, "node1", kind)
	}
	for kind := range classes {
		stored[kind] = digestsIn(w, kind)
	}
	w.Delete("pods", "--all")
	w.Await(func() error { return scenario.Holds("["+w.Kubectl("get", "volumeattachments", "-o", "name")+"]", "[]") })
	for _, a := range c.acknowledged("s3") {
		if text, err := c.bucket.Get(strconv.Itoa(a.record)); err == nil {
			stored["s3"][a.record] = digest(text)
		}
	}
	verdicts := map[string]error{}
	for _, kind := range c.kinds {
		verdicts[kind] = audit(c.acknowledged(kind), stored[kind])
	}
	return verdicts
}
