package kube

import (
	"context"
	"fmt"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/streaming/pkg/httpstream"

	"keelson.dev/keelson/api/v1alpha1"
)

// Exec runs argv in a pod of Keelson's namespace.
func Exec(ctx context.Context, cfg *rest.Config, pod, container string, argv []string, streams remotecommand.StreamOptions) error {
	return ExecIn(ctx, cfg, v1alpha1.Namespace, pod, container, argv, streams)
}

// ExecIn is Exec in any namespace. Like kubectl, it uses SPDY where WebSockets fail.
func ExecIn(ctx context.Context, cfg *rest.Config, namespace, pod, container string, argv []string, streams remotecommand.StreamOptions) error {
	core, err := corev1client.NewForConfig(cfg)
	if err != nil {
		return err
	}
	url := core.RESTClient().Post().Namespace(namespace).Resource("pods").Name(pod).SubResource("exec").
		VersionedParams(&corev1.PodExecOptions{
			Container: container, Command: argv,
			Stdin: streams.Stdin != nil, Stdout: streams.Stdout != nil, Stderr: streams.Stderr != nil,
		}, scheme.ParameterCodec).URL()
	websocket, err := remotecommand.NewWebSocketExecutor(cfg, http.MethodGet, url.String())
	if err != nil {
		return err
	}
	spdy, err := remotecommand.NewSPDYExecutor(cfg, http.MethodPost, url)
	if err != nil {
		return err
	}
	executor, err := remotecommand.NewFallbackExecutor(websocket, spdy, func(err error) bool {
		return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
	})
	if err != nil {
		return err
	}
	// The executors ignore ctx while they wait for the answer to an upgrade, as from a silent node.
	done := make(chan error, 1)
	go func() { done <- executor.StreamWithContext(ctx, streams) }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// ExitCode is the error of a command that ends without a message, because the program that it ran has given one.
type ExitCode int

func (c ExitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }
