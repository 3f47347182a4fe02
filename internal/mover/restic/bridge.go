package restic

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"path"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/minio/minio-go/v7"

	"keelson.dev/keelson/internal/backup/remote"
)

// bridge serves restic's REST protocol from a folder in S3, in the layout that restic's own S3 client would make. That client
// cannot write to Ceph over plain HTTP, and it tries for a quarter of an hour before it reports a full target.
type bridge struct {
	folder *remote.Folder
	// giveUp ends the task with the target's error.
	giveUp   context.CancelCauseFunc
	uploaded atomic.Int64

	mu sync.Mutex
	// failingSince is zero while requests succeed.
	failingSince time.Time
}

// outage is how long requests may fail before the task gives up. restic repeats them meanwhile.
const outage = 30 * time.Second

func (b *bridge) handler() http.Handler {
	mux := http.NewServeMux()
	// S3 has no folders to make.
	mux.HandleFunc("POST /{$}", func(http.ResponseWriter, *http.Request) {})
	mux.Handle("GET /{kind}/{$}", b.serve(b.list))
	for _, file := range []string{"/{kind}", "/{kind}/{name}"} {
		mux.Handle("GET "+file, b.serve(b.get))
		mux.Handle("POST "+file, b.serve(b.put))
		mux.Handle("DELETE "+file, b.serve(func(_ http.ResponseWriter, r *http.Request) error { return b.folder.Remove(r.Context(), nameOf(r)) }))
	}
	return mux
}

func nameOf(r *http.Request) string {
	kind, name := r.PathValue("kind"), r.PathValue("name")
	if kind == "data" && len(name) > 2 {
		return path.Join(kind, name[:2], name)
	}
	return path.Join(kind, name)
}

func (b *bridge) serve(do func(http.ResponseWriter, *http.Request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		err := do(w, r)
		answer, _ := errors.AsType[minio.ErrorResponse](err)
		switch {
		case err == nil:
			b.note(nil)
		case remote.IsMissing(err):
			w.WriteHeader(http.StatusNotFound)
		case answer.StatusCode == http.StatusRequestedRangeNotSatisfiable:
			// The file has been cut short, which restic reports as damage.
			w.WriteHeader(answer.StatusCode)
		case r.Context().Err() == nil:
			b.note(remote.Explain(err))
			w.WriteHeader(http.StatusBadGateway)
		}
	}
}

func (b *bridge) note(failure error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case failure == nil:
		b.failingSince = time.Time{}
	case !errors.Is(failure, remote.ErrUnreachable):
		b.giveUp(failure)
	case b.failingSince.IsZero():
		b.failingSince = time.Now()
	case time.Since(b.failingSince) > outage:
		b.giveUp(failure)
	}
}

func (b *bridge) list(w http.ResponseWriter, r *http.Request) error {
	type file struct {
		Name string `json:"name"`
		Size int64  `json:"size"`
	}
	files := []file{}
	for entry, err := range b.folder.List(r.Context(), r.PathValue("kind")) {
		if err != nil {
			return err
		}
		files = append(files, file{path.Base(entry.Name), entry.Size})
	}
	w.Header().Set("Content-Type", "application/vnd.x.restic.rest.v2")
	return json.NewEncoder(w).Encode(files)
}

func (b *bridge) get(w http.ResponseWriter, r *http.Request) error {
	key, options, status := b.folder.Key(nameOf(r)), minio.GetObjectOptions{}, http.StatusOK
	if r.Method == http.MethodHead {
		info, err := b.folder.Client.StatObject(r.Context(), b.folder.Bucket, key, options)
		if err == nil {
			w.Header().Set("Content-Length", strconv.FormatInt(info.Size, 10))
		}
		return err
	}
	if wanted := r.Header.Get("Range"); wanted != "" && wanted != "bytes=0-" {
		options.Set("Range", wanted)
		status = http.StatusPartialContent
	}
	body, info, _, err := b.folder.Client.GetObject(r.Context(), b.folder.Bucket, key, options)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Length", strconv.FormatInt(info.Size, 10))
	w.WriteHeader(status)
	// restic notices a body that is too short, and asks again.
	_, _ = io.Copy(w, body)
	return body.Close()
}

// put relies on restic naming each file but its config by its SHA-256, which S3 then checks.
func (b *bridge) put(_ http.ResponseWriter, r *http.Request) error {
	body, sum := io.Reader(r.Body), r.PathValue("name")
	if sum == "" {
		config, err := io.ReadAll(r.Body)
		if err != nil {
			return err
		}
		digest := sha256.Sum256(config)
		body, sum = bytes.NewReader(config), hex.EncodeToString(digest[:])
	}
	err := b.folder.Stream(r.Context(), nameOf(r), body, r.ContentLength, sum)
	if err == nil {
		b.uploaded.Add(r.ContentLength)
	}
	return err
}
