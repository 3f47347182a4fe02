//go:build lab

package e2e_test

import (
	"regexp"
	"strings"
	"testing"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/test/scenario"
)

func TestKernelClients(t *testing.T) {
	w := scenario.Quickstart(t)
	withFilesystem(w)
	w.Step("forky", func(w *scenario.World) { kernelClients(w, "forky", "7.", false) })
	w.Step("trixie", func(w *scenario.World) { kernelClients(w, "trixie", "6.12.", true) })
	w.Step("the weaker key type goes with the last node that needs it", func(w *scenario.World) {
		w.Healthy()
		w.CephSays("mon dump", "auth_allowed_ciphers aes256k")
		scenario.Equal(w, "old keys are left", strings.Contains(w.Ceph("auth ls"), ".aes\n"), false)
		w.FieldIs("storagecluster/main", `.status.conditions[?(@.type=="Notice")]`, "")
	})
}

func kernelClients(w *scenario.World, suite, release string, needsOldKeys bool) {
	w.Claim("block", "fast", "256Mi")
	w.Claim("files", "shared", "64Mi", scenario.Mode(corev1.ReadWriteMany))
	g := bootGuest(w, suite)
	kernel := w.Field("nodeagent/guest", ".status.kernel")
	w.Log("kernel", kernel)
	scenario.Equal(w, "the kernel is "+release+"x", strings.HasPrefix(kernel, release), true)
	scenario.Equal(w, "the clients", w.Field("nodeagent/guest", `.status.clients[?(@.driver=="ceph")].type`), "kernel kernel")

	block, files := g.mount("block"), g.mount("files")
	w.Must(scenario.Holds(g.run("grep /mnt/ /proc/mounts; lsblk -o NAME,MOUNTPOINTS"), "/mnt/block ext4", "/mnt/files ceph", "rbd0"))
	sum := g.run("head -c 4M /dev/urandom | tee /mnt/block/file >/mnt/files/file; sync /mnt/block/file /mnt/files/file; sha256sum </mnt/block/file")
	if needsOldKeys {
		w.Is("StorageCluster/main", v1alpha1.ConditionNotice, true, "AUTH_INSECURE_KEYS_ALLOWED", "guest", "older than 7.0")
		w.Is("StorageCluster/main", v1alpha1.ConditionDegraded, false)
	} else {
		w.Healthy()
	}

	grow(w, "block", "512Mi")
	w.FieldIs("pv/"+w.Bound("block"), ".spec.capacity.storage", "512Mi")
	_, err := g.node.NodeExpandVolume(w.Ctx(), &spec.NodeExpandVolumeRequest{VolumeId: block.id, VolumePath: block.path, CapacityRange: &spec.CapacityRange{RequiredBytes: 512 << 20}})
	w.Must(err)
	g.run("[ $(df --output=size -BM /mnt/block | tr -dc 0-9) -gt 400 ]")
	w.Snapshot("snap", "fast", "block")
	// The record of an earlier guest's fence lingers for a while after it has been lifted.
	earlier := w.Ceph("config-key ls")
	block.unmount()
	files.unmount()
	scenario.Equal(w, "what is left", g.run("ls /sys/bus/rbd/devices; ls /dev/keelson; grep /mnt/ /proc/mounts || true"), "")
	for _, record := range regexp.MustCompile(`fence/[^"]+`).FindAllString(w.Ceph("config-key ls"), -1) {
		scenario.Equal(w, "a clean unmap was fenced", !strings.Contains(earlier, record), false)
	}

	// Taken away while mounted, the volume must refuse the kernel's writes.
	block = g.mount("block")
	block.detach()
	w.Refused(scenario.Failure(g.try("dd if=/dev/zero of=/mnt/block/file bs=1M count=1 oflag=direct conv=notrunc")), "dd:")
	w.Await(func() error { return scenario.Failure(g.try(`[ -z "$(ls /sys/bus/rbd/devices)" ]`)) })

	w.Launch("block", "node2", "block")
	w.Pod("files", "node2", "files")
	w.Running("block")
	w.Reads("block", "file", sum)
	w.Reads("files", "file", sum)
	g.stop()
	w.Empty()
}
