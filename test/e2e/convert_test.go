//go:build lab

package e2e_test

import (
	"os"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/test/scenario"
)

// rookManifests ask for little memory, since the converted cluster has the profile Standard.
const rookManifests = `
apiVersion: ceph.rook.io/v1
kind: CephCluster
metadata: {name: main, namespace: storage}
spec:
  cephVersion: {image: "keelson.local/ceph:20"}
  dataDirHostPath: /var/lib/rook
  mon: {count: 3}
  resources:
    mon: {requests: {cpu: 50m, memory: 256Mi}}
    mgr: {requests: {cpu: 50m, memory: 384Mi}}
    osd: {requests: {cpu: 100m, memory: 1Gi}}
  storage:
    useAllNodes: false
    nodes:
      - {name: node1, devices: [{name: /dev/disk/by-id/lab-node1-a}]}
      - {name: node2, devices: [{name: /dev/disk/by-id/lab-node2-a}]}
      - {name: node3, devices: [{name: /dev/disk/by-id/lab-node3-a}]}
---
apiVersion: ceph.rook.io/v1
kind: CephBlockPool
metadata: {name: images, namespace: storage}
spec: {failureDomain: host, replicated: {size: 3}}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: old-block}
provisioner: storage.rbd.csi.ceph.com
parameters: {clusterID: storage, pool: images, imageFeatures: layering}
---
apiVersion: ceph.rook.io/v1
kind: CephFilesystem
metadata: {name: homes, namespace: storage}
spec:
  metadataPool: {replicated: {size: 3}}
  dataPools: [{name: files, replicated: {size: 3}}]
  metadataServer: {activeCount: 1, resources: {requests: {cpu: 50m, memory: 512Mi}}}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: old-files}
provisioner: storage.cephfs.csi.ceph.com
parameters: {clusterID: storage, fsName: homes, pool: homes-files}
mountOptions: [ms_mode=crc]
---
apiVersion: ceph.rook.io/v1
kind: CephObjectStore
metadata: {name: objects, namespace: storage}
spec:
  metadataPool: {replicated: {size: 3}}
  dataPool: {replicated: {size: 3}}
  gateway: {port: 80, instances: 1, resources: {requests: {cpu: 50m, memory: 256Mi}}}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: old-buckets}
provisioner: storage.ceph.rook.io/bucket
parameters: {objectStoreName: objects, objectStoreNamespace: storage}
reclaimPolicy: Delete
---
apiVersion: objectbucket.io/v1alpha1
kind: ObjectBucketClaim
metadata: {name: uploads, namespace: default}
spec: {storageClassName: old-buckets, generateBucketName: uploads}
`

func TestConvertedManifest(t *testing.T) {
	w := scenario.Fresh(t, lab.Size{Nodes: 3, Disks: 1})
	file := filepath.Join(t.TempDir(), "rook.yaml")
	w.Must(os.WriteFile(file, []byte(rookManifests), 0o600))
	w.Apply("%s", w.Keelson("convert", file))
	w.Settled("StorageCluster/main", "Pool/images", "Filesystem/homes", "ObjectStore/objects")

	w.Step("a block volume of the old class keeps its data on another node", func(w *scenario.World) {
		w.Claim("disk", "old-block", "64Mi")
		w.Pod("first", "node1", "disk")
		sum := w.Write("first", "file", 4)
		w.Delete("pod/first")
		w.Pod("second", "node2", "disk")
		w.Reads("second", "file", sum)
	})

	w.Step("two nodes share a volume whose class had a kernel's mount option", func(w *scenario.World) {
		w.Claim("share", "old-files", "64Mi", scenario.Mode(corev1.ReadWriteMany))
		w.Pod("writer", "node1", "share")
		w.Pod("reader", "node3", "share")
		w.Reads("reader", "file", w.Write("writer", "file", 4))
	})

	w.Step("the claim's bucket serves S3", func(w *scenario.World) {
		bucket := w.OpenBucket("uploads")
		w.Must(bucket.Put("greeting", "hello"))
		w.Must(bucket.Has("greeting", "hello"))
	})
}
