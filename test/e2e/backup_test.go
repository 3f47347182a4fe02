//go:build lab

package e2e_test

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/test/scenario"
)

const smallStore = "cluster: main, replicas: 1, allowNoRedundancy: true, instances: 1"

// withTarget gives a lab the BackupTarget "offsite", in a Bucket of its own Ceph over plain HTTP.
func withTarget(w *scenario.World) (vault scenario.Bucket, url string) {
	w.CephOnNode1()
	w.Put("ObjectStore/s3", smallStore)
	admin := inNamespace(w, "vault")
	admin.Put("Bucket/vault", "store: s3, bucketName: vault")
	vault = admin.OpenBucket("vault")
	url = vault.Env["AWS_ENDPOINT_URL"] + "/vault/lab"
	w.AddTarget("offsite", url, scenario.BackupPassword, vault.Env)
	w.Ready("BackupTarget/offsite", "Pool/fast", "Filesystem/shared")
	return vault, url
}

func inNamespace(w *scenario.World, name string) *scenario.World {
	w.Apply("apiVersion: v1\nkind: Namespace\nmetadata: {name: %s}", name)
	other := *w
	other.Namespace = name
	return &other
}

func objectsIn(w *scenario.World, bucket scenario.Bucket, prefix string) []types.Object {
	list, err := bucket.ListObjectsV2(w.Ctx(), &s3.ListObjectsV2Input{Bucket: bucket.Name, Prefix: &prefix})
	w.Must(err)
	return list.Contents
}

var oddKeys = []string{"a", "a/b", "folder/", "two//slashes", "/first", "dots/../up", "tab\tand ü+%41", " ", strings.Repeat("x", 300)}

func putOddObjects(w *scenario.World, b scenario.Bucket) {
	for _, key := range oddKeys {
		w.Must(errorOf(b.PutObject(w.Ctx(), &s3.PutObjectInput{
			Bucket: b.Name, Key: &key, Body: strings.NewReader(key), ContentType: new("image/png"), CacheControl: new("max-age=60"),
			Metadata: map[string]string{"camera": "old"}, Tagging: new("album=M%C3%BCnchen%20in%20June"),
		}, s3.WithAPIOptions(smithyhttp.SetHeaderValue("Expires", "0")))))
	}
	w.Must(b.Put("large", strings.Repeat("large", 5<<20)))
}

func hasOddObjects(w *scenario.World, b scenario.Bucket) {
	scenario.Equal(w, "the objects", len(objectsIn(w, b, "")), len(oddKeys)+1)
	w.Must(b.Has("large", strings.Repeat("large", 5<<20)))
	for _, key := range oddKeys {
		head, err := b.HeadObject(w.Ctx(), &s3.HeadObjectInput{Bucket: b.Name, Key: &key})
		tags, tagsErr := b.GetObjectTagging(w.Ctx(), &s3.GetObjectTaggingInput{Bucket: b.Name, Key: &key})
		w.Must(errors.Join(err, tagsErr, b.Has(key, key)))
		scenario.Equal(w, "the metadata of "+key, fmt.Sprintln(*head.ContentType, *head.CacheControl, *head.ExpiresString, head.Metadata, *tags.TagSet[0].Value),
			"image/png max-age=60 0 map[camera:old] München in June\n")
	}
}

