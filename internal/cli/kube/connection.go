// Package kube connects the command line to Kubernetes. It finds the cluster with kubectl's flags, explains the failures
// that any command can meet, completes names from the cluster, and runs programs in Keelson's pods.
package kube

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"github.com/spf13/cobra"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/cli/report"
	"keelson.dev/keelson/internal/version"
)

const requestTimeout = 15 * time.Second

// Connection finds the cluster as kubectl does.
type Connection struct {
	kubeconfig string
	overrides  clientcmd.ConfigOverrides
	// host and timeout are known once the kubeconfig has been read.
	host    string
	timeout time.Duration
}

// AddTo gives the root command kubectl's flags, and their completions.
func (c *Connection) AddTo(root *cobra.Command) {
	flags := root.PersistentFlags()
	flags.StringVar(&c.kubeconfig, "kubeconfig", "", "kubeconfig file (default $KUBECONFIG, then ~/.kube/config)")
	names := clientcmd.RecommendedConfigOverrideFlags("")
	// Kubernetes has accepted no passwords since 1.19.
	names.AuthOverrideFlags.Username, names.AuthOverrideFlags.Password = clientcmd.FlagInfo{}, clientcmd.FlagInfo{}
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	names.ContextOverrideFlags.Namespace.Description = "The namespace of claims, for doctor and volume"
	names.Timeout.Default, names.Timeout.Description = requestTimeout.String(), "How long to wait for one request; 0 means for ever"
	clientcmd.BindOverrideFlags(&c.overrides, flags, names)
	c.completeFlags(root)
}

func (c *Connection) loader() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = c.kubeconfig
	// The time-out would cut streams short, so it is Client that applies it.
	overrides := c.overrides
	overrides.Timeout = ""
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &overrides)
}

// Namespace is the one on the command line, if any.
func (c *Connection) Namespace() string { return c.overrides.Context.Namespace }

// CurrentNamespace is the one in -n, or else the kubeconfig's, as kubectl has it.
func (c *Connection) CurrentNamespace() (string, error) {
	namespace, _, err := c.loader().Namespace()
	return namespace, err
}

// Config reads the kubeconfig.
func (c *Connection) Config() (*rest.Config, error) {
	var err error
	if c.timeout, err = clientcmd.ParseTimeout(cmp.Or(c.overrides.Timeout, requestTimeout.String())); err != nil {
		return nil, fmt.Errorf("--request-timeout: %w", err)
	}
	cfg, err := c.loader().ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no Kubernetes cluster is configured: set KUBECONFIG or give --kubeconfig")
	}
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	cfg.UserAgent = "keelson/" + version.Version
	cfg.QPS, cfg.Burst = 50, 100
	cfg.Wrap(report.WithServerTime)
	c.host = cfg.Host
	return cfg, nil
}

// Client limits the time of each request. The configuration that it returns does not, so it suits streams.
func (c *Connection) Client() (client.Client, *rest.Config, error) {
	cfg, err := c.Config()
	if err != nil {
		return nil, nil, err
	}
	scheme, err := NewScheme()
	if err != nil {
		return nil, nil, err
	}
	limited := rest.CopyConfig(cfg)
	limited.Timeout = c.timeout
	api, err := client.New(limited, client.Options{Scheme: scheme})
	return api, cfg, err
}

// Run returns a command's RunE, which connects and then calls run.
func (c *Connection) Run(run func(cmd *cobra.Command, api client.Client, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		api, _, err := c.Client()
		if err != nil {
			return err
		}
		return run(cmd, api, args)
	}
}

// NewScheme knows every kind that the command line reads or writes.
func NewScheme() (*runtime.Scheme, error) {
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, apiextensionsv1.AddToScheme, snapshotv1.AddToScheme, v1alpha1.AddToScheme)
	return scheme, builder.AddToScheme(scheme)
}

// Explain words the failures that any command can meet.
func (c *Connection) Explain(err error) string {
	var transport *url.Error
	switch {
	case errors.As(err, &transport):
		return fmt.Sprintf("cannot reach Kubernetes at %s: %v", c.host, transport.Err)
	case apierrors.IsUnauthorized(err):
		return fmt.Sprintf("Kubernetes at %s does not accept the kubeconfig's credentials", c.host)
	case meta.IsNoMatchError(err):
		return fmt.Sprintf("Keelson is not installed in the cluster at %s: run `keelson install`", c.host)
	}
	return err.Error()
}
