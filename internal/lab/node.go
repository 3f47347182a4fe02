package lab

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/internal/lab/cgroup"
	"keelson.dev/keelson/internal/lab/guest"
	"keelson.dev/keelson/internal/lab/image"
	"keelson.dev/keelson/internal/lab/kube"
	"keelson.dev/keelson/internal/lab/loop"
	"keelson.dev/keelson/internal/lab/process"
)

// NodeOff cuts a node's power: nothing in it gets to flush or to close a connection.
func (l *Lab) NodeOff(ctx context.Context, name string) error {
	return l.changeNode(ctx, name, l.powerOff)
}

// NodeOn boots a node that is off, and waits until it is Ready unless it is cut off.
func (l *Lab) NodeOn(ctx context.Context, name string) error {
	var booted *node
	var since time.Time
	err := l.changeNode(ctx, name, func(s *state, n *node) error {
		booted = n
		if n.Init.Alive() {
			return nil
		}
		// A node that was killed rather than switched off has left things behind.
		if err := l.powerOff(s, n); err != nil {
			return err
		}
		since = time.Now()
		return l.powerOn(s, n)
	})
	if err != nil {
		return err
	}
	return l.awaitNode(ctx, booted, since)
}

// NodeReaddress switches a node off, and gives it its other IPv4 address for when it next boots.
func (l *Lab) NodeReaddress(ctx context.Context, name string) error {
	return l.changeNode(ctx, name, func(s *state, n *node) error {
		if err := l.powerOff(s, n); err != nil {
			return err
		}
		n.Moved = !n.Moved
		return s.reroute(n)
	})
}

// NodeCut separates a node from the other nodes, the API and DNS, also across a power cut.
func (l *Lab) NodeCut(ctx context.Context, name string) error { return l.setCut(ctx, name, true) }

// NodeHeal undoes NodeCut.
func (l *Lab) NodeHeal(ctx context.Context, name string) error { return l.setCut(ctx, name, false) }

func (l *Lab) setCut(ctx context.Context, name string, cut bool) error {
	return l.changeNode(ctx, name, func(s *state, n *node) error {
		if n.Cut = cut; !n.Init.Alive() {
			return nil
		}
		return s.applyCut(n)
	})
}

func (s *state) nodeCgroup(n *node) cgroup.Group { return s.cgroup().Child(n.name()) }

func (l *Lab) guestConfig(s *state, n *node) guest.Config {
	return guest.Config{
		Name: n.name(), Address: n.address(), PodCIDR: n.podCIDR(), AllPodCIDR: podCIDR, DNS: hubAddress,
		Address6: n.address6(), PodCIDR6: n.podCIDR6(),
		Cgroup: s.nodeCgroup(n), Dir: l.nodeDir(n), Shared: l.home.Path("shared"),
		Root: s.Images.NodeRoot, Store: s.Images.Store, Kubernetes: s.Programs.Kubernetes,
	}
}

func (l *Lab) createNode(s *state, n *node, authority *kube.Authority, disks int) error {
	dir := l.guestConfig(s, n).ConfigDir()
	for _, dir := range []string{dir, l.nodeDir(n, "disks"), l.nodeDir(n, "loops"), l.nodeDir(n, "lib")} {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
	}
	server, user := "https://"+apiAddress, "system:node:"+n.name()
	err := errors.Join(
		os.WriteFile(filepath.Join(dir, "ca.crt"), authority.PEM, 0o600),
		authority.WritePair(filepath.Join(dir, "kubelet"), kube.Identity{User: user, Hosts: append(n.addresses(), n.name())}),
		authority.WriteKubeconfig(filepath.Join(dir, "kubelet.kubeconfig"), server, kube.Identity{User: user, Groups: []string{"system:nodes"}}),
		authority.WriteKubeconfig(filepath.Join(dir, "kube-proxy.kubeconfig"), server, kube.Identity{User: "system:kube-proxy"}),
		l.forgetPods(s, n),
	)
	for _, letter := range letters[:disks] {
		err = errors.Join(err, l.createDisk(n, string(letter)))
	}
	return err
}

// forgetPods leaves a node that is off with the lab's images and no trace of a cluster.
func (l *Lab) forgetPods(s *state, n *node) error {
	for _, dir := range []string{"lib/kubelet", "lib/containerd", "lib/cni", "log/pods", "log/containers"} {
		if err := os.RemoveAll(l.nodeDir(n, dir)); err != nil {
			return err
		}
	}
	return image.CloneStore(s.Images.Store, guest.StoreDir, l.nodeDir(n, "lib/containerd"))
}

func (l *Lab) powerOn(s *state, n *node) error {
	config := l.guestConfig(s, n)
	if err := errors.Join(config.Write(), l.plugDisks(s, n)); err != nil {
		return err
	}
	return l.spawn(daemon{
		role: roleBoot, dir: config.ConfigDir(), log: filepath.Join(l.LogDir(n.name()), "init.log"),
		namespaces: unix.CLONE_NEWPID | unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC,
		cgroup:     s.nodeCgroup(n),
		prepare: func(id process.ID) error {
			n.Init = id
			return errors.Join(l.save(s), s.wireNode(n))
		},
	})
}

func (l *Lab) awaitNode(ctx context.Context, n *node, since time.Time) error {
	client, err := kube.NewClient(l.kubeconfig())
	if err != nil {
		return err
	}
	err = process.Await(ctx, startLimit, func() error {
		if !n.Init.Alive() {
			return os.ErrProcessDone
		}
		if _, err := os.Stat(n.hostPath(guest.BootedFile)); err != nil || n.Cut {
			return err
		}
		return client.CheckNode(ctx, n.name(), since)
	})
	if errors.Is(err, os.ErrProcessDone) {
		err = errors.New(lastLine(filepath.Join(l.LogDir(n.name()), "init.log")))
	}
	if err != nil {
		return fmt.Errorf("%s did not start: %w (see %s)", n.name(), err, l.LogDir(n.name()))
	}
	return nil
}

// hostPath is good only for paths with no absolute link in them.
func (n *node) hostPath(path string) string { return fmt.Sprintf("/proc/%d/root%s", n.Init.PID, path) }

func lastLine(path string) string {
	data, _ := os.ReadFile(path)
	data = bytes.TrimSpace(data)
	return string(data[bytes.LastIndexByte(data, '\n')+1:])
}

// powerOff also clears up after a node that was killed. It changes only n, so nodes can go side by side.
func (l *Lab) powerOff(s *state, n *node) error {
	group := s.nodeCgroup(n)
	// An error must not leave the node frozen, so every step runs.
	err := errors.Join(
		// Before the freeze, while the FUSE servers still answer.
		l.claimLoops(s, []*node{n}, loop.List()),
		group.Freeze(),
		s.unwireNode(n),
		l.breakDisks(n, "*"),
		abortFUSE(fuseDevices(privateMounts(group))),
		group.Kill(),
	)
	if awaitEnd(group, 2*time.Second, n.Init) != nil {
		err = errors.Join(err, abortFUSE(l.orphanedFUSE(n)), awaitEnd(group, stopLimit, n.Init))
	}
	if err == nil {
		n.Init = process.ID{}
		err = l.releaseLoops(n)
	}
	if err != nil {
		return fmt.Errorf("switch %s off: %w", n.name(), err)
	}
	return nil
}
