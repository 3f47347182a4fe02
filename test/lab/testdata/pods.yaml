apiVersion: v1
kind: Pod
metadata: {name: web, labels: {app: web}}
spec:
  nodeName: node1
  containers:
    - name: web
      image: keelson.local/busybox:1
      command: [httpd, -f, -vv, -h, /etc]
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  selector: {app: web}
  ports: [{port: 80}]
---
apiVersion: v1
kind: Pod
metadata: {name: client}
spec:
  nodeName: node2
  containers:
    - {name: client, image: "keelson.local/busybox:1"}
    - {name: ceph18, image: "keelson.local/ceph:18", command: [sleep, infinity]}
    - {name: ceph20, image: "keelson.local/ceph:20", command: [sleep, infinity]}
---
# As privileged as Keelson's agent.
apiVersion: v1
kind: Pod
metadata: {name: agent}
spec:
  nodeName: node3
  hostPID: true
  hostNetwork: true
  containers:
    - name: agent
      image: keelson.local/keelson:dev
      args: [/srv, /var/lib/kubelet/served]
      securityContext: {privileged: true}
      volumeMounts:
        - {name: kubelet, mountPath: /var/lib/kubelet, mountPropagation: Bidirectional}
        - {name: served, mountPath: /mnt}
        - {name: srv, mountPath: /srv}
        - {name: dev, mountPath: /dev}
  volumes:
    - {name: kubelet, hostPath: {path: /var/lib/kubelet}}
    - {name: served, hostPath: {path: /var/lib/kubelet/served, type: DirectoryOrCreate}}
    - {name: srv, hostPath: {path: /srv}}
    - {name: dev, hostPath: {path: /dev}}
