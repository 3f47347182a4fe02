//go:build apiserver

package task

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
	"github.com/minio/minio-go/v7"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/backup/remote"
	"keelson.dev/keelson/internal/lab/supply"
	"keelson.dev/keelson/internal/mover/device"
	"keelson.dev/keelson/internal/mover/order"
)

// bench is a mover's pod with the restic of Keelson's image, and an S3 server that is not Ceph.
type bench struct {
	*testing.T
	Pod
	server *httptest.Server
	// full makes the server refuse uploads.
	full atomic.Bool
	// data and changes are what the driver says of the source.
	data, changes []int64
	// failing makes the source unreadable.
	failing bool
	ca      string
}

type listingDriver struct {
	driver.NodeDriver
	*bench
}

func (listingDriver) Name() string { return "test" }

func (d listingDriver) WithSnapshot(_ context.Context, _ driver.Mount, use func(driver.OpenSnapshot) error) error {
	file, err := os.Open(d.path("source"))
	must(d.T, err)
	var snapshot driver.OpenSnapshot = listed{io.NewSectionReader(file, 0, statOf(d.T, file.Name()).Size), d.data, d.changes}
	if d.failing {
		snapshot = unreadable{snapshot}
	}
	return errors.Join(use(snapshot), file.Close())
}

type listed struct {
	*io.SectionReader
	data, changes []int64
}

func (l listed) ListData(_ context.Context, found func(offset, length int64)) error {
	for _, offset := range l.data {
		found(offset, 200)
	}
	return nil
}

func (l listed) ListChanges(ctx context.Context, base string, found func(offset, length int64)) error {
	if base == "deleted" {
		return driver.ErrNotFound
	}
	return listed{data: l.changes}.ListData(ctx, found)
}

func newBench(t *testing.T) *bench {
	root, err := supply.ImageRoot(t.Context(), "keelson-base:dev")
	must(t, err)
	loaders, _ := filepath.Glob(root + "/usr/lib/*/ld-linux*")
	programs := t.TempDir()
	wrapper := fmt.Sprintf("#!/bin/sh\nexec %s --library-path %s %s/usr/bin/restic \"$@\"\n", loaders[0], filepath.Dir(loaders[0]), root)
	must(t, os.WriteFile(filepath.Join(programs, "restic"), []byte(wrapper), 0o700))
	t.Setenv("PATH", programs+":"+os.Getenv("PATH"))

	b, store := &bench{T: t}, s3mem.New()
	must(t, store.CreateBucket("target"), store.CreateBucket("photos"), store.CreateBucket("restored"))
	s3 := gofakes3.New(store).Server()
	b.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPut && b.full.Load() {
			_, _ = io.Copy(io.Discard, r.Body)
			http.Error(w, "<Error><Code>QuotaExceeded</Code></Error>", http.StatusForbidden)
			return
		}
		s3.ServeHTTP(w, r)
	}))
	t.Cleanup(b.server.Close)
	b.Pod = Pod{Root: t.TempDir(), Out: io.Discard, Drivers: []driver.NodeDriver{listingDriver{bench: b}}}
	return b
}

func (b *bench) location(path string) *remote.Location {
	return &remote.Location{URL: b.server.URL + "/" + path, AccessKey: "key", SecretKey: "secret", Region: "us-east-1", CA: b.ca}
}

func (b *bench) open(path string) *remote.Folder {
	folder, err := b.location(path).Open()
	must(b.T, err)
	return folder
}

func (b *bench) try(password string, o order.Order) order.Result {
	o.Repository = order.Repository{Target: *b.location("target/prefix"), Path: "origin/shop", Password: password}
	return b.Do(b.Context(), o)
}

func (b *bench) do(o order.Order) order.Result {
	b.Helper()
	result := b.try("password", o)
	if result.Reason != "" {
		b.Fatalf("%s: %s", result.Reason, result.Message)
	}
	return result
}

func (b *bench) stored(kind string) (entries []remote.Entry) {
	for entry, err := range b.open("target/prefix/origin/shop").List(b.Context(), kind) {
		must(b.T, err)
		entries = append(entries, entry)
	}
	return entries
}

