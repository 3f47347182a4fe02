// Package disks is the agent's side of the Disk kind: it publishes the node's block devices, and
// carries out the claims and wipes that are asked of them.
//
// One loop reads sysfs and writes to the API, when the kernel reports a change. It never touches a device: that is done by a job for
// each disk, so that one that hangs holds up nothing else.
package disks

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver/blockdev"
	"keelson.dev/keelson/internal/agent/kernel"
	"keelson.dev/keelson/kit"
)

// Publisher keeps one Disk for each of the node's block devices.
type Publisher struct {
	// Client reads from a cache of this node's Disks and StorageNodes.
	Client client.Client
	// Reader is uncached. It confirms each request before a disk is written.
	Reader client.Reader
	Events events.EventRecorder
	// Node owns the Disks.
	Node *corev1.Node
	// DevDir and SysDir are where the node's /dev and /sys are seen, and MountInfo lists its mounts.
	DevDir, SysDir, MountInfo string
	// Identifiers read the labels of the storage systems.
	Identifiers []blockdev.Identifier

	// Volumes returns the volumes of the node's claim sets by their paths. It may be nil.
	Volumes func() (map[string]v1alpha1.DiskVolume, error)

	// list and pace are replaced in tests.
	list func(devDir, sysDir string, trusted ...string) ([]blockdev.Device, error)
	pace pace

	wake chan struct{}
	jobs sync.WaitGroup

	// Only the loop uses these.
	watches  map[string]*watch
	attempts map[string]attempt
	// listing is how long the last look at sysfs took.
	listing time.Duration

	mu      sync.Mutex
	labels  []blockdev.Label
	scanned bool
	// looked is when the loop last listed the devices, or started.
	looked  time.Time
	lastErr error
	// stirredUntil is some time after the kernel's last event.
	stirredUntil time.Time
	// databases are keyed by the IDs of their devices.
	databases map[string]reservation
}

type pace struct {
	// poll is the time between looks at sysfs while something is changing. rest is the time otherwise, for what has no
	// event, such as a disk that begins to fail.
	poll, rest time.Duration
	// again is the least time between reads of a disk that is being written, is busy or has failed.
	again time.Duration
	// refresh is the time between reads of an idle disk, which only another machine could have changed.
	refresh time.Duration
	// hung is how long a disk may take to answer, and stuck how long the loop may.
	hung, stuck time.Duration
}

// pause is poll, but grows on a node that is slow or has hundreds of disks, so that looking takes no more than a
// twentieth of the time.
func (p pace) pause(listing time.Duration) time.Duration {
	return min(max(p.poll, 20*listing), 10*p.poll)
}

const (
	reconcileDeadline = 30 * time.Second
	apiTimeout        = 10 * time.Second
	stopTimeout       = 5 * time.Second
)

// Setup adds the publisher to a manager, whose cache wakes it when a Disk or a StorageNode changes.
func (p *Publisher) Setup(ctx context.Context, mgr manager.Manager) error {
	p.list, p.wake = blockdev.List, make(chan struct{}, 1)
	p.pace = pace{poll: time.Second, rest: time.Minute, again: 5 * time.Second, refresh: 2 * time.Minute, hung: 20 * time.Second, stuck: 2 * time.Minute}
	for _, kind := range []client.Object{&v1alpha1.Disk{}, &v1alpha1.StorageNode{}} {
		informer, err := mgr.GetCache().GetInformer(ctx, kind)
		if err != nil {
			return err
		}
		if _, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
			AddFunc: func(any) { p.Wake() }, UpdateFunc: func(_, _ any) { p.Wake() }, DeleteFunc: func(any) { p.Wake() },
		}); err != nil {
			return err
		}
	}
	return errors.Join(mgr.Add(p), mgr.Add(manager.RunnableFunc(p.listen)), mgr.AddHealthzCheck("disks", p.Check))
}

// listen does not end the agent if it fails, since a node that has run out of inotify instances must still mount volumes.
func (p *Publisher) listen(ctx context.Context) error {
	if err := (kernel.Events{DevDir: p.DevDir, MountInfo: p.MountInfo}).Listen(ctx, p.stir); err != nil {
		log.FromContext(ctx).Error(err, "Changes to disks will be noticed late", "after", p.pace.rest)
	}
	return nil
}

