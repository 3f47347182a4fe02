package zones

import (
	"encoding/json"
	"testing"
)

func TestAZoneStaysInItsStore(t *testing.T) {
	z := Zone{"gc_pool": quoted("s.s3.meta:moved"), "future_pool": quoted("keelson.rgw.future"), "name": quoted("keelson")}
	if !z.confine("s.s3.meta") || z.confine("s.s3.meta") {
		t.Error("confining must change the zone once")
	}
	if got, _ := json.Marshal(z); string(got) != `{"future_pool":"s.s3.meta:future","gc_pool":"s.s3.meta:moved","name":"keelson"}` {
		t.Errorf("got %s", got)
	}
}
