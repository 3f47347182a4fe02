package zones

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"
	"time"

	"keelson.dev/keelson/drivers/ceph/relay"
)

// Realm names the two zones of a replicated store.
//
// Each site has a realm of its own, in which it is the master, so that neither needs the other to make a bucket. The gateways
// copy the objects, and the operator the buckets and their users (see package replica).
type Realm struct {
	Own   string `json:"own"`
	Other string `json:"other"`
}

// EnsureRealm tries again, because gateways that start together get in each other's way.
func (t Tool) EnsureRealm(plain Zone, r Realm) (err error) {
	for attempt := range 4 {
		time.Sleep(time.Duration(attempt) * time.Second)
		if err = t.tryRealm(plain, r); err == nil {
			return nil
		}
	}
	return err
}

func (t Tool) tryRealm(z Zone, r Realm) error {
	type realm struct {
		ID     string `json:"id"`
		Period string `json:"current_period"`
	}
	found, err := ask[realm](t, "realm", "get")
	if errors.Is(err, fs.ErrNotExist) {
		found, err = ask[realm](t, "realm", "create")
	}
	if err != nil {
		return err
	} else if found.Period == "" {
		_, err = t.run(nil, "realm", "rm")
		return cmp.Or(err, errors.New("the making of the realm was cut short"))
	}
	// A gateway asks its master for a bucket that it lacks.
	g := newGroup(member{ID: r.Own, Name: Name, Endpoints: []string{"http://" + relay.Address + relay.Nowhere}},
		member{ID: r.Other, Name: "peer", Endpoints: []string{"http://" + relay.Address}})
	g.Realm, z["id"], z["realm_id"] = found.ID, quoted(r.Own), quoted(found.ID)
	// A gateway copies nothing without a key. The other site's relay signs with its own.
	z["system_key"] = []byte(`{"access_key":"unused","secret_key":"unused"}`)
	type id struct{ ID string }
	period, err := ask[struct {
		Map struct{ Zonegroups []struct{ Zones []id } } `json:"period_map"`
	}](t, "period", "get")
	if groups := period.Map.Zonegroups; err != nil {
		return err
	} else if len(groups) == 1 && slices.Contains(groups[0].Zones, id{r.Other}) {
		return t.set("zone", z)
	}
	if err := t.set("zonegroup", g); err != nil {
		return err
	}
	if err := t.set("zone", z); err != nil {
		return err
	}
	_, err = t.run(nil, "period", "update", "--commit")
	return err
}
