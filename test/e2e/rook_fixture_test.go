//go:build lab

package e2e_test

import (
	"cmp"
	"fmt"
	"maps"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/google/uuid"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/internal/lab/image"
	"keelson.dev/keelson/test/scenario"
)

// rookFixture lays out by hand what Rook 1.20 was seen to make of testdata/rook/cluster.yaml: real daemons, in objects with
// Rook's names, labels, owners and finalizers. Its operator does nothing.
type rookFixture struct {
	*scenario.World
	hostNetwork bool
	fsid        string
	// monitors holds the arguments for monmaptool.
	monitors string
}

func layOutLikeRook(w *scenario.World, provider string) {
	f := &rookFixture{World: inRook(w), hostNetwork: provider == "host", fsid: uuid.NewString()}
	f.defineKinds()
	applyEverywhere(w, rookResources(w, provider))
	for _, object := range []string{"cephcluster/main", "cephblockpool/blocks", "cephblockpool/coded", "cephfilesystem/files", "cephobjectstore/objects"} {
		kind, _, _ := strings.Cut(object, "/")
		f.Kubectl("patch", object, "--type", "merge", "-p", `{"metadata": {"finalizers": ["`+kind+`.ceph.rook.io"]}}`)
	}
	f.startOperator()
	f.startMonitors("a", "b", "c")
	f.Kubectl("create", "poddisruptionbudget", "rook-ceph-mon-pdb", "--selector", "app=rook-ceph-mon", "--max-unavailable", "1")
	f.start(fixtureDaemon{kind: "mgr", id: "a", name: "a", node: 1})
	for i := range 3 {
		id, node := fmt.Sprint(i), fmt.Sprint("node", i+1)
		f.start(fixtureDaemon{kind: "osd", id: id, name: id, node: i + 1, labels: map[string]string{"ceph-osd-id": id}, env: map[string]string{
			"ROOK_OSD_UUID": uuid.NewString(), "ROOK_CV_MODE": "raw", "ROOK_BLOCK_PATH": lab.DiskPath(node, "a"), "NODE": node,
		}})
	}
	f.Await(func() error { return scenario.Holds(askRooksCeph(w, "osd stat"), "3 up") })

	keys := strings.Fields(f.Kubectl("exec", "deploy/rook-ceph-mon-a", "--", "sh", "-c", rookData(w, "data.sh")))
	f.create(f.ownedBy("CephClient/app"), "rook-ceph-client-app", &corev1.Secret{StringData: map[string]string{"app": keys[2]}})
	for i, id := range []string{"files-a", "files-b"} {
		f.start(fixtureDaemon{kind: "mds", id: id, name: id, node: i + 2, owner: "CephFilesystem/files", labels: map[string]string{"rook_file_system": "files"}})
	}
	gateway := fixtureDaemon{kind: "rgw", id: "objects", name: "objects-a", node: 3, owner: "CephObjectStore/objects", labels: map[string]string{"rook_object_store": "objects"}}
	f.start(gateway)
	claimBucket(w, f.serve(gateway, corev1.ServicePort{Name: "http", Port: 80, TargetPort: intstr.FromInt32(8080)}), keys[0], keys[1])
}

func (f *rookFixture) startOperator() {
	f.Kubectl("create", "deployment", "rook-ceph-operator", "--image", image.Busybox)
	f.Patch("deployment/rook-ceph-operator", "template: {spec: {terminationGracePeriodSeconds: 1}}")
}

func (f *rookFixture) startMonitors(ids ...string) {
	addresses := f.writeIdentity(ids)
	for i, id := range ids {
		f.start(fixtureDaemon{kind: "mon", id: id, name: id, node: i + 1, env: map[string]string{"ADDRESS": addresses[i], "MONITORS": f.monitors}})
	}
	f.Kubectl("rollout", "status", "deployment/rook-ceph-mon-a")
}

