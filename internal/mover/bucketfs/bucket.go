// Package bucketfs shows a bucket as a read-only filesystem for restic to back up, and puts such files back into a bucket.
//
// A key's slashes make folders. A name that no file could have is shortened and given a digest, so a file's path is only for
// people: the key, with the object's metadata, is in an extended attribute.
//
// It uses Amazon's SDK, because minio-go refuses some keys, tags and headers that S3 allows.
package bucketfs

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/auth"
	endpoints "github.com/aws/smithy-go/endpoints"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"keelson.dev/keelson/internal/backup/remote"
)

// requests is how many small requests are sent to the store at once.
const requests = 16

// Bucket is an application's bucket.
type Bucket struct {
	s3   *s3.Client
	name *string
}

// Open takes a URL that ends in the bucket's name. If client is nil, the Location's certificate authority is trusted.
func Open(at *remote.Location, client *http.Client) (*Bucket, error) {
	address, err := url.Parse(at.URL)
	if err != nil {
		return nil, err
	}
	if client == nil {
		transport, err := at.Transport()
		if err != nil {
			return nil, err
		}
		client = &http.Client{Transport: transport}
	}
	keys := aws.Credentials{AccessKeyID: at.AccessKey, SecretAccessKey: at.SecretKey}
	return &Bucket{name: new(address.Path[1:]), s3: s3.New(s3.Options{
		Region: cmp.Or(at.Region, "us-east-1"), EndpointResolverV2: fixedURL{address}, HTTPClient: client,
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) { return keys, nil }),
	})}, nil
}

// fixedURL keeps the SDK from taking some names of buckets for other services of Amazon's.
type fixedURL struct{ *url.URL }

func (u fixedURL) ResolveEndpoint(context.Context, s3.EndpointParameters) (endpoints.Endpoint, error) {
	endpoint, signing := endpoints.Endpoint{URI: *u.URL}, &auth.Option{SchemeID: auth.SchemeIDSigV4}
	// S3 alone signs a path that is escaped once.
	smithyhttp.SetDisableDoubleEncoding(&signing.SignerProperties, true)
	auth.SetAuthOptions(&endpoint.Properties, []*auth.Option{signing})
	return endpoint, nil
}

// statusOf returns 0 unless the store has answered with an error.
func statusOf(err error) int {
	if answer, ok := errors.AsType[*smithyhttp.ResponseError](err); ok {
		return answer.HTTPStatusCode()
	}
	return 0
}

func (b *Bucket) has(ctx context.Context, key string) (bool, error) {
	_, err := b.s3.HeadObject(ctx, &s3.HeadObjectInput{Bucket: b.name, Key: &key})
	if statusOf(err) == http.StatusNotFound {
		return false, nil
	}
	return err == nil, err
}
