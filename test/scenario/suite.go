//go:build lab

package scenario

import (
	"sigs.k8s.io/yaml"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/drivertest"
	"keelson.dev/keelson/internal/lab/image"
)

// Suite describes a driver to drivertest. spec is in YAML's flow style.
func (w *World) Suite(spec string, spare v1alpha1.NodeName, writes func() string) drivertest.Config {
	w.Cluster = drivertest.Name
	config := drivertest.Config{Kubernetes: w.Config, Spare: spare, Image: image.Busybox, CrashOperator: w.CrashOperator, Writes: writes, Patience: *patience}
	w.Must(yaml.UnmarshalStrict([]byte("{"+spec+"}"), &config.Spec))
	return config
}

// Changes lists the files under some of a node's folders, each with the time of its last change.
func (w *World) Changes(node, folders string) func() string {
	return func() string { return w.On(node, "find "+folders+" -printf '%p %C@\\n'") }
}
