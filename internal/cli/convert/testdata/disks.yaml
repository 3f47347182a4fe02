apiVersion: ceph.rook.io/v1
kind: CephCluster
metadata: {name: vault, namespace: storage}
spec:
  cephVersion: {image: registry.example.com/ceph:v19.2.3}
  storage:
    deviceFilter: ^sd
    config: {encryptedDevice: "true", metadataDevice: nvme0n1, databaseSizeMB: "61440", walSizeMB: "1024"}
    nodes:
      - name: ash
      - name: birch
      - name: cedar
        config: {encryptedDevice: "false", metadataDevice: "", databaseSizeMB: ""}
        devices:
          - {name: sdb, config: {deviceClass: cold, metadataDevice: /dev/disk/by-id/nvme-A}}
          - {name: sdc, config: {encryptedDevice: "true", metadataDevice: /dev/fast-vg/db}}
          - {name: /dev/disk/by-id/nvme-A}
          - {name: nvme1n1, config: {osdsPerDevice: "4"}}
