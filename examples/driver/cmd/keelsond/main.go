// Command keelsond is Keelson's operator and agent, with the driver local in place of Keelson's own.
package main

import (
	"os"

	"example.com/local"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"keelson.dev/keelson/agent"
	"keelson.dev/keelson/operator"
)

func main() {
	ctrllog.SetLogger(klog.Background())
	var o operator.Config
	runOperator := &cobra.Command{Use: "operator", RunE: func(cmd *cobra.Command, _ []string) error {
		o.Kubernetes = config.GetConfigOrDie()
		return operator.Run(cmd.Context(), o, local.Driver{})
	}}
	o.AddFlags(runOperator.Flags())

	var a agent.Config
	runAgent := &cobra.Command{Use: "agent", RunE: func(cmd *cobra.Command, _ []string) error {
		a.Kubernetes = config.GetConfigOrDie()
		return agent.Run(cmd.Context(), a, local.NodeDriver{})
	}}
	a.AddFlags(runAgent.Flags())

	root := &cobra.Command{Use: "keelsond", SilenceUsage: true}
	root.AddCommand(append(agent.ProbeCommands(), runOperator, runAgent)...)
	if root.ExecuteContext(signals.SetupSignalHandler()) != nil {
		os.Exit(1)
	}
}
