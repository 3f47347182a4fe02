# Each rule keeps only the labels that name its subject, so that a new operator pod, a new active manager or
# a new reason does not start its clock again.
groups:
  - name: keelson
    rules:
      - alert: KeelsonOperatorDown
        expr: absent(keelson_build_info)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Keelson operator is leading, or Prometheus cannot reach it
          description: Mounted volumes keep working, but none can be made or moved, and most of Keelson's alerts are silent. See `kubectl -n keelson-system describe deployment keelson-operator`.
      - alert: KeelsonClusterUnavailable
        expr: max by (storage_cluster) (keelson_condition{kind="StorageCluster", type="Ready"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: StorageCluster {{ $labels.storage_cluster }} cannot be used
          description: "`keelson status {{ $labels.storage_cluster }}` gives the cause and the next step."
      - alert: KeelsonClusterNotMeasured
        expr: |
          max by (storage_cluster) (keelson_cluster_info)
          unless on (storage_cluster) time() - keelson_cluster_measured_timestamp_seconds < 120
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: Nobody measures StorageCluster {{ $labels.storage_cluster }}, so its other alerts cannot be trusted
          description: The operator hangs, the storage system does not answer, or Ceph has no manager. `keelson status {{ $labels.storage_cluster }}` says which.
      - alert: KeelsonDataAtRisk
        expr: max by (storage_cluster) (keelson_cluster_problem{data_at_risk="true"})
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: Data in {{ $labels.storage_cluster }} has too few copies, or none that can be reached
          description: Stop no further node or disk. `keelson status {{ $labels.storage_cluster }}` says what is missing.
      - alert: KeelsonClusterDegraded
        expr: max by (storage_cluster) (keelson_condition{kind="StorageCluster", type="Degraded"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: StorageCluster {{ $labels.storage_cluster }} reports a fault
          description: "`keelson status {{ $labels.storage_cluster }}` gives the cause and the next step."
      - alert: KeelsonDaemonsDown
        expr: max by (storage_cluster, daemon) (keelson_cluster_daemons - keelson_cluster_daemons_up) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} {{ $labels.daemon }} of {{ $labels.storage_cluster }} down"
          description: "`kubectl get storagenodes` says which and why."
      - alert: KeelsonStalled
        expr: max by (storage_cluster, kind, name) (keelson_condition{type="Stalled"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.name }} waits for somebody to act"
          description: Its condition Stalled gives the next step.
      - alert: KeelsonNotReady
        expr: |
          max by (storage_cluster, kind, name) (keelson_condition{kind=~"Pool|Filesystem|ObjectStore", type="Ready"}) == 0
          unless on (storage_cluster) keelson_condition{kind="StorageCluster", type="Ready"} == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.name }} cannot be used"
          description: Its condition Ready says why.
      - alert: KeelsonDeviceNearlyFull
        expr: max by (storage_cluster, node, path) (keelson_device_used_ratio) >= 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.path }} on {{ $labels.node }} is {{ $value | humanizePercentage }} full"
          description: One full device stops the writes of every pool that uses it. Add disks or delete data.
      - alert: KeelsonSpaceNearlyGone
        expr: max by (storage_cluster, kind, name) (keelson_data_used_bytes / (keelson_data_used_bytes + keelson_data_available_bytes)) >= 0.9
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.name }} is {{ $value | humanizePercentage }} full"
          description: Raise its quota, add disks, or delete data. Deleted volumes count until they leave the trash.
      - alert: KeelsonClusterFillingUp
        expr: |
          predict_linear((max by (storage_cluster) (keelson_cluster_available_bytes))[6h:5m], 3 * 86400) < 0
          and max by (storage_cluster) (keelson_cluster_used_bytes / keelson_cluster_size_bytes) > 0.5
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: At the rate of the last six hours, {{ $labels.storage_cluster }} is full within three days
          description: Add disks or delete data.
      - alert: KeelsonVolumeCallsFailing
        expr: sum by (method) (rate(keelson_csi_call_duration_seconds_count{code=~"Unknown|Internal|Unavailable|DeadlineExceeded"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.method }} keeps failing"
          description: The Events of the claim, snapshot or pod give the cause.
      - alert: KeelsonBackupOverdue
        expr: time() - max by (policy) (keelson_backup_due_timestamp_seconds) > 3 * 3600
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: BackupPolicy {{ $labels.policy }} has been due a good Backup for {{ $value | humanizeDuration }}
          description: "`keelson backup list` shows what the Backup is waiting for."
      - alert: KeelsonBackupFailing
        expr: |
          max by (kind, name) (keelson_condition{kind="BackupPolicy", type="Degraded"}) == 1
          or max by (kind, name) (keelson_condition{kind=~"BackupPolicy|BackupTarget", type="Ready"}) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.name }} cannot take Backups, or has damaged ones"
          description: "`keelson status` gives the cause and the next step."
      - alert: KeelsonClaimsWithoutBackup
        expr: max by (policy) (keelson_backup_left_out_items) > 0
        for: 25h
        labels: {severity: warning}
        annotations:
          summary: The last Backup of {{ $labels.policy }} lacks {{ $value }} of the claims and Buckets that it selects
          description: The policy's status.unprotected names them, and its last Backup says why.
      - alert: KeelsonPeerUnreachable
        expr: max by (name) (keelson_condition{kind="Peer", type="Ready"}) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The site {{ $labels.name }} cannot be reached
          description: "`keelson status` names the address that does not answer, or the key that is refused."
      - alert: KeelsonMirrorLagging
        expr: max by (name) (keelson_condition{kind="Mirror", type="Degraded"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The secondary of Mirror {{ $labels.name }} is falling behind
          description: A disaster would now lose more than it should. `keelson status` says what is late, and why.
      - alert: KeelsonStoreLagging
        expr: time() - max by (storage_cluster, name) (keelson_store_last_sync_timestamp_seconds) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: ObjectStore {{ $labels.name }} is {{ $value | humanizeDuration }} behind the other site
          description: "`keelson status` names the bucket or the address that holds it up."

  # These come from Ceph itself, and so also fire while the operator is away. The label storage_cluster
  # keeps them off any other Ceph that the same Prometheus watches.
  - name: keelson-ceph
    rules:
      - alert: KeelsonCephMetricsMissing
        expr: max by (storage_cluster) (keelson_cluster_info{driver="ceph", version!=""}) unless on (storage_cluster) ceph_health_status
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Prometheus gets no metrics from the managers of {{ $labels.storage_cluster }}
          description: No manager is active, its module prometheus is off, or a firewall closes the port of Service {{ $labels.storage_cluster }}-metrics.
      - alert: KeelsonCephHealthError
        expr: max by (storage_cluster) (ceph_health_status{storage_cluster!=""}) == 2
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.storage_cluster }} is in HEALTH_ERR"
          description: See `keelson ceph {{ $labels.storage_cluster }} -- health detail`.
      - alert: KeelsonCephQuorumAtRisk
        expr: |
          sum by (storage_cluster) (max by (storage_cluster, ceph_daemon) (ceph_mon_quorum_status{storage_cluster!=""})) - 1
            <= count by (storage_cluster) (max by (storage_cluster, ceph_daemon) (ceph_mon_quorum_status)) / 2
          and min by (storage_cluster) (ceph_mon_quorum_status) == 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: The loss of one more monitor stops {{ $labels.storage_cluster }}
          description: Bring the missing monitor's node back, or give the cluster another node for it.
      - alert: KeelsonCephDataUnreachable
        expr: max by (storage_cluster) (ceph_pg_total{storage_cluster!=""} - ceph_pg_active) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Reads and writes of some data in {{ $labels.storage_cluster }} hang
          description: Placement groups are inactive. Bring back the OSDs that `keelson status {{ $labels.storage_cluster }}` names.
      - alert: KeelsonCephSlowRequests
        expr: max by (storage_cluster) (ceph_healthcheck_slow_ops{storage_cluster!=""}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Requests to {{ $labels.storage_cluster }} are stuck
          description: A disk or the network is failing or overloaded. `keelson ceph {{ $labels.storage_cluster }} -- health detail` names the daemons.
