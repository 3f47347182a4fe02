// Package operator runs Keelson's controllers and the controller side of its CSI driver, with whichever
// storage drivers it is given.
package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/spf13/pflag"
	"google.golang.org/grpc"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/backup/targets"
	"keelson.dev/keelson/internal/budget"
	"keelson.dev/keelson/internal/controller"
	"keelson.dev/keelson/internal/controller/backups"
	"keelson.dev/keelson/internal/controller/failover"
	"keelson.dev/keelson/internal/controller/mirrors"
	"keelson.dev/keelson/internal/controller/objects"
	"keelson.dev/keelson/internal/csi/blocked"
	csicontroller "keelson.dev/keelson/internal/csi/controller"
	"keelson.dev/keelson/internal/csi/plugin"
	"keelson.dev/keelson/internal/csi/sidecars"
	"keelson.dev/keelson/internal/csi/traffic"
	"keelson.dev/keelson/internal/heartbeat"
	"keelson.dev/keelson/internal/install"
	"keelson.dev/keelson/internal/monitoring"
	"keelson.dev/keelson/internal/mover"
	"keelson.dev/keelson/internal/owned"
	"keelson.dev/keelson/internal/program"
	"keelson.dev/keelson/internal/systems"
	"keelson.dev/keelson/internal/workload"
	"keelson.dev/keelson/kit"
)

// Config says how to run.
type Config struct {
	Kubernetes *rest.Config
	// HealthAddress is where /healthz and /readyz are served. They are not if it is empty.
	HealthAddress string
	// MetricsAddress is where /metrics is served. It is not if it is empty.
	MetricsAddress string
	// ProfileAddress is where /debug/pprof is served. It is not if it is empty.
	ProfileAddress string
	// MonitorLabels are put on the ServiceMonitors, the PrometheusRule and the dashboard's ConfigMap.
	MonitorLabels map[string]string
	// NoAlerts leaves the PrometheusRule out.
	NoAlerts bool
	// KubeletDir is the kubelet's folder on the nodes. The default is /var/lib/kubelet.
	KubeletDir string
	// AgentSelector is the node selector of the agent's DaemonSet. The operator waits for no other node.
	AgentSelector map[string]string
	// CSISocket is where the CSI controller service listens. The default is in a temporary folder.
	CSISocket string
}