// scribble writes 200 random bytes at each offset of the source.
func (b *bench) scribble(size int64, offsets ...int64) {
	file, err := os.OpenFile(b.path("source"), os.O_RDWR|os.O_CREATE, 0o600)
	must(b.T, err, file.Truncate(size))
	for _, offset := range offsets {
		_, err := io.CopyN(io.NewOffsetWriter(file, offset), rand.Reader, 200)
		must(b.T, err)
	}
	must(b.T, file.Close())
	b.data, b.changes = append(b.data, offsets...), offsets
}

func (b *bench) saveImage(parent, base string) order.Result {
	b.Helper()
	return b.do(order.Order{Save: &order.Save{Form: v1alpha1.FormImage, Tags: []string{"id=" + rand.Text()}, Parent: parent, Image: &order.Image{Driver: "test", Base: base}}})
}

// verifyImage restores into a target that is larger than the source, and compares with the source.
func (b *bench) verifyImage(id string) order.Result {
	must(b.T, os.WriteFile(b.path("target"), nil, 0o600), os.Truncate(b.path("target"), statOf(b.T, b.path("source")).Size+1<<20))
	return b.try("password", order.Order{Restore: &order.Restore{Form: v1alpha1.FormImage, ResticID: id, Verify: true, Original: &order.Image{Driver: "test"}}})
}

func TestAnImageCostsOnlyItsChanges(t *testing.T) {
	b := newBench(t)
	const chunk, size = device.ChunkSize, 5000*device.ChunkSize + 1<<20
	b.scribble(size, 0, chunk-100, 999*chunk, 1000*chunk)
	first := b.saveImage("", "")
	b.scribble(size+2*chunk, 1000*chunk+500, 3000*chunk)
	second := b.saveImage(first.ResticID, "base")
	// The last segment is read too, because it gives the size. The one that was last before has grown.
	if first.BytesRead != 4*chunk+1<<20 || second.BytesRead != 3*chunk+1<<20 {
		t.Errorf("the backups read %d and %d bytes", first.BytesRead, second.BytesRead)
	}
	if result := b.verifyImage(second.ResticID); result.Reason+result.Found != "" {
		t.Fatalf("%+v", result)
	}
	if used := statOf(t, b.path("target")).Blocks * 512; used > 1<<20 {
		t.Errorf("the restored volume takes %d bytes", used)
	}

	t.Log("a change that the driver has not reported is found by a verification, and healed without a base")
	b.scribble(size+2*chunk, 7*chunk)
	b.changes = nil
	wrong := b.saveImage(second.ResticID, "base")
	if found := b.verifyImage(wrong.ResticID).Found; !strings.Contains(found, fmt.Sprint("at byte ", 7*chunk)) {
		t.Errorf("the verification has found %q", found)
	}
	if result := b.verifyImage(b.saveImage(wrong.ResticID, "deleted").ResticID); result.Reason+result.Found != "" {
		t.Errorf("%+v", result)
	}
}

func TestDamageIsFoundAndHealed(t *testing.T) {
	for kind, damage := range map[string]func(*remote.Folder, string) error{
		"data": func(folder *remote.Folder, name string) error {
			data, err := folder.Read(t.Context(), name)
			must(t, err)
			data[10]++
			return folder.Write(t.Context(), name, data)
		},
		"snapshots": func(folder *remote.Folder, name string) error { return folder.Write(t.Context(), name, []byte("rot")) },
		"data/":     func(folder *remote.Folder, name string) error { return folder.Remove(t.Context(), name) },
	} {
		t.Run(kind, func(t *testing.T) {
			b := newBench(t)
			b.scribble(4*device.ChunkSize, 0, 300, 600, 900, 1200, 1500, 1800, 2100, 2400, 2700)
			first := b.saveImage("", "").ResticID
			victim := slices.MaxFunc(b.stored(kind), func(a, b remote.Entry) int { return int(a.Size - b.Size) }).Name
			must(t, damage(b.open("target/prefix/origin/shop"), victim))
			if result := b.verifyImage(first); result.Reason == "" {
				t.Errorf("a damaged backup was restored: %+v", result)
			}
			check := b.do(order.Order{Check: &order.Check{ResticIDs: []string{first}}})
			if !strings.Contains(check.Found, filepath.Base(victim)[:8]) || !slices.Equal(check.Damaged, []string{first[:12]}) {
				t.Fatalf("for the damaged %s, the check gives %+v", victim, check)
			}
			next := b.saveImage("", "").ResticID
			if result := b.verifyImage(next); result.Reason+result.Found != "" {
				t.Errorf("%+v", result)
			}
			if check = b.do(order.Order{Check: &order.Check{ResticIDs: []string{next}}}); check.Found != "" || len(b.stored("locks")) > 0 {
				t.Errorf("the next check gives %+v", check)
			}
		})
	}
}

