//go:build apiserver

package controller_test

import (
	"fmt"
	"net"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	certutil "k8s.io/client-go/util/cert"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/kit"
)

func TestWhatLivesInACluster(t *testing.T) {
	r := start(t)
	r.step("a Filesystem's servers come and go with its spec", r.filesystemIsServed)
	r.step("a store serves Buckets, and is erased only when it has none", r.storeIsServed)
	r.step("a pod leaves a silent node only if all of its volumes can follow", r.podsFailOver)
	r.step("the daemon of the only node with a device tolerates a cordon, without a restart", r.cordonIsTolerated)
}

func (r *rig) filesystemIsServed() {
	fs := &v1alpha1.Filesystem{ObjectMeta: named("files"), Spec: v1alpha1.FilesystemSpec{Cluster: "main", NFS: &v1alpha1.NFSExport{
		AllowedNetworks: []v1alpha1.CIDR{"127.0.0.0/8"}, ServiceType: corev1.ServiceTypeNodePort,
	}}}
	r.create(fs)
	r.says(fs, reconciling, "Waiting for mds.files, nfs.files to come up")
	r.rollOut("mds-files")
	r.rollOut("nfs-files")
	server := r.startPod("nfs-files", corev1.PodStatus{HostIP: "127.0.0.1"})
	service := &corev1.Service{ObjectMeta: ours("files-nfs")}
	r.await(service, func() bool { return service.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal })
	r.await(fs, func() bool {
		return fs.Status.NFSAddress == fmt.Sprint("127.0.0.1:", service.Spec.Ports[0].NodePort) &&
			*fs.Status.Servers == v1alpha1.DaemonCount{Type: "mds", Up: 1, Total: 1}
	})
	r.patch(fs, `{"spec":{"nfs":{"serviceType":"ClusterIP"}}}`)
	r.await(fs, func() bool { return fs.Status.NFSAddress == service.Spec.ClusterIP+":2049" })
	r.patch(fs, `{"spec":{"nfs":null}}`)
	r.gone(service, deployment("nfs-files"))
	r.exists(&corev1.Secret{ObjectMeta: ours("filesystem.files")})
	r.delete(fs, server)
	r.gone(fs, deployment("mds-files"), &storagev1.StorageClass{ObjectMeta: named("files")})
	r.wasCalled("ReleaseFilesystem files", true)
}

