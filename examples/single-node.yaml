# One node and no spare disk. Losing that node, or the disk under the directory, loses the data.
apiVersion: keelson.dev/v1alpha1
kind: StorageCluster
metadata:
  name: solo
spec:
  driver: ceph
  image: keelson.local/ceph:20
  profile: Small
  storage:
    - nodes: [node1]
      directories: [{path: /srv/keelson, size: 4Gi}]
---
apiVersion: keelson.dev/v1alpha1
kind: Pool
metadata:
  name: solo
spec:
  cluster: solo
  replicas: 1
  allowNoRedundancy: true
