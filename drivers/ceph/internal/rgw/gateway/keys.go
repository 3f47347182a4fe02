package gateway

import (
	"context"
	"errors"
	"maps"
	"net/http"
)

// SwiftLoginPath is where a Swift client exchanges its key for a token.
const SwiftLoginPath = "auth/1.0"

// MendKeys makes the gateways know those of a user's keys that they do not. The secrets stay as they are.
//
// A gateway writes a user first and the index of its keys afterwards, and indexes only the keys that the user did not have.
// So one that dies in between leaves a key that opens nothing, until it is taken away and given again.
func (c Client) MendKeys(ctx context.Context, uid string, user *User) error {
	var errs []error
	for _, key := range user.Keys {
		holder := Client{Endpoint: c.Endpoint, Region: c.Region, Key: key}
		_, err := holder.send(ctx, request{method: http.MethodGet})
		if refusal, ok := errors.AsType[*Refusal](err); ok && refusal.Code == "InvalidAccessKeyId" {
			errs = append(errs, c.giveAgain(ctx, uid, "keys"))
		}
	}
	for _, key := range user.SwiftKeys {
		_, err := c.send(ctx, request{method: http.MethodGet, path: SwiftLoginPath, swift: &key})
		if isRefusal(err, http.StatusForbidden) {
			errs = append(errs, c.giveAgain(ctx, uid, "swift_keys"))
		}
	}
	return errors.Join(errs...)
}

// giveAgain writes a user's record without one of its lists of keys, and then as it was.
func (c Client) giveAgain(ctx context.Context, uid, list string) error {
	record, err := Users.Get(ctx, c, uid)
	if record == nil {
		return err
	}
	without := maps.Clone(record.Data)
	without[list] = []byte("[]")
	return c.Do(ctx, Users.Put(uid, without), Users.Put(uid, record.Data))
}
