package main

import (
	"os"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"keelson.dev/keelson/agent"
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
	c.AddFlags(command.Flags())
	cobra.CheckErr(command.MarkFlagRequired("node"))
	return command
}
