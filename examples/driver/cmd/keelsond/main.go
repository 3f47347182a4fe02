// Command keelsond is Keelson's operator and agent, with the driver local in place of Keelson's own.
package main

import (
	"github.com/spf13/pflag"
	"log"
	"os"

	"example.com/local"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"keelson.dev/keelson/agent"
	"keelson.dev/keelson/operator"
)

func main() {
	if len(os.Args) < 2 {
		log.Fatal("usage: keelsond operator|agent FLAGS")
	}
	ctrllog.SetLogger(klog.Background())
	kubernetes, ctx, flags := config.GetConfigOrDie(), signals.SetupSignalHandler(), pflag.NewFlagSet(os.Args[1], pflag.ExitOnError)
	var err error
	if os.Args[1] == "agent" {
		c := agent.Config{Kubernetes: kubernetes}
		c.AddFlags(flags)
		_ = flags.Parse(os.Args[2:]) // It exits on an error.
		err = agent.Run(ctx, c, local.NodeDriver{})
	} else {
		c := operator.Config{Kubernetes: kubernetes}
		c.AddFlags(flags)
		_ = flags.Parse(os.Args[2:])
		err = operator.Run(ctx, c, local.Driver{})
	}
	if err != nil {
		log.Fatal(err)
	}
}
