//go:build apiserver

package v1alpha1_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/apitest"
)

func TestMain(m *testing.M) { apitest.Main(m) }

const (
	cluster, pool, node, disk = "StorageCluster", "Pool", "StorageNode", "Disk"
	ceph                      = "driver: ceph, image: ceph, "
	inMain                    = "cluster: main, "
)

// object takes the inside of a spec, in YAML's flow style.
func object(t *testing.T, kind, name, spec string) *unstructured.Unstructured {
	t.Helper()
	obj := &unstructured.Unstructured{}
	text := fmt.Sprintf("---\n{apiVersion: %s, kind: %s, metadata: {name: %q}, spec: {%s}}", v1alpha1.GroupVersion, kind, name, spec)
	if err := yaml.Unmarshal([]byte(text), obj); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return obj
}

func admit(t *testing.T, obj client.Object) error {
	return apitest.Shared(t).Client.Create(t.Context(), obj, client.DryRunAll, client.FieldValidation("Strict"))
}

// wantVerdict takes an empty refusal to mean acceptance.
func wantVerdict(t *testing.T, what string, err error, refusal string) {
	t.Helper()
	if refusal == "" && err != nil || refusal != "" && (!apierrors.IsInvalid(err) || !strings.Contains(err.Error(), refusal)) {
		t.Errorf("%.200s: got %.300v, want the refusal %q", what, err, refusal)
	}
}

func several(n int, format string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(items, ", ")
}

func TestNames(t *testing.T) {
	const refused = "at most 40 lower-case"
	for kind, spec := range map[string]string{cluster: ceph, pool: inMain} {
		for name, refusal := range map[string]string{
			"a": "", "fast-2": "", strings.Repeat("a", 40): "",
			strings.Repeat("a", 41): refused, "2fast": refused, "a.b": refused, "Fast": "metadata.name",
		} {
			wantVerdict(t, kind+" "+name, admit(t, object(t, kind, name, spec)), refusal)
		}
	}
}

func TestANetworkIsAcceptedExactlyIfGoCanReadIt(t *testing.T) {
	for network := range strings.FieldsSeq(`0.0.0.0/0 10.1.0.0/24 255.249.199.99/32 10.0.0.1/8 256.0.0.0/8 10.0.0.0/33 10.0.0/8 10.0.0.0.0/8
		010.0.0.0/8 10.0.0.0/08 10.0.0.0/ 10x0.0.0/8 /8 ::/0 ::1/128 FD00::/8 fd00::/129 fd00::/064 fd00:: 1:2:3:4:5:6:7:8/64 1:2:3:4:5:6:7/64
		1:2:3:4:5:6:7:8:9/64 1:2:3:4:5:6:7::/64 1:2:3:4::5:6:7:8/64 1:2:3:4::5:6:7:8:9/64 1::2::3/64 :::/64 :1::/64 12345::/64 g::/64 fe80::1%eth0/64`) {
		refusal := ""
		if _, err := netip.ParsePrefix(network); err != nil {
			refusal = "must be a network"
		}
		wantVerdict(t, network, admit(t, object(t, cluster, "main", ceph+"network: {publicCIDRs: ['"+network+"']}")), refusal)
	}
}

func TestAMisspeltValueIsRefusedWithASentence(t *testing.T) {
	for _, c := range []struct{ kind, spec, refusal string }{
		{pool, inMain + "quota: 100MB", "such as 500Mi"},
		{pool, inMain + "quota: '1e1.5'", "such as 500Mi"},
		{pool, inMain + "quota: 1 Gi", "such as 500Mi"},
		{pool, inMain + "keepDeleted: 7d", "keepDeleted must be hours, minutes or seconds, such as 168h"},
		{pool, inMain + "deviceClass: SSD", "must be lower-case"},
		{pool, inMain + "storageClass: {name: Gold}", "must be lower-case"},
		{pool, "cluster: Main", "must be lower-case"},
		{"Filesystem", inMain + "nfs: {allowedNetworks: [10.0.0.0/8], path: exports}", "an absolute path"},
		{cluster, "driver: ceph, image: a b", "no spaces"},
		{cluster, ceph + "storage: [{directories: [{path: srv, size: 1Gi}]}]", "an absolute path"},
		{cluster, ceph + "ceph: {mutedWarnings: [mon_disk_low]}", "in capitals"},
		{cluster, ceph + "ceph: {monitors: {failoverAfter: 1d}}", "such as 10m"},
		{cluster, ceph + "storage: [{nodes: [worker_1]}]", "such as worker-1"},
		{cluster, ceph + "storage: [{disks: {paths: [/dev/a b]}}]", "such as /dev/sdb"},
		{cluster, ceph + "storage: [{disks: {minSize: '1e1.5'}}]", "such as 500Mi"},
		{cluster, ceph + "resources: {osd: {limits: {cpu: two}}}", "such as 500Mi"},
		{cluster, ceph + "storage: [{disks: {minSize: a size such as 500Mi or 2Ti}}]", "minSize"},
		{"ObjectStore", inMain + "hostnames: ['*.example.com']", "such as s3.example.com"},
	} {
		err := admit(t, object(t, c.kind, "misspelt", c.spec))
		if wantVerdict(t, c.spec, err, c.refusal); strings.Contains(fmt.Sprint(err), "^") {
			t.Errorf("%s: the refusal has a regular expression: %v", c.spec, err)
		}
	}
}

