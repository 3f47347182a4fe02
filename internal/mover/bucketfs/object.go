// Package bucketfs shows a bucket as a read-only filesystem for restic to back up, and puts such files back into a bucket.
//
// A key's slashes make folders. A name that no file could have is shortened and given a digest, so a file's path is only for
// people: the key, with the object's metadata, is in an extended attribute.
package bucketfs

import (
	"bytes"
	"cmp"
	"context"
	"crypto/md5"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/minio/minio-go/v7"
	"golang.org/x/sync/errgroup"

	"keelson.dev/keelson/internal/backup/remote"
)

// Attribute is the extended attribute that holds an Object. Its name carries the version of the JSON.
const Attribute = "user.keelson.object-v1"

// requests is how many small requests are sent to the store at once.
const requests = 16

// Object is all of an object but its contents.
type Object struct {
	Key                string            `json:"key"`
	ETag               string            `json:"etag"`
	ContentType        string            `json:"contentType,omitempty"`
	ContentEncoding    string            `json:"contentEncoding,omitempty"`
	ContentDisposition string            `json:"contentDisposition,omitempty"`
	ContentLanguage    string            `json:"contentLanguage,omitempty"`
	CacheControl       string            `json:"cacheControl,omitempty"`
	Expires            time.Time         `json:"expires,omitzero"`
	Redirect           string            `json:"redirect,omitempty"`
	Metadata           map[string]string `json:"metadata,omitempty"`
	Tags               map[string]string `json:"tags,omitempty"`
}

func describe(ctx context.Context, bucket *remote.Folder, key string, info minio.ObjectInfo) (Object, error) {
	headers := info.Metadata
	object := Object{
		Key: key, ETag: info.ETag, ContentType: info.ContentType, Expires: info.Expires, Metadata: info.UserMetadata,
		ContentEncoding: headers.Get("Content-Encoding"), ContentDisposition: headers.Get("Content-Disposition"),
		ContentLanguage: headers.Get("Content-Language"), CacheControl: headers.Get("Cache-Control"),
		Redirect: headers.Get("X-Amz-Website-Redirect-Location"),
	}
	if info.UserTagCount == 0 {
		return object, nil
	}
	tags, err := bucket.Client.GetObjectTagging(ctx, bucket.Bucket, key, minio.GetObjectTaggingOptions{})
	if err == nil {
		object.Tags = tags.ToMap()
	}
	return object, err
}

// Decode reads the value of Attribute.
func Decode(attribute string) (object Object, _ error) {
	if json.Unmarshal([]byte(attribute), &object) != nil || object.Key == "" {
		return object, errors.New("a file in the backup does not describe an object")
	}
	return object, nil
}

// ErrDiffers is wrapped by the error of Verify if the contents could be read.
var ErrDiffers = errors.New("a checksum differs")

// Verify compares contents with the MD5 that the store had for them. An object that was uploaded in parts has none.
func (o Object) Verify(contents io.Reader) error {
	sum := md5.New()
	if _, err := io.Copy(sum, contents); err != nil {
		return err
	}
	if len(o.ETag) == 2*md5.Size && hex.EncodeToString(sum.Sum(nil)) != o.ETag {
		return fmt.Errorf("%w for the object %q", ErrDiffers, o.Key)
	}
	return nil
}

// Filler puts objects into a bucket, the small ones several at a time. It leaves an object that exists as it is.
type Filler struct {
	bucket  *remote.Folder
	uploads *errgroup.Group
	ctx     context.Context
}

// NewFiller takes a whole bucket.
func NewFiller(ctx context.Context, bucket *remote.Folder) *Filler {
	uploads, ctx := errgroup.WithContext(ctx)
	uploads.SetLimit(requests)
	return &Filler{bucket, uploads, ctx}
}

// Add has read the contents when it returns.
func (f *Filler) Add(object Object, size int64, contents io.Reader) error {
	const small = 1 << 20
	if size > small {
		return f.put(object, size, contents)
	}
	data, err := io.ReadAll(contents)
	if err != nil {
		return err
	}
	f.uploads.Go(func() error { return f.put(object, size, bytes.NewReader(data)) })
	return context.Cause(f.ctx)
}

// Finish waits for the uploads.
func (f *Filler) Finish() error { return f.uploads.Wait() }

func (f *Filler) put(o Object, size int64, contents io.Reader) error {
	_, err := f.bucket.Client.StatObject(f.ctx, f.bucket.Bucket, o.Key, minio.StatObjectOptions{})
	if remote.IsMissing(err) {
		options := minio.PutObjectOptions{
			ContentType: o.ContentType, ContentEncoding: o.ContentEncoding, ContentDisposition: o.ContentDisposition,
			ContentLanguage: o.ContentLanguage, CacheControl: o.CacheControl, Expires: o.Expires, WebsiteRedirectLocation: o.Redirect,
			UserTags: o.Tags, UserMetadata: map[string]string{}, DisableContentSha256: true,
		}
		for name, value := range o.Metadata {
			// Without the prefix, a name such as Content-Type would be taken for the header.
			options.UserMetadata["X-Amz-Meta-"+name] = value
		}
		// An application may write the same key meanwhile.
		options.SetMatchETagExcept("*")
		_, err = f.bucket.Client.Client.PutObject(f.ctx, f.bucket.Bucket, o.Key, contents, size, options)
	}
	if answer, _ := errors.AsType[minio.ErrorResponse](err); err == nil || answer.StatusCode == http.StatusPreconditionFailed {
		return nil
	}
	return cmp.Or(context.Cause(f.ctx), fmt.Errorf("storing the object %q: %w", o.Key, err))
}
