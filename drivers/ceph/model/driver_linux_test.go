package model

import (
	"encoding/json"
	"testing"

	"keelson.dev/keelson/drivers/ceph/launch"
)

func TestAMonitorsAddressIsReadFromWhatItStartsWith(t *testing.T) {
	const address = "192.0.2.1:3300"
	encoded, err := json.Marshal(launch.Settings{Format: launch.Format, Monitor: &launch.Monitor{Address: address}})
	if got := (Driver{}).AddressIn(map[string][]byte{launch.PlanFile: encoded}); got != address || err != nil {
		t.Errorf("got %q (%v), want %q", got, err, address)
	}
}
