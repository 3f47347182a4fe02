package convert

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/cli/convert/input"
)

func object(apiVersion, kind, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: %s, kind: %s, metadata: {name: it, namespace: ns}, spec: {%s}}\n", apiVersion, kind, spec)
}

func rook(kind, spec string) string { return object("ceph.rook.io/v1", kind, spec) }

func storageOf(fields string) string { return rook("CephCluster", "storage: {"+fields+"}") }

func poolWith(fields string) string { return rook("CephBlockPool", "replicated: {size: 3}, "+fields) }

func storeWith(fields string) string {
	return rook("CephObjectStore", "dataPool: {replicated: {size: 3}}, "+fields)
}

func classWith(parameters string) string {
	return "---\n{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: c}, provisioner: ns.rbd.csi.ceph.com, parameters: {" + parameters + "}}\n"
}

func quartermasterWith(kind, nodes string) string {
	return object("storage.coreos.com/v1alpha1", "StorageCluster", "type: "+kind+", storageNodes: ["+nodes+"]")
}

func application(helm string) string {
	return object("argoproj.io/v1alpha1", "Application", "source: {chart: rook-ceph-cluster, helm: {"+helm+"}}")
}

var refusals = []struct{ input, want string }{
	// Encryption.
	{storageOf(`useAllNodes: true, directories: [{path: /a}], config: {encryptedDevice: "true"}`), "storage.config.encryptedDevice: Keelson encrypts disks and not directories"},
	{storageOf(`nodes: [{name: a, devices: [{name: sdb, config: {encryptedDevice: maybe}}]}]`), "devices[0].config.encryptedDevice: must be true or false"},
	{rook("CephCluster", "security: {kms: {tokenSecretName: t}}"), "security.kms: Keelson cannot keep keys in a key management service"},
	{rook("CephCluster", "csi: {cephfs: {kernelMountOptions: ms_mode=secure}}"), "kernelMountOptions"},
	{rook("CephCluster", "cephConfig: {client: {rgw_crypt_default_encryption_key: k}}"), "encryption would be lost"},
	{rook("CephCluster", "cephConfigFromSecret: {client: {rgw_crypt_vault_addr: {name: s}}}"), "rgw_crypt_vault_addr"},
	{poolWith("") + classWith(`pool: it, encrypted: "true"`), "parameters.encrypted"},
	{poolWith("") + classWith(`pool: it, mapOptions: "krbd:ms_mode=secure"`), "parameters.mapOptions"},
	{storeWith("security: {s3: {tokenSecretName: t}}"), "security.s3"},
	{poolWith("") + strings.Replace(classWith("pool: it"), "parameters", "mountOptions: [ms_mode=secure], parameters", 1), "mountOptions[0]"},
	{rook("CephCluster", "external: {enable: true}, network: {connections: {encryption: {enabled: true}}}"), "encryption could be lost"},
	{storeWith("gateway: {rgwConfig: {rgw_crypt_require_ssl: 'true'}}"), "rgw_crypt_require_ssl"},
	// Redundancy.
	{rook("CephCluster", "mon: {count: 9}"), "mon.count"},
	{rook("CephCluster", "mon: {stretchCluster: {zones: [{name: a}]}}"), "stretchCluster"},
	{poolWith("failureDomain: datacenter"), "failureDomain"},
	{poolWith("mirroring: {enabled: true}"), "mirroring.enabled"},
	{poolWith(`parameters: {min_size: "4"}`), "min_size"},
	{poolWith(`parameters: {size: "4"}`), "parameters.size"},
	{rook("CephBlockPool", "replicatd: {size: 5}"), "redundancy is not known"},
	{rook("CephBlockPool", "replicated: {size: 4, replicasPerFailureDomain: 2}"), "replicasPerFailureDomain"},
	{rook("CephBlockPool", "replicated: {size: 1, requireSafeReplicaSize: true}"), "requireSafeReplicaSize"},
	{storeWith("metadataPool: {replicated: {size: 4}}"), "3 copies of the metadata, not 4"},
	{storeWith("metadataPool: {replicated: {size: 3}, failureDomain: zone}"), "narrower"},
	{storeWith("zone: {name: east}"), "spec.zone"},
	{classWith("pool: absent"), "the input has no CephBlockPool"},
	{poolWith("") + classWith("pool: it, clusterID: elsewhere"), "the input has no CephBlockPool"},
	{quartermasterWith("glusterfs", "{nodeName: a}, {nodeName: b}, {nodeName: c, glusterfs: {zone: 2}}"), "two zones"},
	// Disks.
	{storageOf("useAllNodes: true, devices: [{name: sdb}, {name: sdc}], config: {metadataDevice: nvme0n1p1}"), "the database of only one disk"},
	{storageOf("useAllNodes: true, devices: [{name: sdb}, {name: sdc}], config: {metadataDevice: vg/db}"), "the database of only one disk"},
	{storageOf("useAllNodes: true, devices: [{name: sdb}, {name: sdc, config: {databaseSizeMB: 4096}}], config: {metadataDevice: sdd, databaseSizeMB: 2048}"), "different sizes"},
	{storageOf("useAllNodes: true, useAllDevices: true, config: {metadataDevice: sdd, databaseSizeMB: 2Gi}"), "databaseSizeMB: must be a whole number"},
	{storageOf("useAllNodes: true, deviceFilter: '.*'"), "/dev/rbd0"},
	{storageOf("useAllNodes: true, deviceFilter: '^[^r]'"), "/dev/dm-0"},
	{storageOf("useAllNodes: true, devicePathFilter: ^/dev/"), "/dev/rbd0"},
	{storageOf("useAllNodes: true, deviceFilter: /dev/sdb"), "slash"},
	{storageOf("useAllNodes: true, deviceFilter: '${DISKS}'"), "variable"},
	{storageOf("useAllNodes: true, deviceFilter: 'sd['"), "missing closing ]"},
	{storageOf("useAllNodes: true, useAllDevices: true, devices: sdb"), "devices: must be a list"},
	{storageOf("useAllDevices: true, nodes: [{deviceFilter: ^sdb}]"), "has no name"},
	{storageOf("useAllNodes: true, devices: " + numbered(10, "{name: loop#, config: {deviceClass: c#}}")), "need 9 groups"},
	{rook("CephCluster", "placement: {osd: {nodeAffinity: {requiredDuringScheduling: {a: b}}}}"), "unknown field"},
	{rook("CephCluster", "placement: {osd: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: a}]}}}"), "more nodes"},
	{poolWith("crushRoot: fast"), "crushRoot"},
	{"cephClusterSpec: {storage: {nodes: [{name: a}]}}", "the chart sets useAllNodes"},
	{object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "chartRef: {name: rook-ceph-cluster}, valuesFrom: [{name: more}]"), "valuesFrom"},
	{quartermasterWith("glusterfs", "{nodeSelector: {disk: big}, devices: [sdb]}"), "would use them all"},
	// Claims.
	{storageOf(setsOf("name: a")), "a count of at least 1"},
	{storageOf(setsOf("count: 3")), "needs a template named data"},
	{storageOf(setsOf("count: 3, volumeClaimTemplates: [" + gp3 + ", " + gp3 + "]")), "a template for data already"},
	{storageOf(setsOf(strings.Replace(threeOSDs, "storageClassName: gp3", "volumeMode: Block", 1))), "name the class"},
	{storageOf(setsOf(strings.Replace(threeOSDs, "storage: 1Ti", "", 1))), "needs a size"},
	{storageOf(setsOf(strings.Replace(threeOSDs, "1Ti", "1Gi", 1))), "at least 2Gi"},
	{storageOf(setsOf(strings.Replace(threeOSDs, "gp3", "gp3, selector: {matchLabels: {a: b}}", 1))), "could get other volumes"},
	{storageOf(setsOf(threeOSDs, threeOSDs+", encrypted: true")), "must be alike"},
	{storageOf(setsOf(threeOSDs, strings.Replace(threeOSDs, "1Ti", "2Ti", 1))), "must be alike"},
	{storageOf(setsOf(threeOSDs + affinity("placement", "{key: a, operator: Exists}", "{key: b, operator: Exists}"))), "no alternative terms"},
	{storageOf(setsOf(threeOSDs + affinity("placement", "{key: a, operator: Gt, values: ['1']}"))), "cannot be a nodeSelector"},
	{storageOf(setsOf(threeOSDs + affinity("placement", oneOf("pool", "a")) + affinity("preparePlacement", oneOf("pool", "b")))), "no node can suit"},
	{storageOf(setsOf(threeOSDs + ", placement: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: a}]}}")), "volumes to other nodes"},
	{storageOf("useAllNodes: true, useAllDevices: true, " + setsOf(threeOSDs)), "every node is given both"},
	{"cephClusterSpec: {storage: {" + setsOf(threeOSDs) + "}}", "every node is given both"},
	{storageOf("useAllNodes: true, useAllDevices: true, " + setsOf(threeOSDs+", placement: {tolerations: [{operator: Exists}]}"+affinity("preparePlacement", oneOf("pool", "a")))), "disks of more nodes"},
	{storageOf("nodes: [{name: a, volumeClaimTemplates: [" + gp3 + ", " + strings.Replace(gp3, "gp3", "io2", 1) + "]}]"), "must be alike"},
	{object("rook.io/v1alpha1", "Cluster", "storage: {"+setsOf(threeOSDs)+"}"), "only for a CephCluster"},
	{storageOf(setsOf(threeOSDs)) + rook("CephBlockPool", "replicated: {size: 4}"), "needs 4 nodes with devices, and the cluster lists 3"},
	{storageOf(setsOf(threeOSDs+affinity("placement", oneOf("kubernetes.io/hostname", "a")))) + poolWith(""), "the cluster lists 1"},
	{storageOf(setsOf(threeOSDs)) + poolWith("deviceClass: cold"), "can be of the class cold"},
	{rook("CephCluster", "mon: {count: 5}, storage: {"+setsOf(threeOSDs)+"}, placement: {"+affinity("mon", oneOf("pool", "a"))[2:]+"}"), "raise that of a device set"},
	// Access.
	{rook("CephClient", "caps: {osd: 'allow *'}"), "caps.osd"},
	{rook("CephClient", "caps: {osd: 'profile rbd pool=a namespace=b'}"), "caps.osd"},
	{rook("CephClient", "caps: {osd: 'allow rw tag cephfs data=a', mds: 'allow rw path=/b'}"), "caps.mds"},
	{quartermasterWith("nfs", "{nodeName: a, directories: [/a], nfs: {readOnly: true}}"), "readOnly"},
	// What would not work.
	{storageOf("useAllDevices: true"), "selects no disk or directory"},
	{storageOf(`config: {encryptedDevice: "true"}`), "selects no disk or directory"},
	{storageOf("useAllNodes: true, devices: [{name: sdb}], config: {metadataDevice: sdb}"), "selects no disk or directory"},
	{storageOf("nodes: [{name: a, devices: [{name: sdb}, {name: sdc}, {name: sdd}], config: {metadataDevice: sdd}}]") + poolWith("failureDomain: osd"), "the cluster lists 2"},
	{storageOf("useAllNodes: true, devices: [{name: sdb}], config: {metadataDevice: nvme0n1}") + poolWith("deviceClass: nvme"), "can be of the class nvme"},
	{storageOf("nodes: [{name: a, devices: [{name: sdb, config: {deviceClass: cold}}, {name: sdc}, {name: sdd}]}]") + poolWith("failureDomain: osd, deviceClass: cold"), "the cluster lists 1"},
	{storageOf("useAllNodes: true"), "selects no disk or directory"},
	{storageOf("useAllDevices: true, nodes: [{name: a, useAllDevices: false}]"), "selects no disk or directory"},
	{"cephClusterSpec: {storage: {useAllDevices: null}}", "selects no disk or directory"},
	{"cephClusterSpec: {storage: null}", "selects no disk or directory"},
	{storageOf("useAllDevices: true, nodes: [{name: a}, {name: b}]") + poolWith(""), "needs 3 nodes with devices, and the cluster lists 2"},
	{storageOf("nodes: [{name: a, devices: [{name: sdb}, {name: sdc}]}]") + poolWith("failureDomain: osd"), "needs 3 devices"},
	{storageOf("useAllNodes: true, useAllDevices: true") + poolWith("deviceClass: cold"), "can be of the class cold"},
	{storageOf("useAllNodes: true, deviceFilter: ^sd") + poolWith("deviceClass: nvme"), "can be of the class nvme"},
	{storageOf("useAllNodes: true, deviceFilter: ^nvme") + poolWith("deviceClass: hdd"), "can be of the class hdd"},
	{storageOf("useAllNodes: true, useAllDevices: true") + storeWith("metadataPool: {replicated: {size: 3}, deviceClass: quick}"), "the metadata of the ObjectStore it"},
	{rook("CephCluster", "mon: {count: 3}, storage: {useAllDevices: true, nodes: [{name: a}]}"), "mon.count: 3 monitors need as many nodes"},
	{rook("CephCluster", "cephVersion: {image: example.com/ceph:v17.2.7}"), "Ceph 18 and later"},
	{rook("CephCluster", "external: {enable: true}") + storeWith(""), "no object store on an external Ceph"},
	{rook("CephCluster", "external: {enable: true}") + rook("CephClient", "caps: {osd: 'profile rbd pool=a'}"), "no ClientKey on an external Ceph"},
	// What is not in the input.
	{application("valueFiles: [$site/values.yaml]"), "give the values file instead"},
	{application("valueFiles: [more.yaml], valuesObject: {cephFileSystems: [], clusterName: a}"), "argocd app manifests"},
	{application("fileParameters: [{name: configOverride, path: ceph.conf}]"), "fileParameters"},
	{application("parameters: [{name: 'cephBlockPools[1].name', value: a}]"), "no item 0"},
	{application("parameters: [{name: 'a..b', value: a}]"), "must be a path"},
	{application("values: 'a: b: c'"), "not valid YAML"},
	// Faults.
	{rook("CephCluster", "network: {provider: host, addressRanges: {public: [10.0.0.1]}}"), "public[0]: must be a network"},
	{strings.Replace(poolWith(""), "name: it", "name: Été", 1), "Kubernetes would not take its name"},
	{rook("CephBlockPool", "replicated: {size: 11}"), "spec.replicas: should be less than or equal to 10"},
	{rook("CephBlockPool", "replicated: {size: three}"), "whole number"},
	{poolWith("quotas: {maxSize: 1e999999999}"), "not an amount"},
	{poolWith("erasureCoded: {dataChunks: 2, codingChunks: 1}"), "not both"},
	{poolWith("") + poolWith("deviceClass: ssd"), "in:2 defines it differently"},
	{"cephClusterSpec: {mon: {count: 1}}\n---\ncephClusterSpec: {mon: {count: 3}}", "defines it differently"},
}

