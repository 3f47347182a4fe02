package main

import (
	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/install"
	"keelson.dev/keelson/operator"
)

func operatorCommand() *cobra.Command {
	var c operator.Config
	var alerts bool
	command := &cobra.Command{
		Use: "operator", Short: "Run the controllers, in the cluster or from a kubeconfig", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) (err error) {
			c.NoAlerts = !alerts
			if c.Kubernetes, err = config.GetConfig(); err != nil {
				return err
			}
			return operator.Run(signals.SetupSignalHandler(), c, drivers...)
		},
	}
	flags := command.Flags()
	flags.StringVar(&c.HealthAddress, "health-address", "", "where to serve /healthz and /readyz, such as :8081")
	flags.StringVar(&c.MetricsAddress, "metrics-address", "", "where to serve /metrics, such as :8080")
	flags.StringToStringVar(&c.MonitorLabels, "monitor-label", nil, "label for the ServiceMonitors, the PrometheusRule and the dashboard, as key=value (repeatable)")
	flags.BoolVar(&alerts, "alerts", true, "keep a PrometheusRule with Keelson's alerts")
	flags.StringVar(&c.KubeletDir, "kubelet-dir", v1alpha1.DefaultKubeletDir, "the kubelet's folder on the nodes")
	flags.StringVar(&c.CSISocket, "csi-socket", "", "where the CSI controller service listens (default: in a temporary folder)")
	command.AddCommand(checkUnusedCommand())
	return command
}

// checkUnusedCommand is what the chart runs before Helm removes anything.
func checkUnusedCommand() *cobra.Command {
	return &cobra.Command{
		Use: "check-unused", Short: "Fail while anything depends on the operator", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			kubernetes, err := config.GetConfig()
			if err != nil {
				return err
			}
			c, err := client.New(kubernetes, client.Options{})
			if err != nil {
				return err
			}
			return install.CheckUnused(cmd.Context(), c)
		},
	}
}