func TestBackups(t *testing.T) {
	const node = "node2"
	w := scenario.Fresh(t, scenario.TwoNodes)
	vault, url := withTarget(w)
	w.Put("BackupPolicy/nightly", "target: offsite, keep: {last: 2}")
	w.Claim("block", "fast", "1Gi", scenario.FromBackup("BackupPolicy", "nightly"))
	w.Claim("files", "shared", "1Gi", scenario.Mode(corev1.ReadWriteMany))
	w.Put("Bucket/photos", "store: s3")
	described := map[string]string{}
	for _, claim := range []string{"block", "files"} {
		w.Pod(claim, node, claim, scenario.Tools)
		w.In(claim, makeOddFiles+"; rm -rf lost+found; chown 7:8 .")
		w.Write(claim, "big", 40)
	}
	putOddObjects(w, w.OpenBucket("photos"))
	const describe = describeFiles + "; stat -c %u:%g .; cksum big; [ $(du -k sparse | cut -f1) -lt 9000 ] || stat -f -c %T . | grep -q 'ceph\\|fuse'"
	first := w.BackUp("nightly", "first")

	w.Step("the second Backup reads only what has changed, also if that was not flushed", func(w *scenario.World) {
		for _, claim := range []string{"block", "files"} {
			w.In(claim, "head -c 100K /dev/urandom >>/data/b")
			described[claim] = w.In(claim, describe)
		}
		second := w.BackUp("nightly", "second")
		w.Logf("the Backups read %d and %d bytes, and uploaded %d and %d", first.BytesRead, second.BytesRead, first.BytesUploaded, second.BytesUploaded)
		scenario.Equal(w, "it read and uploaded little", second.BytesRead < 24<<20 && second.BytesUploaded < 8<<20 && first.BytesUploaded > 80<<20, true)
		w.Is("Backup/second", v1alpha1.ConditionReady, true, "Copied live, and so not from one instant: Bucket photos")
		w.FieldIs("volumesnapshots", ".items[*].metadata.name", second.Item("block", false).VolumeSnapshot)
		w.Await(func() error { return scenario.Holds(w.Keelson("status"), "default/nightly", "offsite", "s ago") })
	})
	w.Step("a namespace is restored into another, with each class for the other", func(w *scenario.World) {
		copied := inNamespace(w, "copy")
		thief := copied.NewClaim("thief", "fast", "1Gi")
		thief.Annotations = map[string]string{v1alpha1.AnnotationRestore: "default/second/block"}
		w.Must(w.Client.Create(w.Ctx(), thief))
		w.Await(func() error {
			return copied.Told("thief", "no Backup default/second that has copy in its spec.sharedWith")
		})
		copied.Delete("pvc/thief")
		w.Refused(scenario.Failure(w.TryKeelson("backup", "restore", "second", "-n", "default", "--yes")), "claim block exists", "Bucket photos exists")
		w.Keelson("backup", "restore", "second", "-n", "default", "--into", "copy", "--class", "fast=shared", "--yes")
		crossed := copied.NewClaim("crossed", "fast", "1Gi")
		crossed.Annotations = map[string]string{v1alpha1.AnnotationRestore: "default/second/files"}
		scenario.Equal(w, "who may still read the Backup", w.Field("backup/second", ".spec.sharedWith"), "")
		w.Patch("backup/second", "sharedWith: [copy]")
		w.Must(w.Client.Create(w.Ctx(), crossed))
		for claim, original := range map[string]string{"block": "block", "files": "files", "crossed": "files"} {
			copied.Pod(claim, node, claim, scenario.Tools)
			scenario.Equal(w, "the files in "+claim, copied.In(claim, "rm -rf /data/lost+found; "+describe), described[original])
		}
		hasOddObjects(w, copied.OpenBucket("photos"))
		w.Kubectl("delete", "namespace", "copy", "--wait=false")
	})
	w.Step("a claim is rolled back to a Backup", func(w *scenario.World) {
		w.In("block", "rm /data/big")
		w.Delete("pod/block")
		w.Keelson("volume", "rollback", "default/block", "--to", "second", "--yes")
		w.Pod("block", node, "block", scenario.Tools)
		scenario.Equal(w, "the files", w.In("block", describe), described["block"])
	})
	w.Step("stock restic gets a file, an object and an identity back", func(w *scenario.World) {
		restic := func(repository, line string) string {
			return w.In("files", fmt.Sprintf("export AWS_ACCESS_KEY_ID=%q AWS_SECRET_ACCESS_KEY=%q RESTIC_PASSWORD=%q; restic -r s3:%s/%s --no-lock %s",
				vault.Keys().AccessKeyID, vault.Keys().SecretAccessKey, scenario.BackupPassword, url, repository, line))
		}
		scenario.Equal(w, "the file", restic(first.Repository, "dump latest --tag claim=files /source/big | cksum"), w.In("files", "cksum </data/big"))
		scenario.Equal(w, "the object", restic(first.Repository, "dump latest --tag bucket=photos /objects/a/b"), "a/b")
		w.Must(scenario.Holds(restic(first.Origin+"/_identities", "dump latest --tag cluster=main /identities/identity.json"), w.Field("storagecluster/main", ".status.id")))
	})
	w.Step("damage is found, named, and healed by the next Backup", func(w *scenario.World) {
		w.Patch("backuppolicy/nightly", "verifyEvery: 168h")
		w.FieldIs("backuppolicy/nightly", ".status.lastVerified.backup", "second")
		pack := *slices.MaxFunc(objectsIn(w, vault, "lab/"+first.Repository+"/data/"), func(a, b types.Object) int { return int(*a.Size - *b.Size) }).Key
		text, err := vault.Get(pack)
		w.Must(err)
		// One of the two places may be in the little data that only the first Backup needs.
		rotten := []byte(text)
		copy(rotten[5000:], "rotten")
		copy(rotten[len(rotten)*2/3:], "rotten")
		w.Must(errorOf(vault.PutObject(w.Ctx(), &s3.PutObjectInput{Bucket: vault.Name, Key: &pack, Body: bytes.NewReader(rotten)})))
		w.Refused(scenario.Failure(w.TryKeelson("backup", "verify", "-n", "default")), "damaged data of claim", pack[strings.LastIndex(pack, "/")+1:])
		w.Is("BackupPolicy/nightly", v1alpha1.ConditionDegraded, true, "Damaged")
		w.BackUp("nightly", "third")
		w.FieldIs("backuppolicy/nightly", ".status.lastVerified.backup", "third")
	})
	w.Step("keep and the command erase, and deleting objects does not", func(w *scenario.World) {
		w.FieldIs("backups", ".items[*].metadata.name", "second third")
		w.Keelson("backup", "erase", "second", "-n", "default", "--yes")
		scenario.Equal(w, "the restic snapshots", len(objectsIn(w, vault, "lab/"+first.Repository+"/snapshots/")), 3)
		stored := len(objectsIn(w, vault, "lab/"))
		w.Delete("backup/third", "backuppolicy/nightly")
		w.FieldIs("backups", ".items[*].spec.found.target", "offsite")
		w.Ready("Backup/third")
		w.FieldIs("volumesnapshotcontents", ".items[*].metadata.name", "")
		w.NoMoverLeft()
		scenario.Equal(w, "the objects in the target", len(objectsIn(w, vault, "lab/")), stored)
		w.Await(func() error {
			return scenario.Holds(w.Keelson("status"), "Claims with no backup: default/block, default/files")
		})
		w.Await(func() error { return scenario.Holds(w.AsAdmin("rbd ls fast")+".", w.Bound("block")+".") })
	})
}

