// Package agent runs Keelson's part on one node, with whichever storage drivers it is given: it publishes
// the node's disks, reports what the node holds, and is the node side of the CSI driver.
//
// It must run privileged, in the node's process and network namespaces, with the node's /dev, the
// kubelet's folder and /run/keelson mounted at their own paths.
package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/driver/openfiles"
	"keelson.dev/keelson/internal/agent/disks"
	"keelson.dev/keelson/internal/agent/holdings"
	"keelson.dev/keelson/internal/agent/podvolumes"
	"keelson.dev/keelson/internal/agent/shutdown"
	"keelson.dev/keelson/internal/budget"
	"keelson.dev/keelson/internal/csi/blocked"
	"keelson.dev/keelson/internal/csi/freeze"
	csinode "keelson.dev/keelson/internal/csi/node"
	"keelson.dev/keelson/internal/csi/traffic"
	"keelson.dev/keelson/internal/mover/task"
	"keelson.dev/keelson/internal/probe"
	"keelson.dev/keelson/internal/program"
	"keelson.dev/keelson/kit"
)

// Config says how to run.
type Config struct {
	Kubernetes *rest.Config
	// Node is the name of this node.
	Node string
	// HealthAddress is where /healthz and /readyz are served. They are not if it is empty.
	HealthAddress string
	// KubeletDir is the kubelet's folder. The default is /var/lib/kubelet.
	KubeletDir string
}

// AddFlags adds the flags that an installation passes to the agent.
func (c *Config) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&c.Node, "node", "", "the name of this node")
	flags.StringVar(&c.HealthAddress, "health-address", "", "where to serve /healthz and /readyz, such as 127.0.0.1:9731")
	flags.StringVar(&c.KubeletDir, "kubelet-dir", v1alpha1.DefaultKubeletDir, "the kubelet's folder")
}

// nodeRoot reaches the node's files without mounting all of them, and without a shell there.
const nodeRoot = "/proc/1/root"

