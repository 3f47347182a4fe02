# For a Prometheus that runs in the cluster without the Prometheus Operator. It finds the same targets as the
# ServiceMonitors, and must be allowed to list and watch services, endpointslices and pods in keelson-system.
scrape_configs:
  - job_name: keelson
    honor_labels: true
    kubernetes_sd_configs:
      - role: endpointslice
        namespaces: {names: [keelson-system]}
    relabel_configs:
      - action: keep
        source_labels: [__meta_kubernetes_service_label_keelson_dev_metrics, __meta_kubernetes_endpointslice_port_name]
        regex: (operator|cluster);metrics
      - {source_labels: [__meta_kubernetes_service_label_keelson_dev_cluster], target_label: storage_cluster}
      - {source_labels: [__meta_kubernetes_service_name], target_label: job}