func TestRefusals(t *testing.T) {
	for _, c := range refusals {
		result, printed := convertText(t, c.input, defaults)
		if printed != "" || !slices.ContainsFunc(result.Notes, func(n input.Note) bool { return n.Weight == input.Refusal && strings.Contains(n.String(), c.want) }) {
			t.Errorf("%s\nwant a refusal with %q; got %v\n%s", c.input, c.want, result.Notes, printed)
		}
	}
}

func TestSelectionIsNeverWider(t *testing.T) {
	sdb := &v1alpha1.DiskSelector{Paths: []v1alpha1.DevicePath{"/dev/sdb"}}
	for input, want := range map[string][]v1alpha1.Storage{
		storageOf("useAllNodes: true, useAllDevices: true, deviceFilter: ^sd, devices: [{name: sdb}]"):  {{Disks: sdb}},
		storageOf("useAllNodes: true, devices: [{name: sdb}], nodes: [{name: a, useAllDevices: true}]"): {{Disks: sdb}},
		storageOf("devices: [{name: sdb}], nodes: [{name: a, deviceFilter: ^sd}]"):                      {{Nodes: []v1alpha1.NodeName{"a"}, Disks: sdb}},
		storageOf("devices: [{name: sdb}], useAllNodes: true, directories: []"):                         {{Disks: sdb}},
		storageOf("useAllNodes: true, directories: [{path: /mnt/a}]"):                                   {{Directories: []v1alpha1.Directory{{Path: "/mnt/a", Size: defaults.DirectorySize}}}},
	} {
		result, _ := convertText(t, input, defaults)
		if diff := cmp.Diff(want, result.Objects[0].(*v1alpha1.StorageCluster).Spec.Storage); diff != "" {
			t.Errorf("%s (-want +got):\n%s", input, diff)
		}
	}
}
