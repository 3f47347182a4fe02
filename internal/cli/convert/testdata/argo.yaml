apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: disks, namespace: gitops}
spec:
  project: platform
  destination: {server: "https://kubernetes.default.svc", namespace: barn}
  sources:
    - {repoURL: "https://git.example.com/site.git", path: storage/extras}
    - chart: rook-ceph-cluster
      targetRevision: v1.20.0
      helm:
        parameters:
          - {name: "cephBlockPools[0].spec.replicated.size", value: "2"}
          - {name: cephClusterSpec.dashboard.enabled, value: "true"}
        values: |
          toolbox: {enabled: true}
          cephClusterSpec:
            mon: {allowMultiplePerNode: true}
            healthCheck: {muteHealthWarning: {POOL_NO_REDUNDANCY: {policy: mute}, OSD_DOWN: {policy: unmute}}}
            storage:
              useAllNodes: false
              nodes:
                - {name: oak, devices: [{name: /dev/disk/by-id/nvme-A}]}
                - {name: elm, devices: [{name: nvme2n1}, {name: sdc}]}
          cephBlockPools:
            - name: hot
              spec: {deviceClass: nvme, replicated: {size: 3}}
              storageClass: {enabled: true, name: hot-block}
          cephBlockPoolsVolumeSnapshotClass: {enabled: true, name: hourly, deletionPolicy: Retain}
          cephFileSystems: []
          cephObjectStores:
            - name: media
              spec:
                dataPool: {replicated: {size: 2}}
                gateway: {port: 80, securePort: 443}
                hosting: {dnsNames: [s3.example.com, rook-ceph-rgw-media.barn.svc]}
              ingress: {enabled: true, host: {name: media.example.com}}
---
apiVersion: v1
kind: Service
metadata: {name: media-outside, namespace: barn}
spec:
  type: NodePort
  selector: {rook_object_store: media}
  ports: [{port: 80, nodePort: 30080}, {port: 443, nodePort: 30443}]
---
apiVersion: ceph.rook.io/v1
kind: CephNFS
metadata: {name: shares, namespace: barn}
