package scrub

import (
	"encoding/json"
	"slices"
	"testing"
)

func TestJudge(t *testing.T) {
	const (
		good0, good1 = `{"osd":0,"size":4,"data_digest":"0x1"}`, `{"osd":1,"size":4,"data_digest":"0x1"}`
		other1       = `{"osd":1,"size":4,"data_digest":"0x2"}`
		other2       = `{"osd":2,"size":4,"data_digest":"0x2"}`
		unreadable2  = `{"osd":2,"size":4,"errors":["read_error"]}`
		differ       = `"errors":["data_digest_mismatch"],`
		chunks       = `{"osd":0,"shard":0,"data_digest":"0x1"},{"osd":1,"shard":1,"data_digest":"0x2"},{"osd":2,"shard":2,"errors":["read_error"]}`
	)
	object := func(errors, copies string) string { return `{` + errors + `"shards":[` + copies + `]}` }
	for name, c := range map[string]struct {
		objects    string
		dataChunks int
		osds       []int
		repairable bool
	}{
		"no object":                        {},
		"a copy cannot be read":            {objects: object("", good0+","+good1+","+unreadable2), osds: []int{2}, repairable: true},
		"a copy fails its own checksum":    {objects: object(differ, good0+`,{"osd":1,"errors":["data_digest_mismatch_info"]}`), osds: []int{1}, repairable: true},
		"no copy can be read":              {objects: object("", `{"osd":0,"errors":["read_error"]},`+unreadable2), osds: []int{0, 2}},
		"two copies only differ":           {objects: object(differ, good0+","+other1), osds: []int{0, 1}},
		"one of three differs":             {objects: object(differ, good0+","+good1+","+other2), osds: []int{2}},
		"the readable copies differ":       {objects: object(differ, good0+","+other1+","+unreadable2), osds: []int{0, 1, 2}},
		"attributes differ":                {objects: object(`"errors":["attr_value_mismatch"],`, good0+","+good1), osds: []int{0, 1}},
		"attributes differ too":            {objects: object(`"errors":["attr_value_mismatch"],`, good0+","+good1+","+unreadable2), osds: []int{2}},
		"one object of two is in doubt":    {objects: object("", good0+","+unreadable2) + "," + object(differ, good0+","+other1), osds: []int{0, 1, 2}},
		"enough chunks are left":           {objects: object("", chunks), dataChunks: 2, osds: []int{2}, repairable: true},
		"too few chunks are left":          {objects: object("", chunks+`,{"osd":3,"shard":3,"errors":["missing"]}`), dataChunks: 3, osds: []int{2, 3}},
		"any code survives one bad chunk":  {objects: object("", chunks), osds: []int{2}, repairable: true},
		"an unknown code may not take two": {objects: object("", chunks+`,{"osd":3,"shard":3,"errors":["missing"]}`), osds: []int{2, 3}},
	} {
		var report Report
		if err := json.Unmarshal([]byte(`{"inconsistents":[`+c.objects+`]}`), &report); err != nil {
			t.Fatal(name, err)
		}
		if got := report.Judge(c.dataChunks); !slices.Equal(got.OSDs, c.osds) || got.Repairable != c.repairable {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
