# A claim in the class that examples/quickstart.yaml gives, and a pod that writes a file to it.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: demo
spec:
  storageClassName: fast
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 1Gi
---
apiVersion: v1
kind: Pod
metadata:
  name: writer
spec:
  nodeName: node1
  restartPolicy: Never
  containers:
    - name: writer
      image: keelson.local/busybox:1
      command: [sh, -ec, "head -c 33554432 /dev/urandom > /data/file; sync; sha256sum /data/file"]
      volumeMounts: [{name: data, mountPath: /data}]
  volumes:
    - name: data
      persistentVolumeClaim: {claimName: demo}
