package model

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"
)

// RecordPrefix starts the keys under which the driver notes what it has done, in the monitors' own
// store, where the notes outlive Kubernetes. It carries the version of their JSON. They hold no keys.
const RecordPrefix = "keelson/v1/"

// Records maps a full key to its JSON.
type Records map[string]string

// RecordOf returns nil if there is no such record.
func RecordOf[T any](all Records, key string) (*T, error) {
	text, ok := all[RecordPrefix+key]
	if !ok {
		return nil, nil
	}
	value := new(T)
	if err := json.Unmarshal([]byte(text), value); err != nil {
		return nil, fmt.Errorf("config-key %s%s is damaged: %w", RecordPrefix, key, err)
	}
	return value, nil
}

// RecordsUnder returns the records whose keys start with prefix, by the rest of the key.
func RecordsUnder[T any](all Records, prefix string) (map[string]T, error) {
	records := map[string]T{}
	for _, name := range all.Under(prefix) {
		record, err := RecordOf[T](all, prefix+name)
		if err != nil {
			return nil, err
		}
		records[name] = *record
	}
	return records, nil
}

// Under lists the rest of each key that starts with prefix, in order.
func (all Records) Under(prefix string) []string {
	var names []string
	for key := range all {
		if name, ok := strings.CutPrefix(key, RecordPrefix+prefix); ok {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// Has reports whether there is such a record.
func (all Records) Has(key string) bool {
	_, ok := all[RecordPrefix+key]
	return ok
}

// DrainLasts is how long Ceph is kept from copying a drained node's data elsewhere.
const DrainLasts = 30 * time.Minute

// DrainRecord is there from the start of a drain until its end, also after the flag has expired.
type DrainRecord struct {
	Bucket  string    `json:"bucket"`
	Until   time.Time `json:"until"`
	Expired bool      `json:"expired,omitempty"`
}

// DrainKey is the key of a node's DrainRecord.
func DrainKey(node string) string { return "drain/" + node }

// OSDRecord exists only for an OSD that is waiting for its CRUSH weight, whose disk has been enlarged, or that has
// the class of a group.
type OSDRecord struct {
	// Owed is the weight that the OSD gets once it is up and may hold data.
	Owed Weight `json:"owed,omitempty"`
	// WeighedBytes is the size that its weight stands for, if that is not the size at which it was formatted.
	WeighedBytes int64 `json:"weighedBytes,omitempty"`
	// RestartBytes is the last size of its disk that it has been told to restart for.
	RestartBytes int64 `json:"restartBytes,omitempty"`
	// GroupClass is the class that a group in spec.storage last gave it.
	GroupClass string `json:"groupClass,omitempty"`
}

// OSDRecords, followed by an OSD's UUID, is the key of its OSDRecord.
const OSDRecords = "osd/"

// OfOSD returns the zero value for an OSD that has no record.
func (all Records) OfOSD(uuid string) (OSDRecord, error) {
	record, err := RecordOf[OSDRecord](all, OSDRecords+uuid)
	return *cmp.Or(record, &OSDRecord{}), err
}

// WithOwed returns the map as it will be once the OSDs that are waiting for their weight are up.
func (m *CrushMap) WithOwed(osdmap *OSDMap, all Records) (*CrushMap, error) {
	records, err := RecordsUnder[OSDRecord](all, OSDRecords)
	owed, needs := map[int]Weight{}, m.LabelNeeds(osdmap)
	for uuid, record := range records {
		if osd := osdmap.ByUUID(uuid); osd != nil && record.Owed > 0 && len(m.GapsOf(osd.ID, needs)) == 0 {
			owed[osd.ID] = record.Owed
		}
	}
	if len(owed) == 0 {
		return m, err
	}
	return m.Reweighed(owed), nil
}
