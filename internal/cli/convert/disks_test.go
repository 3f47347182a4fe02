package convert

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/cli/convert/input"
)

// numbered returns a list of items, in each of which # is its index.
func numbered(count int, item string) string {
	var items []string
	for i := range count {
		items = append(items, strings.ReplaceAll(item, "#", strconv.Itoa(i)))
	}
	return "[" + strings.Join(items, ", ") + "]"
}

func TestDiskSettings(t *testing.T) {
	const sdb, sdc, secret = "disks: {paths: [/dev/sdb]}", "disks: {paths: [/dev/sdc]}", "create the Secret it-disk-key"
	database := func(size string) string { return "database: {disks: {paths: [/dev/nvme0n1]}, size: " + size + "}" }
	for name, c := range map[string]struct{ storage, pool, want, decide string }{
		"the cluster encrypts": {
			storage: "deviceFilter: ^sdb$, config: {encryptedDevice: 'true'}", want: "disks: {pathRegex: ^/dev/sdb$}, encrypted: true", decide: secret,
		},
		"one device encrypts": {
			storage: "devices: [{name: sdb, config: {encryptedDevice: 'true'}}, {name: sdc}]",
			want:    sdc + ", groups: [{" + sdb + ", encrypted: true}]", decide: secret,
		},
		"a plain group beside encrypted disks": {
			storage: "devices: [{name: sdb, config: {deviceClass: cold}}, {name: sdc, config: {encryptedDevice: 'true'}}]",
			want:    sdc + ", encrypted: true, groups: [{" + sdb + ", deviceClass: cold, encrypted: false}]", decide: secret,
		},
		"a device cannot turn encryption off": {
			storage: "config: {encryptedDevice: 'true'}, devices: [{name: sdb, config: {encryptedDevice: 'false'}}]",
			want:    sdb + ", encrypted: true", decide: "for a plain disk",
		},
		"an encrypted device beside a directory": {
			storage: "directories: [{path: /a}], devices: [{name: sdb, config: {encryptedDevice: 'true'}}]",
			want:    "directories: [{path: /a, size: 10Gi}], groups: [{" + sdb + ", encrypted: true}]", decide: secret,
		},
		"encryption on a node that Rook ignores": {
			storage: "devices: [{name: sdb}], nodes: [{name: a, config: {encryptedDevice: 'true'}}]", want: sdb, decide: "set it in storage.config",
		},
		"encryption on a device's second entry": {
			storage: "devices: [{name: sdb}, {name: /dev/sdb, config: {encryptedDevice: 'true'}}]", want: sdb, decide: "listed before",
		},
		"a database without a size": {
			storage: "useAllDevices: true, config: {metadataDevice: nvme0n1}", want: "disks: {all: true}, " + database("30Gi"), decide: "set database.size",
		},
		"a size that Rook ignores": {
			storage: "devices: [{name: sdb}], config: {metadataDevice: nvme0n1, databaseSizeMB: '512'}", want: sdb + ", " + database("30Gi"), decide: "set database.size",
		},
		"a size without a metadata device": {storage: "devices: [{name: sdb}], config: {databaseSizeMB: '1024', osdsPerDevice: '1'}", want: sdb},
		"one size for a shared device": {
			storage: "config: {metadataDevice: nvme0n1}, devices: [{name: sdb, config: {deviceClass: cold, databaseSizeMB: '2048'}}, {name: sdc}]",
			want:    sdc + ", " + database("2Gi") + ", groups: [{" + sdb + ", deviceClass: cold, " + database("2Gi") + "}]",
		},
		"a metadata device among the data disks": {
			storage: "devices: [{name: /dev//nvme0n1}, {name: sdb, config: {metadataDevice: nvme0n1, databaseSizeMB: '1500'}}]",
			want:    sdb + ", " + database("1500Mi"), decide: "left out of the data disks",
		},
		"databases are selected first": {
			storage: "devices: [{name: sdc, config: {deviceClass: cold}}, {name: sdb, config: {metadataDevice: nvme0n1, databaseSizeMB: '1024'}}]",
			want:    sdc + ", deviceClass: cold, groups: [{" + sdb + ", " + database("1Gi") + "}]",
		},
		"a filter with one slice": {
			storage: "useAllDevices: true, config: {metadataDevice: md0}",
			want:    "disks: {all: true}, database: {disks: {paths: [/dev/md0]}, size: 1Gi}", decide: "only one disk",
		},
		"more metadata devices than groups": {
			storage: "devices: " + numbered(10, "{name: loop#, config: {metadataDevice: sda1#}}"),
			want:    "disks: {paths: " + numbered(10, "/dev/loop#") + "}, database: {disks: {paths: " + numbered(10, "/dev/sda1#") + "}, size: 1Gi}",
			decide:  "share a group",
		},
		"as many classes as fit": {
			storage: "devices: " + numbered(9, "{name: loop#, config: {deviceClass: c#}}"), pool: "deviceClass: c0",
			want: "disks: {paths: [/dev/loop8]}, deviceClass: c8, groups: " + numbered(8, "{disks: {paths: [/dev/loop#]}, deviceClass: c#}"),
		},
		"a group of NVMe disks": {
			storage: "devices: [{name: nvme1n1, config: {encryptedDevice: 'true'}}, {name: sdb}]", pool: "deviceClass: nvme",
			want: sdb + ", groups: [{disks: {paths: [/dev/nvme1n1]}, deviceClass: nvme, encrypted: true}]", decide: secret,
		},
		"logical volumes": {
			storage: "devices: [{name: /dev/my-vg/osd-1}, {name: /dev/mapper/vg-b}, {name: /dev/md/c}]",
			want:    "disks: {paths: [/dev/mapper/my--vg-osd--1, /dev/mapper/vg-b, /dev/md/c]}", decide: "logical volume",
		},
		"several OSDs on a device": {storage: "devices: [{name: sdb}], config: {osdsPerDevice: '2'}", want: sdb, decide: "one OSD on each device"},
	} {
		options := defaults
		options.Image = "ceph"
		result, _ := convertText(t, storageOf("useAllNodes: true, "+c.storage)+poolWith(c.pool), options)
		if len(result.Objects) == 0 {
			t.Errorf("%s is refused: %v", name, result.Notes)
			continue
		}
		var want []v1alpha1.Storage
		must(t, yaml.UnmarshalStrict([]byte("[{"+c.want+"}]"), &want))
		spec := result.Objects[0].(*v1alpha1.StorageCluster).Spec
		if diff := cmp.Diff(want, spec.Storage); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
		if (spec.Encryption != nil) != strings.Contains(c.want, "encrypted: true") {
			t.Errorf("%s: encryption is %v", name, spec.Encryption)
		}
		if decided := slices.ContainsFunc(result.Notes, func(n input.Note) bool {
			return n.Weight == input.Decision && strings.HasPrefix(n.Field, "spec.storage") && strings.Contains(n.Text, c.decide)
		}); decided != (c.decide != "") {
			t.Errorf("%s: want a decision with %q; got %v", name, c.decide, result.Notes)
		}
	}
}