func TestNewObjects(t *testing.T) {
	for _, c := range []struct{ kind, spec, refusal string }{
		{cluster, `driver: ceph, image: "keelson.local/ceph:20", profile: Small,
			storage: [{nodes: [node1, node2, node3], disks: {pathRegex: "lab-.*-a$"}}]`, ""},
		{cluster, ceph + `dataDir: /var/lib/keelson, id: 0b7c1f0e-5d0a-4c53-9d55-0d6c2b1f7a11, ignoreNodes: [node9],
			storage: [{nodeSelector: {matchLabels: {role: storage}}, deviceClass: ssd, directories: [{path: /srv/data, size: 100Gi}],
				disks: {all: true, paths: [/dev/sdb], minSize: 1Gi, maxSize: 2Ti, rotational: false, modelRegex: ^ST}}],
			placement: {all: {tolerations: [{operator: Exists}]}}, resources: {osd: {requests: {cpu: 1, memory: 4Gi}}},
			annotations: {mon: {a: b}}, labels: {all: {a: b}}, priorityClassNames: {mgr: high}, imagePullSecrets: [{name: pull}]`, ""},
		{cluster, "driver: another, image: x", ""},
		{cluster, "driver: ceph", "spec.image"},
		{cluster, "driver: ceph, image: ''", "spec.image"},
		{cluster, "driver: Ceph, image: x", "spec.driver"},
		{cluster, ceph + "profile: Huge", "spec.profile"},
		{cluster, ceph + "dataDir: /", "spec.dataDir"},
		{cluster, ceph + "dataDir: /var/../etc", "spec.dataDir"},
		{cluster, ceph + "storage: [{nodes: [a], nodeSelector: {}}]", "not both"},
		{cluster, ceph + `encryption: {secretName: disk-key}, storage: [{disks: {all: true, rotational: true}, encrypted: true,
			database: {disks: {pathRegex: nvme}, size: 60Gi}, groups: [{disks: {modelRegex: PM9A3}, deviceClass: nvme, encrypted: true}]}]`, ""},
		{cluster, ceph + "storage: [{disks: {all: true}, encrypted: true}]", "encrypted needs spec.encryption"},
		{cluster, ceph + "storage: [{groups: [{disks: {all: true}, encrypted: true}]}]", "encrypted needs spec.encryption"},
		{cluster, ceph + "encryption: {secretName: k}, storage: [{directories: [{path: /srv, size: 2Gi}], encrypted: true}]", "directories cannot be encrypted"},
		{cluster, ceph + "storage: [{database: {disks: {all: true}, size: 2Gi}}]", "database needs disks"},
		{cluster, ceph + "storage: [{disks: {all: true}, database: {disks: {all: true}, size: 60m}}]", "units have no B"},
		{cluster, ceph + "storage: [{nodeSelector: {matchLabels: {pool: cloud}}, claims: {storageClass: gp3, size: 500Gi, count: 2}}]", ""},
		{cluster, ceph + "storage: [{disks: {all: true}, claims: {storageClass: gp3, size: 500Gi}}]", "claims move between nodes"},
		{cluster, ceph + "storage: [{nodes: []}]", "at least 1"},
		{cluster, ceph + "storage: [{nodes: [a, a]}]", "Duplicate"},
		{cluster, ceph + "storage: [{disks: {paths: [sdb]}}]", "must be a path under /dev"},
		{cluster, ceph + "storage: [{directories: [{path: /srv}]}]", "size"},
		{cluster, ceph + "storage: [{directories: [{path: srv, size: 1Gi}]}]", "path"},
		{cluster, ceph + "storage: [" + several(128, "{nodes: [n%d]}") + "]", ""},
		{cluster, ceph + "storage: [" + several(129, "{nodes: [n%d]}") + "]", "at most 128"},
		{cluster, ceph + "ignoreNodes: [" + several(1001, "n%d") + "]", "at most 1000"},
		{cluster, ceph + "labels: {" + several(17, "d%d: {}") + "}", "at most 16"},
		{cluster, ceph + "labels: {all: {" + several(65, "k%d: v") + "}}", "at most 64"},

		{pool, inMain + "replicas: 3", ""},
		{pool, inMain + `erasureCoded: {dataChunks: 4, codingChunks: 2}, keepDeleted: 1h30m, failureDomain: rack,
			deviceClass: ssd, quota: 1Ti, compression: zstd, deletionPolicy: Delete,
			storageClass: {name: gold, default: true, fsType: xfs, reclaimPolicy: Retain, mountOptions: [noatime]}`, ""},
		{pool, "replicas: 3", "spec.cluster"},
		{pool, inMain + "minAvailable: 3", ""},
		{pool, inMain + "minAvailable: 4", "minAvailable cannot"},
		{pool, inMain + "replicas: 2, minAvailable: 3", "minAvailable cannot"},
		{pool, inMain + "erasureCoded: {dataChunks: 4, codingChunks: 2}, minAvailable: 4", ""},
		{pool, inMain + "erasureCoded: {dataChunks: 4, codingChunks: 2}, minAvailable: 3", "minAvailable cannot"},
		{pool, inMain + "replicas: 1", "allowNoRedundancy"},
		{pool, inMain + "replicas: 1, allowNoRedundancy: false", "allowNoRedundancy"},
		{pool, inMain + "replicas: 1, allowNoRedundancy: true", ""},
		{pool, inMain + "replicas: 0, allowNoRedundancy: true", "spec.replicas"},
		{pool, inMain + "replicas: 11", "spec.replicas"},
		{pool, inMain + "replicas: 3, erasureCoded: {dataChunks: 2, codingChunks: 1}", "not both"},
		{pool, inMain + "erasureCoded: {dataChunks: 1, codingChunks: 1}", "dataChunks"},
		{pool, inMain + "erasureCoded: {dataChunks: 2, codingChunks: 0}", "codingChunks"},
		{pool, inMain + "failureDomain: planet", "spec.failureDomain"},
		{pool, inMain + "keepDeleted: '0'", ""},
		{pool, inMain + "keepDeleted: 7d", "spec.keepDeleted"},
		{pool, inMain + "keepDeleted: -1h", "spec.keepDeleted"},
		{pool, inMain + "quota: lots", "spec.quota"},
		{pool, inMain + "storageClass: {fsType: btrfs}", "fsType"},

		{disk, "", ""},
		{disk, "wipe: " + strings.Repeat("f", 65), "spec.wipe"},
	} {
		wantVerdict(t, c.spec, admit(t, object(t, c.kind, "new", c.spec)), c.refusal)
	}
}

