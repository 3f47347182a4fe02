# A key for a client that does not use claims, in the Secret default/backup.
apiVersion: keelson.dev/v1alpha1
kind: ClientKey
metadata:
  name: backup
spec:
  cluster: main
  pools: [fast]
  access: ReadOnly
  secret: {namespace: default, name: backup}