// counting writes the same number to each of a pod's volumes in turn, so the first is never behind the last, nor more than one
// ahead.
const counting = `n=0; while :; do n=$((n+1)); for v in /data /log /shared /other; do [ -d $v ] || continue; echo $n >$v/new; sync $v/new; mv $v/new $v/count; sync $v; done; done`

func withClaims(claims ...string) scenario.PodEdit {
	return func(p *corev1.PodSpec) {
		for _, claim := range claims {
			mount, _, _ := strings.Cut(claim, "-")
			p.Volumes = append(p.Volumes, corev1.Volume{Name: mount, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}})
			p.Containers[0].VolumeMounts = append(p.Containers[0].VolumeMounts, corev1.VolumeMount{Name: mount, MountPath: "/" + mount})
		}
	}
}

func checkOneInstant(w *scenario.World, pod string) {
	var counts []int
	for _, text := range strings.Fields(w.In(pod, "cat /data/count /log/count /shared/count /other/count")) {
		count, err := strconv.Atoi(text)
		w.Must(err)
		counts = append(counts, count)
	}
	slices.Reverse(counts)
	if !slices.IsSorted(counts) || counts[len(counts)-1]-counts[0] > 1 {
		w.Fatalf("the volumes are of different instants; from the last to the first, they count %v", counts)
	}
}

func TestSnapshotsOfOneInstant(t *testing.T) {
	w := scenario.Fresh(t, scenario.TwoNodes)
	w.CephOnNode1()
	tryOneInstant(w, "node2")
}