// Run waits to be elected and then works until the context ends. The program must exit when it returns,
// because the lease is given up then.
func Run(ctx context.Context, config Config, drivers ...driver.Driver) error {
	kubernetes := rest.CopyConfig(config.Kubernetes)
	// The API server shares itself out fairly; a limit here would only slow a burst of claims.
	kubernetes.QPS = -1
	if err := install.Prepare(ctx, kubernetes); err != nil {
		return err
	}
	scheme, err := program.Scheme()
	if err != nil {
		return err
	}
	mgr, err := manager.New(kubernetes, manager.Options{
		Scheme: scheme, Cache: cacheOptions(),
		Metrics: metrics.Options{BindAddress: cmp.Or(config.MetricsAddress, "0")}, HealthProbeBindAddress: config.HealthAddress,
		LeaderElection: true, LeaderElectionNamespace: v1alpha1.Namespace, LeaderElectionID: v1alpha1.OperatorName, LeaderElectionReleaseOnCancel: true,
		LeaderElectionConfig: leaseConfig(kubernetes), RenewDeadline: new(renewWithin),
		Controller: controllerOptions, PprofBindAddress: config.ProfileAddress,
	})
	if err != nil {
		return err
	}
	api := owned.API{Client: mgr.GetClient(), Reader: mgr.GetAPIReader()}
	env := &program.Env{
		API: api, Events: mgr.GetEventRecorder(v1alpha1.OperatorName),
		Watchdog: &kit.Watchdog{}, Systems: systems.NewRegistry(mgr.GetClient(), drivers...),
		Heartbeats: &heartbeat.Keeper{Reader: mgr.GetAPIReader(), Writer: mgr.GetClient()},
		Workloads: &workload.Runner{
			API: api, AgentSelector: config.AgentSelector,
			HelperDir: program.HelperDir(cmp.Or(config.KubeletDir, v1alpha1.DefaultKubeletDir)),
		},
	}
	pods, err := corev1client.NewForConfig(kubernetes)
	if err != nil {
		return err
	}
	jobs := mover.Runner{Reader: env.Reader, Writer: env.Client, Pods: pods}
	env.Targets = &targets.Targets{API: api, Mover: jobs}
	volumes := &csicontroller.Server{Client: env.Client, Reader: env.Reader, Systems: env.Systems, Mover: jobs, Targets: env.Targets}
	env.Targets.Erase = volumes.Erase
	if err := errors.Join(
		controller.Setup(ctx, mgr, env),
		failover.Setup(ctx, mgr, env),
		backups.Setup(ctx, mgr, env, volumes),
		mirrors.Setup(mgr, env, volumes, jobs, objects.Opener(env)),
		budget.SetupExpiry(mgr),
		volumes.WatchPending(mgr),
		blocked.Setup(mgr, env),
		traffic.SetupLimits(ctx, mgr, api),
		monitoring.Setup(mgr, env, monitoring.Options{Serving: config.MetricsAddress != "",
			Labels: config.MonitorLabels, NoAlerts: config.NoAlerts}),
		mgr.Add(manager.RunnableFunc(func(ctx context.Context) error { return serveVolumes(ctx, kubernetes, config.CSISocket, volumes) })),
		mgr.Add(manager.RunnableFunc(endAfterAStall)),
		mgr.AddHealthzCheck("workers", env.Watchdog.Check),
		mgr.AddReadyzCheck("ping", healthz.Ping),
	); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

func serveVolumes(ctx context.Context, kubernetes *rest.Config, socket string, volumes *csicontroller.Server) (err error) {
	if socket == "" {
		dir, err := os.MkdirTemp("", "keelson-")
		if err != nil {
			return fmt.Errorf("making a folder for the CSI socket: %w", err)
		}
		defer func() { _ = os.RemoveAll(dir) }()
		socket = filepath.Join(dir, "csi.sock")
	}
	stopped, err := plugin.Serve(ctx, socket, func(server *grpc.Server) {
		spec.RegisterIdentityServer(server, plugin.Identity{})
		spec.RegisterControllerServer(server, volumes)
		spec.RegisterGroupControllerServer(server, volumes)
	}, grpc.UnaryInterceptor(monitoring.TimeVolumeCall))
	if err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() { ended <- sidecars.Run(ctx, kubernetes, socket) }()
	select {
	case err = <-stopped:
	case err = <-ended:
	}
	return err
}

// AddFlags adds the flags that an installation passes to the operator.
func (c *Config) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&c.HealthAddress, "health-address", "", "where to serve /healthz and /readyz, such as :8081")
	flags.StringVar(&c.MetricsAddress, "metrics-address", "", "where to serve /metrics, such as :8080")
	flags.StringVar(&c.ProfileAddress, "profile-address", "", "where to serve Go's profiles under /debug/pprof, such as 127.0.0.1:6060")
	flags.StringToStringVar(&c.MonitorLabels, "monitor-label", nil,
		"label for the ServiceMonitors, the PrometheusRule and the dashboard, as key=value (repeatable)")
	flags.BoolFunc("alerts", "keep a PrometheusRule with Keelson's alerts (default true)", func(value string) error {
		alerts, err := strconv.ParseBool(value)
		c.NoAlerts = !alerts
		return err
	})
	flags.StringVar(&c.KubeletDir, "kubelet-dir", v1alpha1.DefaultKubeletDir, "the kubelet's folder on the nodes")
	flags.StringToStringVar(&c.AgentSelector, "agent-node-selector", nil, "label of the nodes that run an agent, as key=value (repeatable)")
	flags.StringVar(&c.CSISocket, "csi-socket", "", "where the CSI controller service listens (default: in a temporary folder)")
}
