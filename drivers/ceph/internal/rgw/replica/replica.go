// Package replica keeps the buckets of a replicated store alike on two sites.
//
// Ceph's gateways copy the objects of any bucket that has the same ID in both zones. Ceph would copy the buckets and users too,
// but only from one master, without which the other site could make no bucket. So each site is its own master, and its operator
// reads the other's records and does the rest:
//
//	offer.go     the two stores find each other
//	buckets.go   a bucket is made with the ID that it has, or will get, on the other site, and is erased on one site alone
//	users.go     a user has the same keys on both
//	follow.go    each of the other site's buckets gets a closed copy
//	progress.go  the gateways' progress with a copy is measured
//	apart.go     a bucket that both sites may have written is kept from merging
//
// No site ever writes to the other.
package replica

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/driver/turns"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/rgw/gateway"
	"keelson.dev/keelson/drivers/ceph/internal/work"
	"keelson.dev/keelson/drivers/ceph/relay"
	"keelson.dev/keelson/kit"
)

// Memory is what is kept about one store. None of it needs to outlast the operator.
type Memory struct {
	// Turns is taken, by a bucket's name, for all work on the bucket or its user.
	Turns    turns.ByName
	progress work.Table[string, progress]
	rounds   work.Queue

	mu sync.Mutex
	// synced is the result of the last round.
	synced time.Time
	// silence is why the other site did not answer at silentAt.
	silence  error
	silentAt time.Time
	// http leads to the addresses in way.
	http *http.Client
	way  string
}

// Pair is a store on this site, with what is known of the other's.
type Pair struct {
	*Memory
	Ceph *client.Reader
	// MetaPool holds the gateways' own records.
	MetaPool, DataPool string
	// Own acts as the system user.
	Own      gateway.Client
	Gateways int
	// Offered and Seen are nil until the stores have met.
	Offered, Seen *Offer
	// IsTenant tells the users that Keelson has made for buckets.
	IsTenant func(owner, bucket string) bool
}

var errUnmet = kit.Waiting("NoReplica", "Waiting for the gateways of both sites to serve each other")

// other returns the other site's gateways, unless they have just failed to answer.
func (p Pair) other() (gateway.Client, error) {
	const pause = 10 * time.Second
	other := p.Own
	if p.Offered == nil || p.Seen == nil || p.Seen.Since == "" {
		return other, errUnmet
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	site := p.Seen.Site()
	if way := kit.Names(site.Addresses) + string(site.Credentials.Certificate); way != p.way {
		p.way, p.http, p.silence = way, &http.Client{Transport: relay.Transport(site.Dial)}, nil
	}
	// The other site signs with a key of its own, and must not see this one's signatures.
	other.Endpoint, other.Key = driver.Endpoint{URL: "http://" + relay.Address, Client: p.http}, gateway.Key{Access: "unused", Secret: "unused"}
	if time.Since(p.silentAt) < pause {
		return other, p.silence
	}
	return other, nil
}

// ask sends requests to the other site, and only to that.
func ask[T any](ctx context.Context, p Pair, do func(context.Context, gateway.Client) (T, error)) (answer T, _ error) {
	other, err := p.other()
	if err != nil {
		return answer, err
	}
	if answer, err = do(ctx, other); errors.Is(err, gateway.ErrNoGateway) && ctx.Err() == nil {
		err = kit.Waiting("PeerUnreachable", "The other site's gateways cannot be reached at %s. Unless they are down, open that TCP port to this site",
			kit.Names(p.Seen.Site().Addresses))
		p.mu.Lock()
		defer p.mu.Unlock()
		p.silence, p.silentAt = err, time.Now()
	}
	return answer, err
}

// theirs reads one of the other site's records.
func theirs[T any](ctx context.Context, p Pair, section gateway.Section[T], key string) (*gateway.Record[T], error) {
	return ask(ctx, p, func(ctx context.Context, other gateway.Client) (*gateway.Record[T], error) {
		return section.Get(ctx, other, key)
	})
}
