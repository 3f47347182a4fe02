// Package control is a lab's control plane: etcd, Kubernetes' three servers and CoreDNS, under one first process.
package control

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"keelson.dev/keelson/internal/lab/folder"
	"keelson.dev/keelson/internal/lab/kube"
	"keelson.dev/keelson/internal/lab/network"
	"keelson.dev/keelson/internal/lab/process"
	"keelson.dev/keelson/internal/lab/supply"
)

// startLimit allows for a host that is itself emulated.
const startLimit = 15 * time.Minute

// Administrator may do everything.
var Administrator = kube.Identity{User: "admin", Groups: []string{"system:masters"}}

// Without caching, a Service's name follows its endpoints at once.
const corefile = `.:53 {
	errors
	kubernetes cluster.local in-addr.arpa {
		kubeconfig admin.kubeconfig ` + kube.ContextName + `
	}
}
`

// Write puts the certificates and the configuration in the control plane's folder.
func Write(dir string, site network.Site, authority *kube.Authority) error {
	in := func(name string) string { return filepath.Join(dir, name) }
	server := "https://" + site.API()
	return errors.Join(
		os.WriteFile(in("ca.crt"), authority.PEM, 0o600),
		os.WriteFile(in("Corefile"), []byte(corefile), 0o600),
		kube.WriteSigningKey(in("tokens.key")),
		authority.WritePair(in("apiserver"), kube.Identity{User: "kube-apiserver", Hosts: []string{
			"127.0.0.1", site.Hub(), network.APIService, "localhost",
			"kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local",
		}}),
		authority.WritePair(in("admin"), Administrator),
		authority.WriteKubeconfig(in("admin.kubeconfig"), server, Administrator),
		authority.WriteKubeconfig(in("controller-manager.kubeconfig"), server, kube.Identity{User: "system:kube-controller-manager"}),
		authority.WriteKubeconfig(in("scheduler.kubeconfig"), server, kube.Identity{User: "system:kube-scheduler"}),
	)
}

// SettingsFile, in the control plane's folder, holds the Settings.
const SettingsFile = "settings.json"

// Settings are what the first process is told.
type Settings struct {
	supply.Programs
	Address string
}

// Run starts the programs, and keeps them running for ever.
func Run(dir string) error {
	var p Settings
	if err := errors.Join(os.Chdir(dir), folder.ReadJSON(SettingsFile, &p)); err != nil {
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
