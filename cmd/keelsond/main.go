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
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"keelson.dev/keelson/agent"
	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/drivers/ceph"
	cephnode "keelson.dev/keelson/drivers/ceph/node"
	"keelson.dev/keelson/internal/version"
	"keelson.dev/keelson/operator"
)

const blockClient = "rbd-client"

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
	root.AddCommand(operatorCommand(), agentCommand(), &cobra.Command{
		Use: blockClient + " VOLUME", Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(*cobra.Command, []string) error { return cephnode.ServeImage(os.Stdin) },
	})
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
			return operator.Run(signals.SetupSignalHandler(), c, ceph.Driver{})
		},
	}
	command.Flags().StringVar(&c.HealthAddress, "health-address", "", "where to serve /healthz and /readyz, such as :8081")
	command.Flags().StringVar(&c.KubeletDir, "kubelet-dir", v1alpha1.DefaultKubeletDir, "the kubelet's folder on the nodes")
	command.Flags().StringVar(&c.CSISocket, "csi-socket", "", "where the CSI controller service listens (default: in a temporary folder)")
	return command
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
			return agent.Run(signals.SetupSignalHandler(), c, cephnode.Driver{BlockClient: []string{self, blockClient}})
		},
	}
	command.Flags().StringVar(&c.Node, "node", "", "the name of this node")
	command.Flags().StringVar(&c.HealthAddress, "health-address", "", "where to serve /healthz and /readyz, such as 127.0.0.1:9731")
	command.Flags().StringVar(&c.KubeletDir, "kubelet-dir", v1alpha1.DefaultKubeletDir, "the kubelet's folder")
	cobra.CheckErr(command.MarkFlagRequired("node"))
	return command
}
