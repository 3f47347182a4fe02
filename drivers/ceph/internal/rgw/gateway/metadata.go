package gateway

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// These are the records that a gateway keeps of a bucket and of a user. Reading and writing them needs the capability metadata.

// Record is one of them, as the metadata API has it.
type Record[T any] struct {
	Key     string `json:"key"`
	Version struct {
		Tag    string `json:"tag"`
		Number int64  `json:"ver"`
	} `json:"ver"`
	Modified string `json:"mtime"`
	Data     T      `json:"data"`
}

// Now is the present time, as a record has it.
func Now() string { return time.Now().UTC().Format("2006-01-02T15:04:05.000000Z") }

// BucketID is a bucket's name, with what its index and its objects are named after.
type BucketID struct {
	Name   string `json:"name"`
	Marker string `json:"marker"`
	ID     string `json:"bucket_id"`
	Pools  Pools  `json:"explicit_placement,omitzero"`
}

// Pools take the place of the zone's for one bucket.
type Pools struct {
	Data  string `json:"data_pool"`
	Extra string `json:"data_extra_pool"`
	Index string `json:"index_pool"`
}

func (b BucketID) String() string { return b.Name + ":" + b.ID }

// Entry gives a name to an Instance.
type Entry struct {
	Bucket  BucketID `json:"bucket"`
	Owner   string   `json:"owner"`
	Created string   `json:"creation_time"`
	Linked  bool     `json:"linked"`
}

// Instance is a bucket itself. A record that exists must never be written again, since it lacks the layout of the index.
type Instance struct {
	Info struct {
		Bucket    BucketID `json:"bucket"`
		Owner     string   `json:"owner"`
		Created   string   `json:"creation_time"`
		Flags     Flags    `json:"flags"`
		Group     string   `json:"zonegroup"`
		Placement string   `json:"placement_rule"`
		HasRecord bool     `json:"has_instance_obj"`
		Shards    int      `json:"num_shards"`
		Quota     Quota    `json:"quota"`
	} `json:"bucket_info"`
}

// Flags are those of an Instance.
type Flags int

// The flags that Keelson reads.
const (
	Suspended         Flags = 1 << 0
	Versioned         Flags = 1 << 1
	VersionsSuspended Flags = 1 << 2
	// Unlogged keeps the bucket's changes from the other site.
	Unlogged   Flags = 1 << 3
	ObjectLock Flags = 1 << 5
	Deleted    Flags = 1 << 6
)

// Has is false for a record that is nil.
func Has(instance *Record[Instance], flag Flags) bool {
	return instance != nil && instance.Data.Info.Flags&flag != 0
}

// Fields keeps all of a user's record as it is.
type Fields map[string]json.RawMessage

// Section is a kind of record.
type Section[T any] string

// The sections.
const (
	Entries   Section[Entry]    = "bucket"
	Instances Section[Instance] = "bucket.instance"
	Users     Section[Fields]   = "user"
)

// Get returns nil if there is none.
func (s Section[T]) Get(ctx context.Context, c Client, key string) (*Record[T], error) {
	return fetch[Record[T]](ctx, c, "metadata/"+string(s), url.Values{"key": {key}})
}

// Keys lists the section.
func (s Section[T]) Keys(ctx context.Context, c Client) ([]string, error) {
	keys, err := fetch[[]string](ctx, c, "metadata/"+string(s), nil)
	if keys == nil {
		return nil, err
	}
	return *keys, nil
}

// Put writes a record whole.
func (s Section[T]) Put(key string, data T) Change {
	record := Record[T]{Key: string(s) + ":" + key, Modified: Now(), Data: data}
	record.Version.Tag, record.Version.Number = "keelson"+strconv.FormatInt(time.Now().UnixNano(), 36), 1
	c := change(http.MethodPut, "metadata/"+string(s), url.Values{"key": {key}})
	// A record is plain data, which always encodes.
	c.body, _ = json.Marshal(record)
	return c
}

// Remove removes a record, and nothing that it leads to.
func (s Section[T]) Remove(key string) Change {
	return change(http.MethodDelete, "metadata/"+string(s), url.Values{"key": {key}})
}
