apiVersion: ceph.rook.io/v1
kind: CephCluster
metadata: {name: cloud, namespace: storage}
spec:
  cephVersion: {image: registry.example.com/ceph:v19.2.3}
  mon:
    count: 3
    volumeClaimTemplate: {spec: {storageClassName: gp3, resources: {requests: {storage: 10Gi}}}}
  resources: {osd: {requests: {memory: 2Gi}}}
  storage:
    storageClassDeviceSets:
      - name: fast
        count: 3
        portable: true
        encrypted: true
        tuneFastDeviceClass: true
        resources: {requests: {memory: 8Gi}}
        placement:
          nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: In, values: [fast]}]}]}}
          tolerations: [{key: storage, operator: Exists}]
          topologySpreadConstraints: [{maxSkew: 1, topologyKey: kubernetes.io/hostname}]
        preparePlacement:
          topologySpreadConstraints: [{maxSkew: 1, topologyKey: topology.kubernetes.io/zone}]
        volumeClaimTemplates:
          - metadata: {name: data}
            spec: {storageClassName: gp3, volumeMode: Block, accessModes: [ReadWriteOnce], resources: {requests: {storage: 500Gi}}}
      - name: bulk
        count: 6
        resources: {requests: {memory: 4Gi}}
        placement:
          nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: In, values: [bulk]}]}]}}
          tolerations: [{key: storage, operator: Exists}]
        volumeClaimTemplates:
          - metadata: {name: data, annotations: {crushDeviceClass: cold, crushInitialWeight: "0.5"}}
            spec: {storageClassName: st1, volumeMode: Block, resources: {requests: {storage: 4Ti}}}
          - metadata: {name: metadata}
            spec: {storageClassName: gp3, volumeMode: Block, resources: {requests: {storage: 60Gi}}}