func TestABucketKeepsOddKeysAndMetadata(t *testing.T) {
	b := newBench(t)
	photos, restored := b.open("photos"), b.open("restored")
	put := func(bucket *remote.Folder, key, text string) {
		_, err := bucket.Client.Client.PutObject(t.Context(), bucket.Bucket, key, strings.NewReader(text), int64(len(text)), minio.PutObjectOptions{
			ContentType: "image/png", UserMetadata: map[string]string{"Camera": "old"}, DisableContentSha256: true,
		})
		must(t, err)
	}
	keys := []string{"a", "a/b", "a/b/c", "%%", "ünï code", strings.Repeat("x", 300), strings.Repeat("d/", 40) + "deep", "kept", "large"}
	want := map[string]string{}
	for _, key := range keys {
		want[key] = key
	}
	want["large"] = strings.Repeat(rand.Text(), 100_000)
	for key, text := range want {
		put(photos, key, text)
	}
	save := &order.Save{Form: v1alpha1.FormObjects, Live: true, Bucket: b.location("photos")}
	save.Parent = b.do(order.Order{Save: save}).ResticID
	want["a"], want["kept"] = "A", "newer"
	put(photos, "a", "A")
	put(restored, "kept", "newer")
	second := b.do(order.Order{Save: save})
	if second.BytesRead != 1 {
		t.Errorf("the second backup has read %d bytes", second.BytesRead)
	}
	if found := b.do(order.Order{Restore: &order.Restore{Form: v1alpha1.FormObjects, ResticID: second.ResticID, Verify: true}}).Found; found != "" {
		t.Error(found)
	}
	b.do(order.Order{Restore: &order.Restore{Form: v1alpha1.FormObjects, ResticID: second.ResticID, Bucket: b.location("restored")}})
	got := map[string]string{}
	for object := range restored.Client.ListObjectsIter(t.Context(), "restored", minio.ListObjectsOptions{Recursive: true}) {
		body, info, _, err := restored.Client.GetObject(t.Context(), "restored", object.Key, minio.GetObjectOptions{})
		must(t, err)
		text, err := io.ReadAll(body)
		must(t, err, body.Close())
		if got[object.Key] = string(text); info.ContentType != "image/png" || info.UserMetadata["Camera"] != "old" {
			t.Errorf("%q has the metadata %v", object.Key, info.Metadata)
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%.2000s", diff)
	}
}

func TestFaultsOfTheTargetAreNamed(t *testing.T) {
	b := newBench(t)
	must(t, os.Mkdir(b.path("source"), 0o700), os.WriteFile(b.path("source/file"), []byte("text"), 0o600))
	save := order.Order{Save: &order.Save{Form: v1alpha1.FormFiles, Tags: []string{"id=1"}}}
	if result := b.do(save); result.BytesRead != 4 || result.BytesUploaded == 0 {
		t.Errorf("%+v", result)
	}
	if result := b.try("wrong", save); result.Reason != string(remote.ErrWrongPassword) {
		t.Errorf("with a wrong password: %+v", result)
	}
	b.full.Store(true)
	if result := b.try("password", save); result.Reason != string(remote.ErrFull) {
		t.Errorf("with a full target: %+v", result)
	}
	b.full.Store(false)
	b.do(order.Order{Forget: &order.Forget{IDs: []string{"never stored", "1"}, Prune: true}})
	if left := slices.Concat(b.stored("snapshots"), b.stored("data"), b.stored("locks")); len(left) > 0 {
		t.Errorf("the target still has %v", left)
	}
	b.server.Close()
	if result := b.try("password", save); result.Reason != string(remote.ErrUnreachable) {
		t.Errorf("with no target: %+v", result)
	}
}

// unreadable is a snapshot whose storage fails beyond its first segment.
type unreadable struct{ driver.OpenSnapshot }

func (u unreadable) ReadAt(into []byte, offset int64) (int, error) {
	if offset >= device.ChunkSize {
		return 0, errors.New("the storage has failed")
	}
	return u.OpenSnapshot.ReadAt(into, offset)
}

func TestAFailedSaveLeavesNoSnapshot(t *testing.T) {
	b := newBench(t)
	b.scribble(2*device.ChunkSize, 0, device.ChunkSize)
	whole := b.saveImage("", "").ResticID
	b.failing = true
	result := b.try("password", order.Order{Save: &order.Save{Form: v1alpha1.FormImage, Image: &order.Image{Driver: "test"}}})
	if result.ResticID == "" || !strings.Contains(result.Message, "the storage has failed") {
		t.Fatalf("restic should have made a snapshot of the first segment, and the save have failed: %+v", result)
	}
	if left := b.stored("snapshots"); len(left) != 1 || filepath.Base(left[0].Name) != whole {
		t.Errorf("the target has the snapshots %v, and should have only %s", left, whole)
	}
}

func TestAMoverTrustsTheTargetsAuthority(t *testing.T) {
	b := newBench(t)
	b.server = httptest.NewTLSServer(b.server.Config.Handler)
	defer b.server.Close()
	must(t, os.Mkdir(b.path("source"), 0o700), os.WriteFile(b.path("source/file"), []byte("text"), 0o600))
	save := order.Order{Save: &order.Save{Form: v1alpha1.FormFiles}}
	if result := b.try("password", save); !strings.Contains(result.Message, "unknown authority") {
		t.Errorf("without ca.crt: %+v", result)
	}
	b.ca = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: b.server.Certificate().Raw}))
	if b.do(save); len(b.stored("snapshots")) != 1 {
		t.Error("the target has no snapshot")
	}
}

