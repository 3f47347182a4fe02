package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
)

// User is a gateway's user.
type User struct {
	MaxBuckets int   `json:"max_buckets"`
	Keys       []Key `json:"keys"`
	SwiftKeys  []Key `json:"swift_keys"`
	// Suspended is 1 while the user's buckets refuse every request, also an anonymous one for a public object.
	Suspended int `json:"suspended"`
}

// NoBuckets, as a user's MaxBuckets, forbids making any. Zero would allow any number.
const NoBuckets = -1

// Bucket is what the admin API knows of a bucket.
type Bucket struct {
	Owner string `json:"owner"`
	Quota Quota  `json:"bucket_quota"`
	Usage struct {
		Main struct {
			Size    int64 `json:"size"`
			Objects int64 `json:"num_objects"`
		} `json:"rgw.main"`
	} `json:"usage"`
}

// Quota has -1 for no limit.
type Quota struct {
	Enabled bool  `json:"enabled"`
	Size    int64 `json:"max_size"`
	Objects int64 `json:"max_objects"`
}

func adminRequest(method, resource, subresource string, query url.Values) request {
	return request{method: method, path: AdminEntry + "/" + resource, subresource: subresource, query: query}
}

func (c Client) change(ctx context.Context, method, resource, subresource string, query url.Values) error {
	_, err := c.send(ctx, adminRequest(method, resource, subresource, query))
	return err
}

// fetch returns nil for what does not exist. Its errors never quote the answer, which may hold keys.
func fetch[T any](ctx context.Context, c Client, resource string, query url.Values) (*T, error) {
	body, err := c.send(ctx, adminRequest(http.MethodGet, resource, "", query))
	if err != nil {
		return nil, ignoreMissing(err)
	}
	value := new(T)
	if json.Unmarshal(body, value) != nil {
		return nil, fmt.Errorf("the gateway's answer about a %s cannot be read", resource)
	}
	return value, nil
}

// GetUser returns nil if there is none.
func (c Client) GetUser(ctx context.Context, uid string) (*User, error) {
	return fetch[User](ctx, c, "user", url.Values{"uid": {uid}})
}

// CreateUser makes a user with one key, whose secret the gateway chooses.
func (c Client) CreateUser(ctx context.Context, uid, accessKey string, maxBuckets int) error {
	return c.change(ctx, http.MethodPut, "user", "", url.Values{
		"uid": {uid}, "display-name": {uid}, "access-key": {accessKey}, "max-buckets": {strconv.Itoa(maxBuckets)},
	})
}

// LimitUser sets how many buckets a user may have.
func (c Client) LimitUser(ctx context.Context, uid string, maxBuckets int) error {
	return c.change(ctx, http.MethodPost, "user", "", url.Values{"uid": {uid}, "max-buckets": {strconv.Itoa(maxBuckets)}})
}

// SuspendUser closes or opens all of a user's buckets.
func (c Client) SuspendUser(ctx context.Context, uid string, suspended bool) error {
	return c.change(ctx, http.MethodPost, "user", "", url.Values{"uid": {uid}, "suspended": {strconv.FormatBool(suspended)}})
}

// RemoveUser fails if the user still has a bucket.
func (c Client) RemoveUser(ctx context.Context, uid string) error {
	return ignoreMissing(c.change(ctx, http.MethodDelete, "user", "", url.Values{"uid": {uid}}))
}

// AddKey adds an S3 key, whose secret the gateway chooses.
func (c Client) AddKey(ctx context.Context, uid, accessKey string) error {
	return c.change(ctx, http.MethodPut, "user", "key", url.Values{"uid": {uid}, "access-key": {accessKey}, "key-type": {"s3"}})
}

// RemoveKey removes an S3 key.
func (c Client) RemoveKey(ctx context.Context, uid, accessKey string) error {
	return c.change(ctx, http.MethodDelete, "user", "key", url.Values{"uid": {uid}, "access-key": {accessKey}, "key-type": {"s3"}})
}

// AddSwiftUser adds a subuser, named uid:name, with a Swift key.
func (c Client) AddSwiftUser(ctx context.Context, uid, subuser string) error {
	return c.change(ctx, http.MethodPut, "user", "", url.Values{
		"uid": {uid}, "subuser": {subuser}, "access": {"full"}, "key-type": {"swift"}, "generate-secret": {"true"},
	})
}

// RemoveSwiftUser removes a subuser and its key.
func (c Client) RemoveSwiftUser(ctx context.Context, uid, subuser string) error {
	return c.change(ctx, http.MethodDelete, "user", "", url.Values{"uid": {uid}, "subuser": {subuser}, "purge-keys": {"true"}})
}

// GetBucket returns nil if there is none.
func (c Client) GetBucket(ctx context.Context, name string) (*Bucket, error) {
	return fetch[Bucket](ctx, c, "bucket", url.Values{"bucket": {name}})
}

// ListBuckets names every user's buckets.
func (c Client) ListBuckets(ctx context.Context) ([]string, error) {
	names, err := fetch[[]string](ctx, c, "bucket", nil)
	if names == nil {
		return nil, cmp.Or(err, errors.New("the gateway does not list its buckets"))
	}
	return *names, nil
}

// SetQuota limits one bucket.
func (c Client) SetQuota(ctx context.Context, uid, name string, quota Quota) error {
	r := adminRequest(http.MethodPut, "bucket", "quota", url.Values{"uid": {uid}, "bucket": {name}})
	// A Quota is plain data, which always encodes.
	r.body, _ = json.Marshal(quota)
	_, err := c.send(ctx, r)
	return err
}

// PurgeBucket deletes a bucket and all that it holds, however long that takes.
func (c Client) PurgeBucket(ctx context.Context, name string) error {
	r := adminRequest(http.MethodDelete, "bucket", "", url.Values{"bucket": {name}, "purge-objects": {"true"}})
	r.unbounded = true
	_, err := c.send(ctx, r)
	return ignoreMissing(err)
}
