// Package plugin holds what the two sides of the CSI driver share. One driver serves every storage system:
// its controller side runs in the operator and its node side in the agent.
package plugin

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"slices"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/version"
)

// PublishAttachment is the key, in a publish context, of the attachment's ID.
const PublishAttachment = "attachment"

// PublishSharing is the key, in a publish context, that says how nodes share a block volume. It is absent if they do not.
// The kubelet itself goes by only the first of a volume's access modes.
const (
	PublishSharing = "sharing"
	SharedToRead   = "read"
	SharedToWrite  = "write"
)

// Identity implements CSI's identity service, for both sides.
type Identity struct {
	spec.UnimplementedIdentityServer
}

func (Identity) GetPluginInfo(context.Context, *spec.GetPluginInfoRequest) (*spec.GetPluginInfoResponse, error) {
	return &spec.GetPluginInfoResponse{Name: v1alpha1.CSIDriver, VendorVersion: version.Version}, nil
}

func (Identity) GetPluginCapabilities(context.Context, *spec.GetPluginCapabilitiesRequest) (*spec.GetPluginCapabilitiesResponse, error) {
	return &spec.GetPluginCapabilitiesResponse{Capabilities: []*spec.PluginCapability{
		{Type: &spec.PluginCapability_Service_{Service: &spec.PluginCapability_Service{Type: spec.PluginCapability_Service_CONTROLLER_SERVICE}}},
		{Type: &spec.PluginCapability_Service_{Service: &spec.PluginCapability_Service{Type: spec.PluginCapability_Service_GROUP_CONTROLLER_SERVICE}}},
		{Type: &spec.PluginCapability_VolumeExpansion_{VolumeExpansion: &spec.PluginCapability_VolumeExpansion{Type: spec.PluginCapability_VolumeExpansion_ONLINE}}},
	}}, nil
}

func (Identity) Probe(context.Context, *spec.ProbeRequest) (*spec.ProbeResponse, error) {
	return &spec.ProbeResponse{Ready: wrapperspb.Bool(true)}, nil
}

// Serve listens on a socket, in place of any that is left over, and serves in the background until the
// context ends. Requests are never logged: some hold keys.
func Serve(ctx context.Context, socket string, register func(*grpc.Server), options ...grpc.ServerOption) (stopped <-chan error, err error) {
	if err := os.Remove(socket); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return nil, err
	}
	server := grpc.NewServer(options...)
	register(server)
	context.AfterFunc(ctx, server.Stop)
	result := make(chan error, 1)
	go func() {
		if err := server.Serve(listener); ctx.Err() == nil {
			result <- fmt.Errorf("serving %s: %w", socket, err)
		}
		close(result)
	}()
	return result, nil
}

// progressDetail marks the status of a call whose work is going well.
const progressDetail = "progress"

// Progress answers a call whose work goes on without a fault. CSI has no way to say so, other than an error that the caller retries.
func Progress(message string) error {
	marked, err := status.New(codes.Unavailable, message).WithDetails(wrapperspb.String(progressDetail))
	if err != nil {
		return err
	}
	return marked.Err()
}

// ProgressIn returns the message of an error from Progress.
func ProgressIn(err error) (message string, ok bool) {
	answer := status.Convert(err)
	return answer.Message(), slices.ContainsFunc(answer.Details(), func(detail any) bool {
		text, _ := detail.(*wrapperspb.StringValue)
		return text.GetValue() == progressDetail
	})
}

// Require returns an error if a field of a request has its type's zero value.
func Require[T comparable](name string, value T) error {
	var zero T
	if value == zero {
		return status.Errorf(codes.InvalidArgument, "the request has no %s", name)
	}
	return nil
}
