package nfs

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/driver/folders"
	"keelson.dev/keelson/driver/mounts"
	"keelson.dev/keelson/driver/steward"
)

// NodeDriver is the agent's side. It mounts with the kernel's client.
type NodeDriver struct{ folders.Directories }

var _ driver.FileClient = NodeDriver{}

// Name implements driver.NodeDriver.
func (NodeDriver) Name() string { return name }

const module = "nfsv4"

// Clients implements driver.NodeDriver. It loads no module on a node that may never need it.
func (NodeDriver) Clients(ctx context.Context) []v1alpha1.VolumeClient {
	client := v1alpha1.VolumeClient{Driver: name, Kind: v1alpha1.FileVolume, Type: v1alpha1.KernelClient}
	if known, _ := os.ReadFile("/proc/filesystems"); !bytes.Contains(known, []byte("\tnfs4\n")) && mounts.Modprobe(ctx, "--dry-run", module) != nil {
		client.Type, client.Message = v1alpha1.NoClient, "its kernel has no NFS client. Install the module "+module+" and restart the node's agent, or run the pod on another node"
	}
	return []v1alpha1.VolumeClient{client}
}

// MountFiles implements driver.FileClient. It makes the system call itself, so the node needs no NFS programs.
func (NodeDriver) MountFiles(ctx context.Context, m driver.Mount, target string, options []string) error {
	address, err := netip.ParseAddr(m.Access[accessServer])
	if err != nil {
		return errors.New("the volume's node-stage Secret is not given, or lacks the server's address")
	}
	// A hard mount would wait for a server that is down, and not say so.
	server := netip.AddrPortFrom(address, port)
	conn, err := (&net.Dialer{Timeout: 5 * time.Second}).DialContext(ctx, "tcp", server.String())
	if err != nil {
		return fmt.Errorf("the NFS server cannot be reached from node %s: %w", m.Node, err)
	}
	// The client may be built in. The mount says if it is missing.
	_, _ = conn.Close(), mounts.Modprobe(ctx, module)
	flags, rest := mounts.SplitOptions(options)
	host, protocol := address.String(), "tcp"
	if address.Is6() {
		host, protocol = "["+host+"]", "tcp6"
	}
	data := append([]string{"vers=4.1", "hard", "proto=" + protocol, "addr=" + address.String(), "clientaddr=" + conn.LocalAddr().(*net.TCPAddr).IP.String()}, rest...)
	if err := unix.Mount(host+":"+path.Join("/", m.Parent, steward.VolumesDir, m.Name), target, "nfs4", flags, strings.Join(data, ",")); err != nil {
		return fmt.Errorf("mounting %s on node %s: the kernel refuses (its log says more): %w", m.Name, m.Node, err)
	}
	return nil
}

// CheckFiles implements driver.FileClient. The kernel's client cannot die.
func (NodeDriver) CheckFiles(driver.Mount) error { return nil }

// ReleaseFiles implements driver.FileClient.
func (NodeDriver) ReleaseFiles(context.Context, driver.Mount) error { return nil }
