package node

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/driver/mounts"
	"keelson.dev/keelson/drivers/ceph/internal/access"
	"keelson.dev/keelson/drivers/ceph/internal/cephx"
)

// mountTimeout leaves room for the cause to reach the pod within a minute.
const mountTimeout = 25 * time.Second

// Clients implements driver.NodeDriver.
func (d Driver) Clients(ctx context.Context) []v1alpha1.VolumeClient {
	choose := func(kind v1alpha1.VolumeKind, module, proof string) v1alpha1.VolumeClient {
		client := v1alpha1.VolumeClient{Driver: d.Name(), Kind: kind, Type: v1alpha1.KernelClient}
		if err := loadModule(ctx, module, proof); err != nil {
			client.Type, client.Message = v1alpha1.UserspaceClient, err.Error()
		}
		return client
	}
	return []v1alpha1.VolumeClient{choose(v1alpha1.BlockVolume, "rbd", rbdBus), choose(v1alpha1.FileVolume, "ceph", "/sys/module/ceph")}
}

// loadModule makes sure that the path proof, which the module provides, exists. That is all that it judges by.
func loadModule(ctx context.Context, module, proof string) error {
	if release := kernelRelease(); !cephx.KernelSpeaksV2(release) {
		return fmt.Errorf("kernel %s is older than 5.11, and cannot speak the monitors' protocol", release)
	}
	if _, err := os.Stat(proof); err != nil {
		_ = mounts.Modprobe(ctx, module)
	}
	if _, err := os.Stat(proof); err != nil {
		return fmt.Errorf("the kernel has no module %s", module)
	}
	// Authentication needs these, and a node without its own modprobe cannot load them on demand. Those
	// that a kernel lacks are built in, or are for a type of key that it does not know.
	_ = mounts.Modprobe(ctx, "cbc", "gcm", "cts", "authenc", "krb5enc", "cmac")
	return nil
}

func kernelRelease() string {
	var name unix.Utsname
	// It fails only for a bad address.
	_ = unix.Uname(&name)
	return unix.ByteSliceToString(name.Release[:])
}

// kernelLogin returns the user and key that this node's kernel can use.
func kernelLogin(a access.Access) (user, key string, err error) {
	switch {
	case cephx.KernelKnows(kernelRelease(), cephx.TypeOf(a.Key)):
		return a.User, a.Key, nil
	case a.OldKey == "":
		return "", "", errors.New("this node's kernel needs a key of the older type, which the operator has not issued yet")
	}
	return a.OldUser, a.OldKey, nil
}

// Login implements driver.NodeDriver.
func (Driver) Login(m driver.Mount) string {
	// A mount that cannot log in has no user.
	a, _ := access.Decode(m.Access)
	if isKernel(m) {
		a.User, _, _ = kernelLogin(a)
	}
	return a.User
}

func isKernel(m driver.Mount) bool { return m.Client == v1alpha1.KernelClient }
