package node

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"keelson.dev/keelson/driver"
)

func TestOnlyAVolumesOwnPoolsCountAsFull(t *testing.T) {
	pools := []poolFlags{{"roomy", "hashpspool,nearfull,backfillfull"}, {"quota", "full,full_quota"}, {"disk", "hashpspool,full"}, {"quota.meta", "hashpspool"}}
	for _, c := range []struct{ data, headers, want string }{{"roomy", "roomy", ""}, {"quota", "quota.meta", "spec.quota"}, {"disk", "disk", "Add disks"}} {
		if err := fullPool(pools, c.data, c.headers); errors.Is(err, driver.ErrFull) != (c.want != "") || (err != nil && !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%s: got %v, want %q", c.data, err, c.want)
		}
	}
}

func TestOnlyFaultsThatStopAVolumeAreItsCause(t *testing.T) {
	var report health
	if err := json.Unmarshal([]byte(`{"checks": {"MDS_ALL_DOWN": {"summary": {"message": "1 filesystem is offline"}}, "MON_DISK_LOW": {"summary": {"message": "low"}}}}`), &report); err != nil {
		t.Fatal(err)
	}
	if got := report.cause(true).Error(); !strings.Contains(got, "reports: 1 filesystem is offline (MDS_ALL_DOWN).") {
		t.Errorf("a file volume: %s", got)
	}
	if got := report.cause(false).Error(); !strings.HasPrefix(got, "not known") {
		t.Errorf("a block volume: %s", got)
	}
}
