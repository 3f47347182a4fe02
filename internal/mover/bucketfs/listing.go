package bucketfs

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"strings"
	"sync/atomic"
	"time"

	"github.com/minio/minio-go/v7"
	"golang.org/x/sync/errgroup"

	"keelson.dev/keelson/internal/backup/remote"
)

// deepest is the depth from which slashes make no more folders, so that no path gets longer than Linux allows.
const deepest = 24

// entry is a file or a folder.
type entry struct {
	// key is the object's, or the folder's prefix.
	key string
	// version is nil for a folder.
	version atomic.Pointer[version]
	// vanished is true if the object was deleted after it had been listed.
	vanished atomic.Bool
}

// version is what an object was when it was last asked for.
type version struct {
	size      int64
	modified  time.Time
	attribute []byte
}

func versionOf(ctx context.Context, bucket *remote.Folder, key string, info minio.ObjectInfo) (*version, error) {
	object, err := describe(ctx, bucket, key, info)
	if err != nil {
		return nil, err
	}
	// S3 gives whole seconds. The ETag stands in for the rest, so that restic notices a second write within the same second.
	nanoseconds := int64(crc32.ChecksumIEEE([]byte(info.ETag))) % int64(time.Second)
	attribute, err := json.Marshal(object)
	return &version{info.Size, time.Unix(info.LastModified.Unix(), nanoseconds), attribute}, err
}

// listing holds a folder's entries by their names.
type listing map[string]*entry

// list asks for each object's metadata too, which can change without its time. It leaves out those that vanish meanwhile.
func list(ctx context.Context, bucket *remote.Folder, prefix string) (listing, error) {
	flat := strings.Count(prefix, "/") >= deepest
	found, files := listing{}, []*entry{}
	heads, asking := errgroup.WithContext(ctx)
	heads.SetLimit(requests)
	for object := range bucket.Client.ListObjectsIter(asking, bucket.Bucket, minio.ListObjectsOptions{Prefix: prefix, Recursive: flat}) {
		if object.Err != nil {
			return nil, cmp.Or(heads.Wait(), fmt.Errorf("listing the objects: %w", object.Err))
		}
		e := &entry{key: object.Key}
		if name, isFolder := strings.CutSuffix(object.Key[len(prefix):], "/"); isFolder && !flat {
			found[nameFor(name, "folder", false)] = e
			continue
		}
		files = append(files, e)
		heads.Go(func() error {
			info, err := bucket.Client.StatObject(asking, bucket.Bucket, e.key, minio.StatObjectOptions{})
			return e.update(asking, bucket, info, err)
		})
	}
	if err := cmp.Or(heads.Wait(), ctx.Err()); err != nil {
		return nil, err
	}
	for _, file := range files {
		if name := file.key[len(prefix):]; file.version.Load() != nil {
			found[nameFor(name, "object", found[name] != nil)] = file
		}
	}
	return found, nil
}

// update takes the answer to a request for the object. It ignores one which says that the object has gone.
func (e *entry) update(ctx context.Context, bucket *remote.Folder, info minio.ObjectInfo, err error) error {
	var now *version
	if err == nil {
		now, err = versionOf(ctx, bucket, e.key, info)
	}
	if err == nil {
		e.version.Store(now)
	} else if !remote.IsMissing(err) {
		return fmt.Errorf("the object %q: %w", e.key, err)
	}
	return nil
}

// digestMark starts the digest in a name. A name that has it by itself also gets a digest, so no two names are the same.
const digestMark = "%%"

// nameFor returns the name of a file or folder for a part of a key. taken is true if a folder has the name already.
func nameFor(part, kind string, taken bool) string {
	const longest, kept = 255, 100
	if !taken && part != "" && part != "." && part != ".." && len(part) <= longest && !strings.ContainsAny(part, "/\x00") && !strings.Contains(part, digestMark) {
		return part
	}
	start := strings.NewReplacer("/", "_", "\x00", "_").Replace(strings.ToValidUTF8(part[:min(len(part), kept)], ""))
	sum := sha256.Sum256([]byte(kind + " " + part))
	return fmt.Sprintf("%s%s%x", start, digestMark, sum[:12])
}
