package nfs

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/driver/folders"
	"keelson.dev/keelson/driver/mounts"
	"keelson.dev/keelson/driver/mtls"
	"keelson.dev/keelson/driver/steward"
	"keelson.dev/keelson/drivers/nfs/tunnel"
)

// NodeDriver is the agent's side. It mounts with the kernel's client, through a tunnel.
type NodeDriver struct {
	folders.Directories
	// Tunnel is a program that calls tunnel.Run, with its arguments.
	Tunnel []string
}

var _ interface {
	driver.FileClient
	driver.FileMender
	driver.LoginRequirer
} = NodeDriver{}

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

// RequiresLogin implements driver.LoginRequirer.
func (NodeDriver) RequiresLogin() {}

// Login implements driver.NodeDriver.
func (NodeDriver) Login(m driver.Mount) string { return mtls.Login(m.Access) }

func (d NodeDriver) tunnel(m driver.Mount) tunnel.Node {
	return tunnel.Node{Dir: m.Dir, Command: d.Tunnel}
}

// MountFiles implements driver.FileClient. It makes the system call itself, so the node needs no NFS programs.
func (d NodeDriver) MountFiles(ctx context.Context, m driver.Mount, target string, options []string) error {
	address, err := netip.ParseAddr(m.Access[accessServer])
	if err != nil {
		return errors.New("the volume's node-stage Secret is not given, or lacks the server's address")
	}
	credentials, granted := mtls.Granted(m.Access)
	if !granted {
		return errors.New("the volume's node-stage Secret has no certificate yet. It gets one when the upgraded operator has restarted the NFS server, which it does not while the StorageCluster is paused")
	}
	// A hard mount would wait for a server that is down, and not say so.
	remote := tunnel.Remote{Address: netip.AddrPortFrom(address, port).String(), Credentials: credentials}
	conn, err := remote.Dial(ctx)
	if err != nil {
		return fmt.Errorf("the NFS server cannot be reached from node %s: %w", m.Node, err)
	}
	// The client may be built in. The mount says if it is missing.
	_, _ = conn.Close(), mounts.Modprobe(ctx, module)
	network, err := d.tunnel(m).Open(remote)
	if err != nil {
		return fmt.Errorf("opening the tunnel for %s on node %s: %w", m.Name, m.Node, err)
	}
	flags, rest := mounts.SplitOptions(options)
	data := append([]string{"vers=4.1", "hard", "proto=tcp", "addr=" + tunnel.Host, "clientaddr=" + tunnel.Host}, rest...)
	return errors.Join(network.Do(func() error {
		if err := nameClient(m.Node); err != nil {
			return err
		}
		if err := unix.Mount(tunnel.Host+":"+path.Join("/", m.Parent, steward.VolumesDir, m.Name), target, "nfs4", flags, strings.Join(data, ",")); err != nil {
			return fmt.Errorf("mounting %s on node %s: the kernel refuses (its log says more): %w", m.Name, m.Node, err)
		}
		return nil
	}), network.Close())
}

// nameClient gives the thread a host name of its own. The kernel has one client in each network namespace and
// names it after the host, and the server would take a second of the same name for the first after a reboot.
func nameClient(node string) error {
	if err := unix.Unshare(unix.CLONE_NEWUTS); err != nil {
		return os.NewSyscallError("unshare", err)
	}
	return os.NewSyscallError("sethostname", unix.Sethostname(fmt.Appendf(nil, "%.40s-%.16s", node, rand.Text())))
}

// CheckFiles implements driver.FileClient. The kernel's client cannot die, and it waits for a tunnel that has.
func (NodeDriver) CheckFiles(driver.Mount) error { return nil }

// MendFiles implements driver.FileMender.
func (d NodeDriver) MendFiles(m driver.Mount) error { return d.tunnel(m).Mend() }

// ReleaseFiles implements driver.FileClient.
func (d NodeDriver) ReleaseFiles(_ context.Context, m driver.Mount) error { return d.tunnel(m).Close() }
