// Package node is the node service of the CSI driver. It runs in the agent, and mounts the volumes of every storage
// system for the kubelet.
//
// Staging starts a driver's client for a volume, formats a new block volume, and mounts it once on the node.
// Publishing binds that mount into a pod. Each staged volume has a record under RunDir (volume.go), which is the only
// state: a restarted agent reads it and goes on. One call at a time works on a volume (calls.go).
//
// A patrol checks the staged volumes every few seconds (patrol.go). It warns the pods of a client that has died and
// restarts the processes that a mount depends on (watch.go), replaces a client that was evicted (evicted.go), lets pods
// stop although their pool is full (full.go), and limits I/O (limits.go). Another loop measures I/O (activity.go).
package node

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/csi/plugin"
)

// RunDir holds a folder for each staged volume. It is in memory, so the keys in it never reach a disk
// and a reboot clears it together with the mounts that it describes.
const RunDir = "/run/keelson"

// Server implements CSI's node service. It mounts the volumes of every storage system.
type Server struct {
	spec.UnimplementedNodeServer

	Node    string
	Drivers map[string]driver.NodeDriver
	// Clients are those that the drivers have chosen for this node.
	Clients []v1alpha1.VolumeClient
	Events  events.EventRecorder
	// Dir is RunDir, outside tests.
	Dir   string
	Paths Paths
	// ReportFullPools tells the operator what waits for full pools, and returns the pods that are meant to have stopped.
	ReportFullPools func(context.Context, v1alpha1.FullPoolReport) (stopped []types.UID, err error)

	// Traffic may be nil in tests. Cgroups is where the node has its cgroups mounted.
	Traffic Traffic
	Cgroups string

	locks plugin.Locks
}

// PluginDir is the driver's folder within the kubelet's.
func PluginDir(kubeletDir string) string {
	return filepath.Join(kubeletDir, "plugins", v1alpha1.CSIDriver)
}

func registrationSocket(kubeletDir string) string {
	return filepath.Join(kubeletDir, "plugins_registry", v1alpha1.CSIDriver+"-reg.sock")
}

// Leave removes the driver's files from the kubelet's folder.
func Leave(kubeletDir string) error {
	return errors.Join(os.RemoveAll(registrationSocket(kubeletDir)), os.RemoveAll(PluginDir(kubeletDir)))
}

// Run serves the kubelet until the context ends.
func (s *Server) Run(ctx context.Context, kubeletDir string) error {
	socket := filepath.Join(PluginDir(kubeletDir), "csi.sock")
	if err := errors.Join(os.MkdirAll(filepath.Dir(socket), 0o755), os.MkdirAll(s.volumesDir(), 0o700)); err != nil {
		return err
	}
	serving, err := plugin.Serve(ctx, socket, func(server *grpc.Server) {
		spec.RegisterIdentityServer(server, plugin.Identity{})
		spec.RegisterNodeServer(server, s)
	})
	if err != nil {
		return err
	}
	registering, err := plugin.Serve(ctx, registrationSocket(kubeletDir), func(server *grpc.Server) {
		registration.RegisterRegistrationServer(server, registrar{socket: socket})
	})
	if err != nil {
		return err
	}
	checks := []check{s.checkClients(), restartClients, s.checkEvictions(), s.checkFullPools()}
	if s.Traffic != nil {
		checks = append(checks, s.checkLimits())
		go s.watchActivity(ctx)
	}
	go s.patrol(ctx, checks...)
	select {
	case err = <-serving:
	case err = <-registering:
	}
	return err
}

// registrar answers the kubelet, which looks at every socket in its plugins_registry folder.
type registrar struct {
	registration.UnimplementedRegistrationServer
	socket string
}

func (r registrar) GetInfo(context.Context, *registration.InfoRequest) (*registration.PluginInfo, error) {
	return &registration.PluginInfo{Type: registration.CSIPlugin, Name: v1alpha1.CSIDriver, Endpoint: r.socket, SupportedVersions: []string{"1.0.0"}}, nil
}

func (registrar) NotifyRegistrationStatus(ctx context.Context, result *registration.RegistrationStatus) (*registration.RegistrationStatusResponse, error) {
	if !result.PluginRegistered {
		log.FromContext(ctx).Error(errors.New(result.Error), "The kubelet has not registered the CSI driver, and will try again")
	}
	return &registration.RegistrationStatusResponse{}, nil
}

func (s *Server) NodeGetInfo(context.Context, *spec.NodeGetInfoRequest) (*spec.NodeGetInfoResponse, error) {
	return &spec.NodeGetInfoResponse{NodeId: s.Node}, nil
}

func (s *Server) NodeGetCapabilities(context.Context, *spec.NodeGetCapabilitiesRequest) (*spec.NodeGetCapabilitiesResponse, error) {
	response := &spec.NodeGetCapabilitiesResponse{}
	for _, rpc := range []spec.NodeServiceCapability_RPC_Type{
		spec.NodeServiceCapability_RPC_STAGE_UNSTAGE_VOLUME,
		spec.NodeServiceCapability_RPC_GET_VOLUME_STATS,
		spec.NodeServiceCapability_RPC_EXPAND_VOLUME,
		spec.NodeServiceCapability_RPC_SINGLE_NODE_MULTI_WRITER,
	} {
		response.Capabilities = append(response.Capabilities, &spec.NodeServiceCapability{
			Type: &spec.NodeServiceCapability_Rpc{Rpc: &spec.NodeServiceCapability_RPC{Type: rpc}},
		})
	}
	return response, nil
}
