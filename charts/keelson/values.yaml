# The image of the operator and the agent. The default exists only in the lab; `keelson push` prints yours.
image: keelson.local/keelson:dev

# Secrets in keelson-system for pulling it, as [{name: registry}].
imagePullSecrets: []

# Taints that the operator tolerates. The agent tolerates all.
tolerations: []

# The kubelet's folder on the nodes.
kubeletDir: /var/lib/kubelet

# Makes the VolumeSnapshot CRDs if the cluster lacks them. `helm template` cannot see whether it does, so with
# that, turn this off where something else installs them.
snapshotCRDs: true

monitoring:
  # Labels by which Prometheus selects ServiceMonitors and rules, such as {release: kube-prometheus-stack}.
  labels: {}
  # Keeps a PrometheusRule with Keelson's alerts, where that kind exists.
  alerts: true
