package lab

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/internal/lab/cgroup"
	"keelson.dev/keelson/internal/lab/control"
	"keelson.dev/keelson/internal/lab/folder"
	"keelson.dev/keelson/internal/lab/kube"
	"keelson.dev/keelson/internal/lab/process"
)

func (s *state) controlCgroup() cgroup.Group { return s.cgroup().Child("control") }

func (l *Lab) startControlPlane(s *state) error {
	if err := folder.WriteJSON(filepath.Join(l.controlDir(), control.SettingsFile), control.Settings{Programs: s.Programs, Address: s.Site.Hub()}); err != nil {
		return err
	}
	return s.inHub(func() error {
		return l.spawn(daemon{
			role: roleControl, dir: l.controlDir(), log: filepath.Join(l.controlDir(), "log/init.log"),
			namespaces: unix.CLONE_NEWPID, cgroup: s.controlCgroup(),
			prepare: func(id process.ID) error {
				s.Control = id
				return l.save(s)
			},
		})
	})
}

// StopKubernetes kills the control plane and DNS. Nodes and their pods run on.
func (l *Lab) StopKubernetes(ctx context.Context) error {
	return l.change(ctx, func(s *state) error { return end(s.controlCgroup(), s.Control) })
}

// StartKubernetes undoes StopKubernetes.
func (l *Lab) StartKubernetes(ctx context.Context) error {
	return l.change(ctx, func(s *state) error {
		if s.Control.Alive() {
			return nil
		}
		client, err := kube.NewClient(l.kubeconfig())
		if err = cmp.Or(err, l.startControlPlane(s)); err != nil {
			return err
		}
		return process.Await(ctx, startLimit, func() error { return client.Check(ctx, "/readyz") })
	})
}

// ResetKubernetes replaces the control plane with an empty one. Nodes lose their power and
// their pods, and keep their disks and all other files; those that were on come back.
func (l *Lab) ResetKubernetes(ctx context.Context) error {
	return l.change(ctx, func(s *state) error {
		on := slices.DeleteFunc(slices.Clone(s.Nodes), func(n *node) bool { return !n.Init.Alive() })
		if err := errors.Join(l.powerOffAll(s), end(s.controlCgroup(), s.Control)); err != nil {
			return err
		}
		if err := os.RemoveAll(filepath.Join(l.controlDir(), "etcd")); err != nil {
			return err
		}
		if err := l.startControlPlane(s); err != nil {
			return err
		}
		for _, n := range s.Nodes {
			if err := l.forgetPods(ctx, s, n); err != nil {
				return err
			}
		}
		began := time.Now()
		for _, n := range on {
			if err := l.powerOn(s, n); err != nil {
				return err
			}
		}
		return l.awaitCluster(ctx, s, began)
	})
}
