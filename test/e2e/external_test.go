//go:build lab

package e2e_test

import (
	"errors"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/test/scenario"
)

// useBothKinds makes a block and a file claim with a pod each, and returns the checksums of what those have written.
func useBothKinds(w *scenario.World, node, suffix string) map[string]string {
	block, files := "block"+suffix, "files"+suffix
	w.Claim(block, "fast", "64Mi")
	w.Claim(files, "shared", "64Mi", scenario.Mode(corev1.ReadWriteMany))
	w.Launch(block, node, block)
	w.Pod(files, node, files)
	w.Running(block)
	return map[string]string{block: w.Write(block, "file", 2), files: w.Write(files, "file", 2)}
}

func readsAgain(w *scenario.World, sums map[string]string) {
	for pod, sum := range sums {
		w.In(pod, "echo more | dd of=/data/more conv=fsync")
		w.Reads(pod, "file", sum)
	}
}

func TestSharedCeph(t *testing.T) {
	a := scenario.Fresh(t, lab.Size{Nodes: 2, Disks: 1, TwoSites: true})
	b := a.SiteB()
	b.Keelson("install")
	a.CephOnNode1()
	a.Ready("Pool/fast", "Filesystem/shared")
	a.Refused(scenario.Failure(a.TryKeelson("share", "main", "--name", "edge", "--pool", "slow")), `"slow" not found`)
	a.Keelson("share", "main", "--name", "edge", "--pool", "fast")
	b.Namespace = v1alpha1.Namespace
	b.Apply("%s", a.Keelson("share", "main", "--name", "edge", "--filesystem", "shared"))
	b.Namespace = "default"
	b.Settled(cluster, "Pool/fast", "Filesystem/shared")
	hosts, guests := useBothKinds(a, "node2", ""), useBothKinds(b, "node1", "")

	a.Step("the guest runs no daemon, and neither sees the other's volumes", func(a *scenario.World) {
		b := b.During(a)
		scenario.Equal(b, "the guest's Deployments", b.Kubectl("-n", v1alpha1.Namespace, "get", "deployments", "-o", "name"), "deployment.apps/keelson-operator")
		scenario.Equal(a, "the host's images", a.AsAdmin("rbd ls fast"), a.Bound("block"))
		scenario.Equal(a, "the guest's images", a.AsAdmin("rbd ls fast/keelson.key.edge"), b.Bound("block"))
		for _, w := range []*scenario.World{a, b} {
			scenario.Equal(w, "lost volumes", w.Field("pool/fast", ".status.lost")+w.Field("filesystem/shared", ".status.lost"), "")
		}
		scenario.Equal(b, "the doctor leaves something untried", strings.Contains(b.Keelson("doctor"), "not tried"), false)
		scenario.Equal(b, "the status counts nodes", strings.Contains(b.Keelson("status"), "0 nodes"), false)
		b.Refused(scenario.Failure(b.TryCeph("status")), "is external")
		a.DeletionRefused("pool/fast", "the guest's ClientKey edge")
	})
	a.Step("the guest has snapshots and a trash", func(a *scenario.World) {
		b := b.During(a)
		for name, class := range map[string]string{"block": "fast", "files": "shared"} {
			b.Snapshot(name, class, name)
			b.Claim(name+"-copy", class, "64Mi", scenario.FromSnapshot(name))
			b.Pod(name+"-copy", "node1", name+"-copy")
			b.Reads(name+"-copy", "file", guests[name])
			b.Delete("pod/"+name+"-copy", "pvc/"+name+"-copy")
			b.Await(func() error { return scenario.Holds(b.Keelson("volume", "trash"), name+"-copy") })
		}
		scenario.Equal(a, "the host's trash", a.Kubectl("get", "deletedvolumes", "-o", "name"), "")
		b.Keelson("volume", "restore", "default/block-copy")
		b.Pod("block-copy", "node1", "block-copy")
		b.Reads("block-copy", "file", guests["block"])
	})
	a.Step("the guest fences a node that is cut off", func(a *scenario.World) {
		b := b.During(a)
		node := map[string]string{"node1": "node2", "node2": "node1"}[b.OperatorPod().Spec.NodeName]
		b.Delete("pod/block", "pod/block-copy", "pod/files")
		b.Claim("moving", "fast", "64Mi")
		b.StatefulSet("moving", node, "exec sleep 1d")
		sum := b.Write("moving-0", "file", 2)
		path := b.On(node, "grep -o '/var/lib/kubelet/pods/[^ ]*"+b.Bound("moving")+"/mount' /proc/mounts")
		b.Must(b.Lab.NodeCut(b.Ctx(), node))
		b.On(node, "(echo late | dd of="+path+"/last conv=fsync && echo ended 0 || echo ended 1) >/tmp/late 2>&1 &")
		b.Kubectl("taint", "node", node, corev1.TaintNodeOutOfService+"=nodeshutdown:NoExecute")
		b.Await(writesElsewhere(b, "moving-0", node, sum))
		b.Await(func() error { return scenario.Holds(b.Field("nodeagent/"+node, ".spec.fences"), "attachment") })
		b.Kubectl("taint", "node", node, corev1.TaintNodeOutOfService+"-")
		b.Must(b.Lab.NodeHeal(b.Ctx(), node))
		b.Await(func() error { return scenario.Holds(b.On(node, "cat /tmp/late"), "ended 1") })
		b.FieldIs("nodeagent/"+node, ".spec.fences", "")
		scenario.Equal(b, "the last write", b.In("moving-0", "cat /data/last"), "new")
		guests = map[string]string{"moving-0": sum}
	})
	a.Step("the link is cut and healed", func(a *scenario.World) {
		b := b.During(a)
		a.Must(a.Lab.SiteCut(a.Ctx()))
		b.Is(cluster, v1alpha1.ConditionReady, false, "cannot be reached")
		readsAgain(a, hosts)
		a.Must(a.Lab.SiteHeal(a.Ctx()))
		b.Settled(cluster)
		readsAgain(b, guests)
	})
	a.Step("the guest's site is switched off and on", func(a *scenario.World) {
		b := b.During(a)
		b.Must(b.Lab.SiteOff(b.Ctx()))
		readsAgain(a, hosts)
		b.Must(b.Lab.SiteOn(b.Ctx()))
		awaitOutput(b, "moving-0", "sha256sum </data/file", guests["moving-0"])
	})
}

