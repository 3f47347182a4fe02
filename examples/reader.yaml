# A pod on another node that reads what examples/writer.yaml wrote.
apiVersion: v1
kind: Pod
metadata:
  name: reader
spec:
  nodeName: node2
  restartPolicy: Never
  containers:
    - name: reader
      image: keelson.local/busybox:1
      command: [sha256sum, /data/file]
      volumeMounts: [{name: data, mountPath: /data}]
  volumes:
    - name: data
      persistentVolumeClaim: {claimName: demo}
