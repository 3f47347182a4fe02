apiVersion: ceph.rook.io/v1
kind: CephCluster
metadata: {name: campus, namespace: tenant}
spec:
  external: {enable: true}
  cephVersion: {image: registry.example.com/ceph:v19.2.3}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: campus-block}
provisioner: tenant.rbd.csi.ceph.com
parameters: {clusterID: tenant, pool: k8s_headers, dataPool: k8s_coded}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: campus-kept}
provisioner: tenant.rbd.csi.ceph.com
parameters: {clusterID: tenant, pool: k8s_headers}
reclaimPolicy: Retain
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: campus-files}
provisioner: tenant.cephfs.csi.ceph.com
parameters: {clusterID: tenant, fsName: Shared, pool: shared.data}
mountOptions: [noatime, ms_mode=legacy, "rasize=0,recover_session=clean", secret=hunter2]
---
apiVersion: ceph.rook.io/v1
kind: CephBlockPool
metadata: {name: spare, namespace: tenant}
spec: {replicated: {size: 3}}
---
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshotClass
metadata: {name: campus-files}
driver: tenant.cephfs.csi.ceph.com
deletionPolicy: Delete