func (r *rig) storeIsServed() {
	store := &v1alpha1.ObjectStore{ObjectMeta: named("s3"), Spec: v1alpha1.ObjectStoreSpec{
		Cluster: "main", Port: new(int32(18080)), DeletionPolicy: v1alpha1.Delete,
	}}
	bucket := &v1alpha1.Bucket{ObjectMeta: in("shop", "photos"), Spec: v1alpha1.BucketSpec{Store: "s3", DeletionPolicy: v1alpha1.Delete}}
	keys, service := &corev1.Secret{ObjectMeta: in("shop", "photos")}, &corev1.Service{ObjectMeta: ours("s3")}
	r.create(bucket)
	r.says(bucket, ready, "False StoreMissing")
	r.create(store)
	r.says(bucket, ready, "False StoreNotReady")
	r.rollOut("gateway-s3")
	r.says(store, ready, "Service leads to no gateway")
	// The API server gives Services their addresses from loopback.
	r.exists(service)
	gateway, err := net.Listen("tcp", service.Spec.ClusterIP+":18080")
	r.must(err)
	defer func() { r.must(gateway.Close()) }()
	r.says(bucket, ready, "True")
	r.await(keys, func() bool { return string(keys.Data["AWS_ENDPOINT_URL"]) == "http://s3.keelson-system.svc:18080" })

	r.bucketIsShared(bucket)

	r.patch(store, `{"spec":{"securePort":18443}}`)
	r.await(keys, func() bool {
		return string(keys.Data["AWS_ENDPOINT_URL"]) == "https://s3.keelson-system.svc:18443" && keys.Data["ca.crt"] != nil
	})
	r.rollOut("gateway-s3")
	r.patch(store, `{"spec":{"tls":{"secretName":"tls"}}}`)
	r.says(store, reconciling, "CertificateMissing")
	chain, key, err := certutil.GenerateSelfSignedCertKey("s3.example.com", nil, nil)
	r.must(err)
	r.create(&corev1.Secret{ObjectMeta: ours("tls"), Data: map[string][]byte{corev1.TLSCertKey: chain, corev1.TLSPrivateKeyKey: key}})
	r.await(keys, func() bool {
		return string(keys.Data["ST_AUTH"]) == "https://s3.example.com:18443/auth" && keys.Data["ca.crt"] != nil
	})
	r.rollOut("gateway-s3")

	r.patch(store, `{"spec":{"allowedNamespaces":{"matchLabels":{"paid":"yes"}}}}`)
	r.says(bucket, stalled, "NamespaceNotAllowed")
	r.gone(keys)
	r.wasCalled("Revoke photos", true)
	r.patch(&corev1.Namespace{ObjectMeta: named("shop")}, `{"metadata":{"labels":{"paid":"yes"}}}`)
	r.says(bucket, ready, "True")

	r.change(store, func() { r.buckets = []string{bucket.Status.BucketName, "kept"} })
	r.await(store, func() bool { return store.Status.Retained != nil && store.Status.Retained.Count == 1 })
	r.wasCalled("Close kept", true)
	r.wasCalled("Close "+bucket.Status.BucketName, false)

	// Deleting a Bucket is how a full store is emptied.
	r.change(store, func() { r.buckets, r.unusable = []string{"kept"}, kit.Stalled(driver.ReasonFull, "No space is left") })
	r.says(bucket, ready, "False StoreNotReady")
	r.delete(store)
	r.says(store, stalled, "keeps serving until these are deleted: Bucket shop/photos")
	r.delete(bucket)
	r.gone(bucket, keys)
	r.wasCalled("Erase photos", true)
	r.says(store, stalled, "buckets that have no Bucket: kept")
	r.wasCalled("ReleaseStore s3", false)
	r.change(store, func() { r.buckets, r.unusable = nil, nil })
	r.gone(store, service, deployment("gateway-s3"))
	r.wasCalled("ReleaseStore s3", true)
}

func (r *rig) bucketIsShared(bucket *v1alpha1.Bucket) {
	guest := &v1alpha1.BucketAccess{ObjectMeta: in("reports", "reader"), Spec: v1alpha1.BucketAccessSpec{
		Bucket: v1alpha1.BucketReference{Namespace: bucket.Namespace, Name: bucket.Name},
	}}
	keys := &corev1.Secret{ObjectMeta: in("reports", "reader")}
	r.create(&corev1.Namespace{ObjectMeta: named("reports")}, guest)
	r.says(guest, stalled, "NotShared")
	r.patch(bucket, `{"spec":{"sharedWith":[{"namespace":"reports"}]}}`)
	r.await(keys, func() bool { return string(keys.Data["AWS_ACCESS_KEY_ID"]) == "guest" })
	if r.exists(guest); guest.Status.Store != bucket.Spec.Store {
		r.Errorf("the key was made before the status named its store: %+v", guest.Status)
	}
	r.await(bucket, func() bool { return read(r.storage, &r.guests) == 1 })

	r.patch(guest, `{"spec":{"access":"ReadWrite"}}`)
	r.says(guest, stalled, "{namespace: reports, access: ReadWrite}")
	r.gone(keys)
	r.wasCalled("RevokeGuest reader", true)
	r.await(bucket, func() bool { return read(r.storage, &r.guests) == 0 })
	r.delete(guest)
	r.gone(guest)
}

