apiVersion: storage.coreos.com/v1alpha1
kind: StorageCluster
metadata: {name: bricks}
spec:
  type: glusterfs
  storageNodes:
    - {nodeName: ash, devices: [/dev/sdb], glusterfs: {zone: 1}, storageNetwork: {ips: [10.1.0.1]}}
    - {nodeName: birch, devices: [/dev/sdb], glusterfs: {zone: 2}}
    - {nodeSelector: {kubernetes.io/hostname: cedar}, directories: [/srv/bricks], glusterfs: {zone: 3}}
---
apiVersion: storage.coreos.com/v1alpha1
kind: StorageCluster
metadata: {name: exports}
spec:
  type: nfs
  storageNodes:
    - {nodeName: ash, directories: [/srv/a], nfs: {size: 50Gi}}
    - {nodeName: birch, directories: [/srv/b]}
---
apiVersion: storage.coreos.com/v1alpha1
kind: StorageCluster
metadata: {name: rings}
spec:
  type: swift
  image: registry.example.com/swift:1
  storageNodes: [{nodeName: ash, devices: [sdc1]}, {nodeName: birch, devices: [sdc1]}, {nodeName: cedar, devices: [sdc1]}]
