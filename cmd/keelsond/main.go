// Command keelsond is Keelson's operator and node agent, with the drivers that come with it.
package main

import (
	"flag"
	"fmt"
	"log/slog"
	"os"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"keelson.dev/keelson/agent"
	"keelson.dev/keelson/internal/install"
	"keelson.dev/keelson/internal/version"
	"keelson.dev/keelson/operator"
)

// loudest is the level above which Kubernetes' libraries log the bodies of requests, Secrets among them.
const loudest = 4

func main() {
	var verbosity int
	root := &cobra.Command{
		Use: "keelsond", Short: "Keelson's operator and node agent", Version: version.Version, SilenceUsage: true, SilenceErrors: true,
		PersistentPreRun: func(*cobra.Command, []string) {
			logger := logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.Level(-min(verbosity, loudest))}))
			log.SetLogger(logger)
			klog.SetLogger(logger)
		},
	}
	root.PersistentFlags().IntVarP(&verbosity, "verbosity", "v", 0, fmt.Sprintf("how much to log, from 0 to %d", loudest))
	root.PersistentFlags().AddGoFlag(flag.Lookup(config.KubeconfigFlagName))
	root.AddCommand(operatorCommand(), agentCommand(), blockClientCommand())
	root.AddCommand(agent.ProbeCommands(nodeDrivers(os.Args[0])...)...)
	if err := root.Execute(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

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
