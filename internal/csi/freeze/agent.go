package freeze

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver/detached"
	"keelson.dev/keelson/kit"
)

// Staged is what a node has of one volume. It is empty if the volume is not staged there.
type Staged struct {
	// Filesystem is nil unless the volume has one that can be frozen.
	Filesystem *Filesystem
	// Writers are the pods that may write to it.
	Writers []types.UID
}

// Agent is the agent's side.
type Agent struct {
	Client client.Client
	// Dir is a folder in memory that outlasts the agent. Cgroups is where the node has its cgroups mounted.
	Dir, Cgroups string
	Staged       func(volume string) (Staged, error)

	// inputs holds the standard input of each holder that this agent has started, by the ID of its request.
	inputs map[string]io.Closer
	// started is signalled when a holder has been started.
	started chan struct{}
}

func (a *Agent) holdersDir() string { return filepath.Join(a.Dir, "freezes") }

// Setup adds the controller, and the loop that thaws after killed holders even while Kubernetes cannot be reached.
func (a *Agent) Setup(mgr manager.Manager) error {
	a.inputs, a.started = map[string]io.Closer{}, make(chan struct{}, 1)
	return errors.Join(
		builder.ControllerManagedBy(mgr).Named("freeze").For(&v1alpha1.NodeAgent{}).Complete(reconcile.Func(a.reconcile)),
		mgr.Add(manager.RunnableFunc(a.watchHolders)))
}

// watchHolders looks at the holders every second for as long as any is running, and sleeps otherwise.
func (a *Agent) watchHolders(ctx context.Context) error {
	for {
		var again <-chan time.Time
		if a.thawAbandoned() {
			again = time.After(time.Second)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-again:
		case <-a.started:
		}
	}
}

// startedFile says that a holder has been started. Once it has ended, thawAbandoned removes the file.
const startedFile = "started"

func has(dir, file string) bool {
	_, err := os.Stat(filepath.Join(dir, file))
	return err == nil
}

// thawAbandoned thaws after each holder that has ended without doing so.
func (a *Agent) thawAbandoned() (lookAgain bool) {
	entries, err := os.ReadDir(a.holdersDir())
	lookAgain = err != nil && !errors.Is(err, fs.ErrNotExist)
	for _, entry := range entries {
		dir := filepath.Join(a.holdersDir(), entry.Name())
		if !has(dir, startedFile) {
			continue
		} else if detached.Running(dir) {
			lookAgain = true
			continue
		}
		if p, err := readPlan(dir); err == nil && !has(dir, endedFile) {
			p.thaw()
		}
		_ = os.Remove(filepath.Join(dir, startedFile))
	}
	return lookAgain
}

func (a *Agent) reconcile(ctx context.Context, req reconcile.Request) (result reconcile.Result, _ error) {
	agent := &v1alpha1.NodeAgent{}
	if err := a.Client.Get(ctx, req.NamespacedName, agent); client.IgnoreNotFound(err) != nil {
		return result, err
	}
	var answers []v1alpha1.FreezeAnswer
	for _, request := range agent.Spec.Freezes {
		answer := a.answer(request, answerTo(agent, request.ID))
		if answer.State != "" {
			answers = append(answers, answer)
		}
		if answer.State == "" || answer.State == v1alpha1.Frozen {
			result.RequeueAfter = poll
		}
	}
	if !a.forgetAllBut(agent.Spec.Freezes) {
		result.RequeueAfter = cmp.Or(result.RequeueAfter, time.Second)
	}
	if slices.Equal(answers, agent.Status.Freezes) {
		return result, nil
	}
	patch := client.MergeFrom(agent.DeepCopy())
	agent.Status.Freezes = answers
	return result, a.Client.Status().Patch(ctx, agent, patch)
}

