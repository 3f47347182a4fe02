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
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"keelson.dev/keelson/agent"
	"keelson.dev/keelson/internal/version"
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
	root.AddCommand(agent.ProbeCommands()...)
	if err := root.Execute(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
