# Each case lists all that fires at a time, so it also shows that nothing else does.
rule_files: [../alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a sound cluster, beside a sick Ceph that is not Keelson's
    interval: 1m
    input_series:
      - &operator {series: keelson_build_info, values: 1x500}
      - {series: 'keelson_cluster_info{storage_cluster="a", driver="ceph", version="20"}', values: 1x90}
      - {series: 'keelson_cluster_info{storage_cluster="files", driver="nfs", version="6"}', values: 1x90}
      - {series: 'keelson_cluster_measured_timestamp_seconds{storage_cluster="a"}', values: 0+60x90}
      - {series: 'keelson_cluster_measured_timestamp_seconds{storage_cluster="files"}', values: 0x3 240+60x90}
      - {series: 'keelson_condition{storage_cluster="a", kind="StorageCluster", name="a", type="Ready"}', values: 0x3 1x90}
      - {series: 'keelson_condition{storage_cluster="a", kind="StorageCluster", name="a", type="Degraded"}', values: 1x10 0x80}
      - {series: 'keelson_cluster_problem{storage_cluster="a", data_at_risk="false"}', values: 1x90}
      - {series: 'keelson_cluster_daemons{storage_cluster="a", daemon="osd"}', values: 3x90}
      - {series: 'keelson_cluster_daemons_up{storage_cluster="a", daemon="osd"}', values: 2x5 3x90}
      - {series: 'keelson_device_used_ratio{storage_cluster="a", node="n", path="/dev/sdb"}', values: 0.79x90}
      - {series: 'keelson_csi_call_duration_seconds_count{method="CreateVolume", code="InvalidArgument"}', values: 0+5x90}
      - {series: 'ceph_health_status{storage_cluster="a"}', values: 1x90}
      - {series: 'ceph_mon_quorum_status{storage_cluster="a", ceph_daemon="mon.a"}', values: 1x90}
      - {series: 'ceph_health_status{job="other"}', values: 2x90}
      - {series: 'ceph_healthcheck_slow_ops{job="other"}', values: 9x90}
      - {series: 'ceph_mon_quorum_status{job="other", ceph_daemon="mon.a"}', values: 0x90}
      - {series: 'ceph_pg_total{job="other"}', values: 8x90}
      - {series: 'ceph_pg_active{job="other"}', values: 0x90}
    promql_expr_test:
      - {eval_time: 80m, expr: 'count_over_time(ALERTS{alertstate="firing"}[80m])', exp_samples: []}

  - name: the operator goes
    interval: 1m
    input_series:
      - {series: keelson_build_info, values: 1 1 stale}
    promql_expr_test:
      - {eval_time: 6m, expr: &firing 'sum without (alertstate, severity) (ALERTS{alertstate="firing"})', exp_samples: []}
      - {eval_time: 7m, expr: *firing, exp_samples: [{value: 1, labels: '{alertname="KeelsonOperatorDown"}'}]}

  - name: one cluster's measurements stop, and another's never begin
    interval: 1m
    input_series:
      - *operator
      - {series: 'keelson_cluster_info{storage_cluster="stopped", driver="nfs"}', values: 1x20}
      - {series: 'keelson_cluster_measured_timestamp_seconds{storage_cluster="stopped"}', values: 0 60 120x18}
      - {series: 'keelson_cluster_info{storage_cluster="never", driver="nfs"}', values: 1x20}
    promql_expr_test:
      - {eval_time: 6m, expr: *firing, exp_samples: [{value: 1, labels: '{alertname="KeelsonClusterNotMeasured", storage_cluster="never"}'}]}
      - eval_time: 7m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="KeelsonClusterNotMeasured", storage_cluster="never"}'}
          - {value: 1, labels: '{alertname="KeelsonClusterNotMeasured", storage_cluster="stopped"}'}

  - name: a cluster that is down speaks for its pools, through a new reason and a new operator
    interval: 1m
    input_series:
      - *operator
      - {series: 'keelson_condition{storage_cluster="a", kind="StorageCluster", name="a", type="Ready", reason="NoOSD", instance="1"}', values: 0x2 stale}
      - {series: 'keelson_condition{storage_cluster="a", kind="StorageCluster", name="a", type="Ready", reason="NoQuorum", instance="2"}', values: _x3 0x20}
      - {series: 'keelson_condition{storage_cluster="a", kind="Pool", name="fast", type="Ready"}', values: 0x20}
      - {series: 'keelson_condition{storage_cluster="b", kind="StorageCluster", name="b", type="Ready"}', values: 1x20}
      - {series: 'keelson_condition{storage_cluster="b", kind="Filesystem", name="shared", type="Ready"}', values: 0x20}
      - {series: 'keelson_condition{storage_cluster="b", kind="Bucket", name="web/photos", type="Stalled"}', values: 1x20}
    promql_expr_test:
      - eval_time: 10m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="KeelsonClusterUnavailable", storage_cluster="a"}'}
          - {value: 1, labels: '{alertname="KeelsonNotReady", storage_cluster="b", kind="Filesystem", name="shared"}'}
          - {value: 1, labels: '{alertname="KeelsonStalled", storage_cluster="b", kind="Bucket", name="web/photos"}'}
    alert_rule_test:
      - eval_time: 5m
        alertname: KeelsonClusterUnavailable
        exp_alerts:
          - exp_labels: {storage_cluster: a, severity: critical}
            exp_annotations: {summary: StorageCluster a cannot be used, description: "`keelson status a` gives the cause and the next step."}

  - name: a node is lost by a cluster with three monitors, and by one with five
    interval: 1m
    input_series:
      - *operator
      - {series: 'keelson_condition{storage_cluster="a", kind="StorageCluster", name="a", type="Degraded"}', values: 1x20}
      - {series: 'keelson_cluster_problem{storage_cluster="a", code="PG_DEGRADED", data_at_risk="true"}', values: 1x20}
      - {series: 'keelson_cluster_daemons{storage_cluster="a", daemon="osd"}', values: 3x20}
      - {series: 'keelson_cluster_daemons_up{storage_cluster="a", daemon="osd"}', values: 2x20}
      - {series: 'ceph_mon_quorum_status{storage_cluster="a", ceph_daemon="mon.a"}', values: 1x20}
      - {series: 'ceph_mon_quorum_status{storage_cluster="a", ceph_daemon="mon.b"}', values: 1x20}
      - {series: 'ceph_mon_quorum_status{storage_cluster="a", ceph_daemon="mon.c"}', values: 0x20}
      - {series: 'ceph_mon_quorum_status{storage_cluster="b", ceph_daemon="mon.a"}', values: 1x20}
      - {series: 'ceph_mon_quorum_status{storage_cluster="b", ceph_daemon="mon.b"}', values: 1x20}
      - {series: 'ceph_mon_quorum_status{storage_cluster="b", ceph_daemon="mon.c"}', values: 1x20}
      - {series: 'ceph_mon_quorum_status{storage_cluster="b", ceph_daemon="mon.d"}', values: 1x20}
      - {series: 'ceph_mon_quorum_status{storage_cluster="b", ceph_daemon="mon.e"}', values: 0x20}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing, exp_samples: []}
      - eval_time: 15m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="KeelsonClusterDegraded", storage_cluster="a"}'}
          - {value: 1, labels: '{alertname="KeelsonDataAtRisk", storage_cluster="a"}'}
          - {value: 1, labels: '{alertname="KeelsonDaemonsDown", storage_cluster="a", daemon="osd"}'}
          - {value: 1, labels: '{alertname="KeelsonCephQuorumAtRisk", storage_cluster="a"}'}

  - name: space runs out in one cluster, and is steady in another
    interval: 1m
    input_series:
      - *operator
      - {series: 'keelson_device_used_ratio{storage_cluster="a", node="n", path="/dev/sdb"}', values: 0.8x200}
      - {series: 'keelson_data_used_bytes{storage_cluster="a", kind="Pool", name="full"}', values: 90x200}
      - {series: 'keelson_data_available_bytes{storage_cluster="a", kind="Pool", name="full"}', values: 10x200}
      - {series: 'keelson_data_used_bytes{storage_cluster="a", kind="Pool", name="new"}', values: 0x200}
      - {series: 'keelson_data_available_bytes{storage_cluster="a", kind="Pool", name="new"}', values: 0x200}
      - {series: 'keelson_cluster_size_bytes{storage_cluster="a"}', values: 10000x200}
      - {series: 'keelson_cluster_used_bytes{storage_cluster="a"}', values: 6000+1x200}
      - {series: 'keelson_cluster_available_bytes{storage_cluster="a"}', values: 4000-1x200}
      - {series: 'keelson_cluster_size_bytes{storage_cluster="b"}', values: 10000x200}
      - {series: 'keelson_cluster_used_bytes{storage_cluster="b"}', values: 6000+0.5x200}
      - {series: 'keelson_cluster_available_bytes{storage_cluster="b"}', values: 4000-0.5x200}
    promql_expr_test:
      - eval_time: 70m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="KeelsonDeviceNearlyFull", storage_cluster="a", node="n", path="/dev/sdb"}'}
          - {value: 1, labels: '{alertname="KeelsonSpaceNearlyGone", storage_cluster="a", kind="Pool", name="full"}'}
          - {value: 1, labels: '{alertname="KeelsonClusterFillingUp", storage_cluster="a"}'}

  - name: Ceph is in trouble, and another cluster's managers are silent
    interval: 1m
    input_series:
      - *operator
      - {series: 'ceph_health_status{storage_cluster="a"}', values: 2x20}
      - {series: 'ceph_healthcheck_slow_ops{storage_cluster="a"}', values: 4x20}
      - {series: 'ceph_pg_total{storage_cluster="a", pool_id="2"}', values: 8x20}
      - {series: 'ceph_pg_active{storage_cluster="a", pool_id="2"}', values: 7x20}
      - {series: 'keelson_csi_call_duration_seconds_count{method="CreateVolume", code="Unavailable"}', values: 0+3x20}
      - {series: 'keelson_csi_call_duration_seconds_count{method="DeleteVolume", code="Unavailable"}', values: 0 1 2x20}
      - {series: 'keelson_cluster_info{storage_cluster="b", driver="ceph", version="20"}', values: 1x20}
      - {series: 'keelson_cluster_measured_timestamp_seconds{storage_cluster="b"}', values: 0+60x20}
    promql_expr_test:
      - eval_time: 17m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="KeelsonCephHealthError", storage_cluster="a"}'}
          - {value: 1, labels: '{alertname="KeelsonCephSlowRequests", storage_cluster="a"}'}
          - {value: 1, labels: '{alertname="KeelsonCephDataUnreachable", storage_cluster="a"}'}
          - {value: 1, labels: '{alertname="KeelsonVolumeCallsFailing", method="CreateVolume"}'}
          - {value: 1, labels: '{alertname="KeelsonCephMetricsMissing", storage_cluster="b"}'}

  - name: backups that are late, failing or incomplete, beside a weekly one that only waits for its day
    interval: 5m
    input_series:
      - {series: keelson_build_info, values: 1x400}
      - {series: 'keelson_backup_due_timestamp_seconds{policy="shop/late"}', values: 3600x400}
      - {series: 'keelson_condition{kind="BackupTarget", name="offsite", type="Ready"}', values: 0x400}
      - {series: 'keelson_backup_left_out_items{policy="shop/partial"}', values: 2x400}
      - {series: 'keelson_backup_left_out_items{policy="shop/weekly"}', values: 0x400}
      - {series: 'keelson_backup_due_timestamp_seconds{policy="shop/weekly"}', values: 604800x400}
    promql_expr_test:
      - {eval_time: 3h, expr: *firing, exp_samples: [&failing {value: 1, labels: '{alertname="KeelsonBackupFailing", kind="BackupTarget", name="offsite"}'}]}
      - eval_time: 26h
        expr: *firing
        exp_samples:
          - *failing
          - {value: 1, labels: '{alertname="KeelsonBackupOverdue", policy="shop/late"}'}
          - {value: 1, labels: '{alertname="KeelsonClaimsWithoutBackup", policy="shop/partial"}'}

  - name: a site that is cut off, with Mirrors that lag and that are in sync
    interval: 1m
    input_series:
      - {series: keelson_build_info, values: 1x20}
      - {series: 'keelson_condition{kind="Peer", name="b", type="Ready"}', values: 0x20}
      - {series: 'keelson_condition{kind="Mirror", name="shop/late", type="Degraded", reason="Lagging"}', values: 1x20}
      - {series: 'keelson_condition{kind="Mirror", name="shop/well", type="Degraded", reason="InSync"}', values: 0x20}
      - {series: 'keelson_store_last_sync_timestamp_seconds{storage_cluster="main", name="late"}', values: 0x20}
      - {series: 'keelson_store_last_sync_timestamp_seconds{storage_cluster="main", name="well"}', values: 0+60x20}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing, exp_samples: []}
      - eval_time: 12m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="KeelsonPeerUnreachable", name="b"}'}
          - {value: 1, labels: '{alertname="KeelsonMirrorLagging", name="shop/late"}'}
          - {value: 1, labels: '{alertname="KeelsonStoreLagging", storage_cluster="main", name="late"}'}
