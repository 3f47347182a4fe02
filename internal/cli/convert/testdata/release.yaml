apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: storage, namespace: flux-system}
spec:
  targetNamespace: attic
  interval: 1h
  chart: {spec: {chart: rook-ceph-cluster}}
  values:
    cephImage: {repository: registry.example.com/ceph, tag: v18.2.7}
    toolbox: {enabled: true}
    configOverride: |
      [global]
      bdev_enable_discard = true
    cephClusterSpec:
      storage:
        devicePathFilter: ^/dev/disk/by-id/nvme-
    cephFileSystems:
      - name: shared
        spec: {dataPools: [{name: main, replicated: {size: 3}}]}
        storageClass: {enabled: true, name: shared-files, pool: main, isDefault: false}
    cephObjectStores: []
    cephECBlockPools:
      - name: coded
        spec:
          metadataPool: {replicated: {size: 2}}
          dataPool: {erasureCoded: {dataChunks: 2, codingChunks: 1}}
        storageClass: {enabled: true, name: coded-block}
