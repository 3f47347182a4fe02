package gateway

import (
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/auth"
	endpoints "github.com/aws/smithy-go/endpoints"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
)

// CreateBucket makes a bucket that belongs to the client's user.
func (c Client) CreateBucket(ctx context.Context, name string) error {
	_, err := callS3(ctx, c, (*s3.Client).CreateBucket, &s3.CreateBucketInput{Bucket: &name})
	return err
}

// TryBucket lists one object.
func (c Client) TryBucket(ctx context.Context, name string) error {
	// Without the encoding, an object whose name XML cannot hold would spoil the answer.
	input := &s3.ListObjectsInput{Bucket: &name, MaxKeys: new(int32(1)), EncodingType: types.EncodingTypeUrl}
	_, err := callS3(ctx, c, (*s3.Client).ListObjects, input)
	return err
}

// IsEmpty reports whether a bucket has no version of any object.
func (c Client) IsEmpty(ctx context.Context, name string) (bool, error) {
	input := &s3.ListObjectVersionsInput{Bucket: &name, MaxKeys: new(int32(1)), EncodingType: types.EncodingTypeUrl}
	list, err := callS3(ctx, c, (*s3.Client).ListObjectVersions, input)
	return err == nil && len(list.Versions)+len(list.DeleteMarkers) == 0, err
}

// HasVersions reports whether versioning has ever been enabled.
func (c Client) HasVersions(ctx context.Context, bucket string) (bool, error) {
	have, err := callS3(ctx, c, (*s3.Client).GetBucketVersioning, &s3.GetBucketVersioningInput{Bucket: &bucket})
	return err == nil && have.Status != "", err
}

// EnsureVersioning enables or suspends versioning, if it is not so already.
func (c Client) EnsureVersioning(ctx context.Context, bucket string, enabled bool) error {
	have, err := callS3(ctx, c, (*s3.Client).GetBucketVersioning, &s3.GetBucketVersioningInput{Bucket: &bucket})
	if err != nil || (have.Status == types.BucketVersioningStatusEnabled) == enabled {
		return err
	}
	want := &types.VersioningConfiguration{Status: types.BucketVersioningStatusSuspended}
	if enabled {
		want.Status = types.BucketVersioningStatusEnabled
	}
	input := &s3.PutBucketVersioningInput{Bucket: &bucket, VersioningConfiguration: want}
	_, err = callS3(ctx, c, (*s3.Client).PutBucketVersioning, input)
	return err
}

type operation[In, Out any] func(*s3.Client, context.Context, In, ...func(*s3.Options)) (Out, error)

// callS3 tries once, since the next reconcile tries again. It replaces the SDK's errors, whose request IDs would
// change an object's status at every try.
func callS3[In, Out any](ctx context.Context, c Client, call operation[In, Out], input In) (Out, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return callS3Unbounded(ctx, c, call, input)
}

// callS3Unbounded takes as long as its context allows.
func callS3Unbounded[In, Out any](ctx context.Context, c Client, call operation[In, Out], input In) (Out, error) {
	out, err := call(s3.New(s3.Options{
		Region: c.Region, EndpointResolverV2: pathStyle(c.URL), HTTPClient: c.Client, Retryer: aws.NopRetryer{},
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) { return c.credentials(), nil }),
	}), ctx, input)
	var failed *smithy.OperationError
	var answer *smithyhttp.ResponseError
	var refusal smithy.APIError
	if errors.As(err, &failed) && errors.As(err, &answer) && errors.As(err, &refusal) {
		return out, &Refusal{Request: failed.Operation(), Status: answer.HTTPStatusCode(), Code: refusal.ErrorCode()}
	} else if err != nil {
		return out, unreachable(err)
	}
	return out, nil
}

// pathStyle puts every bucket under one URL. The SDK's own rules take some names, such as a--x-s3, for other
// services of Amazon's.
type pathStyle string

