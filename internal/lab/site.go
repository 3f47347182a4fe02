package lab

import (
	"context"
	"errors"
	"os"

	"golang.org/x/sync/errgroup"

	"keelson.dev/keelson/internal/lab/folder"
	"keelson.dev/keelson/internal/lab/network"
)

// secondSite is the subfolder of site b, which is a Lab of its own in all else.
const secondSite = "site-b"

var errOneSite = errors.New("the lab has one site: start it with keelson-lab up --sites 2")

// Site returns the site of that name. Open returns site a.
func (l *Lab) Site(name string) (*Lab, error) {
	site, err := network.ParseSite(name)
	switch {
	case err != nil:
		return nil, err
	case site == l.site:
		return l, nil
	case site == network.A:
		return l.first, nil
	}
	if _, err := os.Stat(l.home.Path(secondSite)); err != nil {
		return nil, errOneSite
	}
	return l.claimSecond()
}

func (l *Lab) claimSecond() (*Lab, error) {
	home, err := folder.Claim(l.home.Path(secondSite))
	return &Lab{binDir: l.binDir, home: home, log: l.log, site: network.B, first: l}, err
}

// bothSites calls do with the hubs of the two sites, in their order.
func (l *Lab) bothSites(do func(a, b *state) error) error {
	var states []*state
	for _, name := range []string{"a", "b"} {
		site, err := l.Site(name)
		if err != nil {
			return err
		}
		s, err := site.running()
		if err != nil {
			return err
		}
		states = append(states, s)
	}
	return do(states[0], states[1])
}

func linkSites(a, b *state) error {
	if err := a.inHub(func() error { return network.AddTrunk(b.Hub.PID) }); err != nil {
		return err
	}
	return errors.Join(a.inHub(a.Site.OpenTrunk), b.inHub(b.Site.OpenTrunk))
}

// SiteCut separates the two sites. Each goes on by itself, and gets no hint but silence.
func (l *Lab) SiteCut(context.Context) error { return l.routeTrunk(false) }

// SiteHeal undoes SiteCut.
func (l *Lab) SiteHeal(context.Context) error { return l.routeTrunk(true) }

func (l *Lab) routeTrunk(open bool) error {
	route := func(s *state) error { return s.inHub(func() error { return s.Site.RouteTrunk(open) }) }
	return l.bothSites(func(a, b *state) error { return errors.Join(route(a), route(b)) })
}

// SiteOff cuts the power of the site's nodes and of its control plane.
func (l *Lab) SiteOff(ctx context.Context) error {
	return l.change(ctx, func(s *state) error { return errors.Join(l.powerOffAll(s), end(s.controlCgroup(), s.Control)) })
}

// SiteRenew destroys the site with its disks, and starts a new one of the same size beside the other.
func (l *Lab) SiteRenew(ctx context.Context) error {
	if _, err := l.Site("b"); err != nil {
		return err
	}
	unlock, err := l.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	old, err := l.running()
	if err != nil {
		return err
	}
	size := Size{Nodes: len(old.Nodes), Disks: len(old.Nodes[0].Disks), IPv6: old.Nodes[0].IPv6}
	for _, n := range old.Nodes {
		if n.Virtual {
			size.VMs++
		}
	}
	if err := errors.Join(old.inHub(network.RemoveTrunk), l.stop(old)); err != nil {
		return err
	}
	if err := l.home.Empty(secondSite); err != nil {
		return err
	}
	if _, err := l.startSite(ctx, state{
		Caller: old.Caller, Boot: old.Boot, Programs: old.Programs, Images: old.Images, Platform: old.Platform, NextLoop: firstLoop, HostLoops: old.HostLoops,
	}, size); err != nil {
		return err
	}
	return l.bothSites(linkSites)
}

// SiteOn boots whatever of the site is off, and waits until its nodes take pods.
func (l *Lab) SiteOn(ctx context.Context) error {
	if err := l.StartKubernetes(ctx); err != nil {
		return err
	}
	names, err := l.Nodes()
	group, ctx := errgroup.WithContext(ctx)
	for _, name := range names {
		group.Go(func() error { return l.NodeOn(ctx, name) })
	}
	return errors.Join(err, group.Wait())
}
