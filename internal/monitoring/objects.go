package monitoring

import (
	_ "embed"
	"fmt"

	monitoringv1 "github.com/prometheus-operator/prometheus-operator/pkg/apis/monitoring/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

var (
	//go:embed alerts.yaml
	alerts []byte
	//go:embed dashboard.json
	dashboard string
)

// labelDashboard is the label that Grafana's sidecar looks for by default.
const labelDashboard = "grafana_dashboard"

func serviceMonitorSpec(whose string) monitoringv1.ServiceMonitorSpec {
	endpoint := monitoringv1.Endpoint{Port: portName}
	if whose == clustersMetrics {
		// Some of Ceph's series have a label "instance" of their own, which its dashboards join on.
		endpoint.HonorLabels = true
		endpoint.RelabelConfigs = []monitoringv1.RelabelConfig{{
			Action: "replace", SourceLabels: []monitoringv1.LabelName{"__meta_kubernetes_service_label_keelson_dev_cluster"}, TargetLabel: clusterLabel,
		}}
	}
	return monitoringv1.ServiceMonitorSpec{
		Selector:  metav1.LabelSelector{MatchLabels: map[string]string{labelMetrics: whose}},
		Endpoints: []monitoringv1.Endpoint{endpoint},
	}
}

// ruleSpec reads Prometheus' own format, which a PrometheusRule's spec shares.
func ruleSpec() (spec monitoringv1.PrometheusRuleSpec, err error) {
	if err := yaml.UnmarshalStrict(alerts, &spec); err != nil {
		return spec, fmt.Errorf("reading the alert rules: %w", err)
	}
	return spec, nil
}
