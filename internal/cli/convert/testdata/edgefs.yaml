apiVersion: edgefs.rook.io/v1
kind: S3X
metadata: {name: front, namespace: edge}
spec: {instances: 2, sslCertificateRef: front-tls, serviceType: NodePort, externalPort: 30400, chunkCacheSize: 1Gi}
---
apiVersion: edgefs.rook.io/v1
kind: Cluster
metadata: {name: rim, namespace: edge}
spec:
  sysRepCount: 2
  network: {serverIfName: eth1}
  placement:
    target: {tolerations: [{key: edge, operator: Exists}]}
  storage:
    useAllDevices: true
    config: {useAllSSD: "true"}
    nodes:
      - {name: ash, config: {zone: "1"}}
      - {name: birch, config: {zone: "2", useAllSSD: "false"}}
