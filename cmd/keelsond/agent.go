package main

import (
	"os"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"keelson.dev/keelson/agent"
	"keelson.dev/keelson/api/v1alpha1"
)

func agentCommand() *cobra.Command {
	var c agent.Config
	command := &cobra.Command{
		Use: "agent", Short: "Publish this node's disks and mount its volumes", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) (err error) {
			if c.Kubernetes, err = config.GetConfig(); err != nil {
				return err
			}
			self, err := os.Executable()
			if err != nil {
				return err
			}
			return agent.Run(signals.SetupSignalHandler(), c, nodeDrivers(self)...)
		},
	}
	command.Flags().StringVar(&c.Node, "node", "", "the name of this node")
	command.Flags().StringVar(&c.HealthAddress, "health-address", "", "where to serve /healthz and /readyz, such as 127.0.0.1:9731")
	command.Flags().StringVar(&c.KubeletDir, "kubelet-dir", v1alpha1.DefaultKubeletDir, "the kubelet's folder")
	cobra.CheckErr(command.MarkFlagRequired("node"))
	return command
}