func (base pathStyle) ResolveEndpoint(_ context.Context, params s3.EndpointParameters) (endpoints.Endpoint, error) {
	uri, err := url.Parse(string(base) + "/" + *params.Bucket)
	if err != nil {
		return endpoints.Endpoint{}, err
	}
	// Those rules are also what tells the signer that S3, unlike other services, has its paths escaped only once.
	endpoint, signing := endpoints.Endpoint{URI: *uri}, &auth.Option{SchemeID: auth.SchemeIDSigV4}
	smithyhttp.SetDisableDoubleEncoding(&signing.SignerProperties, true)
	auth.SetAuthOptions(&endpoint.Properties, []*auth.Option{signing})
	return endpoint, nil
}

// S3 can only replace all of a bucket's lifecycle rules at once, so the application's own are read and written back.
// They pass through as text, and not through the AWS SDK, whose types lack Ceph's extensions. It would drop the filter
// ArchiveZone, for one, and so turn a rule that applies to no object here into one that expires them all.

// rulePrefix starts the IDs of the lifecycle rules that Keelson has made.
const rulePrefix = "keelson-"

type lifecycle struct {
	XMLName xml.Name   `xml:"LifecycleConfiguration"`
	Rules   []ruleText `xml:"Rule"`
}

type ruleText struct {
	Text string `xml:",innerxml"`
}

type rule struct {
	XMLName xml.Name `xml:"Rule"`
	ID      string
	Prefix  string `xml:"Filter>Prefix"`
	// OldPrefix is where the gateway may put the prefix in its answer.
	OldPrefix  string `xml:"Prefix,omitempty"`
	Status     string
	Days       *int32 `xml:"Expiration>Days"`
	OldDays    *int32 `xml:"NoncurrentVersionExpiration>NoncurrentDays"`
	UploadDays *int32 `xml:"AbortIncompleteMultipartUpload>DaysAfterInitiation"`
	Transition *transition
}

type transition struct {
	Days         int32
	StorageClass string
}

func (r rule) text() ruleText {
	r.Prefix, r.OldPrefix = r.Prefix+r.OldPrefix, ""
	// A rule is plain data, which always encodes.
	whole, _ := xml.Marshal(r)
	return ruleText{strings.TrimSuffix(strings.TrimPrefix(string(whole), "<Rule>"), "</Rule>")}
}

func unlessZero(days int32) *int32 {
	if days == 0 {
		return nil
	}
	return &days
}

// mergeRules puts the spec's rules in the place of Keelson's earlier ones, and reports whether they differ.
func mergeRules(have []ruleText, expiry []v1alpha1.ExpiryRule) (merged []ruleText, changed bool) {
	var ours, want []ruleText
	for _, text := range have {
		var r rule
		if xml.Unmarshal([]byte("<Rule>"+text.Text+"</Rule>"), &r) == nil && strings.HasPrefix(r.ID, rulePrefix) {
			ours = append(ours, r.text())
		} else {
			merged = append(merged, text)
		}
	}
	for i, e := range expiry {
		// The gateway sorts rules by their IDs.
		r := rule{
			ID: fmt.Sprintf("%s%02d", rulePrefix, i), Prefix: e.Prefix, Status: "Enabled",
			Days: unlessZero(e.Days), OldDays: unlessZero(e.OldVersionDays), UploadDays: unlessZero(e.UnfinishedUploadDays),
		}
		if e.MoveTo != "" {
			r.Days, r.Transition = nil, &transition{e.Days, driver.TierClass(e.MoveTo)}
		}
		want = append(want, r.text())
	}
	return append(merged, want...), !slices.Equal(ours, want)
}

// EnsureExpiry makes the bucket's lifecycle rules those of the spec and the application's own.
func (c Client) EnsureExpiry(ctx context.Context, bucket string, expiry []v1alpha1.ExpiryRule) error {
	var have lifecycle
	r := request{method: http.MethodGet, path: bucket + "?lifecycle"}
	body, err := c.send(ctx, r)
	if err == nil {
		err = xml.Unmarshal(body, &have)
	}
	rules, changed := mergeRules(have.Rules, expiry)
	if err = ignoreMissing(err); err != nil || !changed {
		return err
	}
	r.method = http.MethodDelete
	if len(rules) > 0 {
		r.method = http.MethodPut
		// Rules are plain text, which always encodes.
		r.body, _ = xml.Marshal(lifecycle{Rules: rules})
	}
	_, err = c.send(ctx, r)
	return err
}
