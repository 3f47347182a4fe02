package lab

import (
	"bytes"
	"cmp"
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
	"keelson.dev/keelson/internal/lab/machine"
	"keelson.dev/keelson/internal/lab/process"
)

// NodeOff cuts a node's power: nothing in it gets to flush or to close a connection.
func (l *Lab) NodeOff(ctx context.Context, name string) error {
	return l.changeNode(ctx, name, l.powerOff)
}

// NodeOn boots a node that is off, and waits until it is Ready unless it is cut off.
func (l *Lab) NodeOn(ctx context.Context, name string) error {
	var lab *state
	var booted *node
	var since time.Time
	err := l.changeNode(ctx, name, func(s *state, n *node) error {
		lab, booted = s, n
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
	return l.awaitNode(ctx, lab, booted, since)
}

// NodeReaddress switches a node off, and gives it its other IPv4 address for when it next boots.
func (l *Lab) NodeReaddress(ctx context.Context, name string) error {
	return l.changeNode(ctx, name, func(s *state, n *node) error {
		if err := l.powerOff(s, n); err != nil {
			return err
		}
		n.Moved = !n.Moved
		return errors.Join(s.reroute(n), l.rerouteMachines(ctx, s, n))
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
		Name: n.name(), Address: n.address(), PodCIDR: n.podCIDR(), AllPodCIDR: s.Site.Pods(), DNS: s.Site.Hub(),
		Address6: n.address6(), PodCIDR6: n.podCIDR6(),
		Cgroup: s.nodeCgroup(n), Dir: l.nodeDir(n), Shared: l.home.Path("shared"),
		Root: s.Images.NodeRoot, Store: s.Images.Store, Kubernetes: s.Programs.Kubernetes,
	}
}

func (l *Lab) createNode(ctx context.Context, s *state, n *node, authority *kube.Authority, disks int) error {
	dir := l.guestConfig(s, n).ConfigDir()
	for _, dir := range []string{dir, l.nodeDir(n, "disks"), l.nodeDir(n, "loops"), l.nodeDir(n, "lib")} {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
	}
	server, user := "https://"+s.Site.API(), "system:node:"+n.name()
	err := errors.Join(
		os.WriteFile(filepath.Join(dir, "ca.crt"), authority.PEM, 0o600),
		authority.WritePair(filepath.Join(dir, "kubelet"), kube.Identity{User: user, Hosts: append(n.addresses(), n.name())}),
		authority.WriteKubeconfig(filepath.Join(dir, "kubelet.kubeconfig"), server, kube.Identity{User: user, Groups: []string{"system:nodes"}}),
		authority.WriteKubeconfig(filepath.Join(dir, "kube-proxy.kubeconfig"), server, kube.Identity{User: "system:kube-proxy"}),
		l.forgetPods(ctx, s, n),
	)
	for _, letter := range letters[:disks] {
		err = errors.Join(err, l.createDisk(n, string(letter)))
	}
	if n.Virtual {
		err = errors.Join(err, l.machine(s, n).Create(ctx))
	}
	return err
}

// forgetPods leaves a node that is off with the lab's images and no trace of a cluster.
func (l *Lab) forgetPods(ctx context.Context, s *state, n *node) error {
	if n.Virtual {
		return l.machine(s, n).ForgetPods(ctx)
	}
	for _, dir := range []string{"lib/kubelet", "lib/containerd", "lib/cni", "log/pods", "log/containers"} {
		if err := os.RemoveAll(l.nodeDir(n, dir)); err != nil {
			return err
		}
	}
	return image.CloneStore(s.Images.Store, guest.StoreDir, l.nodeDir(n, "lib/containerd"))
}

func (l *Lab) powerOn(s *state, n *node) error {
	if n.Virtual {
		return l.startMachine(s, n)
	}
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

func (l *Lab) awaitNode(ctx context.Context, s *state, n *node, since time.Time) error {
	client, err := kube.NewClient(l.kubeconfig())
	if err != nil {
		return err
	}
	limit := startLimit
	if n.Virtual {
		limit = machine.BootLimit
	}
	if err = l.awaitBoot(ctx, s, n); err == nil && !n.Cut {
		err = process.Await(ctx, limit, func() error {
			if !n.Init.Alive() {
				return os.ErrProcessDone
			}
			return client.CheckNode(ctx, n.name(), since)
		})
	}
	if errors.Is(err, os.ErrProcessDone) {
		err = errors.New(cmp.Or(lastLine(filepath.Join(l.LogDir(n.name()), "init.log")), "it is off"))
	} else if err != nil && n.Virtual {
		err = fmt.Errorf("%w; its console ends with %q", err, lastLine(filepath.Join(l.LogDir(n.name()), "console.log")))
	}
	if err != nil {
		return fmt.Errorf("%s did not start: %w (see %s)", n.name(), err, l.LogDir(n.name()))
	}
	return nil
}

// awaitBoot waits until a node has its images and has started its kubelet.
func (l *Lab) awaitBoot(ctx context.Context, s *state, n *node) error {
	if n.Virtual {
		return l.machine(s, n).AwaitBoot(ctx)
	}
	return process.Await(ctx, startLimit, func() error {
		if !n.Init.Alive() {
			return os.ErrProcessDone
		}
		_, err := os.Stat(n.Init.Path(guest.BootedFile))
		return err
	})
}

func lastLine(path string) string {
	data, _ := os.ReadFile(path)
	data = bytes.TrimSpace(data)
	return string(data[bytes.LastIndexByte(data, '\n')+1:])
}

// powerOff also clears up after a node that was killed. It changes only n, so nodes can go side by side.
func (l *Lab) powerOff(s *state, n *node) error {
	if n.Virtual {
		return s.stopMachine(n)
	}
	group := s.nodeCgroup(n)
	// An error must not leave the node frozen, so every step runs.
	err := errors.Join(
		// Before the freeze, while the FUSE servers still answer.
		l.claimLoops(s, []*node{n}, loop.List()),
		group.Freeze(),
		s.unwireNode(n),
		l.breakDisks(n, "*"),
		l.attachedBy(s, n).AbortFUSE(),
		group.Kill(),
	)
	if awaitEnd(group, 2*time.Second, n.Init) != nil {
		err = errors.Join(err, l.attachedBy(s, n).AbortOrphanedFUSE(), awaitEnd(group, stopLimit, n.Init))
	}
	if err == nil {
		n.Init = process.ID{}
		err = l.releaseLoops(s, n)
	}
	if err != nil {
		return fmt.Errorf("switch %s off: %w", n.name(), err)
	}
	return nil
}
