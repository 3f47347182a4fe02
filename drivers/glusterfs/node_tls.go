package glusterfs

import (
	"errors"
	"fmt"
	"os/exec"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/driver/detached"
	"keelson.dev/keelson/driver/mtls"
	"keelson.dev/keelson/driver/thread"
	"keelson.dev/keelson/drivers/glusterfs/glusterd"
)

var _ driver.LoginRequirer = NodeDriver{}

// RequiresLogin implements driver.LoginRequirer.
func (NodeDriver) RequiresLogin() {}

// Login implements driver.NodeDriver.
func (NodeDriver) Login(m driver.Mount) string { return mtls.Login(m.Access) }

// startClient runs Gluster's client, with TLS unless the cluster has yet to admit certificates.
func startClient(m driver.Mount, args []string) error {
	credentials, granted := mtls.Granted(m.Access)
	if !granted {
		return detached.Start(m.Dir, exec.Command("glusterfs", args...))
	}
	if err := glusterd.WriteCertificates(m.Dir, credentials); err != nil {
		return err
	}
	// The client uses TLS even while the volume's options do not ask for it, so that it outlasts their change.
	cmd := exec.Command("glusterfs", append([]string{"--secure-mgmt=on", "--xlator-option=*-client-*.transport.socket.ssl-enabled=on"}, args...)...)
	return thread.Disposable(func() error {
		if err := showAsCertificates(m.Dir); err != nil {
			return fmt.Errorf("giving Gluster's client its certificate: %w", err)
		}
		return detached.Start(m.Dir, cmd)
	})
}

// showAsCertificates gives the thread a mount namespace in which a folder lies where Gluster looks. The client
// reads the files at each reconnection, also after the agent's container has gone, and each cluster has its own.
func showAsCertificates(dir string) error {
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return err
	}
	// Only the root stops passing mounts on. The kubelet's folder must, for the volume to appear there.
	if err := unix.Mount("", "/", "", unix.MS_SLAVE, ""); err != nil {
		return err
	}
	for _, target := range glusterd.CertificateDirs {
		if err := unix.Mount(dir, target, "", unix.MS_BIND, ""); err != nil && !errors.Is(err, unix.ENOENT) {
			return err
		}
	}
	return nil
}
