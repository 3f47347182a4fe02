# Shared files, through the ReadWriteMany class "shared".
apiVersion: keelson.dev/v1alpha1
kind: Filesystem
metadata:
  name: shared
spec:
  cluster: main
  replicas: 3
