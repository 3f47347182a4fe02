package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/internal/lab/cgroup"
	"keelson.dev/keelson/internal/lab/folder"
	"keelson.dev/keelson/internal/lab/kube"
	"keelson.dev/keelson/internal/lab/network"
	"keelson.dev/keelson/internal/lab/process"
)

var administrator = kube.Identity{User: "admin", Groups: []string{"system:masters"}}

// Without caching, a Service's name follows its endpoints at once.
const corefile = `.:53 {
	errors
	kubernetes cluster.local in-addr.arpa {
		kubeconfig admin.kubeconfig ` + kube.ContextName + `
	}
}
`

func (l *Lab) writeControlPlane(authority *kube.Authority) error {
	in := func(name string) string { return filepath.Join(l.controlDir(), name) }
	server := l.APIServer()
	return errors.Join(
		os.WriteFile(in("ca.crt"), authority.PEM, 0o600),
		os.WriteFile(in("Corefile"), []byte(corefile), 0o600),
		kube.WriteSigningKey(in("tokens.key")),
		authority.WritePair(in("apiserver"), kube.Identity{User: "kube-apiserver", Hosts: []string{
			"127.0.0.1", l.Hub(), network.APIService, "localhost",
			"kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local",
		}}),
		authority.WritePair(in("admin"), administrator),
		authority.WriteKubeconfig(in("admin.kubeconfig"), server, administrator),
		authority.WriteKubeconfig(in("controller-manager.kubeconfig"), server, kube.Identity{User: "system:kube-controller-manager"}),
		authority.WriteKubeconfig(in("scheduler.kubeconfig"), server, kube.Identity{User: "system:kube-scheduler"}),
	)
}

func (s *state) controlCgroup() cgroup.Group { return s.cgroup().Child("control") }

// controlSettings are what the control plane's first process is told.
type controlSettings struct {
	programs
	Address string
}

func (l *Lab) startControlPlane(s *state) error {
	if err := folder.WriteJSON(filepath.Join(l.controlDir(), "settings.json"), controlSettings{s.Programs, s.Site.Hub()}); err != nil {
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

func runControlPlane(dir string) error {
	var p controlSettings
	if err := errors.Join(os.Chdir(dir), folder.ReadJSON("settings.json", &p)); err != nil {
		return err
	}
	client, err := kube.NewClient("admin.kubeconfig")
	if err != nil {
		return err
	}
	const etcdURL = "http://127.0.0.1:2379"
	first := process.NewInit("log")
	first.Keep(p.Etcd, "--data-dir=etcd", "--unsafe-no-fsync", "--listen-client-urls="+etcdURL, "--advertise-client-urls="+etcdURL)
	// The API server backs off for whole seconds if it comes first.
	err = process.Await(context.Background(), startLimit, func() error {
		connection, err := net.Dial("tcp", strings.TrimPrefix(etcdURL, "http://"))
		if err != nil {
			return err
		}
		return connection.Close()
	})
	if err != nil {
		return fmt.Errorf("etcd: %w", err)
	}
	first.Keep(filepath.Join(p.Kubernetes, "kube-apiserver"),
		"--etcd-servers="+etcdURL, "--bind-address="+p.Address, "--advertise-address="+p.Address,
		"--tls-cert-file=apiserver.crt", "--tls-private-key-file=apiserver.key", "--client-ca-file=ca.crt",
		"--authorization-mode=Node,RBAC", "--enable-admission-plugins=NodeRestriction", "--allow-privileged",
		"--service-cluster-ip-range="+network.Services, "--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=tokens.key", "--service-account-signing-key-file=tokens.key",
		"--kubelet-client-certificate=admin.crt", "--kubelet-client-key=admin.key",
		"--kubelet-certificate-authority=ca.crt", "--kubelet-preferred-address-types=InternalIP")
	err = process.Await(context.Background(), startLimit, func() error { return client.Check(context.Background(), "/readyz") })
	if err != nil {
		return fmt.Errorf("kube-apiserver: %w", err)
	}
	first.Keep(filepath.Join(p.Kubernetes, "kube-controller-manager"),
		"--kubeconfig=controller-manager.kubeconfig", "--leader-elect=false", "--secure-port=0",
		"--use-service-account-credentials", "--service-account-private-key-file=tokens.key", "--root-ca-file=ca.crt",
		// By default it makes a folder under the host's /usr.
		"--flex-volume-plugin-dir=flex-volumes",
		// Making each controller's account and token takes seconds at the default rate.
		"--kube-api-qps=200", "--kube-api-burst=400")
	first.Keep(filepath.Join(p.Kubernetes, "kube-scheduler"), "--kubeconfig=scheduler.kubeconfig", "--leader-elect=false", "--secure-port=0")
	first.Keep(p.CoreDNS, "-conf", "Corefile")
	select {}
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
