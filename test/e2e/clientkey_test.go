//go:build lab

package e2e_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/test/scenario"
)

// keyPod starts a pod of the stock Ceph image that has a ClientKey's Secret where Ceph's programs look.
func keyPod(w *scenario.World, name string) {
	w.Launch(name, "node1", "", func(p *corev1.PodSpec) {
		p.Volumes[0].VolumeSource = corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: name}}
		main := &p.Containers[0]
		main.Image, main.VolumeMounts[0].MountPath = "keelson.local/ceph:20", "/etc/ceph"
		main.Env = []corev1.EnvVar{{Name: "CEPH_ARGS", Value: "--id keelson.key." + name}}
	})
	w.Running(name)
}

func TestClientKey(t *testing.T) {
	w := scenario.Quickstart(t)
	withFilesystem(w)
	w.Put("Pool/other", "cluster: main, deletionPolicy: Delete")
	put := func(name, spec string) {
		w.Put("ClientKey/"+name, fmt.Sprintf("cluster: main, secret: {namespace: %s, name: %s}, %s", w.Namespace, name, spec))
	}
	put("writer", "pools: [fast]")
	put("reader", "pools: [fast], filesystems: [shared], access: ReadOnly")
	put("files", "filesystems: [shared]")
	w.Ready("Pool/other", "ClientKey/writer", "ClientKey/reader", "ClientKey/files")
	keyPod(w, "writer")
	keyPod(w, "reader")
	keyPod(w, "files")
	key := func() string { return w.Field("secret/writer", ".data.key") }

	w.Step("the stock rbd program reaches the named pool and no other", func(w *scenario.World) {
		scenario.Equal(w, "userID", w.In("writer", "cat /etc/ceph/userID"), "keelson.key.writer")
		w.In("writer", "echo hello >/tmp/in; rbd import --no-progress /tmp/in fast/mine")
		w.Refused(scenario.Failure(w.TryIn("writer", "rbd ls other")), "not permitted")
		w.Refused(scenario.Failure(w.TryIn("writer", "rbd create --size 1 other/mine")), "not permitted")
		scenario.Equal(w, "the image", w.In("reader", "rbd export --no-progress fast/mine -"), "hello")
		w.Refused(scenario.Failure(w.TryIn("reader", "rbd create --size 1 fast/second")), "not permitted")
		w.Refused(scenario.Failure(w.TryIn("files", "rbd ls fast")), "not permitted")
		w.In("writer", "rbd rm --no-progress fast/mine")
	})
	w.Step("a filesystem", func(w *scenario.World) {
		const script = `python3 -c "import cephfs, os
fs = cephfs.LibCephFS(conffile='/etc/ceph/ceph.conf', auth_id=open('/etc/ceph/userID').read())
fs.mount(filesystem_name='shared')
%s"`
		write := fmt.Sprintf(script, "f = fs.open('/note', 'w', 0o644); fs.write(f, b'hello', 0); fs.fsync(f, 0); fs.shutdown()")
		w.In("files", write)
		scenario.Equal(w, "the file", w.In("reader", fmt.Sprintf(script, "print(fs.read(fs.open('/note', 'r'), 0, 5).decode()); fs.shutdown()")), "hello")
		w.Refused(scenario.Failure(w.TryIn("reader", write)), "Permission")
	})
	w.Step("a deleted Secret comes back with the same key", func(w *scenario.World) {
		before := key()
		w.Delete("secret/writer")
		w.FieldIs("secret/writer", ".data.key", before)
	})
	w.Step("rotation", func(w *scenario.World) {
		before := key()
		w.In("writer", "cp /etc/ceph/keyring /tmp/old")
		w.Patch("ClientKey/writer", "rotation: 1")
		w.Settled("ClientKey/writer")
		scenario.Equal(w, "the key is unchanged", key() == before, false)
		w.Refused(scenario.Failure(w.TryIn("writer", "rbd --keyring /tmp/old ls fast")), "Permission denied")
		w.Delete("pod/writer")
		keyPod(w, "writer")
		w.In("writer", "cp /etc/ceph/keyring /tmp/new; rbd --keyring /tmp/new ls fast")
	})
	w.Step("deletion revokes the key", func(w *scenario.World) {
		w.Delete("ClientKey/writer")
		w.Refused(scenario.Failure(w.TryIn("writer", "rbd --keyring /tmp/new ls fast")), "Permission denied")
		w.Refused(scenario.Failure(w.TryKubectl("get", "secret/writer")), "NotFound")
	})
	w.Step("somebody else's Secret is left alone", func(w *scenario.World) {
		w.Kubectl("create", "secret", "generic", "theirs", "--from-literal", "key=abc")
		put("theirs", "pools: [fast]")
		w.Stalled("ClientKey/theirs", "Keelson did not make it")
		w.Delete("ClientKey/theirs")
		scenario.Equal(w, "its data", w.Field("secret/theirs", ".data"), `{"key":"YWJj"}`)
	})
	w.Delete("ClientKey/reader", "ClientKey/files", "Pool/other")
}
