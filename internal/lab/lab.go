// Package lab runs a real multi-node Kubernetes on one machine, each node in namespaces of
// its own. A lab outlives the program that started it: all state is in its folder.
package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"

	"keelson.dev/keelson/internal/lab/folder"
	"keelson.dev/keelson/internal/lab/network"
)

// StateEnv is the environment variable that names the lab's folder.
const StateEnv = "KEELSON_LAB_STATE"

// Lab is a handle on this machine's lab, whether or not it runs. It is safe for concurrent use.
type Lab struct {
	binDir string
	home   folder.Owned
	site   network.Site
	// first is site a, if this is site b.
	first *Lab

	mu  sync.Mutex
	log io.Writer
}

// Open returns the lab. Up and Load take keelson-lab, keelsond and keelson-helper from
// binDir. Progress lines go to progress.
func Open(binDir string, progress io.Writer) (*Lab, error) {
	if os.Geteuid() != 0 {
		return nil, errors.New("the lab needs root, for namespaces and loop devices: use sudo")
	}
	binDir, err := filepath.Abs(binDir)
	if err != nil {
		return nil, err
	}
	home, err := folder.Claim(setting(StateEnv, "/var/lib/keelson-lab"))
	if err != nil {
		return nil, err
	}
	return &Lab{binDir: binDir, home: home, log: progress}, nil
}

// Kubeconfig returns the path of an administrator's kubeconfig that works from the host.
func (l *Lab) Kubeconfig() (string, error) {
	_, err := l.running()
	return l.kubeconfig(), err
}

// Kubectl returns the path of the kubectl that matches the running lab.
func (l *Lab) Kubectl() (string, error) {
	s, err := l.running()
	if err != nil {
		return "", err
	}
	return filepath.Join(s.Programs.Kubernetes, "kubectl"), nil
}

// Nodes returns the names of the running lab's nodes, on or off.
func (l *Lab) Nodes() ([]string, error) {
	s, err := l.running()
	if err != nil {
		return nil, err
	}
	var names []string
	for _, n := range s.Nodes {
		names = append(names, n.name())
	}
	return names, nil
}

// CgroupName tells the running lab's processes from those of another lab.
func (l *Lab) CgroupName() (string, error) {
	s, err := l.running()
	if err != nil {
		return "", err
	}
	return s.Name, nil
}

// LogDir returns the host's folder with a node's /var/log.
func (l *Lab) LogDir(node string) string { return l.home.Path("nodes", node, "log") }

func (l *Lab) kubeconfig() string { return l.home.Path("kubeconfig") }

func (l *Lab) controlDir() string { return l.home.Path("control") }

func (l *Lab) nodeDir(n *node, elem ...string) string {
	return filepath.Join(l.home.Path("nodes", n.name()), filepath.Join(elem...))
}

func (l *Lab) progress(format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, _ = fmt.Fprintf(l.log, format+"\n", args...)
}

func (l *Lab) lock(ctx context.Context) (unlock func(), err error) {
	return l.home.Lock(ctx, func() { l.progress("Waiting for another keelson-lab command") })
}

func setting(name, fallback string) string {
	if value := os.Getenv(name); value != "" {
		return value
	}
	return fallback
}