// Run works until the context ends. Volumes stay mounted and keep working when it returns.
func Run(ctx context.Context, config Config, drivers ...driver.NodeDriver) error {
	// The userspace clients inherit the limit. Each holds a connection to every OSD or brick that it uses.
	if err := openfiles.SetLimit(); err != nil {
		log.FromContext(ctx).Error(err, "The clients of volumes keep the container's limit on open files")
	}
	kubeletDir := cmp.Or(config.KubeletDir, v1alpha1.DefaultKubeletDir)
	if err := installHelpers(program.HelperDir(kubeletDir)); err != nil {
		return fmt.Errorf("putting the daemons' helper on the node: %w", err)
	}
	mgr, err := newManager(config)
	if err != nil {
		return err
	}
	node := &corev1.Node{}
	if err := mgr.GetAPIReader().Get(ctx, client.ObjectKey{Name: config.Node}, node); err != nil {
		return fmt.Errorf("reading node %q: %w", config.Node, err)
	}
	events := mgr.GetEventRecorder(v1alpha1.AgentName)
	podVolumes := podvolumes.Finder{Root: nodeRoot, KubeletDir: kubeletDir}
	publisher := &disks.Publisher{
		Volumes: func() (map[string]v1alpha1.DiskVolume, error) {
			self := &v1alpha1.NodeAgent{}
			err := mgr.GetClient().Get(ctx, client.ObjectKey{Name: node.Name}, self)
			return podVolumes.Devices(self.Spec.ClaimSets), client.IgnoreNotFound(err)
		},
		Client: mgr.GetClient(), Reader: mgr.GetAPIReader(), Events: events, Node: node, DevDir: "/dev", SysDir: "/sys", MountInfo: "/proc/1/mountinfo",
	}
	volumes := &csinode.Server{
		Node: node.Name, Drivers: map[string]driver.NodeDriver{}, Events: events, Dir: csinode.RunDir, Paths: csinode.NewPaths(kubeletDir, nodeRoot),
		ReportFullPools: blocked.Agent{Client: mgr.GetClient(), Node: node.Name}.Report,
		Traffic:         traffic.Agent{Client: mgr.GetClient(), Node: node.Name}, Cgroups: nodeRoot + "/sys/fs/cgroup",
	}
	for _, d := range drivers {
		volumes.Drivers[d.Name()] = d
	}
	for _, name := range slices.Sorted(maps.Keys(volumes.Drivers)) {
		publisher.Identifiers = append(publisher.Identifiers, volumes.Drivers[name].Identify)
		volumes.Clients = append(volumes.Clients, volumes.Drivers[name].Clients(ctx)...)
	}
	reporter := &holdings.Reporter{
		Client: mgr.GetClient(), Reader: mgr.GetAPIReader(), Events: events, Watchdog: &kit.Watchdog{}, Node: node, Root: nodeRoot,
		Drivers: volumes.Drivers, Clients: volumes.Clients, Labels: publisher.Labels, Release: volumes.Release, Logins: volumes.Logins, Volumes: podVolumes,
	}
	if err := errors.Join(
		publisher.Setup(ctx, mgr),
		mgr.Add(manager.RunnableFunc(func(ctx context.Context) error { return volumes.Run(ctx, kubeletDir) })),
		mgr.Add(shutdown.Guard{Root: nodeRoot, Dir: csinode.RunDir}),
		reporter.Setup(mgr),
		(&freeze.Agent{Client: mgr.GetClient(), Dir: csinode.RunDir, Cgroups: volumes.Cgroups, Staged: volumes.Staged}).Setup(mgr),
		budget.SetupExpiry(mgr),
		mgr.AddHealthzCheck("workers", reporter.Watchdog.Check),
		mgr.AddReadyzCheck("ping", healthz.Ping),
	); err != nil {
		return err
	}
	return errors.Join(mgr.Start(ctx), leaveIfUninstalled(mgr.GetAPIReader(), kubeletDir))
}

func newManager(config Config) (manager.Manager, error) {
	scheme, err := program.Scheme()
	if err != nil {
		return nil, err
	}
	here := cache.ByObject{Label: labels.SelectorFromSet(labels.Set{v1alpha1.LabelNode: v1alpha1.NodeLabel(config.Node)})}
	return manager.New(config.Kubernetes, manager.Options{
		Scheme: scheme, Metrics: metrics.Options{BindAddress: "0"}, HealthProbeBindAddress: config.HealthAddress,
		Cache: cache.Options{
			DefaultTransform: cache.TransformStripManagedFields(),
			ByObject: map[client.Object]cache.ByObject{
				&v1alpha1.Disk{}: here, &v1alpha1.StorageNode{}: here, &v1alpha1.NodeAgent{}: here,
				&policyv1.PodDisruptionBudget{}: {Label: here.Label, Namespaces: map[string]cache.Config{v1alpha1.Namespace: {}}},
			},
		},
	})
}

// ProbeCommands are the hidden commands that every keelsond must have. `keelson doctor` runs the first beside an agent,
// and the second in a pod with a new volume. The others freeze, copy, back up and check volumes. Backups need each driver
// that is a driver.SnapshotOpener to be given.
func ProbeCommands(drivers ...driver.NodeDriver) []*cobra.Command {
	return append([]*cobra.Command{{
		Use: probe.NodeCommand, Hidden: true, Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return probe.ServeNode(os.Stdin, os.Stdout, nodeRoot) },
	}, {
		Use: probe.VolumeCommand + " FOLDER RESULT-FILE", Hidden: true, Args: cobra.ExactArgs(2),
		RunE: func(_ *cobra.Command, args []string) error {
			result, err := probe.TryVolume(args[0])
			if err != nil {
				return err
			}
			return os.WriteFile(args[1], []byte(result), 0o600)
		},
	}, freeze.HolderCommand()}, task.Commands(drivers)...)
}
