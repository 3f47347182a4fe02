// Package program holds what the operator and the agent set up for the controllers that they run.
package program

import (
	"errors"
	"path/filepath"

	groupv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumegroupsnapshot/v1"
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/events"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/backup/targets"
	"keelson.dev/keelson/internal/heartbeat"
	"keelson.dev/keelson/internal/owned"
	"keelson.dev/keelson/internal/systems"
	"keelson.dev/keelson/internal/workload"
	"keelson.dev/keelson/kit"
)

// Env is what the operator gives to each of its controllers.
type Env struct {
	owned.API
	Events    events.EventRecorder
	Watchdog  *kit.Watchdog
	Systems   *systems.Registry
	Workloads *workload.Runner
	Targets   *targets.Targets
	// Heartbeats records when each cluster's status was last confirmed.
	Heartbeats *heartbeat.Keeper
}

// Scheme knows every kind that Keelson reads or writes.
func Scheme() (*runtime.Scheme, error) {
	scheme := runtime.NewScheme()
	return scheme, errors.Join(clientgoscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme), snapshotv1.AddToScheme(scheme), groupv1.AddToScheme(scheme))
}

// HelperDir is where the agent keeps the programs that start daemons. The kubelet's folder is the one
// place on every kind of node that is writable, lasts, and allows programs to run.
func HelperDir(kubeletDir string) string {
	return filepath.Join(kubeletDir, "plugins", v1alpha1.CSIDriver, "bin")
}
