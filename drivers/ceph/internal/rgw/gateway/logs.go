package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

// Each shard of a bucket's index has a log of its changes, which the other site's gateways read. Resharding starts a new
// generation of logs.

// Position is a place in each shard's log.
type Position struct {
	Generation int
	Markers    []string
}

// Behind lists the shards in which p has not come as far as a goal. The zero Position has come nowhere.
func (p Position) Behind(goal Position) (shards []int) {
	for shard, marker := range goal.Markers {
		if p.Generation < goal.Generation || (p.Generation == goal.Generation && (shard >= len(p.Markers) || p.Markers[shard] < marker)) {
			shards = append(shards, shard)
		}
	}
	return shards
}

// EndOfLog returns where a bucket's logs end.
func (c Client) EndOfLog(ctx context.Context, bucket BucketID) (Position, error) {
	info, err := fetch[struct {
		Markers    string `json:"max_marker"`
		Generation int    `json:"latest_gen"`
	}](ctx, c, "log", url.Values{"type": {"bucket-index"}, "bucket-instance": {bucket.String()}, "info": {""}})
	if info == nil {
		return Position{}, errors.Join(err, errors.New("the bucket's log cannot be read"))
	}
	markers := strings.Split(info.Markers, ",")
	end := Position{info.Generation, make([]string, len(markers))}
	for _, text := range markers {
		number, marker, _ := strings.Cut(text, "#")
		shard, err := strconv.Atoi(number)
		if err != nil || shard < 0 || shard >= len(markers) {
			return end, fmt.Errorf("the bucket's log ends at %q, which cannot be read", text)
		}
		end.Markers[shard] = marker
	}
	return end, nil
}

// Wake has a gateway look at some shards of another zone's bucket. Only the gateway that works on a shard acts, so each such
// request takes a connection of its own.
func Wake(bucket BucketID, zone string, generation int, shards []int) Change {
	type entry struct {
		Key        string `json:"key"`
		Generation int    `json:"gen"`
	}
	type part struct {
		Number  uint32  `json:"key"`
		Entries []entry `json:"val"`
	}
	// The gateways divide their work into 128 parts, by Linux's old hash for the names of files.
	var hash uint32
	for _, c := range []byte(bucket.Name) {
		hash = (hash + uint32(c)<<4 + uint32(c)>>4) * 11
	}
	var parts []part
	for _, shard := range shards[:min(len(shards), 128)] {
		parts = append(parts, part{(hash + uint32(shard)) % 128, []entry{{fmt.Sprint(bucket, ":", shard), generation}}})
	}
	c := change(http.MethodPost, "log", url.Values{"type": {"data"}, "notify2": {""}, "source-zone": {zone}})
	// They are plain data, which always encodes.
	c.body, _ = json.Marshal(parts)
	c.alone = true
	return c
}

// SetLogging starts or stops the exchange of a bucket's changes, in both directions.
func SetLogging(name string, on bool) Change {
	return change(http.MethodPut, "bucket", url.Values{"bucket": {name}, "sync": {strconv.FormatBool(on)}})
}

// RemoveEmptyBucket fails if the bucket has an object.
func RemoveEmptyBucket(name string) Change {
	return change(http.MethodDelete, "bucket", url.Values{"bucket": {name}})
}
