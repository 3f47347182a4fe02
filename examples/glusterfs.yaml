# Three copies of shared files on the nodes' directories, through the ReadWriteMany class "gluster".
apiVersion: keelson.dev/v1alpha1
kind: StorageCluster
metadata:
  name: gluster
spec:
  driver: glusterfs
  image: keelson.local/glusterfs:11
  profile: Small
  storage:
    - directories: [{path: /var/lib/data, size: 10Gi}]
---
apiVersion: keelson.dev/v1alpha1
kind: Filesystem
metadata:
  name: gluster
spec:
  cluster: gluster
  replicas: 3