func TestEdits(t *testing.T) {
	const (
		coded  = inMain + "erasureCoded: {dataChunks: 2, codingChunks: 1}"
		member = inMain + "clusterID: x, node: node1"
	)
	for i, c := range []struct{ kind, spec, patch, refusal string }{
		{cluster, ceph, `{"image": "newer", "profile": "Small", "storage": [{}]}`, ""},
		{cluster, ceph, `{"driver": "nfs"}`, "driver cannot change"},
		{cluster, ceph, `{"dataDir": "/srv"}`, "dataDir cannot change"},
		{cluster, ceph + "dataDir: /srv", `{"dataDir": null}`, "dataDir cannot change"},
		{pool, inMain, `{"replicas": 2, "failureDomain": "zone", "quota": "1Gi", "compression": "lz4"}`, ""},
		{pool, inMain, `{"cluster": "other"}`, "cluster cannot change"},
		{pool, inMain, `{"replicas": 1}`, "allowNoRedundancy"},
		{pool, inMain + "replicas: 1, allowNoRedundancy: true", `{"allowNoRedundancy": null}`, "allowNoRedundancy"},
		{pool, inMain, `{"erasureCoded": {"dataChunks": 2, "codingChunks": 1}}`, "between replicated and erasure-coded"},
		{pool, coded, `{"erasureCoded": null}`, "between replicated and erasure-coded"},
		{pool, coded, `{"erasureCoded": {"dataChunks": 3}}`, "erasureCoded cannot change"},
		{pool, coded, `{"quota": "1Gi"}`, ""},
		{node, member, `{"cluster": "other"}`, "cluster cannot change"},
		{node, member, `{"clusterID": "y"}`, "clusterID cannot change"},
		{node, member, `{"node": "node2"}`, "node cannot change"},
	} {
		obj := object(t, c.kind, fmt.Sprint("edited-", i), c.spec)
		server := apitest.Shared(t)
		server.Create(t, obj)
		err := server.Client.Patch(t.Context(), obj, client.RawPatch(types.MergePatchType, []byte(`{"spec":`+c.patch+`}`)))
		wantVerdict(t, c.spec+" then "+c.patch, err, c.refusal)
	}
}

