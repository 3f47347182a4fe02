package ceph

import (
	"encoding/json"
	"fmt"
	"strings"

	"keelson.dev/keelson/drivers/ceph/internal/link"
)

// recordPrefix starts the keys under which the driver notes what it has done, in the monitors' own
// store, where the notes outlive Kubernetes. It carries the version of their JSON. They hold no keys.
const recordPrefix = "keelson/v1/"

// records maps a full key to its JSON.
type records map[string]string

func (s *system) records() (records, error) {
	all, err := read[records](s, s.link.Mon, link.Command{Prefix: "config-key dump", Key: recordPrefix})
	return *all, err
}

// recordOf returns nil if there is no such record.
func recordOf[T any](all records, key string) (*T, error) {
	text, ok := all[recordPrefix+key]
	if !ok {
		return nil, nil
	}
	value := new(T)
	if err := json.Unmarshal([]byte(text), value); err != nil {
		return nil, fmt.Errorf("config-key %s%s is damaged: %w", recordPrefix, key, err)
	}
	return value, nil
}

// under lists the rest of each key that starts with prefix.
func (all records) under(prefix string) []string {
	var names []string
	for key := range all {
		if name, ok := strings.CutPrefix(key, recordPrefix+prefix); ok {
			names = append(names, name)
		}
	}
	return names
}

func setRecord[T any](key string, value T) link.Command {
	// Records are plain structs, which always encode.
	text, _ := json.Marshal(value)
	return link.Command{Prefix: "config-key set", Key: recordPrefix + key, Val: string(text)}
}

func removeRecord(key string) link.Command {
	return link.Command{Prefix: "config-key rm", Key: recordPrefix + key}
}