func (r *rig) podsFailOver() {
	r.create(
		&v1alpha1.Pool{ObjectMeta: named("auto"), Spec: v1alpha1.PoolSpec{Cluster: "main", Failover: v1alpha1.AutomaticFailover}},
		&v1alpha1.Pool{ObjectMeta: named("manual"), Spec: v1alpha1.PoolSpec{Cluster: "main"}},
	)
	var inUse []corev1.UniqueVolumeName
	for _, pool := range []string{"auto", "manual"} {
		pv := volume(pool, pool)
		r.create(pv, &corev1.PersistentVolumeClaim{ObjectMeta: in("shop", pool), Spec: corev1.PersistentVolumeClaimSpec{
			VolumeName: pv.Name, AccessModes: pv.Spec.AccessModes, Resources: corev1.VolumeResourceRequirements{Requests: pv.Spec.Capacity},
		}})
		inUse = append(inUse, corev1.UniqueVolumeName("kubernetes.io/csi/"+v1alpha1.CSIDriver+"^"+pv.Spec.CSI.VolumeHandle))
	}
	run := func(name, owner string, claims ...string) *corev1.Pod {
		p := &corev1.Pod{ObjectMeta: in("shop", name), Spec: pod("app")}
		p.Spec.NodeName = "n3"
		p.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: owner, Name: name, UID: "uid", Controller: new(true)}}
		for _, claim := range claims {
			p.Spec.Volumes = append(p.Spec.Volumes, corev1.Volume{Name: claim, VolumeSource: corev1.VolumeSource{
				PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim},
			}})
		}
		r.create(p)
		return p
	}
	moves := run("moves", "StatefulSet", "auto")
	staying := []*corev1.Pod{run("mixed", "StatefulSet", "auto", "manual"), run("pinned", "DaemonSet", "auto"), run("other", "StatefulSet", "manual")}
	r.says(&v1alpha1.Pool{ObjectMeta: named("auto")}, v1alpha1.ConditionInUse, "True")
	r.says(&v1alpha1.Pool{ObjectMeta: named("manual")}, v1alpha1.ConditionInUse, "True")

	node := &corev1.Node{ObjectMeta: named("n3")}
	r.setStatus(node, func() {
		node.Status.VolumesInUse = inUse
		node.Status.Conditions[0].Status, node.Status.Conditions[0].LastTransitionTime = corev1.ConditionUnknown, metav1.NewTime(time.Now().Add(-time.Minute))
	})
	r.await(node, func() bool { return slices.Equal(node.Status.VolumesInUse, inUse[1:]) })
	r.gone(moves)
	for _, p := range staying {
		r.await(p, func() bool { return p.DeletionTimestamp == nil })
	}
	r.says(storageNode("n3"), ready, "False NodeDown")
	r.says(r.cluster, v1alpha1.ConditionDegraded, "These do not serve: node n3")
}

func (r *rig) cordonIsTolerated() {
	d := deployment("osd-n1")
	r.must(r.get(d))
	set := &appsv1.ReplicaSet{ObjectMeta: ours(d.Name + "-1"), Spec: appsv1.ReplicaSetSpec{Selector: d.Spec.Selector, Template: d.Spec.Template}}
	set.Labels = d.Spec.Template.Labels
	set.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(d, appsv1.SchemeGroupVersion.WithKind("Deployment"))}
	r.create(set)
	tolerates := func(template corev1.PodTemplateSpec) bool {
		return slices.ContainsFunc(template.Spec.Tolerations, func(t corev1.Toleration) bool { return t.Key == corev1.TaintNodeUnschedulable })
	}

	r.change(r.cluster, func() { r.removed = []string{deviceOn("n2"), deviceOn("n3")} })
	for _, s := range []*v1alpha1.StorageNode{storageNode("n2"), storageNode("n3")} {
		r.await(s, func() bool { return len(s.Status.Devices) == 0 })
	}
	r.change(storageNode("n1"), func() {})
	r.await(d, func() bool { return d.Spec.Paused && !tolerates(d.Spec.Template) })
	r.rollOut("osd-n1")
	r.await(set, func() bool { return tolerates(set.Spec.Template) })
	r.await(d, func() bool { return d.Spec.Paused })
	r.setStatus(set, func() { set.Status.ObservedGeneration = set.Generation })
	r.await(d, func() bool { return !d.Spec.Paused && equality.Semantic.DeepEqual(d.Spec.Template, set.Spec.Template) })
}
