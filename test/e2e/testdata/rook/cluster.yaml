# What the takeover's scenario asks of Rook. Its fixture makes the same by hand.
apiVersion: ceph.rook.io/v1
kind: CephCluster
metadata: {name: main, namespace: rook-ceph}
spec:
  cephVersion: {image: $IMAGE}
  dataDirHostPath: /var/lib/rook
  network: {provider: "$PROVIDER"}
  mon: {count: 3}
  mgr: {count: 1}
  dashboard: {enabled: false}
  crashCollector: {disable: true}
  monitoring: {metricsDisabled: true}
  disruptionManagement: {managePodBudgets: true}
  storage:
    nodes:
      - {name: node1, devices: [{name: /dev/disk/by-id/lab-node1-a}]}
      - {name: node2, devices: [{name: /dev/disk/by-id/lab-node2-a}]}
      - {name: node3, devices: [{name: /dev/disk/by-id/lab-node3-a}]}
  cephConfig:
    global: {osd_pool_default_pg_num: "4", osd_pool_default_pg_autoscale_mode: "off", mon_data_avail_warn: "1"}
---
apiVersion: ceph.rook.io/v1
kind: CephBlockPool
metadata: {name: blocks, namespace: rook-ceph}
spec: {replicated: {size: 3}}
---
apiVersion: ceph.rook.io/v1
kind: CephBlockPool
metadata: {name: coded, namespace: rook-ceph}
spec: {erasureCoded: {dataChunks: 2, codingChunks: 1}}
---
apiVersion: ceph.rook.io/v1
kind: CephBlockPool
metadata: {name: headers, namespace: rook-ceph}
spec: {replicated: {size: 3}}
---
apiVersion: ceph.rook.io/v1
kind: CephFilesystem
metadata: {name: files, namespace: rook-ceph}
spec:
  metadataPool: {replicated: {size: 3}}
  dataPools: [{name: data, replicated: {size: 3}}]
  metadataServer: {activeCount: 1, activeStandby: true}
---
apiVersion: ceph.rook.io/v1
kind: CephObjectStore
metadata: {name: objects, namespace: rook-ceph}
spec:
  metadataPool: {replicated: {size: 3}}
  dataPool: {replicated: {size: 3}}
  gateway: {port: 80, instances: 1}
---
apiVersion: ceph.rook.io/v1
kind: CephClient
metadata: {name: app, namespace: rook-ceph}
spec:
  caps: {mon: "profile rbd, allow r", mds: allow rw, osd: "profile rbd, allow rw tag cephfs data=files"}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: fast}
provisioner: rook-ceph.rbd.csi.ceph.com
parameters: {clusterID: rook-ceph, pool: blocks}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: cheap}
provisioner: rook-ceph.rbd.csi.ceph.com
parameters: {clusterID: rook-ceph, pool: headers, dataPool: coded}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: shared}
provisioner: rook-ceph.cephfs.csi.ceph.com
parameters: {clusterID: rook-ceph, fsName: files, pool: files-data}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: buckets}
provisioner: rook-ceph.ceph.rook.io/bucket
parameters: {objectStoreName: objects, objectStoreNamespace: rook-ceph}
