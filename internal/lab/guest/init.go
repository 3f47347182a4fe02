package guest

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/internal/lab/folder"
	"keelson.dev/keelson/internal/lab/kube"
	"keelson.dev/keelson/internal/lab/process"
)

const containerdSocket = "/run/containerd/containerd.sock"

// ImportCommand loads Keelson's image into a node's containerd.
var ImportCommand = []string{"ctr", "--namespace", "k8s.io", "images", "import", sharedDir + "/" + ImageArchive}

// Init is a node's first process. It returns only if the node cannot start.
func Init() error {
	c, err := readConfig()
	if err != nil {
		return err
	}
	if err := SyncDevices(); err != nil {
		return err
	}
	first := process.NewInit("/var/log")
	go watchDevices(first)
	if err := first.Run("mount", "--all"); err != nil {
		log.Printf("starting without a filesystem of /etc/fstab: %v", err)
	}

	first.Keep("containerd", "--config", configDir+"/containerd.toml")
	err = process.Await(context.Background(), time.Minute, func() error {
		_, err := os.Stat(containerdSocket)
		return err
	})
	if err != nil {
		return err
	}
	// At every boot, since the image may have changed while the node was off.
	if err := first.Run(ImportCommand...); err != nil {
		return err
	}
	awaitAPI()
	first.Keep("kube-proxy", "--config", configDir+"/kube-proxy.json")
	first.Keep("kubelet", "--config", configDir+"/kubelet.json", "--kubeconfig", configDir+"/kubelet.kubeconfig", "--node-ip", strings.TrimSuffix(c.Address+","+c.Address6, ","))
	if err := os.WriteFile(BootedFile, nil, 0o644); err != nil {
		return err
	}
	select {}
}

// awaitAPI spares the kubelet a back-off that outlasts the API server's start. A node
// that is cut off goes on without.
func awaitAPI() {
	client, err := kube.NewClient(configDir + "/kubelet.kubeconfig")
	if err == nil {
		ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		defer cancel()
		err = process.Await(ctx, time.Minute, func() error { return client.Check(ctx, "/readyz") })
	}
	if err != nil {
		log.Printf("starting without the API: %v", err)
	}
}

// Run replaces this process with a command in the node's cgroup. The caller is in all of
// the node's other namespaces; v2 lets it join the group only from outside that one.
func Run(args []string) error {
	c, err := readConfig()
	if err != nil {
		return err
	}
	if err := c.Cgroup.At(cgroupDir).Leaf().Add(os.Getpid()); err != nil {
		return err
	}
	runtime.LockOSThread()
	namespace, err := unix.Open("/proc/1/ns/cgroup", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		err = unix.Setns(namespace, unix.CLONE_NEWCGROUP)
	}
	if err != nil {
		return fmt.Errorf("enter the cgroup namespace: %w", err)
	}
	program, err := exec.LookPath(args[0])
	if err != nil {
		return err
	}
	return os.NewSyscallError("exec "+program, unix.Exec(program, args, os.Environ()))
}

func readConfig() (c Config, err error) {
	err = folder.ReadJSON(filepath.Join(configDir, configFile), &c)
	return c, err
}