func (a *Agent) answer(request v1alpha1.Freeze, last v1alpha1.FreezeAnswer) v1alpha1.FreezeAnswer {
	failed := func(why string) v1alpha1.FreezeAnswer {
		return v1alpha1.FreezeAnswer{ID: request.ID, State: v1alpha1.FreezeFailed, Message: kit.Clip(why, 512)}
	}
	dir, input := filepath.Join(a.holdersDir(), request.ID), a.inputs[request.ID]
	switch {
	case last.State == v1alpha1.Thawed || last.State == v1alpha1.FreezeFailed:
		return last
	case !filepath.IsLocal(request.ID):
		return failed("the request's ID is not a name")
	case input == nil && (last.State != "" || request.Thaw || has(dir, planFile)):
		return failed("its agent was restarted")
	case input == nil:
		if err := a.start(request, dir); err != nil {
			return failed(err.Error())
		}
		return last
	case request.Thaw:
		_ = input.Close()
	}
	switch running := detached.Running(dir); {
	case has(dir, thawedFile) && request.Thaw && has(dir, frozenFile):
		return v1alpha1.FreezeAnswer{ID: request.ID, State: v1alpha1.Thawed}
	case !running:
		return failed(detached.LastWords(dir))
	case has(dir, frozenFile):
		return v1alpha1.FreezeAnswer{ID: request.ID, State: v1alpha1.Frozen}
	}
	return last
}

func (a *Agent) start(request v1alpha1.Freeze, dir string) error {
	p, err := a.planFor(request.Volumes)
	if err != nil {
		return err
	}
	if p.FlushOnly = request.FlushOnly; p.FlushOnly {
		p.Cgroups = nil
	}
	text, encodeErr := json.Marshal(p)
	self, selfErr := os.Executable()
	if err := cmp.Or(encodeErr, selfErr, os.MkdirAll(dir, 0o700), os.WriteFile(filepath.Join(dir, planFile), text, 0o600)); err != nil {
		return err
	}
	holder := exec.Command(self, holderCommand, dir)
	input, err := holder.StdinPipe()
	if err != nil {
		return err
	}
	a.inputs[request.ID] = input
	err = errors.Join(detached.Start(dir, holder), os.WriteFile(filepath.Join(dir, startedFile), nil, 0o600))
	select {
	case a.started <- struct{}{}:
	default:
	}
	return err
}

func (a *Agent) planFor(volumes []string) (p plan, _ error) {
	unfreezable := map[types.UID]int{}
	for _, volume := range volumes {
		staged, err := a.Staged(volume)
		if err != nil {
			return p, err
		} else if staged.Filesystem != nil {
			p.Filesystems = append(p.Filesystems, *staged.Filesystem)
			continue
		}
		for _, pod := range staged.Writers {
			unfreezable[pod]++
		}
	}
	for pod, count := range unfreezable {
		if count < 2 {
			continue
		}
		cgroups, err := a.cgroupsOf(pod)
		if err != nil {
			return p, err
		}
		p.Cgroups = append(p.Cgroups, cgroups...)
	}
	return p, nil
}

// cgroupsOf finds nothing for a pod that has ended. The kubelet names a pod's cgroup after its UID, with underscores under systemd.
func (a *Agent) cgroupsOf(pod types.UID) (found []string, _ error) {
	root := a.Cgroups
	if !has(root, "cgroup.controllers") {
		root = filepath.Join(root, "freezer")
	}
	sawPods := false
	err := filepath.WalkDir(root+"/", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			// A cgroup may go at any time.
			return nil
		}
		sawPods = sawPods || strings.Contains(entry.Name(), "kubepods")
		if strings.Contains(strings.ReplaceAll(entry.Name(), "_", "-"), "pod"+string(pod)) {
			found = append(found, path)
			return fs.SkipDir
		}
		return nil
	})
	if err == nil && !sawPods {
		err = fmt.Errorf("a pod has to be paused, and the node has no cgroups of pods under %s", root)
	}
	return found, err
}

// forgetAllBut releases the holders whose requests have been withdrawn, and reports whether they have all ended.
func (a *Agent) forgetAllBut(requests []v1alpha1.Freeze) (done bool) {
	entries, _ := os.ReadDir(a.holdersDir())
	done = true
	for _, entry := range entries {
		id, dir := entry.Name(), filepath.Join(a.holdersDir(), entry.Name())
		if slices.ContainsFunc(requests, func(f v1alpha1.Freeze) bool { return f.ID == id }) {
			continue
		}
		if input := a.inputs[id]; input != nil {
			_ = input.Close()
			delete(a.inputs, id)
		}
		if has(dir, startedFile) || detached.Running(dir) || os.RemoveAll(dir) != nil {
			done = false
		}
	}
	return done
}
