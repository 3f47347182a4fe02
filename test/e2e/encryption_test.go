//go:build lab

package e2e_test

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/drivers/ceph/launch"
	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/test/scenario"
)

const (
	firstKey  = "first-key-0f3a9c51d27e4b68"
	secondKey = "second-key-7be2046c9a1f53d8"
	marker    = "MARKER-5d1c7e90a3b24f68"
)

// onMachine is a cluster whose monitor and manager stay off the virtual machine. It takes the entries of spec.storage.
const onMachine = "driver: ceph, image: keelson.local/ceph:20, profile: Small, " +
	"placement: {osd: {tolerations: [{key: " + scenario.MachineTaint + ", operator: Exists}]}}, storage: [%s]"

func putDiskKey(w *scenario.World, key string) {
	inSystem(w).Apply("{apiVersion: v1, kind: Secret, metadata: {name: disk-key}, stringData: {key: %q}}", key)
}

func isEncrypted(d v1alpha1.Device) bool { return d.Encrypted && d.KeyID != "" }

// plant stores the marker, in an object's data and in its metadata.
func plant(w *scenario.World) {
	w.AsAdmin("yes " + marker + " | head -c 1000000 >/tmp/m; rados -p fast put planted /tmp/m; rados -p fast setomapval planted name " + marker)
}

// search returns the machine's disks and files that hold any of the texts. It reads the files behind the disks, as a thief would.
func search(w *scenario.World, texts ...string) string {
	w.Helper()
	w.On(scenario.Machine, "sync")
	grep := exec.CommandContext(w.Ctx(), "grep", "-rlF", "-f", "-", "--devices=skip", filepath.Dir(w.Lab.LogDir(scenario.Machine)))
	grep.Stdin = strings.NewReader(strings.Join(texts, "\n"))
	found, err := grep.Output()
	const noMatch = 1
	if grep.ProcessState.ExitCode() != noMatch {
		w.Must(err)
	}
	return string(found)
}

func passphraseOf(w *scenario.World, device v1alpha1.Device) string {
	var keys launch.DiskKeys
	files := w.Secret(v1alpha1.Namespace, "main-"+strings.ReplaceAll(device.Use.Daemon, ".", "-"))
	w.Must(json.Unmarshal([]byte(files[launch.DiskKeysFile]), &keys))
	return keys[device.ID][0].Passphrase
}

func unlocks(w *scenario.World, path, passphrase string) bool {
	return w.On(scenario.Machine, fmt.Sprintf("printf %%s %s | cryptsetup open --test-passphrase %s && echo yes || :", passphrase, path)) == "yes"
}

// TestEncryption has the only OSD on the machine, with its database on a disk with sectors of 4 KiB.
func TestEncryption(t *testing.T) {
	w := scenario.WithMachine(t, "")
	apply := func(w *scenario.World) {
		w.Put(cluster, "encryption: {secretName: disk-key}, "+fmt.Sprintf(onMachine, "{nodes: [node1]}, {nodes: [node2], encrypted: true, "+
			"disks: {pathRegex: lab-.*-a$}, database: {disks: {pathRegex: lab-.*-b$}, size: 2Gi}}"))
		w.Put("Pool/fast", "cluster: main, replicas: 1, allowNoRedundancy: true")
	}
	disk := lab.DiskPath(scenario.Machine, "a")
	readsBack := func(w *scenario.World) {
		w.CephSays("osd stat", "1 osds: 1 up")
		w.Must(scenario.Holds(w.AsAdmin("timeout 600 rados -p fast get planted - | tail -n 2"), marker))
	}
	var device v1alpha1.Device

	w.Step("nothing is formatted without the key", func(w *scenario.World) {
		apply(w)
		w.Stalled(cluster, "There is no Secret disk-key")
		w.Await(func() error { return scenario.Holds(w.Keelson("disks"), "cluster main, slices") })
		w.On(scenario.Machine, "cmp -n 4194304 /dev/zero "+disk)
	})
	w.Step("the disks give nothing away", func(w *scenario.World) {
		putDiskKey(w, firstKey+"\n")
		deviceOn(w, scenario.Machine, "a", isEncrypted)
		device = withDatabase(w, scenario.Machine, "a")
		w.Ready("Pool/fast")
		plant(w)
		w.Must(w.Told("main", "Keep a copy"))
		scenario.Equal(w, "what holds the marker or a key", search(w, marker, firstKey, passphraseOf(w, device)), "")
		w.Must(scenario.Holds(w.Keelson("disks"), "cluster main, encrypted", "cluster main, database, encrypted"))
		w.Refused(scenario.Failure(w.TryKeelson("disk", "wipe", "--yes", device.Disk)), "is in use")
	})
	w.Step("the key is rotated, through a kill of the operator and of the OSD", func(w *scenario.World) {
		old := passphraseOf(w, device)
		scenario.Equal(w, "the first passphrase fits", unlocks(w, disk, old), true)
		putDiskKey(w, secondKey)
		w.Is(cluster, v1alpha1.ConditionReconciling, true, "Keep the earlier key")
		w.CrashOperator()
		w.Await(func() error {
			return scenario.Failure(w.Lab.Output(w.Ctx(), scenario.Machine, "sh", "-c", "until pkill -9 -x cryptsetup; do sleep 0.1; done"))
		})
		rotated := deviceOn(w, scenario.Machine, "a", func(d v1alpha1.Device) bool { return d.KeyID != device.KeyID && d.Database.KeyID == d.KeyID })
		scenario.Equal(w, "the OSD's UUID", rotated.ID, device.ID)
		w.Settled(cluster)
		for _, path := range []string{disk, device.Database.Link} {
			scenario.Equal(w, "the first passphrase fits "+path, unlocks(w, path, old), false)
			scenario.Equal(w, "the second passphrase fits "+path, unlocks(w, path, passphraseOf(w, device)), true)
		}
		readsBack(w)
	})
	w.Step("the node loses power with the operator down, and its disk has grown", func(w *scenario.World) {
		w.Operator(false)
		w.Must(w.Lab.DiskGrow(w.Ctx(), scenario.Machine, "a", 12<<30))
		w.Must(w.Lab.NodeOff(w.Ctx(), scenario.Machine))
		w.Must(w.Lab.NodeOn(w.Ctx(), scenario.Machine))
		readsBack(w)
		w.Operator(true)
		deviceOn(w, scenario.Machine, "a", func(d v1alpha1.Device) bool { return d.Growth != nil && d.Growth.UsableBytes == 12<<30 })
		w.CephSays("osd df", "14 GiB")
	})
	w.Step("the monitors are rebuilt from the OSD", func(w *scenario.World) {
		recoverFromOSDs(w, "node1")
		readsBack(w)
	})
	w.Step("Kubernetes is lost", func(w *scenario.World) {
		w.Must(w.Lab.ResetKubernetes(w.Ctx()))
		w.Kubectl("taint", "node", scenario.Machine, "--overwrite", scenario.MachineTaint+":NoSchedule")
		w.Keelson("install")
		apply(w)
		w.Stalled(cluster, "There is no Secret disk-key")
		putDiskKey(w, firstKey)
		w.Stalled(cluster, "does not unlock")
		putDiskKey(w, secondKey+"\r\n")
		scenario.Equal(w, "the OSD's UUID", deviceOn(w, scenario.Machine, "a", isEncrypted).ID, device.ID)
		readsBack(w)
	})
	w.Step("Delete destroys the keys", func(w *scenario.World) {
		w.AsAdmin("rados -p fast rm planted")
		eraseCluster(w, scenario.Machine, "a", "b")
		// The slice's header lay behind the first mebibyte.
		w.On(scenario.Machine, "cmp -n 5242880 /dev/zero "+lab.DiskPath(scenario.Machine, "b"))
		scenario.Equal(w, "mappings", w.On(scenario.Machine, "dmsetup ls"), "No devices found")
		w.Refused(scenario.Failure(w.TryKubectl("-n", v1alpha1.Namespace, "get", "secret", "main.disk-keys")), "not found")
	})
}

