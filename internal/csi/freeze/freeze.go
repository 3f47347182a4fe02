// Package freeze holds the writes to some volumes for a few seconds, so that their snapshots are of one instant.
//
// The operator lists a request in the NodeAgent of each node that has one of the volumes. The agent starts a holder, a process
// outside its own container, which flushes and freezes the filesystems. The holder thaws them when the agent says so, when the
// agent dies, or after a time limit. If the holder dies, the agent thaws them. The snapshots count only if every agent then
// confirms that its volumes were frozen throughout.
//
// A raw block volume or a shared filesystem cannot be frozen. One of those needs nothing: the instant is that of its snapshot.
// A pod that has more than one is paused through its cgroup.
package freeze

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/kit"
)

const (
	// holdAtMost is how long a holder keeps anything frozen.
	holdAtMost = 20 * time.Second
	// freezeWithin allows for flushing, during which applications go on. answerWithin is for the agent's other answer.
	freezeWithin, answerWithin = 25 * time.Second, 10 * time.Second
	poll                       = 20 * time.Millisecond
)

// ErrNotHeld matches the error for volumes that were not frozen, or not for long enough.
const ErrNotHeld = kit.Cause("NotFrozen")

// Operator is the operator's side.
type Operator struct {
	// Client reads from the caches, and Reader from the API server.
	Client client.Client
	Reader client.Reader
}

// Hold calls work while volumes are frozen. volumes holds their handles by the nodes that have them. subject names them in
// every attempt, so that a request which a dead operator has left is replaced.
func (o Operator) Hold(ctx context.Context, subject string, volumes map[string][]string, work func() error) (err error) {
	nodes := slices.Sorted(maps.Keys(volumes))
	ask := func(request v1alpha1.Freeze, want v1alpha1.FreezeState, limit time.Duration) error {
		for _, node := range nodes {
			request.Volumes = volumes[node]
			if err := o.replace(ctx, node, subject, &request); err != nil {
				return err
			}
		}
		return o.await(ctx, nodes, request.ID, want, limit)
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), answerWithin)
		defer cancel()
		for _, node := range nodes {
			// A request that stays is harmless: it has been answered, and the next attempt replaces it.
			_ = o.replace(ctx, node, subject, nil)
		}
	}()
	id := subject + "." + rand.Text()[:8]
	if len(nodes) > 1 {
		// No node stays frozen while another is flushing, or is dead.
		if err := ask(v1alpha1.Freeze{ID: id + "-flush", FlushOnly: true}, v1alpha1.Frozen, freezeWithin); err != nil {
			return err
		}
	}
	if err := ask(v1alpha1.Freeze{ID: id}, v1alpha1.Frozen, freezeWithin); err != nil {
		return err
	}
	if err := work(); err != nil {
		return err
	}
	return ask(v1alpha1.Freeze{ID: id, Thaw: true}, v1alpha1.Thawed, answerWithin)
}

// Withdraw removes the requests for a subject that a dead operator has left.
func (o Operator) Withdraw(ctx context.Context, subject string) error {
	var agents v1alpha1.NodeAgentList
	err := o.Client.List(ctx, &agents, client.UnsafeDisableDeepCopy)
	for _, agent := range agents.Items {
		if slices.ContainsFunc(agent.Spec.Freezes, isAbout(subject)) {
			err = errors.Join(err, o.replace(ctx, agent.Name, subject, nil))
		}
	}
	return err
}

func isAbout(subject string) func(v1alpha1.Freeze) bool {
	return func(f v1alpha1.Freeze) bool { return strings.HasPrefix(f.ID, subject+".") }
}

// replace takes nil to withdraw the subject's request.
func (o Operator) replace(ctx context.Context, node, subject string, request *v1alpha1.Freeze) error {
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		agent := &v1alpha1.NodeAgent{}
		if err := o.Reader.Get(ctx, client.ObjectKey{Name: node}, agent); client.IgnoreNotFound(err) != nil {
			return err
		} else if err != nil {
			return kit.Waiting(string(ErrNotHeld), "Node %s has no agent to freeze its volumes", node)
		}
		agent.Spec.Freezes = slices.DeleteFunc(agent.Spec.Freezes, isAbout(subject))
		if request != nil {
			agent.Spec.Freezes = append(agent.Spec.Freezes, *request)
		}
		return o.Client.Update(ctx, agent)
	})
}

func (o Operator) await(ctx context.Context, nodes []string, id string, want v1alpha1.FreezeState, limit time.Duration) error {
	for deadline := time.Now().Add(limit); len(nodes) > 0; {
		agent := &v1alpha1.NodeAgent{}
		if err := errors.Join(ctx.Err(), o.Client.Get(ctx, client.ObjectKey{Name: nodes[0]}, agent)); err != nil {
			return err
		}
		switch answer := answerTo(agent, id); {
		case answer.State == want:
			nodes = nodes[1:]
		case answer.State == v1alpha1.FreezeFailed:
			return kit.Waiting(string(ErrNotHeld), "Node %s could not keep the volumes frozen: %s", agent.Name, answer.Message)
		case time.Now().After(deadline):
			return kit.Waiting(string(ErrNotHeld), "The agent on node %s has not confirmed within %s that the volumes are frozen", agent.Name, limit)
		default:
			time.Sleep(poll)
		}
	}
	return nil
}

// answerTo is empty if there is no answer yet.
func answerTo(agent *v1alpha1.NodeAgent, id string) v1alpha1.FreezeAnswer {
	if i := slices.IndexFunc(agent.Status.Freezes, func(a v1alpha1.FreezeAnswer) bool { return a.ID == id }); i >= 0 {
		return agent.Status.Freezes[i]
	}
	return v1alpha1.FreezeAnswer{}
}
