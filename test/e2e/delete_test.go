//go:build lab

package e2e_test

import (
	"fmt"
	"regexp"
	"testing"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/test/scenario"
)

func TestDelete(t *testing.T) {
	w := scenario.Fresh(t, lab.Size{Nodes: 3, Disks: 2})
	w.On("node1", "mkfs.ext4 -q "+lab.DiskPath("node1", "b"))
	apply := func(w *scenario.World) (id string) {
		w.Put(cluster, small+"storage: [{nodes: [node3], directories: [{path: /srv/data, size: 3Gi}]}, {disks: {pathRegex: 'lab-.*-a$'}}]")
		w.Put("Pool/fast", "cluster: main")
		w.Settled(cluster, "Pool/fast")
		return w.Field(cluster, ".status.id")
	}
	id := apply(w)
	finish := loaded(w, "fast", "node1")

	w.Step("what volumes need cannot be deleted", func(w *scenario.World) {
		w.Is(cluster, v1alpha1.ConditionInUse, true)
		for _, object := range []string{cluster, "crd/pools.keelson.dev", "namespace/" + v1alpha1.Namespace} {
			w.Await(func() error {
				_, err := w.TryKubectl("delete", object, "--dry-run=server")
				return scenario.Holds(fmt.Sprint(err), "The cluster holds volume pvc-", "(claim default/fast)")
			})
		}
		w.Refused(scenario.Failure(w.TryKeelson("uninstall")), "StorageCluster main")
	})
	finish()
	sum := w.Write("fast", "file", 2)
	w.Delete("pod/fast")
	w.Await(func() error { return scenario.Holds("["+w.Kubectl("get", "volumeattachments", "-o", "name")+"]", "[]") })

	w.Step("an annotation allows Retain whatever remains, even when Ceph is dead", func(w *scenario.World) {
		for _, pod := range w.Daemons("mon") {
			w.Signal(pod, "STOP")
		}
		w.Kubectl("annotate", cluster, v1alpha1.AnnotationAbandon+"=yes")
		w.Refused(scenario.Failure(w.TryKubectl("delete", cluster, "--dry-run=server")), v1alpha1.AnnotationAbandon+"="+id)
		w.Kubectl("annotate", "--overwrite", cluster, v1alpha1.AnnotationAbandon+"="+id)
		w.Delete(cluster)
		scenario.Equal(w, "daemons", podsOf(w, "mon", "mgr", "osd"), "")
	})
	w.Step("applying it again brings the data back, also without the Secret", func(w *scenario.World) {
		w.Delete("-n", v1alpha1.Namespace, "secret/main.identity")
		scenario.Equal(w, "the ID", apply(w), id)
		w.Pod("fast", "node2", "fast")
		w.Reads("fast", "file", sum)
		w.Empty()
	})
	for round := range 3 {
		w.Step(fmt.Sprint("Delete erases it and Keelson leaves, round ", round+1), func(w *scenario.World) {
			if round > 0 {
				w.Keelson("install")
				last := id
				id = apply(w)
				scenario.Equal(w, "it is the old cluster", id == last, false)
			}
			w.On("node1", "echo mine >/var/lib/keelson/main/notes")
			w.Patch(cluster, "deletionPolicy: Delete")
			w.Is(cluster, v1alpha1.ConditionInUse, false)
			w.Delete(cluster, "--wait=false")
			w.Stalled(cluster, "Pool fast", v1alpha1.AnnotationConfirmErase+"="+id)
			w.Ready(cluster)
			w.Kubectl("annotate", cluster, v1alpha1.AnnotationConfirmErase+"="+id)
			w.Delete("Pool/fast")
			w.Delete(cluster, "--ignore-not-found")
			w.Await(diskIs(w, lab.DiskPath("node1", "a"), v1alpha1.DiskAvailable, ""))
			w.Must(diskIs(w, lab.DiskPath("node1", "b"), v1alpha1.DiskUnavailable, "Filesystem")())

			scenario.Equal(w, "a file that is not Keelson's", w.On("node1", "cd /var/lib/keelson/main; cat notes; rm notes"), "mine")
			w.Keelson("uninstall")
			left := w.Kubectl("get", "namespaces,crds,clusterroles,clusterrolebindings,csidrivers,storageclasses,validatingadmissionpolicies,validatingadmissionpolicybindings", "-o", "name")
			scenario.Equal(w, "what is left in Kubernetes", regexp.MustCompile(`.*(keelson|snapshot|storageclass).*`).FindString(left), "")
			for _, node := range []string{"node1", "node2", "node3"} {
				scenario.Equal(w, "files left on "+node, w.On(node, "find /var/lib/keelson /srv /run/keelson /var/lib/kubelet/plugins /var/lib/kubelet/plugins_registry ! -type d"), "")
			}
		})
	}
}
