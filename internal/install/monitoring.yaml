apiVersion: v1
kind: Service
metadata:
  name: keelson-operator-metrics
  namespace: keelson-system
  labels: {keelson.dev/metrics: operator}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: keelson-operator}
  ports: [{name: metrics, port: 8080, targetPort: metrics}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: keelson-monitoring, namespace: keelson-system}
rules:
  - apiGroups: [monitoring.coreos.com]
    resources: [servicemonitors, prometheusrules]
    verbs: [get, list, create, update, delete]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [keelson-dashboard]
    verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: keelson-monitoring, namespace: keelson-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: keelson-monitoring}
subjects: [{kind: ServiceAccount, name: keelson-operator, namespace: keelson-system}]
