package cli

import (
	"errors"
	"fmt"
	"net/url"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/version"
)

const requestTimeout = 15 * time.Second

// connection finds the cluster as kubectl does.
type connection struct {
	kubeconfig, context string
	// host is known once the kubeconfig has been read.
	host string
}

func (c *connection) config() (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = c.kubeconfig
	overrides := &clientcmd.ConfigOverrides{CurrentContext: c.context}
	cfg, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no Kubernetes cluster is configured: set KUBECONFIG or give --kubeconfig")
	}
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	cfg.UserAgent = "keelson/" + version.Version
	cfg.QPS, cfg.Burst = 50, 100
	c.host = cfg.Host
	return cfg, nil
}

// client limits the time of each request. The configuration that it returns does not, so it suits streams.
func (c *connection) client() (client.Client, *rest.Config, error) {
	cfg, err := c.config()
	if err != nil {
		return nil, nil, err
	}
	scheme, err := newScheme()
	if err != nil {
		return nil, nil, err
	}
	limited := rest.CopyConfig(cfg)
	limited.Timeout = requestTimeout
	api, err := client.New(limited, client.Options{Scheme: scheme})
	return api, cfg, err
}

func newScheme() (*runtime.Scheme, error) {
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, apiextensionsv1.AddToScheme, v1alpha1.AddToScheme)
	return scheme, builder.AddToScheme(scheme)
}

// explain words the failures that any command can meet.
func (c *connection) explain(err error) string {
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
