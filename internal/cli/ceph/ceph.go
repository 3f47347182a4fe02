// Package ceph runs Ceph's own programs in its daemons' pods: for `keelson ceph` and `keelson tool`, and for the answers in a support bundle.
package ceph

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/util/exec"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/cli/kube"
	"keelson.dev/keelson/internal/cli/report"
)

const (
	// monitor is both the daemon's label and its container's name.
	monitor = "mon"
	// connectTimeout goes first, so that one among the user's arguments wins.
	connectTimeout = "--connect-timeout=15"
	probeTimeout   = 8 * time.Second
)

// Command returns `keelson ceph`.
func Command(conn *kube.Connection) *cobra.Command {
	return &cobra.Command{
		Use:               "ceph CLUSTER -- ARGS",
		Short:             "Run the ceph command in one of a cluster's monitors",
		Example:           "  keelson ceph main -- osd tree",
		ValidArgsFunction: kube.First(conn.Complete(kube.ClusterNames)),
		Args: func(cmd *cobra.Command, args []string) error {
			if dash := cmd.ArgsLenAtDash(); len(args) < 2 || dash == 0 || dash > 1 {
				return errors.New("give a cluster and a command, as in `keelson ceph main -- status`")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			api, cfg, err := conn.Client()
			if err != nil {
				return err
			}
			return runInMonitor(cmd, api, cfg, args[0], append([]string{"ceph", connectTimeout}, args[1:]...))
		},
	}
}

func runInMonitor(cmd *cobra.Command, api client.Reader, cfg *rest.Config, cluster string, argv []string) error {
	pods, err := monitorPods(cmd.Context(), api, cluster)
	if err != nil {
		return err
	}
	pod, err := firstReachable(cmd.Context(), cfg, monitor, pods)
	if err != nil {
		return err
	}
	return run(cmd, cfg, pod, monitor, argv)
}

// run passes on the command's streams and its exit code.
func run(cmd *cobra.Command, cfg *rest.Config, pod, container string, argv []string) error {
	err := kube.Exec(cmd.Context(), cfg, pod, container, argv, remotecommand.StreamOptions{
		Stdin: piped(cmd.InOrStdin()), Stdout: cmd.OutOrStdout(), Stderr: cmd.ErrOrStderr(),
	})
	var exit exec.ExitError
	if errors.As(err, &exit) {
		return kube.ExitCode(exit.ExitStatus())
	}
	if err != nil {
		return fmt.Errorf("running %s in the pod %s: %w", argv[0], pod, err)
	}
	return nil
}

// monitorPods names the cluster's running monitors on nodes that are Ready.
func monitorPods(ctx context.Context, api client.Reader, cluster string) ([]string, error) {
	var clusters v1alpha1.StorageClusterList
	if err := api.List(ctx, &clusters); err != nil {
		return nil, err
	}
	// Monitors outlive a deleted StorageCluster, so it is their absence that makes a name wrong.
	pods, err := runningPods(ctx, api, cluster, monitor, client.MatchingLabels{v1alpha1.LabelDaemon: monitor})
	if err != nil || len(pods) > 0 {
		return pods, err
	}
	var names []string
	for _, c := range clusters.Items {
		if names = append(names, c.Name); c.Name == cluster && c.Spec.Ceph.External != nil {
			return nil, fmt.Errorf("the cluster %s is external, so it has no daemon here in which to run Ceph's programs", cluster)
		}
	}
	if !slices.Contains(names, cluster) {
		return nil, report.NoSuchCluster(cluster, names)
	}
	return nil, fmt.Errorf("the cluster %s has no Ceph monitor running on a Ready node; see `keelson status %[1]s`", cluster)
}

// runningPods names those of a cluster whose container runs on a node that is Ready.
func runningPods(ctx context.Context, api client.Reader, cluster, container string, labels client.MatchingLabels) (usable []string, _ error) {
	var pods corev1.PodList
	if err := api.List(ctx, &pods, client.InNamespace(v1alpha1.Namespace), labels); err != nil {
		return nil, err
	}
	running := func(c corev1.ContainerStatus) bool { return c.Name == container && c.State.Running != nil }
	for _, pod := range pods.Items {
		if pod.Labels[v1alpha1.LabelCluster] != cluster || pod.DeletionTimestamp != nil || !slices.ContainsFunc(pod.Status.ContainerStatuses, running) {
			continue
		}
		ready, err := nodeReady(ctx, api, pod.Spec.NodeName)
		if err != nil {
			return nil, err
		}
		if ready {
			usable = append(usable, pod.Name)
		}
	}
	return usable, nil
}

func nodeReady(ctx context.Context, api client.Reader, name string) (bool, error) {
	var node corev1.Node
	err := api.Get(ctx, client.ObjectKey{Name: name}, &node)
	if apierrors.IsForbidden(err) {
		// The probe finds a dead node too, only more slowly.
		return true, nil
	}
	return report.NodeReady(&node), client.IgnoreNotFound(err)
}

// firstReachable tries a harmless command. A failed exec does not say whether its command ran, so the
// user's own, which may change the cluster and consume stdin, is never tried twice.
func firstReachable(ctx context.Context, cfg *rest.Config, container string, pods []string) (string, error) {
	var failures []string
	for _, pod := range pods {
		probe, cancel := context.WithTimeout(ctx, probeTimeout)
		err := kube.Exec(probe, cfg, pod, container, []string{"true"}, remotecommand.StreamOptions{Stdout: io.Discard})
		cancel()
		switch {
		case err == nil:
			return pod, nil
		case ctx.Err() != nil:
			return "", ctx.Err()
		}
		failures = append(failures, fmt.Sprintf("%s: %v", pod, err))
	}
	return "", fmt.Errorf("no daemon can run a command: %s", strings.Join(failures, "; "))
}

// piped returns nil for a terminal or /dev/null, so that ceph never waits for typing.
func piped(in io.Reader) io.Reader {
	if file, ok := in.(*os.File); ok {
		if info, err := file.Stat(); err != nil || info.Mode()&os.ModeCharDevice != 0 {
			return nil
		}
	}
	return in
}
