// Package guest is the part of the lab that runs inside a node: its boot, its init, its
// device entries and its losetup.
package guest

import (
	_ "embed"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"keelson.dev/keelson/internal/lab/cgroup"
	"keelson.dev/keelson/internal/lab/folder"
)

// Paths in a node.
const (
	// Program is the lab's own program.
	Program = sharedDir + "/keelson-lab"
	// StoreDir is the store of unpacked images.
	StoreDir = "/opt/images"
	// BootedFile exists once the node has its images and has started its kubelet.
	BootedFile = runDir + "/booted"

	sharedDir     = "/opt/lab"
	kubernetesDir = "/opt/kubernetes"
	configDir     = "/etc/lab"
	runDir        = "/run/lab"
	cgroupDir     = "/sys/fs/cgroup"
	searchPath    = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:" + kubernetesDir
)

// Files that the host writes for a node.
const (
	// ImageArchive is Keelson's image, in the shared folder.
	ImageArchive = "keelson.tar"
	// DisksFile maps each plugged disk's link name to its loop.Device, in the config folder.
	DisksFile = "disks.json"

	configFile = "node.json"
)

// Environment is that of every process that the lab starts in a node.
var Environment = []string{"PATH=" + searchPath, "HOME=/root", "LANG=C.UTF-8"}

// Config describes a node.
type Config struct {
	Name       string
	Address    string
	PodCIDR    string
	AllPodCIDR string
	// Address6 and PodCIDR6 are empty in a lab without IPv6.
	Address6, PodCIDR6 string
	DNS                string
	Cgroup             cgroup.Group

	// Folders of the host.
	Dir, Root, Store, Kubernetes, Shared string
}

// ConfigDir returns the host's path of the folder with the node's settings and credentials.
func (c Config) ConfigDir() string { return filepath.Join(c.Dir, "config") }

//go:embed containerd.toml
var containerdConfig []byte

type object = map[string]any

// Write writes the node's settings and those of its programs.
func (c Config) Write() error {
	// Lowering a score takes CAP_SYS_RESOURCE, which root lacks in many containers.
	score, err := os.ReadFile("/proc/self/oom_score_adj")
	if err != nil {
		return err
	}
	oomScore, err := strconv.Atoi(strings.TrimSpace(string(score)))
	if err != nil {
		return err
	}
	_, err = os.Stat("/proc/sys/net/bridge")
	bridgeFilters := err == nil
	return errors.Join(
		folder.WriteJSON(filepath.Join(c.ConfigDir(), configFile), c),
		folder.WriteJSON(filepath.Join(c.ConfigDir(), "kubelet.json"), c.kubelet(oomScore)),
		folder.WriteJSON(filepath.Join(c.ConfigDir(), "kube-proxy.json"), c.proxy(oomScore, bridgeFilters)),
		folder.WriteJSON(filepath.Join(c.ConfigDir(), "10-lab.conflist"), c.podNetwork()),
		os.WriteFile(filepath.Join(c.ConfigDir(), "containerd.toml"), containerdConfig, 0o600),
	)
}

func (c Config) kubelet(oomScore int) object {
	return object{
		"apiVersion":        "kubelet.config.k8s.io/v1beta1",
		"kind":              "KubeletConfiguration",
		"authentication":    object{"x509": object{"clientCAFile": configDir + "/ca.crt"}},
		"tlsCertFile":       configDir + "/kubelet.crt",
		"tlsPrivateKeyFile": configDir + "/kubelet.key",
		"cgroupDriver":      "cgroupfs",
		"failCgroupV1":      false,
		"failSwapOn":        false,
		"clusterDNS":        []string{c.DNS},
		"clusterDomain":     "cluster.local",
		"oomScoreAdj":       oomScore,
		// Makes the kubelet carry on when it may not raise a limit.
		"featureGates": object{"KubeletInUserNamespace": true},
		// No image can be pulled again, and the disk that fills is the host's.
		"imageGCHighThresholdPercent": 100,
		"evictionHard":                object{"nodefs.available": "0%", "imagefs.available": "0%", "nodefs.inodesFree": "0%"},
	}
}

func (c Config) proxy(oomScore int, bridgeFilters bool) object {
	return object{
		"apiVersion":       "kubeproxy.config.k8s.io/v1alpha1",
		"kind":             "KubeProxyConfiguration",
		"clientConnection": object{"kubeconfig": configDir + "/kube-proxy.kubeconfig"},
		"clusterCIDR":      c.AllPodCIDR,
		"oomScoreAdj":      oomScore,
		// Without br_netfilter, a reply between two pods of one node would bypass the translation.
		"iptables": object{"masqueradeAll": !bridgeFilters},
		// Zero leaves the host's connection tracking alone.
		"conntrack": object{"maxPerCore": 0, "tcpEstablishedTimeout": "0s", "tcpCloseWaitTimeout": "0s"},
	}
}

func (c Config) podNetwork() object {
	ranges, routes := [][]object{{{"subnet": c.PodCIDR}}}, []object{{"dst": "0.0.0.0/0"}}
	if c.PodCIDR6 != "" {
		ranges, routes = append(ranges, []object{{"subnet": c.PodCIDR6}}), append(routes, object{"dst": "::/0"})
	}
	return object{"cniVersion": "0.4.0", "name": "lab", "plugins": []object{{
		"type": "bridge", "bridge": "cni0", "isGateway": true, "hairpinMode": true,
		"ipam": object{"type": "host-local", "ranges": ranges, "dataDir": "/run/cni-ipam", "routes": routes},
	}}}
}
