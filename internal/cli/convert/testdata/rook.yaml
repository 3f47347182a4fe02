apiVersion: ceph.rook.io/v1
kind: CephCluster
metadata:
  name: cellar
  namespace: storage
  labels: {team: platform, app.kubernetes.io/managed-by: Helm}
spec:
  cephVersion: {image: registry.example.com/ceph:v19.2.3}
  dataDirHostPath: /var/lib/rook
  mon: {count: 4}
  dashboard: {enabled: true}
  healthCheck: {daemonHealth: {mon: {timeout: 90s}}}
  network:
    provider: host
    addressRanges: {public: [10.1.0.0/24], cluster: [10.2.0.0/24]}
    connections: {encryption: {enabled: yes}}
  cephConfig:
    "osd.*": {osd max scrubs: 2}
    mgr: {mgr/dashboard/GRAFANA_API_PASSWORD: hunter2}
    osd/class:ssd: {osd_recovery_sleep: "0"}
  placement:
    all:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms: [{matchExpressions: [{key: storage, operator: Exists}]}]
      tolerations: [{key: storage, operator: Exists}]
    mon:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms: [{matchExpressions: [{key: control, operator: Exists}]}]
    prepareosd:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms: [{matchExpressions: [{key: burnt-in, operator: Exists}]}]
  resources:
    osd: {requests: {cpu: 0.5, memory: 6Gi}}
    crashcollector: {requests: {memory: 60Mi}}
  storage:
    useAllNodes: false
    useAllDevices: true
    deviceFilter: ^sd[b-d]$
    nodes:
      - name: ash
      - name: birch
      - name: cedar
        devices:
          - {name: nvme0n1, config: {deviceClass: nvme, osdsPerDevice: "2"}}
          - {name: /dev/disk/by-id/nvme-B, config: {deviceClass: nvme}}
      - name: 10.1.0.9
        deviceFilter: vd
---
apiVersion: v1
kind: ConfigMap
metadata: {name: rook-config-override, namespace: storage}
data:
  config: |
    [osd]
    osd max scrubs = 5 ; cephConfig wins
    osd-max-backfills = 1
    osd_max_backfills = 3
---
apiVersion: ceph.rook.io/v1
kind: CephBlockPool
metadata: {name: disks.v2, namespace: storage}
spec:
  failureDomain: osd
  replicated: {size: 2}
  quotas: {maxSize: 1Ti, maxObjects: 100}
  parameters: {compression_mode: aggressive, compression_algorithm: zstd}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: block
  annotations: {storageclass.kubernetes.io/is-default-class: "true"}
provisioner: storage.rbd.csi.ceph.com
parameters: {clusterID: storage, pool: disks.v2, csi.storage.k8s.io/fstype: xfs, csi.storage.k8s.io/node-stage-secret-name: node}
mountOptions: [noatime]
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: block-kept}
provisioner: storage.rbd.csi.ceph.com
parameters: {clusterID: storage, pool: disks.v2}
reclaimPolicy: Retain
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: ceph.rook.io/v1
kind: CephBlockPool
metadata: {name: headers, namespace: storage}
spec: {replicated: {size: 3}, failureDomain: osd}
---
apiVersion: ceph.rook.io/v1
kind: CephBlockPool
metadata: {name: bulk, namespace: storage}
spec: {erasureCoded: {dataChunks: 4, codingChunks: 2}, failureDomain: osd, deviceClass: hdd}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: archive}
provisioner: storage.rbd.csi.ceph.com
parameters: {clusterID: storage, pool: headers, dataPool: bulk, mapOptions: ms_mode=secure}
---
apiVersion: ceph.rook.io/v1
kind: CephFilesystem
metadata: {name: home, namespace: storage}
spec:
  metadataPool: {replicated: {size: 3}, deviceClass: ssd}
  dataPools:
    - {replicated: {size: 3}}
    - {name: coded, erasureCoded: {dataChunks: 2, codingChunks: 1}}
  preserveFilesystemOnDelete: false
  metadataServer: {activeCount: 2, resources: {limits: {memory: 8Gi}}}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: files}
provisioner: storage.cephfs.csi.ceph.com
parameters: {clusterID: storage, fsName: home, pool: home-coded}
---
apiVersion: ceph.rook.io/v1
kind: CephObjectStore
metadata: {name: vault, namespace: storage}
spec:
  metadataPool: {replicated: {size: 3}}
  dataPool: {failureDomain: rack, replicated: {size: 3}}
  protocols: {swift: {}}
  gateway: {securePort: 443, sslCertificateRef: vault-tls, instances: 3, priorityClassName: high}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: buckets}
provisioner: storage.ceph.rook.io/bucket
parameters: {objectStoreName: vault, objectStoreNamespace: storage}
reclaimPolicy: Delete
---
apiVersion: objectbucket.io/v1alpha1
kind: ObjectBucketClaim
metadata: {name: photos, namespace: default}
spec:
  storageClassName: buckets
  bucketName: all-photos
  additionalConfig: {maxSize: 2G, maxObjects: "1000"}
---
apiVersion: ceph.rook.io/v1
kind: CephClient
metadata: {name: backup, namespace: storage}
spec:
  caps:
    mon: profile rbd
    mds: allow r fsname=home
    osd: profile rbd pool=bulk, profile rbd-read-only pool=disks.v2, allow rw tag cephfs data=home
---
apiVersion: v1
kind: Secret
metadata: {name: vault-tls, namespace: storage}
stringData: {key: hunter2}
