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
	ID    string `json:"id"`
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

// fetch returns nil for what does not exist. Its errors never quote the answer, which may hold keys.
func fetch[T any](ctx context.Context, c Client, resource string, query url.Values) (*T, error) {
	body, err := c.send(ctx, request{method: http.MethodGet, path: AdminEntry + "/" + resource, query: query})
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

// Change is a request to the admin API that changes something.
type Change struct{ request }

func change(method, resource string, query url.Values) Change {
	return Change{request{method: method, path: AdminEntry + "/" + resource, query: query}}
}

// Do sends changes in order, and goes on after one that fails. Deleting what does not exist is no error.
func (c Client) Do(ctx context.Context, changes ...Change) error {
	var errs []error
	for _, change := range changes {
		_, err := c.send(ctx, change.request)
		if change.method == http.MethodDelete {
			err = ignoreMissing(err)
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// CreateUser makes a user with one key, whose secret the gateway chooses.
func CreateUser(uid, accessKey string, maxBuckets int) Change {
	return change(http.MethodPut, "user", url.Values{
		"uid": {uid}, "display-name": {uid}, "access-key": {accessKey}, "max-buckets": {strconv.Itoa(maxBuckets)},
	})
}

// CreateClosedUser makes a user who is suspended, and has no key.
func CreateClosedUser(uid string) Change {
	return change(http.MethodPut, "user", url.Values{
		"uid": {uid}, "display-name": {uid}, "generate-key": {"false"}, "suspended": {"true"}, "max-buckets": {strconv.Itoa(NoBuckets)},
	})
}

// LimitUser sets how many buckets a user may have.
func LimitUser(uid string, maxBuckets int) Change {
	return change(http.MethodPost, "user", url.Values{"uid": {uid}, "max-buckets": {strconv.Itoa(maxBuckets)}})
}

// SuspendUser closes or opens all of a user's buckets.
func SuspendUser(uid string, suspended bool) Change {
	return change(http.MethodPost, "user", url.Values{"uid": {uid}, "suspended": {strconv.FormatBool(suspended)}})
}

// RemoveUser fails if the user still has a bucket.
func RemoveUser(uid string) Change {
	return change(http.MethodDelete, "user", url.Values{"uid": {uid}})
}

// AddKey adds an S3 key, whose secret the gateway chooses.
func AddKey(uid, accessKey string) Change {
	return change(http.MethodPut, "user?key", url.Values{"uid": {uid}, "access-key": {accessKey}, "key-type": {"s3"}})
}

// RemoveKey removes an S3 key.
func RemoveKey(uid, accessKey string) Change {
	return change(http.MethodDelete, "user?key", url.Values{"uid": {uid}, "access-key": {accessKey}, "key-type": {"s3"}})
}

// AddSwiftUser adds a subuser, named uid:name, with a Swift key.
func AddSwiftUser(uid, subuser string) Change {
	return change(http.MethodPut, "user", url.Values{
		"uid": {uid}, "subuser": {subuser}, "access": {"full"}, "key-type": {"swift"}, "generate-secret": {"true"},
	})
}

// RemoveSwiftUser removes a subuser and its key.
func RemoveSwiftUser(uid, subuser string) Change {
	return change(http.MethodDelete, "user", url.Values{"uid": {uid}, "subuser": {subuser}, "purge-keys": {"true"}})
}

// SetQuota limits one bucket.
func SetQuota(uid, name string, quota Quota) Change {
	c := change(http.MethodPut, "bucket?quota", url.Values{"uid": {uid}, "bucket": {name}})
	// A Quota is plain data, which always encodes.
	c.body, _ = json.Marshal(quota)
	return c
}

// PurgeBucket deletes a bucket and all that it holds, however long that takes.
func PurgeBucket(name string) Change {
	c := change(http.MethodDelete, "bucket", url.Values{"bucket": {name}, "purge-objects": {"true"}})
	c.unbounded = true
	return c
}
