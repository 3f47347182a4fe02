package rook

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/drivers/ceph/model"
	"keelson.dev/keelson/internal/cli/takeover/cephvolume"
)

func parse[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func resource(t *testing.T, kind, meta, spec string) unstructured.Unstructured {
	return parse[unstructured.Unstructured](t, "{apiVersion: ceph.rook.io/v1, kind: "+kind+", metadata: {"+meta+"}, spec: {"+spec+"}}")
}

func wantOne(t *testing.T, name string, got []string, want string) {
	t.Helper()
	if (want == "") != (len(got) == 0) || len(got) > 1 || !strings.Contains(strings.Join(got, ""), want) {
		t.Errorf("%s: got %q, want %q", name, got, want)
	}
}

func TestResourcesAreRefusedByName(t *testing.T) {
	const here = "namespace: rook-ceph, name: x"
	flux := keeper{fluxKinds[1], "flux", "rook"}
	const byFlux = here + ", labels: {helm.toolkit.fluxcd.io/name: rook, helm.toolkit.fluxcd.io/namespace: flux}"
	for name, c := range map[string]struct {
		resource unstructured.Unstructured
		keepers  keepers
		want     string
	}{
		"a pool":           {resource: resource(t, "CephBlockPool", here, "")},
		"an unknown kind":  {resource: resource(t, "CephNFS", here, ""), want: "CephNFS rook-ceph/x is of a kind"},
		"a second cluster": {resource: resource(t, "CephCluster", "namespace: other, name: x", ""), want: "one CephCluster"},
		"a mirror":         {resource: resource(t, "CephBlockPool", here, "mirroring: {enabled: true}"), want: "is mirrored"},
		"Multus":           {resource: resource(t, "CephCluster", here, "network: {provider: multus}"), want: "Multus"},
		"Flux":             {resource(t, "CephCluster", byFlux, ""), keepers{flux: true}, "HelmRelease flux/rook would undo"},
		"Flux, suspended":  {resource(t, "CephCluster", byFlux, ""), keepers{flux: false}, ""},
		"Flux, elsewhere":  {resource(t, "CephCluster", byFlux, ""), nil, "from somewhere else"},
		"Helm alone":       {resource(t, "CephCluster", here+", labels: {app.kubernetes.io/instance: rook}", ""), nil, ""},
		"Argo CD": {
			resource(t, "CephCluster", here+", annotations: {argocd.argoproj.io/tracking-id: 'apps_rook:ceph.rook.io/CephCluster:x'}", ""),
			keepers{{kind: argoKind, name: "rook"}: true}, "Application rook would undo",
		},
	} {
		p := &Proposal{}
		p.checkResources(&survey{namespace: "rook-ceph", resources: []unstructured.Unstructured{c.resource}, operators: make([]appsv1.Deployment, 1), keepers: c.keepers})
		wantOne(t, name, p.Obstacles, c.want)
	}
}

func TestClassesBecomePools(t *testing.T) {
	s := &survey{namespace: "rook-ceph"}
	s.ceph.osdmap = parse[*model.OSDMap](t, "pools: [{pool_name: Blocks}, {pool_name: coded}, {pool_name: headers}]")
	for name, parameters := range map[string]string{
		"a-coded": "pool: Blocks, dataPool: coded", "b-plain": "pool: Blocks", "c-xfs": "pool: Blocks, csi.storage.k8s.io/fstype: xfs",
		"d-cheap": "pool: headers, dataPool: coded", "e-secret": "pool: Blocks, encrypted: 'true'",
	} {
		s.classes = append(s.classes, parse[storagev1.StorageClass](t,
			"{metadata: {name: "+name+"}, provisioner: rook-ceph.rbd.csi.ceph.com, parameters: {clusterID: rook-ceph, "+parameters+"}}"))
	}
	slices.SortFunc(s.classes, func(a, b storagev1.StorageClass) int { return strings.Compare(a.Name, b.Name) })
	p := &Proposal{Cluster: &v1alpha1.StorageCluster{}}
	p.planPools(s)
	var pools []string
	for _, pool := range p.Pools {
		pools = append(pools, strings.Join([]string{pool.Name, string(pool.Spec.Existing), string(pool.Spec.ExistingMetadataPool), pool.Spec.StorageClass.Name}, ":"))
	}
	if want := []string{"blocks:Blocks::b-plain", "coded:coded:headers:d-cheap"}; !slices.Equal(pools, want) {
		t.Errorf("the Pools are %v, want %v", pools, want)
	}
	if len(p.Classes) != 1 || p.Classes[0].Parameters[fsTypeKey] != "xfs" || !slices.Equal(p.OldClasses, []string{"b-plain", "c-xfs", "d-cheap"}) || len(p.Losses) != 2 {
		t.Errorf("the further classes are %v, those replaced %v, and the losses %q", p.Classes, p.OldClasses, p.Losses)
	}
}

func TestDisarmingCanBeRepeatedAndUndone(t *testing.T) {
	const meta = `name: x, finalizers: [theirs.example.com/x, ceph.rook.io/disaster-protection], ownerReferences: [
		{apiVersion: v1, kind: Node, name: a, uid: a}, {apiVersion: ceph.rook.io/v1, kind: CephCluster, name: b, uid: b}]`
	for kind, spec := range map[string]string{"CephCluster": "cleanupPolicy: {confirmation: yes-really-destroy-data}", "ObjectBucket": "reclaimPolicy: Delete"} {
		object, was, noted := resource(t, kind, meta, spec), resource(t, kind, meta, spec), &before{}
		disarm(&object, noted)
		disarm(&object, noted)
		if len(object.GetOwnerReferences()) != 1 || !slices.Equal(object.GetFinalizers(), []string{"theirs.example.com/x"}) ||
			text(&object, confirmationPath...) != "" || text(&object, reclaimPath...) == "Delete" {
			t.Errorf("%s is still armed: %v", kind, object)
		}
		rearm(&object, noted, func(metav1.OwnerReference) bool { return true })
		if !reflect.DeepEqual(object, was) {
			t.Errorf("%s came back as %v", kind, object)
		}
	}
}

func TestAnOwnerThatHasGoneIsNotRestored(t *testing.T) {
	secret, noted := parse[corev1.Secret](t, "metadata: {ownerReferences: [{apiVersion: ceph.rook.io/v1, uid: b}]}"), &before{}
	disarm(&secret, noted)
	rearm(&secret, noted, func(metav1.OwnerReference) bool { return false })
	if len(secret.OwnerReferences) > 0 {
		t.Errorf("the Secret would be collected: %v", secret.OwnerReferences)
	}
}

func TestClaimsAreNeverTakenOver(t *testing.T) {
	const templates = "volumeClaimTemplates: [{spec: {storageClassName: gp3, resources: {requests: {storage: 1Ti}}}}]"
	const sets = "storageClassDeviceSets: [{name: a, count: 3, portable: true, " + templates + "}]"
	const disks = "useAllNodes: true, useAllDevices: true"
	for name, c := range map[string]struct{ storage, deployment, want string }{
		"a device set":            {storage: sets, want: "has storageClassDeviceSets"},
		"a device set and disks":  {storage: "nodes: [{name: a, devices: [{name: sdb}]}], " + sets, want: "has storageClassDeviceSets"},
		"the cluster's templates": {storage: "useAllNodes: true, " + templates, want: "has volumeClaimTemplates"},
		"a node's templates":      {storage: "nodes: [{name: a, " + templates + "}]", want: "has volumeClaimTemplates"},
		"an OSD of a former set":  {disks, "app: rook-ceph-osd, ceph-osd-id: '0', ceph.rook.io/pvc: a", "osd.0 is on a PersistentVolumeClaim"},
		"a monitor":               {disks, "app: rook-ceph-mon, ceph_daemon_id: a", "mon.a is on a PersistentVolumeClaim"},
	} {
		s := &survey{namespace: "rook-ceph", resources: []unstructured.Unstructured{resource(t, "CephCluster", "namespace: rook-ceph, name: x",
			"cephVersion: {image: ceph}, mon: {volumeClaimTemplate: {spec: {storageClassName: gp3}}}, storage: {"+c.storage+"}")}}
		s.ceph.osdmap, s.ceph.monmap = &model.OSDMap{}, parse[model.MonMap](t, "mons: [{name: a}]")
		s.deployments = []appsv1.Deployment{parse[appsv1.Deployment](t, "{metadata: {labels: {"+c.deployment+"}}, spec: {selector: {}, template: {spec: "+
			"{containers: [{image: ceph}], volumes: [{name: ceph-daemon-data, persistentVolumeClaim: {claimName: a}}]}}}}")}
		p := decide(t.Context(), s, true)
		if !strings.Contains(strings.Join(p.Obstacles, "\n"), c.want) {
			t.Errorf("%s: got %q, want %q", name, p.Obstacles, c.want)
		}
		if p.Cluster != nil && slices.ContainsFunc(p.Cluster.Spec.Storage, func(e v1alpha1.Storage) bool { return e.Claims != nil }) {
			t.Errorf("%s: the StorageCluster has claims", name)
		}
	}
}

// planOne plans osd.0, of the class hdd, on a node that has these Disks.
func planOne(t *testing.T, spec, disks string, secrets ...string) *Proposal {
	s := &survey{nodes: parse[[]corev1.Node](t, "[{metadata: {name: a}}]"), disks: parse[[]v1alpha1.Disk](t, disks), secrets: secrets}
	s.ceph.crush, s.ceph.osdmap = parse[*model.CrushMap](t, "devices: [{id: 0, name: osd.0, class: hdd}]"), parse[*model.OSDMap](t, "osds: [{}]")
	s.ceph.devices, s.ceph.configKeys = []cephvolume.Metadata{{Database: "0"}}, []string{"dm-crypt/osd/u/luks"}
	s.deployments = parse[[]appsv1.Deployment](t, `[{metadata: {labels: {app: rook-ceph-osd, ceph-osd-id: '0'}}, spec: {selector: {matchLabels: {a: b}},
		template: {spec: {containers: [{env: [{name: ROOK_OSD_UUID, value: u}]}]}}}}]`)
	s.pods = parse[[]corev1.Pod](t, "[{metadata: {labels: {a: b}}, spec: {nodeName: a}, status: {conditions: [{type: Ready, status: 'True'}]}}]")
	p := &Proposal{Cluster: parse[*v1alpha1.StorageCluster](t, "{metadata: {name: main}, spec: {"+spec+"}}")}
	p.planOSDs(s)
	return p
}

func TestAGroupMustNotChangeAnOSDsClass(t *testing.T) {
	for path, want := range map[string]string{"/dev/sdb": "osd.0 has the class hdd", "/dev/sdc": "", "/dev/sdd": "", "/dev/sde": ""} {
		p := planOne(t, `storage: [{disks: {paths: [/dev/sde]}, deviceClass: warm, groups: [
			{disks: {paths: [/dev/sdb]}, deviceClass: cold}, {disks: {paths: [/dev/sdc]}, deviceClass: hdd}, {disks: {paths: [/dev/sdd]}}]}]`,
			"[{status: {node: a, path: "+path+", owner: {deviceID: u}}}]")
		wantOne(t, path, p.Obstacles, want)
	}
}

func TestEncryptionNeedsAKey(t *testing.T) {
	const encrypted = `[{metadata: {name: lv}, status: {node: a, mapping: {uuid: LVM-1}}},
		{status: {node: a, owner: {deviceID: u}, mapping: {uuid: CRYPT-LUKS2-1, builtOn: [lv]}}}]`
	wantOne(t, "the CephCluster no longer says so", planOne(t, "", encrypted).Obstacles, "create secret generic main-disk-key")
	wantOne(t, "with the key", planOne(t, "", encrypted, "main-disk-key").Obstacles, "")
	later := planOne(t, "encryption: {secretName: key}, storage: [{disks: {paths: [/dev/sdb]}, encrypted: true}]",
		"[{status: {node: a, path: /dev/sdb, owner: {deviceID: u}}}]", "key")
	wantOne(t, "encryption came later", later.Losses, "keelson disk encrypt main")
}
