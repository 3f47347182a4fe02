package bucketfs

import (
	"context"
	"crypto/md5"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// Attribute is the extended attribute that holds an Object. Its name carries the version of the JSON.
const Attribute = "user.keelson.object-v1"

// Object is all of an object but its contents.
type Object struct {
	Key  string `json:"key"`
	ETag string `json:"etag"`
	// Headers are those with which the object is stored again: its content headers, its metadata and its tags.
	Headers map[string]string `json:"headers,omitempty"`
}

var keptHeaders = []string{
	"Content-Type", "Content-Encoding", "Content-Disposition", "Content-Language", "Cache-Control", "Expires", "X-Amz-Website-Redirect-Location",
}

// headersOf returns those of the answer to a GET or a HEAD.
func headersOf(result middleware.Metadata) http.Header {
	return awsmiddleware.GetRawResponse(result).(*smithyhttp.Response).Header
}

func (b *Bucket) describe(ctx context.Context, key string, answer http.Header) (Object, error) {
	object := Object{Key: key, ETag: strings.Trim(answer.Get("ETag"), `"`), Headers: map[string]string{}}
	for name, values := range answer {
		if slices.Contains(keptHeaders, name) || strings.HasPrefix(name, "X-Amz-Meta-") {
			object.Headers[name] = strings.Join(values, ",")
		}
	}
	if count := answer.Get("X-Amz-Tagging-Count"); count == "" || count == "0" {
		return object, nil
	}
	tagging, err := b.s3.GetObjectTagging(ctx, &s3.GetObjectTaggingInput{Bucket: b.name, Key: &key})
	if err != nil {
		return object, err
	}
	tags := url.Values{}
	for _, tag := range tagging.TagSet {
		tags.Add(*tag.Key, *tag.Value)
	}
	object.Headers["X-Amz-Tagging"] = strings.ReplaceAll(tags.Encode(), "+", "%20")
	return object, nil
}

// withHeaders is an option for the request that creates the object.
func (o Object) withHeaders(options *s3.Options) {
	for name, value := range o.Headers {
		options.APIOptions = append(options.APIOptions, smithyhttp.SetHeaderValue(name, value))
	}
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
