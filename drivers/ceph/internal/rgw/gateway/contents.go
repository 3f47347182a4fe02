package gateway

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"golang.org/x/sync/errgroup"
)

// CopySettings makes what an application can set on a bucket the same as in another store.
func (c Client) CopySettings(ctx context.Context, from Client, bucket string) error {
	var errs []error
	for _, setting := range []string{"acl", "versioning", "object-lock", "publicAccessBlock", "policy", "lifecycle", "cors", "website", "tagging"} {
		// A gateway that has no publicAccessBlock sends one after its refusal, which spoils the connection.
		r := request{method: http.MethodGet, path: bucket + "?" + setting, alone: setting == "publicAccessBlock"}
		want, wantErr := from.send(ctx, r)
		have, err := c.send(ctx, r)
		if hasNoWebsites(wantErr) || hasNoWebsites(err) {
			continue
		} else if err = errors.Join(ignoreMissing(wantErr), ignoreMissing(err)); err == nil && !bytes.Equal(want, have) {
			if r.method, r.body = http.MethodPut, want; want == nil {
				r.method = http.MethodDelete
			}
			_, err = c.send(ctx, r)
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// MakePrivate gives a bucket the access control list of a new one.
func (c Client) MakePrivate(ctx context.Context, bucket, owner string) error {
	grant := types.Grant{Permission: types.PermissionFullControl, Grantee: &types.Grantee{Type: types.TypeCanonicalUser, ID: &owner}}
	_, err := callS3(ctx, c, (*s3.Client).PutBucketAcl, &s3.PutBucketAclInput{
		Bucket: &bucket, AccessControlPolicy: &types.AccessControlPolicy{Owner: &types.Owner{ID: &owner}, Grants: []types.Grant{grant}},
	})
	return err
}

// RemoveLifecycle takes a bucket off the gateways' list of those with expiry rules.
func RemoveLifecycle(bucket string) Change {
	return Change{request{method: http.MethodDelete, path: bucket + "?lifecycle"}}
}

// hasNoWebsites tells the answer of a store without host names.
func hasNoWebsites(err error) bool { return isRefusal(err, http.StatusMethodNotAllowed) }

// DeleteSome deletes up to a thousand of a bucket's versions, and as many unfinished uploads. It reports whether it found none.
func (c Client) DeleteSome(ctx context.Context, bucket string) (empty bool, _ error) {
	// XML cannot hold every key as it is.
	versions, versionsErr := callS3(ctx, c, (*s3.Client).ListObjectVersions, &s3.ListObjectVersionsInput{Bucket: &bucket, EncodingType: types.EncodingTypeUrl})
	uploads, err := callS3(ctx, c, (*s3.Client).ListMultipartUploads, &s3.ListMultipartUploadsInput{Bucket: &bucket, EncodingType: types.EncodingTypeUrl})
	if err := errors.Join(versionsErr, err); err != nil {
		return false, err
	}
	var deleting errgroup.Group
	deleting.SetLimit(8)
	remove := func(encoded *string, parameter string, id *string) {
		deleting.Go(func() error {
			key, err := url.QueryUnescape(aws.ToString(encoded))
			if err != nil {
				return fmt.Errorf("the gateway lists a key that cannot be read: %w", err)
			}
			if parameter == "uploadId" {
				_, err = callS3(ctx, c, (*s3.Client).AbortMultipartUpload, &s3.AbortMultipartUploadInput{Bucket: &bucket, Key: &key, UploadId: id})
			} else {
				_, err = callS3(ctx, c, (*s3.Client).DeleteObject, &s3.DeleteObjectInput{Bucket: &bucket, Key: &key, VersionId: id})
			}
			return ignoreMissing(err)
		})
	}
	for _, v := range versions.Versions {
		remove(v.Key, "versionId", v.VersionId)
	}
	for _, m := range versions.DeleteMarkers {
		remove(m.Key, "versionId", m.VersionId)
	}
	for _, u := range uploads.Uploads {
		remove(u.Key, "uploadId", u.UploadId)
	}
	return len(versions.Versions)+len(versions.DeleteMarkers)+len(uploads.Uploads) == 0, deleting.Wait()
}