// stir has the loop poll until every disk may have been read again. A burst of events wakes it only once.
func (p *Publisher) stir() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Now().After(p.stirredUntil) {
		p.Wake()
	}
	p.stirredUntil = time.Now().Add(p.pace.again + p.pace.poll)
}

// pause is the time until the next look.
func (p *Publisher) pause() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	busy := p.lastErr != nil || !p.scanned || time.Now().Before(p.stirredUntil) ||
		slices.ContainsFunc(p.labels, func(l blockdev.Label) bool { return !l.Formatted })
	for _, w := range p.watches {
		busy = busy || w.running != nil
	}
	if busy {
		return p.pace.pause(p.listing)
	}
	return p.pace.rest
}

// Start runs until the context ends.
func (p *Publisher) Start(ctx context.Context) error {
	p.watches, p.attempts = map[string]*watch{}, map[string]attempt{}
	started := time.Now()
	p.mu.Lock()
	p.looked, p.databases = started, map[string]reservation{}
	p.mu.Unlock()

	for {
		p.report(ctx, p.reconcile(ctx, started))
		select {
		case <-ctx.Done():
			p.awaitJobs()
			return nil
		case <-time.After(p.pause()):
		case <-p.wake:
		}
	}
}

// Wake asks for a reconcile now. It never blocks.
func (p *Publisher) Wake() {
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

// Labels returns the labels on the node's disks, one for each DeviceID. The second result is false
// until every disk has been read or has failed to answer.
func (p *Publisher) Labels() ([]blockdev.Label, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.labels), p.scanned
}

// Check is a health check that fails if the loop is stuck or cannot list the devices. A hung disk or
// an API server that is away does not fail it, since a restart cures neither.
func (p *Publisher) Check(*http.Request) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if since := time.Since(p.looked); !p.looked.IsZero() && since > p.pace.stuck {
		return errors.Join(fmt.Errorf("the disks were last listed %s ago", since.Round(time.Second)), p.lastErr)
	}
	return nil
}

func (p *Publisher) reconcile(ctx context.Context, started time.Time) error {
	// Jobs are collected first, so that no finding is newer than the list that it is judged against.
	p.collect()
	began := time.Now()
	groups, err := p.inventory()
	if p.listing = time.Since(began); err != nil {
		return err
	}
	p.mu.Lock()
	p.looked = time.Now()
	p.mu.Unlock()

	calls, cancel := context.WithTimeout(ctx, reconcileDeadline)
	defer cancel()
	clusters, err := p.storageNodes(calls, p.Client)
	if err != nil {
		return err
	}
	findings, complete := p.findings(groups)
	scanned := p.setLabels(labelsOf(groups, findings), complete)

	// At the start, a copy of a label that is read before the original would pass for it.
	var requests map[string]*request
	if scanned || time.Since(started) > 2*p.pace.poll {
		requests, err = p.publish(calls, groups, judge(groups, findings, clusters), clusters)
	}
	p.dispatch(ctx, groups, clusters, requests)
	return err
}

func (p *Publisher) setLabels(labels []blockdev.Label, complete bool) (scanned bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	// A disk that is still being read, after a resize say, has not lost its label.
	for _, old := range p.labels {
		if !complete && !slices.ContainsFunc(labels, func(l blockdev.Label) bool { return l.DeviceID == old.DeviceID }) {
			labels = append(labels, old)
		}
	}
	p.labels, p.scanned = labels, p.scanned || complete
	return p.scanned
}

// report logs an error once, however many reconciles repeat it.
func (p *Publisher) report(ctx context.Context, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil && ctx.Err() == nil && (p.lastErr == nil || p.lastErr.Error() != err.Error()) {
		log.FromContext(ctx).Error(err, "Publishing the disks failed")
	}
	p.lastErr = err
}

// awaitJobs lets a write finish, but does not wait for a disk that hangs.
func (p *Publisher) awaitJobs() {
	done := make(chan struct{})
	go func() {
		p.jobs.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(stopTimeout):
	}
}

func (p *Publisher) onThisNode() client.MatchingLabels {
	return client.MatchingLabels{v1alpha1.LabelNode: v1alpha1.NodeLabel(p.Node.Name)}
}

func (p *Publisher) event(disk *v1alpha1.Disk, reason, action, note string) {
	p.Events.Eventf(disk, nil, corev1.EventTypeNormal, reason, action, "%s", kit.Clip(note, maxMessage))
}
