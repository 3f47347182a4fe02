package bucketfs

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"golang.org/x/sync/errgroup"

	"keelson.dev/keelson/driver"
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

// update takes the headers of an answer about the object.
func (e *entry) update(ctx context.Context, bucket *Bucket, answer http.Header) error {
	object, err := bucket.describe(ctx, e.key, answer)
	size, sizeErr := strconv.ParseInt(answer.Get("Content-Length"), 10, 64)
	modified, timeErr := http.ParseTime(answer.Get("Last-Modified"))
	attribute, encodeErr := json.Marshal(object)
	if err := cmp.Or(err, sizeErr, timeErr, encodeErr); err != nil {
		return err
	}
	// S3 gives whole seconds. The ETag stands in for the rest, so that restic notices a second write within the same second.
	nanoseconds := time.Duration(crc32.ChecksumIEEE([]byte(object.ETag))) % time.Second
	e.version.Store(&version{size, modified.Add(nanoseconds), attribute})
	return nil
}

// listing holds a folder's entries by their names.
type listing map[string]*entry

// keysBelow returns the prefixes of a folder's folders, and the keys of its objects.
func (b *Bucket) keysBelow(ctx context.Context, prefix string) (folders, objects []string, err error) {
	// XML cannot hold every key as it is.
	input := &s3.ListObjectsV2Input{Bucket: b.name, Prefix: &prefix, EncodingType: types.EncodingTypeUrl}
	if strings.Count(prefix, "/") < deepest {
		input.Delimiter = new("/")
	}
	for pages := s3.NewListObjectsV2Paginator(b.s3, input); pages.HasMorePages() && err == nil; {
		page, pageErr := pages.NextPage(ctx)
		if pageErr != nil {
			return nil, nil, pageErr
		}
		decode := func(key string) string {
			if page.EncodingType == types.EncodingTypeUrl && err == nil {
				key, err = url.QueryUnescape(key)
			}
			return key
		}
		for _, folder := range page.CommonPrefixes {
			folders = append(folders, decode(*folder.Prefix))
		}
		for _, object := range page.Contents {
			objects = append(objects, decode(*object.Key))
		}
	}
	return folders, objects, err
}

// readFolder asks for each object's metadata too, which can change without its time. It leaves out those that vanish meanwhile.
func (v *view) readFolder(prefix string) (listing, error) {
	folders, objects, err := v.bucket.keysBelow(v.ctx, prefix)
	if err != nil {
		return nil, fmt.Errorf("listing the objects: %w", err)
	}
	found, files := listing{}, make([]*entry, len(objects))
	for _, folder := range folders {
		found[nameFor(strings.TrimSuffix(folder[len(prefix):], "/"), "folder", false)] = &entry{key: folder}
	}
	heads, asking := errgroup.WithContext(v.ctx)
	heads.SetLimit(requests)
	for i, key := range objects {
		files[i] = &entry{key: key}
		heads.Go(func() error {
			head, err := v.bucket.s3.HeadObject(asking, &s3.HeadObjectInput{Bucket: v.bucket.name, Key: &key})
			if err == nil && strings.HasPrefix(string(head.StorageClass), driver.TierClassPrefix) {
				v.withheld.Store(key, true)
			} else if err == nil {
				err = files[i].update(asking, v.bucket, headersOf(head.ResultMetadata))
			}
			if statusOf(err) == http.StatusBadRequest {
				v.withheld.Store(key, true)
			} else if err != nil && statusOf(err) != http.StatusNotFound {
				return fmt.Errorf("the object %q: %w", key, err)
			}
			return nil
		})
	}
	if err := heads.Wait(); err != nil {
		return nil, err
	}
	for _, file := range files {
		if name := file.key[len(prefix):]; file.version.Load() != nil && file.key != marker {
			found[nameFor(name, "object", found[name] != nil)] = file
		}
	}
	return found, nil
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