func (f *rookFixture) defineKinds() {
	f.Kubectl("create", "namespace", rookNamespace)
	for kind, group := range map[string]string{
		"CephCluster": "ceph.rook.io/v1", "CephBlockPool": "ceph.rook.io/v1", "CephFilesystem": "ceph.rook.io/v1",
		"CephObjectStore": "ceph.rook.io/v1", "CephClient": "ceph.rook.io/v1", "ObjectBucketClaim": "objectbucket.io/v1alpha1",
	} {
		group, version, _ := strings.Cut(group, "/")
		f.Apply(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[1]ss.%[2]s}, spec: {
			group: %[2]s, scope: Namespaced, names: {kind: %[3]s, plural: %[1]ss}, versions: [{name: %[4]s, served: true, storage: true,
			schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`, strings.ToLower(kind), group, kind, version)
	}
	f.Kubectl("wait", "--for=condition=Established", "crds", "--all")
}

func (f *rookFixture) ownedBy(object string) metav1.OwnerReference {
	kind, name, _ := strings.Cut(object, "/")
	return metav1.OwnerReference{
		APIVersion: f.Field(object, ".apiVersion"), Kind: kind, Name: name, UID: types.UID(f.Field(object, ".metadata.uid")), Controller: new(true), BlockOwnerDeletion: new(true),
	}
}

func (f *rookFixture) create(owner metav1.OwnerReference, name string, object client.Object, finalizers ...string) {
	object.SetNamespace(f.Namespace)
	object.SetName(name)
	object.SetOwnerReferences([]metav1.OwnerReference{owner})
	object.SetFinalizers(finalizers)
	f.Must(f.Client.Create(f.Ctx(), object))
}

// writeIdentity returns the monitors' addresses.
func (f *rookFixture) writeIdentity(monitors []string) (addresses []string) {
	const protection = "ceph.rook.io/disaster-protection"
	var vectors []string
	for i, id := range monitors {
		address := fmt.Sprint("10.200.0.", 11+i)
		if !f.hostNetwork {
			address = f.serve(fixtureDaemon{kind: "mon", id: id}, corev1.ServicePort{Name: "tcp-msgr1", Port: 6789}, corev1.ServicePort{Name: "tcp-msgr2", Port: 3300})
		}
		addresses, vectors = append(addresses, address), append(vectors, "[v2:"+address+":3300,v1:"+address+":6789]")
		f.monitors += " --addv " + id + " " + vectors[i]
	}
	f.Kubectl("run", "keys", "--image", *rookCeph, "--restart=Never", "--", "sh", "-c", "ceph-authtool --gen-print-key; ceph-authtool --gen-print-key")
	f.FieldIs("pod/keys", ".status.phase", string(corev1.PodSucceeded))
	keys := strings.Fields(f.Kubectl("logs", "keys"))
	f.Delete("pod/keys")
	keyring := fmt.Sprintf("[mon.]\nkey = %s\ncaps mon = allow *\n[client.admin]\nkey = %s\n", keys[0], keys[1])
	for _, service := range []string{"mon", "mgr", "osd", "mds"} {
		keyring += "caps " + service + " = allow *\n"
	}
	owner := f.ownedBy("CephCluster/main")
	f.create(owner, "rook-ceph-mon", &corev1.Secret{StringData: map[string]string{"fsid": f.fsid, "mon-secret": keys[0], "ceph-secret": keys[1]}}, protection)
	f.create(owner, "rook-ceph-mon-endpoints", &corev1.ConfigMap{Data: map[string]string{"maxMonId": fmt.Sprint(len(monitors) - 1)}}, protection)
	f.create(owner, "rook-ceph-mons-keyring", &corev1.Secret{StringData: map[string]string{"keyring": keyring}})
	f.create(owner, "rook-ceph-config", &corev1.Secret{StringData: map[string]string{"mon_host": strings.Join(vectors, ",")}})
	return addresses
}

// fixtureDaemon belongs to the CephCluster unless it has another owner. Its name ends that of its Deployment.
type fixtureDaemon struct {
	kind, id, name, owner string
	node                  int
	labels, env           map[string]string
	// script is daemon.sh by default.
	script string
}

func (d fixtureDaemon) allLabels() map[string]string {
	labels := map[string]string{"app": "rook-ceph-" + d.kind, "rook_cluster": rookNamespace, "ceph_daemon_id": d.id}
	maps.Copy(labels, d.labels)
	return labels
}

// serve returns the address of a new Service.
func (f *rookFixture) serve(d fixtureDaemon, ports ...corev1.ServicePort) string {
	service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Labels: d.allLabels()}, Spec: corev1.ServiceSpec{Selector: d.allLabels(), Ports: ports}}
	f.create(f.ownedBy(cmp.Or(d.owner, "CephCluster/main")), "rook-ceph-"+d.kind+"-"+d.id, service)
	return service.Spec.ClusterIP
}

func (f *rookFixture) start(d fixtureDaemon) {
	container := corev1.Container{
		Name: d.kind, Image: *rookCeph, SecurityContext: &corev1.SecurityContext{Privileged: new(d.kind == "osd")},
		Command: []string{"sh", "-c", strings.ReplaceAll(rookData(f.World, cmp.Or(d.script, "daemon.sh")), "$", "$$"), "-", d.kind, d.id},
		Env: []corev1.EnvVar{
			{Name: "FSID", Value: f.fsid}, {Name: "CEPH_CONF", Value: "/dev/null"}, {Name: "ROOK_CEPH_MON_HOST", ValueFrom: secretEntry("rook-ceph-config", "mon_host")},
			{Name: "POD_IP", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "status.podIP"}}},
		},
	}
	for name, value := range d.env {
		container.Env = append(container.Env, corev1.EnvVar{Name: name, Value: value})
	}
	pod := corev1.PodSpec{HostNetwork: f.hostNetwork, NodeSelector: map[string]string{corev1.LabelHostname: fmt.Sprint("node", d.node)}}
	mount := func(name, path string, source corev1.VolumeSource) {
		pod.Volumes = append(pod.Volumes, corev1.Volume{Name: name, VolumeSource: source})
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: path})
	}
	mount("keyring", "/etc/ceph/keyring-store", corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "rook-ceph-mons-keyring"}})
	switch d.kind {
	case "mon":
		store := &corev1.HostPathVolumeSource{Path: "/var/lib/rook/mon-" + d.id + "/data", Type: new(corev1.HostPathDirectoryOrCreate)}
		mount("ceph-daemon-data", "/var/lib/ceph/mon/ceph-"+d.id, corev1.VolumeSource{HostPath: store})
	case "osd":
		mount("devices", "/dev", corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/dev"}})
		mount("udev", "/run/udev", corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/run/udev", Type: new(corev1.HostPathDirectoryOrCreate)}})
		pod.Tolerations = []corev1.Toleration{{Key: scenario.MachineTaint, Operator: corev1.TolerationOpExists}}
	case "rgw":
		container.ReadinessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(8080)}}}
	}
	pod.Containers = []corev1.Container{container}
	meta := metav1.ObjectMeta{Labels: d.allLabels()}
	f.create(f.ownedBy(cmp.Or(d.owner, "CephCluster/main")), "rook-ceph-"+d.kind+"-"+d.name, &appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{
		Selector: &metav1.LabelSelector{MatchLabels: meta.Labels}, Strategy: appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType},
		Template: corev1.PodTemplateSpec{ObjectMeta: meta, Spec: pod},
	}})
}

// claimBucket fulfils the ObjectBucketClaim, which is in the World's namespace.
func claimBucket(w *scenario.World, address, accessKey, secretKey string) {
	const finalizer = "objectbucket.io/finalizer"
	f := &rookFixture{World: w}
	applyEverywhere(w, bucketClaim)
	owner := f.ownedBy("ObjectBucketClaim/photos")
	f.create(owner, "photos", &corev1.Secret{StringData: map[string]string{"AWS_ACCESS_KEY_ID": accessKey, "AWS_SECRET_ACCESS_KEY": secretKey}}, finalizer)
	f.create(owner, "photos", &corev1.ConfigMap{Data: map[string]string{"BUCKET_NAME": "photos"}}, finalizer)
	bucket := w.OpenClaimedBucket("photos", address)
	w.Await(func() error {
		_, err := bucket.CreateBucket(w.Ctx(), &s3.CreateBucketInput{Bucket: bucket.Name})
		return err
	})
}
