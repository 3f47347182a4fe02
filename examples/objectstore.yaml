# Two S3 gateways, and a bucket whose keys go into the Secret "photos".
apiVersion: keelson.dev/v1alpha1
kind: ObjectStore
metadata:
  name: s3
spec:
  cluster: main
  replicas: 3
  instances: 2
---
apiVersion: keelson.dev/v1alpha1
kind: Bucket
metadata:
  name: photos
spec:
  store: s3
