package replica

import (
	"context"
	"encoding/json"
	"slices"

	"keelson.dev/keelson/drivers/ceph/internal/rgw/gateway"
)

// keyFields are those of a user's record that hold its keys.
var keyFields = []string{"keys", "swift_keys", "subusers"}

func userOf(record *gateway.Record[gateway.Fields]) (user gateway.User) {
	// The fields have just been decoded, and one that has another shape counts as empty.
	text, _ := json.Marshal(record.Data)
	_ = json.Unmarshal(text, &user)
	return user
}

func sameIDs(a, b gateway.User) bool {
	same := func(x, y gateway.Key) bool { return x.Access == y.Access && x.User == y.User }
	return slices.EqualFunc(a.Keys, b.Keys, same) && slices.EqualFunc(a.SwiftKeys, b.SwiftKeys, same)
}

func sameKeys(a, b gateway.User) bool {
	return slices.Equal(a.Keys, b.Keys) && slices.Equal(a.SwiftKeys, b.SwiftKeys)
}

// AgreeOnKeys gives a user the other site's secrets for the same keys, and reports whether that changed them. It does so if the
// keys are new here. If both sites have given theirs out, the one that had the user's bucket first keeps its own.
func (p Pair) AgreeOnKeys(ctx context.Context, uid, bucket string, isNew bool) (changed bool, _ error) {
	// A site goes on without the other.
	other, _ := theirs(ctx, p, gateway.Users, uid)
	if other == nil {
		return false, nil
	}
	own, err := gateway.Users.Get(ctx, p.Own, uid)
	if own == nil {
		return false, err
	}
	if here, there := userOf(own), userOf(other); !sameIDs(here, there) || sameKeys(here, there) || (!isNew && (there.Suspended != 0 || !p.isLater(ctx, bucket))) {
		return false, nil
	}
	return true, p.takeKeys(ctx, uid, own.Data, other.Data)
}

// isLater reports whether both sites are known to have one bucket, which the other had first.
func (p Pair) isLater(ctx context.Context, bucket string) bool {
	own, _ := gateway.Entries.Get(ctx, p.Own, bucket)
	other, _ := theirs(ctx, p, gateway.Entries, bucket)
	return own != nil && other != nil && own.Data.Bucket.ID == other.Data.Bucket.ID && own.Data.Created+p.Offered.Zone > other.Data.Created+p.Seen.Zone
}

func (p Pair) takeKeys(ctx context.Context, uid string, own, other gateway.Fields) error {
	for _, field := range keyFields {
		own[field] = other[field]
	}
	return p.Own.Do(ctx, gateway.Users.Put(uid, own))
}

// followUser gives a user who is closed here, or missing, the keys that work on the other site, and none that has been revoked
// there. It reports whether the user is closed.
func (p Pair) followUser(ctx context.Context, uid string) (closed bool, _ error) {
	own, err := gateway.Users.Get(ctx, p.Own, uid)
	if err != nil || (own != nil && userOf(own).Suspended == 0) {
		return false, err
	}
	other, err := theirs(ctx, p, gateway.Users, uid)
	if other == nil {
		return true, err
	}
	there := userOf(other)
	if own == nil {
		// Only what makes a tenant is taken from the other site, and no right over the store.
		if err := p.Own.Do(ctx, gateway.CreateClosedUser(uid)); err != nil {
			return true, err
		}
		return p.followUser(ctx, uid)
	} else if sameKeys(userOf(own), there) || (there.Suspended != 0 && len(there.Keys) > 0 && len(userOf(own).Keys) > 0) {
		return true, nil
	}
	return true, p.takeKeys(ctx, uid, own.Data, other.Data)
}
