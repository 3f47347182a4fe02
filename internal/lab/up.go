package lab

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"keelson.dev/keelson/internal/lab/cgroup"
	"keelson.dev/keelson/internal/lab/control"
	"keelson.dev/keelson/internal/lab/folder"
	"keelson.dev/keelson/internal/lab/guest"
	"keelson.dev/keelson/internal/lab/image"
	"keelson.dev/keelson/internal/lab/kube"
	"keelson.dev/keelson/internal/lab/loop"
	"keelson.dev/keelson/internal/lab/machine"
	"keelson.dev/keelson/internal/lab/process"
)

// Size is how many nodes a lab has, and how many disks each starts with.
type Size struct {
	Nodes, Disks int
	// IPv6 gives nodes and pods a second address. Services keep to IPv4.
	IPv6 bool
	// VMs is how many of the nodes, counted from the last, are virtual machines.
	VMs int
	// Kernel is that of the virtual machines: one of image.Kernels, or empty for image.DefaultKernel.
	Kernel string
	// TwoSites adds a second Kubernetes of the same size, whose nodes and pods reach those of the first.
	TwoSites bool
	// Images are those that the nodes have.
	Images image.Selection
}

// DefaultSize is the smallest lab that holds three replicas and has disks to spare.
var DefaultSize = Size{Nodes: 3, Disks: 2}

const (
	maxNodes = 32
	letters  = "abcdefghijklmnopqrstuvwxyz"
	// firstLoop is above the numbers that a host hands out by itself.
	firstLoop = 100
	// startLimit allows for a host that is itself emulated.
	startLimit = 15 * time.Minute
)

func (s Size) check() error {
	if s.Nodes < 1 || s.Nodes > maxNodes {
		return fmt.Errorf("a lab has 1 to %d nodes, not %d", maxNodes, s.Nodes)
	}
	if s.Disks < 0 || s.Disks > len(letters) {
		return fmt.Errorf("a node has 0 to %d disks, not %d", len(letters), s.Disks)
	}
	switch {
	case s.VMs < 0 || s.VMs > s.Nodes:
		return fmt.Errorf("0 to %d of the nodes can be virtual machines, not %d", s.Nodes, s.VMs)
	case s.TwoSites && s.IPv6:
		return errors.New("the link between two sites carries only IPv4: leave out --ipv6")
	case s.Kernel == "":
	case !slices.Contains(image.Kernels(), s.Kernel):
		return fmt.Errorf("the kernel is one of %s, not %q", strings.Join(image.Kernels(), ", "), s.Kernel)
	case s.VMs == 0:
		return errors.New("only virtual machines have a kernel of their own: add --vms")
	}
	return nil
}

// Up starts a fresh lab in place of any that runs or was killed, and returns when its nodes take pods.
func (l *Lab) Up(ctx context.Context, size Size) error {
	l = cmp.Or(l.first, l)
	for _, err := range []error{size.check(), image.CheckPrograms(l.binDir), checkHost(size)} {
		if err != nil {
			return err
		}
	}
	programs, images, err := l.supplies(ctx, size.Images)
	if err != nil {
		return err
	}
	var platform machine.Platform
	if size.VMs > 0 {
		if platform, err = l.platform(ctx, cmp.Or(size.Kernel, image.DefaultKernel), images); err != nil {
			return err
		}
	}
	unlock, err := l.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	if err := l.clear(); err != nil {
		return err
	}
	caller, err := cgroup.Caller()
	if err != nil {
		return err
	}

	began := time.Now()
	l.progress("Starting Kubernetes (nodes: %d, disks on each: %d)", size.Nodes, size.Disks)
	common := state{
		Caller: caller, Boot: process.BootID(), Programs: programs, Images: images, Platform: platform,
		NextLoop: firstLoop, HostLoops: loop.List(),
	}
	first, err := l.startSite(ctx, common, size)
	if err == nil && size.TwoSites {
		if err = l.startSecondSite(ctx, common, size); err != nil {
			err = errors.Join(err, l.stop(first))
		}
	}
	if err != nil {
		return err
	}
	l.progress("The lab is up after %s: export KUBECONFIG=%s", time.Since(began).Round(time.Second), l.kubeconfig())
	return nil
}