// TestCephStartedByHand has the userspace clients on node1, and the kernel's on the machine.
func TestCephStartedByHand(t *testing.T) {
	const address = "10.200.0.11"
	w := scenario.WithMachine(t, "")
	script, err := os.ReadFile("testdata/ceph-by-hand.sh")
	w.Must(err)
	pod := &corev1.Pod{Spec: corev1.PodSpec{NodeName: "node1", HostNetwork: true, RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{
		Name: "ceph", Image: "keelson.local/ceph:18", Command: []string{"sh", "-c", strings.ReplaceAll(string(script), "$", "$$"), "-", address},
	}}}}
	pod.Namespace, pod.Name = w.Namespace, "ceph"
	w.Must(w.Client.Create(w.Ctx(), pod))
	w.Put(cluster, "driver: ceph, ceph: {external: {secretName: central}}")
	w.Put("Pool/fast", "cluster: main, existing: volumes, deletionPolicy: Delete")
	w.Put("Filesystem/shared", "cluster: main, existing: home")
	w.Is(cluster, v1alpha1.ConditionReady, false, "There is no Secret central")
	w.Await(func() error {
		if w.Field("pod/ceph", ".status.phase") == string(corev1.PodFailed) {
			w.Fatal(w.Kubectl("logs", "ceph"))
		}
		return scenario.Failure(w.TryIn("ceph", "test -e /tmp/started"))
	})
	theirs := func() string {
		return w.In("ceph", "ceph osd pool ls detail | grep ^pool | grep -vF .mgr | sed 's/last_change [0-9]*//; s/read_balance.*//'; rbd ls volumes")
	}
	before := theirs()
	key := w.In("ceph", "ceph auth get-or-create-key client.k8s mon 'profile rbd' osd 'profile rbd pool=another'")
	secret := &corev1.Secret{StringData: map[string]string{"userID": "k8s", "key": key, "monitors": address}}
	secret.Namespace, secret.Name = v1alpha1.Namespace, "central"
	w.Must(w.Client.Create(w.Ctx(), secret))
	w.Is("Pool/fast", v1alpha1.ConditionReady, false, "It needs the OSD capability")
	// These are the capabilities that the manual gives.
	w.In("ceph", `ceph auth caps client.k8s mon 'profile rbd, allow r fsname=home' mgr 'allow rw' \
		mds 'allow rw fsname=home path=/volumes/keelson.k8s' \
		osd 'profile rbd pool=volumes, allow rw tag cephfs data=home, allow rw pool=home_meta namespace=keelson.k8s'`)
	w.Settled(cluster, "Pool/fast", "Filesystem/shared")
	userspace, kernel := useBothKinds(w, "node1", ""), useBothKinds(w, machine, "-kernel")
	w.Must(scenario.Holds(w.On(machine, "cat /sys/bus/rbd/devices/*/pool_ns; findmnt -no FSTYPE -t ceph"), "keelson.k8s", "\nceph"))

	w.Step("a second object for the same pool is refused", func(w *scenario.World) {
		w.Put("Pool/twin", "cluster: main, existing: volumes")
		w.Stalled("Pool/twin", "fast already stands for volumes")
		w.Delete("pool/twin")
	})
	w.Step("its only monitor is replaced", func(w *scenario.World) {
		w.In("ceph", `ceph mon getmap -o /tmp/monmap; ceph-mon --id b --mkfs --monmap /tmp/monmap --keyring /etc/ceph/keyring
			ceph-mon --id b --public-addrv '[v1:`+address+`:6790]' >/dev/null 2>&1`)
		monitors := func(want string) {
			w.Await(func() error {
				return scenario.Holds("<"+w.Secret(v1alpha1.Namespace, "pool.fast")["monitors"]+">", "<"+want+">")
			})
		}
		monitors("v1:" + address + ":6789,v1:" + address + ":6790")
		w.In("ceph", "timeout 60 ceph mon rm a")
		monitors("v1:" + address + ":6790")
		w.CrashOperator()
		w.Delete("pod/block")
		w.Pod("block", "node1", "block")
		readsAgain(w, userspace)
		readsAgain(w, kernel)
		w.Ready(cluster)
	})
	w.Step("deleting everything leaves what was there", func(w *scenario.World) {
		w.Delete("pod/block", "pod/files", "pod/block-kernel", "pod/files-kernel")
		w.Delete("pvc", "--all")
		w.Await(func() error { return scenario.Holds("<"+w.Kubectl("get", "pv", "-o", "name")+">", "<>") })
		for _, object := range []string{"Pool/fast", "Filesystem/shared", cluster} {
			w.Is(object, v1alpha1.ConditionInUse, false)
			w.Delete(object)
		}
		scenario.Equal(w, "the pools and images", theirs(), before)
		scenario.Equal(w, "the trash", w.In("ceph", "rbd trash ls volumes/keelson.k8s"), "")
		scenario.Equal(w, "the Secrets", w.Kubectl("-n", v1alpha1.Namespace, "get", "secrets", "-o", "name"), "secret/central")
	})
}

