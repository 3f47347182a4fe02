package agent

import (
	"github.com/spf13/pflag"

	"keelson.dev/keelson/api/v1alpha1"
)

// AddFlags adds the flags that an installation passes to the agent.
func (c *Config) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&c.Node, "node", "", "the name of this node")
	flags.StringVar(&c.HealthAddress, "health-address", "", "where to serve /healthz and /readyz, such as 127.0.0.1:9731")
	flags.StringVar(&c.KubeletDir, "kubelet-dir", v1alpha1.DefaultKubeletDir, "the kubelet's folder")
}
