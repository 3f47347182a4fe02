package external

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/model"
	"keelson.dev/keelson/kit"
)

const stateFormat = 1

// state is the driver's part of an external cluster's identity.
type state struct {
	// Format has a key of its own, so that neither sort of cluster takes the other's state for its own.
	Format int `json:"externalFormat"`
	// login is the last one that worked. Its Scope is the one in use, whether or not the Secret gives one.
	login
	// Monitors are those in Ceph's own map.
	Monitors []string `json:"monitors"`
}

func decodeState(encoded json.RawMessage) (st state, _ error) {
	if json.Unmarshal(encoded, &st) != nil {
		return state{}, errors.New("the cluster's state is damaged")
	}
	if st.Format != stateFormat {
		return state{}, fmt.Errorf("the cluster's state has format %d, and this version of Keelson reads format %d", st.Format, stateFormat)
	}
	return st, nil
}

// lookAgainAfter is how long the monitors must be out of reach before those in the Secret are tried again.
const lookAgainAfter = 20 * time.Second

// SecretName implements driver.Follower.
func (*System) SecretName(spec *v1alpha1.StorageClusterSpec) string {
	return spec.Ceph.External.SecretName
}

// Follow implements driver.Follower.
func (s *System) Follow(ctx context.Context, c *driver.Cluster, secret map[string][]byte) (string, json.RawMessage, error) {
	var st state
	given, err := readLogin(secret)
	if err != nil {
		return "", nil, kit.Stalled("InvalidSecret", "Secret %s: %v", s.SecretName(&c.Spec), err)
	}
	if c.Identity.ID != "" {
		if st, err = decodeState(c.Identity.State); err != nil {
			return "", nil, err
		}
	}
	// The scope outlasts a change of user, since the volumes are in it.
	given.Scope = cmp.Or(given.Scope, st.Scope, client.ScopeOf(given.User))
	var monmap *model.MonMap
	if given != st.login || s.ceph.DownFor() > lookAgainAfter {
		if monmap, err = st.try(ctx, given); err != nil {
			return "", nil, explain(s.SecretName(&c.Spec), err)
		}
	} else if monmap, err = s.open(c).Ceph.MonMap(ctx); err != nil {
		// Observe says why.
		return c.Identity.ID, c.Identity.State, nil
	}
	// A connection that was made with an earlier key would end when that key is revoked.
	if c.Identity.ID != "" && monmap.FSID == c.Identity.ID && !slices.Contains([]string{"", st.Key}, s.ceph.Key()) {
		s.ceph.Aim(client.Target{Monitors: monmap.Addresses(), User: st.User, Key: st.Key})
		s.ceph.Reset()
	}
	st.Format, st.Monitors = stateFormat, slices.Sorted(slices.Values(monmap.Addresses()))
	encoded, err := json.Marshal(st)
	return monmap.FSID, encoded, err
}

// try makes a login the state's if Ceph accepts it. A new key may come with addresses that are long out of date, so
// those that are known are tried too.
func (st *state) try(ctx context.Context, given login) (*model.MonMap, error) {
	addresses, err := resolve(ctx, given.Monitors)
	if given.Monitors == st.login.Monitors {
		addresses = slices.Compact(slices.Sorted(slices.Values(slices.Concat(st.Monitors, addresses))))
	}
	if len(addresses) == 0 {
		return nil, err
	}
	if err := client.Reach(ctx, addresses); err != nil {
		return nil, err
	}
	// Each is asked by itself. While any address is silent, librados reports a refused key as a timeout.
	type answer struct {
		monmap *model.MonMap
		err    error
	}
	answers := make(chan answer, len(addresses))
	for _, address := range addresses {
		go func() {
			monmap, err := askMonitor(ctx, client.Target{Monitors: []string{address}, User: given.User, Key: given.Key})
			answers <- answer{monmap, err}
		}()
	}
	for range addresses {
		switch a := <-answers; {
		case a.err == nil:
			st.login = given
			return a.monmap, nil
		case !client.IsDenied(err):
			err = a.err
		}
	}
	return nil, err
}

func askMonitor(ctx context.Context, target client.Target) (*model.MonMap, error) {
	conn, err := client.Dial(ctx, target, client.Timeouts...)
	if err != nil {
		return nil, err
	}
	defer conn.Shutdown()
	return client.NewRead[*model.MonMap]("mon dump").GetOn(conn)
}

func explain(secret string, err error) error {
	if client.IsDenied(err) {
		return kit.Stalled("KeyRefused", "Secret %s: %v. Check userID and key, and that the key has the monitor capability "+
			"`profile rbd` or `allow r`", secret, err)
	}
	return client.Unreachable(fmt.Errorf("with what Secret %s holds, %w", secret, err))
}
