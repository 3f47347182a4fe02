package main

import (
	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"keelson.dev/keelson/internal/install"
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
	c.AddFlags(command.Flags())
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
