# Lets the operator give its namespace the Pod Security labels, which Helm cannot. A namespace counts as
# being in itself, so a Role is enough.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: keelson-namespace, namespace: keelson-system}
rules:
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [keelson-system]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: keelson-namespace, namespace: keelson-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: keelson-namespace}
subjects: [{kind: ServiceAccount, name: keelson-operator, namespace: keelson-system}]
