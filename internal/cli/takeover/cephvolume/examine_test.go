package cephvolume

import (
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

func TestLayouts(t *testing.T) {
	const (
		plain    = "{metadata: {name: plain}, status: {owner: {deviceID: u}}},"
		database = "{status: {owner: {deviceID: u, role: Database}}},"
		volume   = "{metadata: {name: lv}, status: {mapping: {uuid: LVM-1}}},"
		unlocked = "{status: {owner: {deviceID: u}, mapping: {uuid: CRYPT-LUKS2-1, builtOn: [lv]}}},"
		fast     = "{metadata: {name: db}, status: {mapping: {uuid: LVM-2}}}, {status: {owner: {deviceID: u, role: Database}, mapping: {uuid: CRYPT-LUKS2-2, builtOn: [db]}}},"
	)
	withDatabase := Metadata{Database: "1"}
	for name, c := range map[string]struct {
		disks string
		told  Metadata
		lost  bool
		want  string
	}{
		"raw":                   {disks: plain, want: "plain <nil>"},
		"a database":            {disks: database + plain, told: withDatabase, want: "plain &{u true map[] false}"},
		"a stale database":      {disks: database + plain, want: "plain <nil>"},
		"encrypted":             {disks: volume + unlocked, want: "lv &{u false map[:LVM-1] false}"},
		"both":                  {disks: volume + unlocked + fast, told: withDatabase, want: "lv &{u true map[:LVM-1 Database:LVM-2] false}"},
		"taken back":            {disks: strings.Replace(volume, "status: {", "status: {owner: {deviceID: u, encrypted: true}, ", 1) + unlocked, want: "lv &{u false map[:LVM-1]"},
		"an unseen disk":        {disks: database, want: "a data device that Keelson's agent does not see"},
		"an unseen database":    {disks: plain, told: withDatabase, want: "a database device that"},
		"a log":                 {disks: plain, told: Metadata{Log: "1"}, want: "write-ahead log"},
		"LUKS1":                 {disks: volume + strings.Replace(unlocked, "LUKS2", "LUKS1", 1), want: "not with LUKS2"},
		"no logical volume":     {disks: "{metadata: {name: lv}}," + unlocked, want: "not on a logical volume"},
		"half encrypted":        {disks: volume + unlocked + database, told: withDatabase, want: "only one of its two"},
		"no passphrase":         {disks: volume + unlocked, lost: true, want: "no dm-crypt/osd/u/luks"},
		"a database taken away": {disks: strings.Replace(plain, "u}", "u, needsDatabase: true}", 1), want: "has lost its database"},
	} {
		s := Survey{UUID: "u", Metadata: c.told}
		if err := yaml.Unmarshal([]byte("["+c.disks+"]"), &s.Disks); err != nil {
			t.Fatal(err)
		}
		if !c.lost {
			s.ConfigKeys = []string{"dm-crypt/osd/u/luks"}
		}
		data, osd, err := s.Examine()
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(data.Name, " ", osd)
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