func TestExistingData(t *testing.T) {
	w := scenario.Fresh(t, lab.Size{Nodes: 1, Disks: 1})
	w.Put(cluster, scenario.OnNode1)
	w.Ready(cluster)
	w.AsAdmin(`ceph config set global osd_pool_default_size 1; ceph config set global osd_pool_default_pg_num 2
		for pool in .rgw.root old.rgw.control old.rgw.meta old.rgw.log old.rgw.buckets.index old.rgw.buckets.non-ec old.rgw.buckets.data; do
			ceph osd pool create $pool --yes-i-really-mean-it; ceph osd pool application enable $pool rgw
		done
		for pool in Images home_data home_meta; do ceph osd pool create $pool; done
		rbd pool init Images; rbd create --size 8 Images/theirs; ceph fs new Home home_meta home_data
		radosgw-admin realm create --rgw-realm north
		radosgw-admin zonegroup create --rgw-realm north --rgw-zonegroup west --master
		radosgw-admin zone create --rgw-realm north --rgw-zonegroup west --rgw-zone old --master
		radosgw-admin period update --commit --rgw-realm north --rgw-zonegroup west --rgw-zone old
		radosgw-admin user create --uid theirs --display-name Theirs --rgw-realm north --rgw-zonegroup west --rgw-zone old >/dev/null`)
	layouts := func() string {
		return w.AsAdmin("ceph osd pool ls detail | grep ^pool | cut -d ' ' -f 1-10 | grep -v .mgr; rbd ls Images; ceph fs ls")
	}
	before := layouts()
	w.Refused(w.TryPut("Pool/fast", "cluster: main, existing: Images, replicas: 3"), "the layout is left as it is")
	w.Put("Pool/fast", "cluster: main, existing: Images, deletionPolicy: Delete")
	w.Put("Filesystem/shared", "cluster: main, existing: Home, deletionPolicy: Delete")
	w.Put("ObjectStore/s3", "cluster: main, existing: old, instances: 1")
	w.Settled("Pool/fast", "Filesystem/shared", "ObjectStore/s3")
	readsAgain(w, useBothKinds(w, "node1", ""))
	w.Apply("{apiVersion: keelson.dev/v1alpha1, kind: Bucket, metadata: {name: photos}, spec: {store: s3, deletionPolicy: Delete}}")
	bucket := w.OpenBucket("photos")
	w.Must(errors.Join(bucket.Put("cat", "a picture"), bucket.Has("cat", "a picture")))
	w.Must(scenario.Holds(w.Keelson("tool", "main", "--", "radosgw-admin", "user", "list"), `"theirs"`, "photos"))

	w.Delete("pod/block", "pod/files", "bucket/photos")
	w.Delete("pvc", "--all")
	for _, object := range []string{"Pool/fast", "Filesystem/shared", "ObjectStore/s3"} {
		w.Is(object, v1alpha1.ConditionInUse, false)
		w.Delete(object)
	}
	scenario.Equal(w, "what Ceph holds", layouts(), before)
	scenario.Equal(w, "the trash", w.AsAdmin("rbd trash ls Images"), "")
}
