package kube

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	"keelson.dev/keelson/internal/lab/folder"
)

type kubeconfig struct {
	APIVersion string            `json:"apiVersion"`
	Kind       string            `json:"kind"`
	Current    string            `json:"current-context"`
	Clusters   []kubeconfigEntry `json:"clusters"`
	Users      []kubeconfigEntry `json:"users"`
	Contexts   []kubeconfigEntry `json:"contexts"`
}

type kubeconfigEntry struct {
	Name    string  `json:"name"`
	Cluster cluster `json:"cluster,omitzero"`
	User    user    `json:"user,omitzero"`
	Context pairing `json:"context,omitzero"`
}

type cluster struct {
	Server    string `json:"server"`
	Authority []byte `json:"certificate-authority-data"`
}

type user struct {
	Cert []byte `json:"client-certificate-data"`
	Key  []byte `json:"client-key-data"`
}

type pairing struct {
	Cluster string `json:"cluster"`
	User    string `json:"user"`
}

// Client asks the few questions that the lab has. It does without client-go because the
// lab's program is also each node's init and starts once for every exec.
type Client struct {
	server string
	http   *http.Client
}

// NewClient reads a kubeconfig that WriteKubeconfig wrote.
func NewClient(path string) (*Client, error) {
	var config kubeconfig
	if err := folder.ReadJSON(path, &config); err != nil {
		return nil, err
	}
	if len(config.Clusters) == 0 || len(config.Users) == 0 {
		return nil, fmt.Errorf("%s names no cluster or no user", path)
	}
	cert, err := tls.X509KeyPair(config.Users[0].User.Cert, config.Users[0].User.Key)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(config.Clusters[0].Cluster.Authority)
	transport := &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{cert}},
		IdleConnTimeout: time.Second,
	}
	return &Client{config.Clusters[0].Cluster.Server, &http.Client{Transport: transport, Timeout: 5 * time.Second}}, nil
}

// Check returns nil if the API serves a path.
func (c *Client) Check(ctx context.Context, path string) error {
	return getWith(ctx, c.http, c.server+path, io.Discard)
}

// CheckNode returns nil if a node takes pods, by a report of its kubelet no older than since.
func (c *Client) CheckNode(ctx context.Context, name string, since time.Time) error {
	var body bytes.Buffer
	if err := getWith(ctx, c.http, c.server+"/api/v1/nodes/"+name, &body); err != nil {
		return err
	}
	var node struct {
		Spec   struct{ Taints []struct{ Key string } }
		Status struct {
			Conditions []struct {
				Type, Status, Message string
				LastHeartbeatTime     time.Time
			}
		}
	}
	if err := json.Unmarshal(body.Bytes(), &node); err != nil {
		return err
	}
	for _, condition := range node.Status.Conditions {
		if condition.Type != "Ready" || condition.LastHeartbeatTime.Before(since.Truncate(time.Second)) {
			continue
		}
		if condition.Status != "True" {
			return fmt.Errorf("not Ready: %s", condition.Message)
		}
		for _, taint := range node.Spec.Taints {
			if taint.Key == "node.kubernetes.io/not-ready" || taint.Key == "node.kubernetes.io/unreachable" {
				return fmt.Errorf("still tainted %s", taint.Key)
			}
		}
		return nil
	}
	return fmt.Errorf("the kubelet of %s has not reported", name)
}
