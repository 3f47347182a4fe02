package main

import (
	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/operator"
)

func operatorCommand() *cobra.Command {
	var c operator.Config
	command := &cobra.Command{
		Use: "operator", Short: "Run the controllers, in the cluster or from a kubeconfig", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) (err error) {
			if c.Kubernetes, err = config.GetConfig(); err != nil {
				return err
			}
			return operator.Run(signals.SetupSignalHandler(), c, drivers...)
		},
	}
	command.Flags().StringVar(&c.HealthAddress, "health-address", "", "where to serve /healthz and /readyz, such as :8081")
	command.Flags().StringVar(&c.KubeletDir, "kubelet-dir", v1alpha1.DefaultKubeletDir, "the kubelet's folder on the nodes")
	command.Flags().StringVar(&c.CSISocket, "csi-socket", "", "where the CSI controller service listens (default: in a temporary folder)")
	return command
}
