package gateway

import (
	"context"
	"fmt"
	"net/url"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"golang.org/x/sync/errgroup"
)

// history is all that a bucket has under one key. The IDs are those of versions, with the newest first.
type history struct {
	versions, deletions []*string
	isDeleted           bool
}

// MoveSome moves about a thousand versions to another bucket, and reports whether it found none. A move that is cut short loses
// nothing. Within one pool, a copy shares most of its original's data.
func (c Client) MoveSome(ctx context.Context, from, to string) (empty bool, _ error) {
	histories, err := c.firstHistories(ctx, from)
	var moving errgroup.Group
	moving.SetLimit(8)
	for encoded, h := range histories {
		moving.Go(func() error {
			key, err := url.QueryUnescape(encoded)
			if err == nil {
				err = c.move(ctx, from, to, key, h)
			}
			if err != nil {
				return fmt.Errorf("object %s: %w", encoded, err)
			}
			return nil
		})
	}
	if err != nil {
		return false, err
	}
	return len(histories) == 0, moving.Wait()
}

// firstHistories returns only histories that are whole, by their encoded keys.
func (c Client) firstHistories(ctx context.Context, bucket string) (map[string]history, error) {
	histories := map[string]history{}
	input := &s3.ListObjectVersionsInput{Bucket: &bucket, EncodingType: types.EncodingTypeUrl}
	for {
		page, err := callS3(ctx, c, (*s3.Client).ListObjectVersions, input)
		if err != nil {
			return nil, err
		}
		for _, v := range page.Versions {
			h := histories[*v.Key]
			h.versions = append(h.versions, v.VersionId)
			histories[*v.Key] = h
		}
		for _, m := range page.DeleteMarkers {
			h := histories[*m.Key]
			h.deletions, h.isDeleted = append(h.deletions, m.VersionId), h.isDeleted || aws.ToBool(m.IsLatest)
			histories[*m.Key] = h
		}
		if !aws.ToBool(page.IsTruncated) {
			return histories, nil
		}
		// A gateway does not encode the marker.
		if len(histories) > 1 {
			for encoded := range histories {
				if key, _ := url.QueryUnescape(encoded); key == aws.ToString(page.NextKeyMarker) || encoded == aws.ToString(page.NextKeyMarker) {
					delete(histories, encoded)
				}
			}
			return histories, nil
		}
		input.KeyMarker, input.VersionIdMarker = page.NextKeyMarker, page.NextVersionIdMarker
	}
}

// move starts with the oldest version, so that the newest is the latest again.
func (c Client) move(ctx context.Context, from, to, key string, h history) error {
	remove := func(bucket string, version *string) error {
		_, err := callS3(ctx, c, (*s3.Client).DeleteObject, &s3.DeleteObjectInput{Bucket: &bucket, Key: &key, VersionId: version})
		return err
	}
	for _, version := range slices.Backward(h.versions) {
		source := from + "/" + url.PathEscape(key) + "?versionId=" + url.QueryEscape(aws.ToString(version))
		copied, err := callS3Unbounded(ctx, c, (*s3.Client).CopyObject, &s3.CopyObjectInput{Bucket: &to, Key: &key, CopySource: &source})
		if err != nil {
			return err
		}
		// Ceph 20 gives a copy no ACL at all if only its maker's rank has allowed it, whatever the request asks for.
		grant := &s3.PutObjectAclInput{Bucket: &to, Key: &key, VersionId: copied.VersionId, ACL: types.ObjectCannedACLBucketOwnerFullControl}
		if _, err := callS3(ctx, c, (*s3.Client).PutObjectAcl, grant); err != nil {
			return err
		} else if err := remove(from, version); err != nil {
			return err
		}
	}
	if h.isDeleted {
		if err := remove(to, nil); err != nil {
			return err
		}
	}
	for _, deletion := range slices.Backward(h.deletions) {
		if err := remove(from, deletion); err != nil {
			return err
		}
	}
	return nil
}