func TestDefaults(t *testing.T) {
	for _, c := range []struct{ kind, spec, added string }{
		{cluster, ceph, "profile: Standard, dataDir: /var/lib/keelson, deletionPolicy: Retain, network: {mode: Host, family: IPv4}"},
		{pool, inMain, "failureDomain: host, keepDeleted: 24h, failover: Manual, deletionPolicy: Retain"},
	} {
		obj := object(t, c.kind, "plain", c.spec)
		apitest.Shared(t).Create(t, obj)
		if diff := cmp.Diff(object(t, c.kind, "plain", c.spec+c.added).Object["spec"], obj.Object["spec"]); diff != "" {
			t.Errorf("%s (-want +got):\n%s", c.kind, diff)
		}
		// Without the field, kstatus takes an object that nobody has looked at for current.
		if seen, found, _ := unstructured.NestedInt64(obj.Object, "status", "observedGeneration"); !found || seen != 0 {
			t.Errorf("a new %s has the status %v", c.kind, obj.Object["status"])
		}
	}
}

func TestStoresBucketsAndOperations(t *testing.T) {
	const store, bucket = "ObjectStore", "Bucket"
	for _, c := range []struct{ kind, spec, refusal string }{
		{store, inMain + "port: 0, securePort: 443, tls: {secretName: a}", ""},
		{store, inMain + "port: 0", "give a securePort"},
		{store, inMain + "securePort: 443", ""},
		{store, inMain + "tls: {secretName: a}", "securePort"},
		{store, inMain + "securePort: 80, tls: {secretName: a}", "must differ"},
		{store, inMain + "service: {nodePort: 30080}", "node ports need the type"},
		{bucket, "store: s3, bucketName: a.b-c", ""},
		{bucket, "store: s3, bucketName: swift", "cannot be auth or swift"},
		{bucket, "store: s3, bucketName: 10.0.0.1", "IP address"},
		{bucket, "store: s3, bucketName: a/b", "bucketName must be lower-case letters"},
		{bucket, "store: s3, expiry: [{prefix: a}]", "give days"},
		{"ClientKey", inMain + "secret: {namespace: a, name: b}", "at least one pool"},
		{cluster, ceph + "retire: [{device: a, action: Wipe}, {node: b}], network: {publicCIDRs: ['fd00::/64']}", ""},
		{cluster, ceph + "retire: [{node: a, action: Wipe}]", "a node can only be removed"},
		{cluster, ceph + "retire: [{}]", "give device or node"},
		{cluster, ceph + "network: {publicCIDRs: [10.0.0.1]}", "must be a network"},
		{cluster, ceph + "network: {mode: Pod, clusterCIDRs: [10.0.0.0/8]}", "need the mode Host"},
		{cluster, ceph + "ceph: {monitors: {count: 2}}", "Unsupported value"},
		{cluster, "driver: other, image: a, ceph: {encryptInTransit: true}", "needs the driver ceph"},
	} {
		obj := object(t, c.kind, "a", c.spec)
		obj.SetNamespace("default")
		wantVerdict(t, c.spec, admit(t, obj), c.refusal)
	}
}
