//go:build apiserver

package scale_test

import (
	"crypto/rand"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"keelson.dev/keelson/drivers/ceph/internal/rgw/gateway"
	"keelson.dev/keelson/drivers/ceph/launch"
)

const gatewayReadTakes, gatewayWriteTakes = 5 * time.Millisecond, 40 * time.Millisecond

// gateways is a simulated store's admin and S3 API.
type gateways struct {
	mu    sync.Mutex
	users map[string]*gateway.User
	// holders has the user of each access key, and owners that of each bucket.
	holders, owners map[string]string
	writes          atomic.Int64
}

func newGateways() *gateways {
	return &gateways{users: map[string]*gateway.User{launch.GatewayAdmin: {}}, holders: map[string]string{}, owners: map[string]string{}}
}

func (g *gateways) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if time.Sleep(gatewayReadTakes); r.Method != http.MethodGet {
		g.writes.Add(1)
		time.Sleep(gatewayWriteTakes)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	query, name := r.URL.Query(), strings.TrimPrefix(r.URL.Path, "/")
	uid := query.Get("uid")
	limit, _ := strconv.Atoi(query.Get("max-buckets"))
	switch call := r.Method + " " + strings.TrimPrefix(name, gateway.AdminEntry); {
	case call == "GET /user" && g.users[uid] != nil:
		_, _ = w.Write(encoded(g.users[uid]))
	case call == "PUT /user":
		key := gateway.Key{User: uid, Access: query.Get("access-key"), Secret: rand.Text()}
		g.users[uid], g.holders[key.Access] = &gateway.User{MaxBuckets: limit, Keys: []gateway.Key{key}}, uid
	case call == "POST /user":
		g.users[uid].MaxBuckets = limit
	case call == "GET /bucket" && !query.Has("bucket"):
		_, _ = w.Write(encoded(slices.AppendSeq([]string{}, maps.Keys(g.owners))))
	case call == "GET /bucket" && g.owners[query.Get("bucket")] != "":
		_, _ = w.Write(encoded(gateway.Bucket{Owner: g.owners[query.Get("bucket")]}))
	case call == "GET /metadata/user":
		_, _ = w.Write([]byte(`{"data":{"attrs":[]}}`))
	case call == "PUT /metadata/user":
	case r.Method == http.MethodPut:
		_, credential, _ := strings.Cut(r.Header.Get("Authorization"), "Credential=")
		access, _, _ := strings.Cut(credential, "/")
		g.owners[name] = g.holders[access]
	case query.Has("max-keys") && g.owners[name] != "":
	default:
		w.WriteHeader(http.StatusNotFound)
	}
}