// startSite leaves nothing running if it fails. The folder stays, for its logs.
func (l *Lab) startSite(ctx context.Context, s state, size Size) (*state, error) {
	s.Name, s.Site = "keelson-lab-"+strings.ToLower(rand.Text()[:8]), l.site
	for i := range size.Nodes {
		virtual := i >= size.Nodes-size.VMs
		s.Nodes = append(s.Nodes, &node{Index: i + 1, Site: l.site, Virtual: virtual, IPv6: size.IPv6, Disks: map[string]*disk{}})
	}
	if err := l.start(ctx, &s, size.Disks); err != nil {
		return nil, errors.Join(err, l.stop(&s))
	}
	return &s, nil
}

func (l *Lab) startSecondSite(ctx context.Context, common state, size Size) error {
	second, err := l.claimSecond()
	if err != nil {
		return err
	}
	s, err := second.startSite(ctx, common, size)
	if err != nil {
		return err
	}
	if err := l.bothSites(linkSites); err != nil {
		return errors.Join(err, second.stop(s))
	}
	l.progress("Site b has the kubeconfig %s", second.kubeconfig())
	return nil
}

func checkHost(size Size) error {
	if size.VMs > 0 {
		if err := machine.CheckHost(); err != nil {
			return err
		}
	}
	for _, need := range []struct{ path, advice string }{
		{"/dev/loop-control", "the lab needs loop devices: modprobe loop"},
		{"/dev/fuse", "the lab needs FUSE: modprobe fuse"},
	} {
		if _, err := os.Stat(need.path); err != nil {
			return errors.New(need.advice)
		}
	}
	caller, err := cgroup.Caller()
	if err != nil {
		return err
	}
	return caller.CheckControllers()
}

func (l *Lab) start(ctx context.Context, s *state, disks int) error {
	authority, err := kube.NewAuthority()
	if err != nil {
		return err
	}
	for _, step := range []func() error{
		func() error { return l.save(s) },
		l.makeFolders,
		s.Caller.Delegate, s.cgroup().Create, s.cgroup().Delegate,
		func() error { return l.startHub(s, authority) },
		func() error { return control.Write(l.controlDir(), l.site, authority) },
		func() error { return l.startControlPlane(s) },
		func() error { return l.writeImage(s) },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	began := time.Now()
	for _, n := range s.Nodes {
		if err := l.createNode(ctx, s, n, authority, disks); err != nil {
			return err
		}
		if err := l.powerOn(s, n); err != nil {
			return err
		}
	}
	return l.awaitCluster(ctx, s, began)
}

// makeFolders also copies the lab's program, so that a rebuild does not change a running lab.
func (l *Lab) makeFolders() error {
	for _, name := range []string{"shared", "control", "nodes"} {
		if err := os.Mkdir(l.home.Path(name), 0o700); err != nil {
			return err
		}
	}
	return folder.Copy(filepath.Join(l.binDir, "keelson-lab"), l.program(), 0o755)
}

func (l *Lab) program() string { return l.home.Path("shared", filepath.Base(guest.Program)) }

// awaitCluster waits for the nodes that are on, and for what any pod needs in order to start.
func (l *Lab) awaitCluster(ctx context.Context, s *state, since time.Time) error {
	client, err := kube.NewClient(l.kubeconfig())
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, path := range []string{"serviceaccounts/default", "configmaps/kube-root-ca.crt"} {
		group.Go(func() error {
			err := process.Await(ctx, startLimit, func() error { return client.Check(ctx, "/api/v1/namespaces/default/"+path) })
			if err != nil {
				return fmt.Errorf("the control plane did not start: %w (see %s)", err, filepath.Join(l.controlDir(), "log"))
			}
			return nil
		})
	}
	for _, n := range s.Nodes {
		if n.Init != (process.ID{}) {
			group.Go(func() error { return l.awaitNode(ctx, s, n, since) })
		}
	}
	return group.Wait()
}