func tryOneInstant(w *scenario.World, node string) {
	classes := map[string]string{"data": "fast", "log": "fast", "shared": "shared", "other": "shared"}
	for claim, class := range classes {
		w.Claim(claim, class, "64Mi")
	}
	w.Pod("writer", node, "data", withClaims("log", "shared", "other"), func(p *corev1.PodSpec) { p.Containers[0].Command = []string{"sh", "-ec", counting} })
	goesOn := func(w *scenario.World) {
		var was string
		w.Await(func() (err error) { was, err = w.TryIn("writer", "cat /other/count"); return err })
		w.Await(func() error { return scenario.Failure(w.TryIn("writer", `[ "$(cat /other/count)" != `+was+" ]")) })
	}
	goesOn(w)
	restoreAll := func(w *scenario.World, suffix string, edit func(claim string) *corev1.PersistentVolumeClaim) {
		for claim := range classes {
			w.Must(w.Client.Create(w.Ctx(), edit(claim)))
		}
		w.Pod("reader"+suffix, node, "data"+suffix, withClaims("log"+suffix, "shared"+suffix, "other"+suffix))
		checkOneInstant(w, "reader"+suffix)
		w.Delete("pod/reader"+suffix, "pvc/data"+suffix, "pvc/log"+suffix, "pvc/shared"+suffix, "pvc/other"+suffix)
	}
	w.Kubectl("label", "pvc", "--all", "app=writer")
	w.Put("BackupPolicy/often", "keep: {last: 2}, selector: {matchLabels: {app: writer}}")

	w.Step("a Backup has the claims of one pod at one instant", func(w *scenario.World) {
		w.BackUp("often", "first")
		w.FieldIs("backup/first", ".status.items[*].consistency", "Frozen Frozen Frozen Frozen")
		restoreAll(w, "-a", func(claim string) *corev1.PersistentVolumeClaim {
			restored := w.NewClaim(claim+"-a", classes[claim], "64Mi")
			restored.Annotations = map[string]string{v1alpha1.AnnotationRestore: "default/first/" + claim}
			return restored
		})
	})
	w.Step("so has a VolumeGroupSnapshot", func(w *scenario.World) {
		w.Apply("apiVersion: groupsnapshot.storage.k8s.io/v1\nkind: VolumeGroupSnapshot\nmetadata: {name: all}\nspec: {source: {selector: {matchLabels: {app: writer}}}}")
		w.FieldIs("volumegroupsnapshot/all", ".status.readyToUse", "true")
		restoreAll(w, "-b", func(claim string) *corev1.PersistentVolumeClaim {
			snapshot := w.Field("volumesnapshots", `.items[?(@.spec.source.persistentVolumeClaimName=="`+claim+`")].metadata.name`)
			return w.NewClaim(claim+"-b", classes[claim], "64Mi", scenario.FromSnapshot(snapshot))
		})
		w.Delete("volumegroupsnapshot/all")
	})
	w.Step("the volumes thaw if the agent dies, if the holder dies, and if nobody asks", func(w *scenario.World) {
		var handles []string
		for claim := range classes {
			handles = append(handles, strconv.Quote(w.Field("pv/"+w.Bound(claim), ".spec.csi.volumeHandle")))
		}
		for i, fault := range []func(){
			func() { w.Kill(agentOn(w, node)) },
			func() { w.On(node, "kill -KILL $(cat /run/keelson/freezes/test.1/process.pid)") },
			func() {},
		} {
			w.Patch("nodeagent/"+node, fmt.Sprintf("freezes: [{id: test.%d, volumes: [%s]}]", i, strings.Join(handles, ",")))
			w.FieldIs("nodeagent/"+node, fmt.Sprintf(`.status.freezes[?(@.id=="test.%d")].state`, i), "Frozen")
			fault()
			w.FieldIs("nodeagent/"+node, ".status.freezes[*].state", "Failed")
			goesOn(w)
		}
		w.Patch("nodeagent/"+node, "freezes: null")
	})
	w.Step("a missed time runs once, and keep thins the snapshots", func(w *scenario.World) {
		w.Kubectl("patch", "backuppolicy/often", "--subresource", "status", "--type", "merge", "-p", `{"status": {"lastScheduled": "2020-01-01T00:00:00Z"}}`)
		w.Patch("backuppolicy/often", "schedule: '@yearly', keep: {last: 1}")
		w.Await(func() error {
			if names := strings.Fields(w.Field("backups", ".items[*].metadata.name")); len(names) != 1 || !strings.Contains(names[0], "0101-0000-") {
				return fmt.Errorf("the Backups are %v", names)
			}
			return nil
		})
		w.Delete("backups", "--all")
		w.FieldIs("volumesnapshotcontents", ".items[*].metadata.name", "")
		scenario.Equal(w, "the images", len(strings.Fields(w.AsAdmin("rbd ls fast"))), 2)
		scenario.Equal(w, "a group's note is left", strings.Contains(w.Kubectl("-n", v1alpha1.Namespace, "get", "configmaps"), "group-"), false)
		goesOn(w)
	})
}

// On a machine, the clients are the kernel's, and a pod is paused through cgroup v2.
func TestSnapshotsOfOneInstantOnMachine(t *testing.T) {
	w := scenario.WithMachine(t, "")
	w.CephOnNode1()
	tryOneInstant(w, machine)
}

func TestBackupsOnMachine(t *testing.T) {
	w := scenario.WithMachine(t, "")
	withTarget(w)
	w.Settled("BackupTarget/offsite")
	jobsOn(w, machine)
	w.Put("BackupPolicy/nightly", "target: offsite")
	classes, described := map[string]string{"block": "fast", "files": "shared"}, map[string]string{}
	for claim, class := range classes {
		w.Claim(claim, class, "1Gi")
		w.Pod(claim, machine, claim, scenario.Tools)
		w.In(claim, strings.Replace(makeOddFiles, "512M", "32M", 1))
	}
	first := w.BackUp("nightly", "first")
	for claim := range classes {
		w.In(claim, "echo unflushed >>/data/b")
		described[claim] = w.In(claim, describeFiles)
	}
	second := w.BackUp("nightly", "second")
	w.Logf("the Backups read %d and %d bytes", first.BytesRead, second.BytesRead)
	scenario.Equal(w, "the unchanged file was left unread", second.BytesRead < 24<<20, true)
	copied := inNamespace(w, "copy")
	w.Keelson("backup", "restore", "second", "-n", "default", "--into", "copy", "--yes")
	for claim := range classes {
		copied.Pod(claim, machine, claim, scenario.Tools)
		scenario.Equal(w, "the files in "+claim, copied.In(claim, describeFiles), described[claim])
	}
}
