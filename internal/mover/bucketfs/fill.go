package bucketfs

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"golang.org/x/sync/errgroup"
)

// marker is an empty object that a bucket has from before the first object of a restore until after the last. A bucket that is
// half full is so never taken for one that holds an application's data.
const marker = ".keelson-restoring-v1"

// IsUnfinished reports whether a restore into the bucket was cut short.
func (b *Bucket) IsUnfinished(ctx context.Context) (bool, error) { return b.has(ctx, marker) }

// Adder stores one object, unless one with its key exists. It has read the contents when it returns.
type Adder func(object Object, size int64, contents io.Reader) error

// Fill calls each with an Adder, which stores small objects several at a time.
func (b *Bucket) Fill(ctx context.Context, each func(Adder) error) error {
	if _, err := b.s3.PutObject(ctx, &s3.PutObjectInput{Bucket: b.name, Key: new(marker)}); err != nil {
		return err
	}
	uploads, uploading := errgroup.WithContext(ctx)
	uploads.SetLimit(requests)
	if err := cmp.Or(each(func(object Object, size int64, contents io.Reader) error {
		const small = 1 << 20
		if size > small {
			return cmp.Or(context.Cause(uploading), b.store(uploading, object, size, contents))
		}
		data, err := io.ReadAll(contents)
		if err == nil {
			uploads.Go(func() error { return b.store(uploading, object, size, bytes.NewReader(data)) })
		}
		return cmp.Or(err, context.Cause(uploading))
	}), uploads.Wait()); err != nil {
		return err
	}
	_, err := b.s3.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: b.name, Key: new(marker)})
	return err
}

// noneYet is the condition under which an object is stored. An application may write the same key meanwhile.
const noneYet = "*"

func (b *Bucket) store(ctx context.Context, o Object, size int64, contents io.Reader) error {
	// S3 allows 10,000 parts.
	part := make([]byte, min(size, max(16<<20, size/9999)))
	exists, err := b.has(ctx, o.Key)
	switch {
	case exists || err != nil:
	case size > int64(len(part)):
		err = b.storeInParts(ctx, o, size, contents, part)
	default:
		if _, err = io.ReadFull(contents, part); err == nil {
			_, err = b.s3.PutObject(ctx, &s3.PutObjectInput{Bucket: b.name, Key: &o.Key, Body: bytes.NewReader(part), IfNoneMatch: new(noneYet)}, o.withHeaders)
		}
	}
	if err == nil || statusOf(err) == http.StatusPreconditionFailed {
		return nil
	}
	return fmt.Errorf("storing the object %q: %w", o.Key, err)
}

func (b *Bucket) storeInParts(ctx context.Context, o Object, size int64, contents io.Reader, part []byte) (err error) {
	upload, err := b.s3.CreateMultipartUpload(ctx, &s3.CreateMultipartUploadInput{Bucket: b.name, Key: &o.Key}, o.withHeaders)
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			_, abortErr := b.s3.AbortMultipartUpload(context.WithoutCancel(ctx), &s3.AbortMultipartUploadInput{Bucket: b.name, Key: &o.Key, UploadId: upload.UploadId})
			err = errors.Join(err, abortErr)
		}
	}()
	done := &types.CompletedMultipartUpload{}
	for number := int32(1); size > 0; number++ {
		part = part[:min(size, int64(len(part)))]
		if _, err := io.ReadFull(contents, part); err != nil {
			return err
		}
		stored, err := b.s3.UploadPart(ctx, &s3.UploadPartInput{Bucket: b.name, Key: &o.Key, UploadId: upload.UploadId, PartNumber: new(number), Body: bytes.NewReader(part)})
		if err != nil {
			return err
		}
		done.Parts, size = append(done.Parts, types.CompletedPart{ETag: stored.ETag, PartNumber: new(number)}), size-int64(len(part))
	}
	_, err = b.s3.CompleteMultipartUpload(ctx, &s3.CompleteMultipartUploadInput{
		Bucket: b.name, Key: &o.Key, UploadId: upload.UploadId, MultipartUpload: done, IfNoneMatch: new(noneYet),
	})
	return err
}
