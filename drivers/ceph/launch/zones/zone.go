package zones

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"
)

// zonePools are the fields of a zone that name a pool, as far as Ceph 20. A later release's are found in its zone.
var zonePools = []string{
	"domain_root", "control_pool", "gc_pool", "lc_pool", "log_pool", "intent_log_pool", "usage_log_pool", "roles_pool", "reshard_pool",
	"user_keys_pool", "user_email_pool", "user_swift_pool", "user_uid_pool", "otp_pool", "notif_pool",
	"topics_pool", "account_pool", "group_pool", "dedup_pool", "restore_pool",
}

// Zone keeps the fields that it does not know as they are.
type Zone map[string]json.RawMessage

func quoted(text string) json.RawMessage { return json.RawMessage(strconv.Quote(text)) }

func newZone(metaPool, dataPool string) Zone {
	z := Zone{"id": quoted(zoneID), "name": quoted(Name), "placement_pools": fmt.Appendf(nil,
		`[{"key":%q,"val":{"index_pool":%q,"data_extra_pool":%q,"storage_classes":{"STANDARD":{"data_pool":%q}},"index_type":0,"inline_data":true}}]`,
		Placement, metaPool+":index", metaPool+":extra", dataPool)}
	for _, field := range zonePools {
		z[field] = nil
	}
	return z
}

// confine moves each pool that is not the store's into a namespace of one that is, and reports whether there was any.
func (z Zone) confine(metaPool string) (changed bool) {
	for field, value := range z {
		if (strings.HasSuffix(field, "_pool") || slices.Contains(zonePools, field)) && !bytes.HasPrefix(value, []byte(`"`+metaPool+":")) {
			z[field], changed = quoted(metaPool+":"+strings.TrimSuffix(field, "_pool")), true
		}
	}
	return changed
}

// EnsureZone makes the zone if there is none, and keeps it to the store's pools.
func (t Tool) EnsureZone(metaPool, dataPool string) (z Zone, _ error) {
	out, err := t.run(nil, "zone", "get")
	if errors.Is(err, fs.ErrNotExist) {
		// The zone goes last: once it exists, so does its group.
		z = newZone(metaPool, dataPool)
		err = t.set("zonegroup", newGroup(member{ID: zoneID, Name: Name}))
	} else if err == nil {
		err = json.Unmarshal(out, &z)
	}
	for round := 0; err == nil && round < 2 && z.confine(metaPool); round++ {
		if out, err = json.Marshal(z); err != nil {
			return nil, err
		}
		if out, err = t.run(out, "zone", "set"); err == nil {
			z = nil
			err = json.Unmarshal(out, &z)
		}
	}
	return z, err
}

// group is a zone group.
type group struct {
	ID               string   `json:"id"`
	Name             string   `json:"name"`
	APIName          string   `json:"api_name"`
	Realm            string   `json:"realm_id,omitempty"`
	IsMaster         bool     `json:"is_master"`
	MasterZone       string   `json:"master_zone"`
	Zones            []member `json:"zones"`
	Features         []string `json:"enabled_features"`
	Targets          []target `json:"placement_targets"`
	DefaultPlacement string   `json:"default_placement"`
}

// member is a zone, as its group lists it.
type member struct {
	ID        string   `json:"id"`
	Name      string   `json:"name"`
	Endpoints []string `json:"endpoints,omitempty"`
	LogData   bool     `json:"log_data"`
	Shards    int      `json:"bucket_index_max_shards"`
	Features  []string `json:"supported_features"`
}

type target struct {
	Name    string      `json:"name"`
	Classes []string    `json:"storage_classes"`
	Tiers   []tierEntry `json:"tier_targets,omitempty"`
}

// newGroup makes the first zone the master.
func newGroup(zones ...member) group {
	features := []string{"resharding"}
	for i := range zones {
		zones[i].LogData, zones[i].Shards, zones[i].Features = len(zones) > 1, IndexShards, features
	}
	return group{
		ID: GroupID, Name: Region, APIName: Region, IsMaster: true, MasterZone: zones[0].ID, Zones: zones, Features: features,
		Targets: []target{{Name: Placement, Classes: []string{"STANDARD"}}}, DefaultPlacement: Placement,
	}
}
