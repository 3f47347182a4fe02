apiVersion: keelson.dev/v1alpha1
kind: StorageCluster
metadata:
  name: main
spec:
  driver: ceph
  image: keelson.local/ceph:20
  profile: Small
  storage:
    - disks:
        pathRegex: lab-.*-a$ # the first disk of every lab node; only blank disks are taken
---
apiVersion: keelson.dev/v1alpha1
kind: Pool
metadata:
  name: fast
spec:
  cluster: main
  replicas: 3
