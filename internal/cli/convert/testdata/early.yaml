apiVersion: rook.io/v1alpha1
kind: Cluster
metadata: {name: first, namespace: first}
spec:
  versionTag: v0.5.0
  storage:
    useAllNodes: false
    useAllDevices: false
    nodes:
      - {name: ash, directories: [{path: /data/rook/}]}
      - {name: birch, devices: [{name: sdb}], metadataDevice: nvme0n1}
      - {name: cedar}
---
apiVersion: rook.io/v1alpha1
kind: Pool
metadata: {name: coded, namespace: first}
spec: {erasureCode: {dataChunks: 2, codingChunks: 1}}
---
apiVersion: rook.io/v1alpha1
kind: Pool
metadata: {name: copies, namespace: first}
spec: {replication: {size: 2}}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: old-block}
provisioner: rook.io/block
parameters: {pool: copies, clusterName: first}