// The commands are taken from the manual.
func TestStockResticGetsAnImageBack(t *testing.T) {
	b := newBench(t)
	b.scribble(1010*device.ChunkSize+1<<20, 0, 8*device.ChunkSize, 1009*device.ChunkSize)
	id := b.saveImage("", "").ResticID
	page, err := os.ReadFile("../../../docs/backups.md")
	must(t, err)
	_, script, _ := strings.Cut(string(page), "# A block volume")
	_, script, _ = strings.Cut(script, "\n")
	script, _, _ = strings.Cut(script, "```")
	laptop := exec.Command("sh", "-ec", strings.ReplaceAll(script, "SNAPSHOT:", id+":"+b.Root))
	laptop.Dir = t.TempDir()
	laptop.Env = append(os.Environ(), "RESTIC_REPOSITORY=s3:"+b.server.URL+"/target/prefix/origin/shop", "RESTIC_PASSWORD=password",
		"AWS_ACCESS_KEY_ID=key", "AWS_SECRET_ACCESS_KEY=secret", "RESTIC_CACHE_DIR="+t.TempDir())
	if out, err := laptop.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	image, err := device.Open(filepath.Join(laptop.Dir, "volume.img"), os.O_RDONLY)
	source, sourceErr := device.Open(b.path("source"), os.O_RDONLY)
	must(t, err, sourceErr)
	for _, chunk := range []int64{0, 1, 8, 1009, 1010} {
		got, err := image.ReadChunk(chunk, device.NewBuffer())
		want, sourceErr := source.ReadChunk(chunk, device.NewBuffer())
		if must(t, err, sourceErr); image.Size != source.Size || !bytes.Equal(got, want) {
			t.Errorf("the image has %d bytes, and differs in chunk %d", image.Size, chunk)
		}
	}
	must(t, image.Close(), source.Close())
}