// TestEncryptionIsTurnedOn rebuilds a partition on the machine under load. The other copy is on node1.
// oldKeyType are Ceph's warnings about the keys that the machine's kernel needs.
var oldKeyType = []string{"AUTH_INSECURE_CLIENT_KEY_TYPE", "AUTH_INSECURE_KEYS_ALLOWED", "AUTH_INSECURE_KEYS_CREATABLE"}

func TestEncryptionIsTurnedOn(t *testing.T) {
	w := scenario.WithMachine(t, "")
	w.On(scenario.Machine, "echo ,4G | sfdisk --label gpt "+lab.DiskPath(scenario.Machine, "b"))
	const entries = "{nodes: [node1], disks: {pathRegex: lab-.*-a$}}, {nodes: [node2], encrypted: %t, disks: {pathRegex: lab-.*-b-part1$}}"
	w.Put(cluster, fmt.Sprintf(onMachine, fmt.Sprintf(entries, false)))
	w.Put("Pool/fast", "cluster: main, replicas: 2")
	plain := deviceOn(w, scenario.Machine, "b-part1", anyDevice)
	w.Claim("data", "fast", "256Mi")
	w.Pod("writer", "node1", "data")
	sum := w.Write("writer", "file", 8)
	plant(w)
	scenario.Equal(w, "the search finds the marker on a plain disk", search(w, marker) != "", true)

	putDiskKey(w, firstKey)
	w.Put(cluster, "encryption: {secretName: disk-key}, "+fmt.Sprintf(onMachine, fmt.Sprintf(entries, true)))
	w.Stalled(cluster, "not encrypted", "keelson disk encrypt main")
	w.Refused(scenario.Failure(w.TryKeelson("disk", "encrypt", "main")), "--yes")
	scenario.Equal(w, "the OSD before the confirmation", deviceOn(w, scenario.Machine, "b-part1", anyDevice).ID, plain.ID)

	load, start := w.StartLoad("writer"), time.Now()
	w.Keelson("disk", "encrypt", "main", "--yes", "--timeout", (2 * scenario.Patience()).String())
	w.Logf("the rebuild took %s", time.Since(start).Round(time.Second))
	scenario.Equal(w, "the OSD", deviceOn(w, scenario.Machine, "b-part1", isEncrypted).Use.Daemon, plain.Use.Daemon)
	w.Healthy(oldKeyType...)
	load.Stop()
	w.Settled(cluster)
	w.Reads("writer", "file", sum)
	scenario.Equal(w, "what holds the marker or the key", search(w, marker, firstKey), "")
	w.Must(scenario.Holds(w.Keelson("disk", "encrypt", "main"), "is encrypted"))
}
