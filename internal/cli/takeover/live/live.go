// Package live has what both halves of a takeover need of the running cluster: Ceph's programs in whichever monitor's pod
// is up, and waiting with progress.
package live

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/util/exec"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/drivers/ceph/model"
	"keelson.dev/keelson/internal/cli/kube"
)

// Ceph runs one cluster's programs as its administrator.
type Ceph interface {
	// Run returns a program's output. If the program fails, the error is a *Failure.
	Run(ctx context.Context, argv ...string) ([]byte, error)
}

// Failure is the result of a program that has run. Ceph's programs exit with an error number.
type Failure struct {
	Command, Complaint string
	Code               int
}

func (f *Failure) Error() string { return fmt.Sprintf("%s: %s", f.Command, f.Complaint) }

// IsMissing reports whether a program has said that something does not exist.
func IsMissing(err error) bool {
	const enoent = 2
	failure, ok := errors.AsType[*Failure](err)
	return ok && failure.Code == enoent
}

// Ask runs a program, and decodes its JSON.
func Ask[T any](ctx context.Context, ceph Ceph, argv ...string) (answer T, _ error) {
	out, err := ceph.Run(ctx, append(argv, "--format", "json")...)
	if err == nil {
		err = json.Unmarshal(out, &answer)
	}
	return answer, err
}

// Do runs a program for its effect.
func Do(ctx context.Context, ceph Ceph, argv ...string) error {
	_, err := ceph.Run(ctx, argv...)
	return err
}

// Monitors is a Ceph that is reached through its monitors' pods: Keelson's of the Cluster, and Rook's in RookNamespace.
type Monitors struct {
	API                    client.Reader
	Config                 *rest.Config
	Cluster, RookNamespace string
}

// inRooksPod gives a program what Rook's monitor has in its environment and its keyring, and not in a configuration file.
var inRooksPod = []string{
	"sh", "-c", `CEPH_ARGS="--mon-host $ROOK_CEPH_MON_HOST --keyring /etc/ceph/keyring-store/keyring" exec "$0" "$@"`,
}

const runLimit = 2 * time.Minute

// Run implements Ceph. A takeover's commands can all be repeated, so it tries the next pod if one cannot be entered.
func (m Monitors) Run(ctx context.Context, argv ...string) ([]byte, error) {
	pods, err := m.pods(ctx)
	if err == nil {
		err = errors.New("no monitor is running")
	}
	for _, pod := range pods {
		line := argv
		if pod.Namespace != v1alpha1.Namespace {
			line = slices.Concat(inRooksPod, argv)
		}
		var out, complaint bytes.Buffer
		limited, cancel := context.WithTimeout(ctx, runLimit)
		err = kube.ExecIn(limited, m.Config, pod.Namespace, pod.Name, model.TypeMon, line, remotecommand.StreamOptions{Stdout: &out, Stderr: &complaint})
		cancel()
		if exit, ok := errors.AsType[exec.CodeExitError](err); ok {
			return nil, &Failure{strings.Join(argv, " "), strings.TrimSpace(complaint.String()), exit.Code}
		} else if err == nil {
			return out.Bytes(), nil
		}
	}
	return nil, fmt.Errorf("running %s: %w", argv[0], err)
}

func (m Monitors) pods(ctx context.Context) ([]corev1.Pod, error) {
	var ours, rooks corev1.PodList
	err := m.API.List(ctx, &ours, client.InNamespace(v1alpha1.Namespace),
		client.MatchingLabels{v1alpha1.LabelCluster: m.Cluster, v1alpha1.LabelDaemon: model.TypeMon})
	if err == nil && m.RookNamespace != "" {
		err = m.API.List(ctx, &rooks, client.InNamespace(m.RookNamespace), client.MatchingLabels{"app": "rook-ceph-mon"})
	}
	return slices.DeleteFunc(append(rooks.Items, ours.Items...), func(pod corev1.Pod) bool { return !IsReady(&pod) }), err
}

// IsReady reports whether a pod runs, and is not being stopped.
func IsReady(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// Step is one part of a takeover, or of the way back. It can be repeated.
type Step struct {
	Title string
	Run   func(context.Context) error
}

// Waiter repeats checks, and says what a long one is waiting for.
type Waiter struct {
	Limit time.Duration
	Say   func(text string)
}

const sayAfter = 30 * time.Second

// Until returns once check returns nil. Otherwise its error is the last that check gave.
func (w Waiter) Until(ctx context.Context, check func() error) error {
	start, said := time.Now(), time.Now()
	for {
		err := check()
		switch {
		case err == nil:
			return nil
		case time.Since(start) > w.Limit:
			return fmt.Errorf("still waiting after %s: %w", w.Limit, err)
		case time.Since(said) > sayAfter:
			w.Say("  Waiting: " + err.Error())
			said = time.Now()
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(min(500*time.Millisecond+time.Since(start)/10, 5*time.Second)):
		}
	}
}
