# A cluster whose OSDs Rook leaves to `ceph-volume lvm`. One was made before encryptedDevice was set.
apiVersion: ceph.rook.io/v1
kind: CephCluster
metadata: {name: main, namespace: rook-ceph}
spec:
  cephVersion: {image: $IMAGE}
  dataDirHostPath: /var/lib/rook
  network: {provider: host}
  mon: {count: 1}
  mgr: {count: 1}
  dashboard: {enabled: false}
  placement: {osd: {tolerations: [{key: virtual, operator: Exists}]}}
  storage:
    nodes:
      - {name: node1, devices: [{name: /dev/disk/by-id/lab-node1-a}]}
      - name: node2
        config: {encryptedDevice: "true", metadataDevice: /dev/disk/by-id/lab-node2-b}
        devices: [{name: /dev/disk/by-id/lab-node2-a}, {name: /dev/disk/by-id/lab-node2-c}]
---
apiVersion: ceph.rook.io/v1
kind: CephBlockPool
metadata: {name: fast, namespace: rook-ceph}
spec: {replicated: {size: 2}}
