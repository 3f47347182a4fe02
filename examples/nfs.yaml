# One node's directory over NFS, through the ReadWriteMany class "nfs". There is no redundancy.
apiVersion: keelson.dev/v1alpha1
kind: StorageCluster
metadata:
  name: nfs
spec:
  driver: nfs
  image: keelson.local/nfs:6
  profile: Small
  storage:
    - nodes: [node1]
      directories: [{path: /var/lib/data, size: 10Gi}]
---
apiVersion: keelson.dev/v1alpha1
kind: Filesystem
metadata:
  name: nfs
spec:
  cluster: nfs
