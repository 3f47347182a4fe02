package targets

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/backup/remote"
	"keelson.dev/keelson/internal/csi/handle"
	"keelson.dev/keelson/internal/mover"
	"keelson.dev/keelson/internal/mover/order"
	"keelson.dev/keelson/internal/mover/restic"
	"keelson.dev/keelson/kit"
)

// Labels on a job and its pod. Only one job at a time changes a repository, so it knows any other mover's lock to be stale.
// All but the first hold a digest of the repository's URL.
const (
	labelTarget = "keelson.dev/target"
	labelWrites = "keelson.dev/writes"
	labelReads  = "keelson.dev/reads"
	labelPrunes = "keelson.dev/prunes"
)

// ReasonMoving is the reason for kit.Waiting while a job is starting, running or being removed.
const ReasonMoving = "Moving"

// IsOnTarget reports whether the job with these labels was started here.
func IsOnTarget(labels map[string]string) bool { return labels[labelTarget] != "" }

// Job is one order on one repository.
type Job struct {
	// Name has at most 56 characters.
	Name string
	// Step says what it does, as in "Saving claim data". It also tells the jobs of one name apart.
	Step       string
	Repository string
	// ReadsOnly is true for a restore, and Prunes for a job that may move the data which a restore is reading.
	ReadsOnly, Prunes bool
	// Temporary holds the volumes that Prepare makes.
	Temporary []handle.Handle
	// Prepare is called when it is the job's turn.
	Prepare func(context.Context) (Work, error)
}

// Work is what a job's pod is given.
type Work struct {
	Order   order.Order
	Volumes []mover.Volume
	// Mounts is true if the pod mounts a filesystem itself.
	Mounts bool
}

func (t *Target) movers() int64 {
	if t.Spec.Movers == 0 && t.Spec.Bandwidth == nil {
		return 4
	}
	return int64(max(t.Spec.Movers, 1))
}

func (t *Target) labelsFor(job Job) map[string]string {
	labels := map[string]string{labelTarget: t.Name}
	for label, applies := range map[string]bool{labelReads: job.ReadsOnly, labelWrites: !job.ReadsOnly, labelPrunes: job.Prunes} {
		if applies {
			labels[label] = t.digestOf(job.Repository)
		}
	}
	return labels
}

func (t *Target) digestOf(repository string) string {
	sum := sha256.Sum256([]byte(strings.TrimRight(t.Spec.URL, "/") + "/" + repository))
	return fmt.Sprintf("%x", sum[:16])
}

// ErrQueued matches the error for a job whose turn has not come.
const ErrQueued = kit.Cause(v1alpha1.ReasonQueued)

// checkTurn takes the labels of the jobs that are running.
func (t *Target) checkTurn(job Job, active []map[string]string) error {
	same, movers := t.digestOf(job.Repository), int64(0)
	for _, other := range active {
		if other[labelPrunes] == same || (!job.ReadsOnly && other[labelWrites] == same) || (job.Prunes && other[labelReads] == same) {
			return kit.Waiting(string(ErrQueued), "Waiting for another mover to finish with this namespace's repository")
		} else if other[labelTarget] == t.Name {
			movers++
		}
	}
	if movers >= t.movers() {
		return kit.Waiting(string(ErrQueued), "Waiting for one of the %d movers of BackupTarget %s", t.movers(), t.Name)
	}
	return nil
}

// Start starts a job, or returns kit.Waiting if it is not its turn.
func (t *Targets) Start(ctx context.Context, target *Target, job Job) error {
	checkTurn := func() error {
		active, err := t.Mover.Active(ctx)
		return cmp.Or(err, target.checkTurn(job, active))
	}
	if err := checkTurn(); err != nil {
		return err
	}
	// This can wait for a storage system, and must not keep other jobs from starting meanwhile.
	work, err := job.Prepare(ctx)
	if err != nil {
		return err
	}
	work.Order.Format = order.Format
	work.Order.Repository = order.Repository{Target: target.location, Path: job.Repository, Password: target.password}
	if limit := target.Spec.Bandwidth; limit != nil {
		work.Order.Repository.BytesPerSecond = limit.Value() / target.movers()
	}
	text, err := json.Marshal(work.Order)
	if err != nil {
		return err
	}
	t.starting.Lock()
	defer t.starting.Unlock()
	if err := checkTurn(); err != nil {
		return err
	}
	return t.Mover.Start(ctx, mover.Job{
		Name: job.Name, Step: job.Step, Command: mover.Backup, Order: text, Volumes: work.Volumes,
		Labels: target.labelsFor(job), Hostname: restic.Host, Privileged: work.Mounts,
	})
}

// ResultOf returns the result of a job that has ended. A pod that was killed has left none.
func ResultOf(state mover.State) (result order.Result) {
	if json.Unmarshal([]byte(state.Result), &result) != nil {
		return order.Result{Reason: "MoverFailed", Message: "its pod ended without a result: " + strings.Join(strings.Fields(state.Output), " ")}
	}
	return result
}

// Run takes the next step with a job, and returns its result once it has succeeded. It starts a job that has failed again, after
// a growing delay. The caller stores the status with what it has made of the result, and only then calls Run or Settle again.
func (t *Targets) Run(ctx context.Context, target *Target, status *v1alpha1.MoverStatus, job Job) (*order.Result, error) {
	result, err := t.run(ctx, target, status, job)
	if last := status.Failure; last != nil && last.Count > 0 && err != nil {
		needsHelp := slices.Contains([]kit.Cause{remote.ErrFull, remote.ErrRefused, remote.ErrWrongPassword}, kit.Cause(last.Reason))
		message := fmt.Sprintf("%s has failed %d times, and is tried again: %s", job.Step, last.Count, last.Message)
		if last.Count == 1 {
			message = fmt.Sprintf("%s has failed, and is tried again: %s", job.Step, last.Message)
		}
		err = errors.Join(&kit.Blocked{Reason: last.Reason, Message: message, Stalled: needsHelp}, err)
	}
	return result, err
}

func (t *Targets) run(ctx context.Context, target *Target, status *v1alpha1.MoverStatus, job Job) (*order.Result, error) {
	if err := t.Settle(ctx, job.Name, status); err != nil {
		return nil, err
	}
	var temporary []string
	for _, h := range job.Temporary {
		temporary = append(temporary, h.String())
	}
	state, err := t.Mover.State(ctx, job.Name)
	switch {
	case err != nil:
		return nil, err
	case (state.Phase != mover.Absent && state.Step != job.Step) || (len(status.Volumes) > 0 && !slices.Equal(status.Volumes, temporary)):
		status.Ended = true
		return nil, kit.Waiting(ReasonMoving, "Stopping an earlier mover")
	case state.Phase == mover.Running:
		return nil, kit.Waiting(ReasonMoving, "%s: %s", job.Step, state.Output)
	case state.Phase != mover.Absent:
		return record(status, ResultOf(state))
	case IsPausing(status):
		return nil, kit.Waiting("Retrying", "The next try is %s after the last", retryDelay(status.Failure.Count))
	case len(status.Volumes) < len(temporary):
		// They are on record before they exist.
		status.Volumes = temporary
	default:
		if err := t.Start(ctx, target, job); errors.Is(err, ErrQueued) || errors.Is(err, driver.ErrCopying) {
			return nil, err
		} else if err != nil {
			return record(status, order.Result{Reason: "NotStarted", Message: err.Error()})
		}
	}
	return nil, kit.Waiting(ReasonMoving, "%s: starting", job.Step)
}

func retryDelay(failures int32) time.Duration {
	return min(5*time.Second<<min(failures, 8), 2*time.Minute)
}

func record(status *v1alpha1.MoverStatus, result order.Result) (*order.Result, error) {
	if status.Ended = true; result.Reason == "" {
		status.Failure = nil
		return &result, nil
	}
	NoteFailure(status, result.Reason, result.Message)
	return nil, ErrRemoving
}

// NoteFailure counts one more failure. Those with another reason are counted afresh.
func NoteFailure(status *v1alpha1.MoverStatus, reason, message string) {
	now := &v1alpha1.MoverFailure{Count: 1, Since: metav1.Now(), Time: metav1.Now(), Reason: reason, Message: kit.Clip(message, 1024)}
	if last := status.Failure; last != nil && last.Reason == reason {
		now.Count, now.Since = last.Count+1, last.Since
	}
	status.Failure = now
}

// IsPausing reports whether it is too soon to try again.
func IsPausing(status *v1alpha1.MoverStatus) bool {
	return status.Failure != nil && time.Since(status.Failure.Time.Time) < retryDelay(status.Failure.Count)
}

// ErrRemoving says that a job has ended, and that the next reconcile removes it.
var ErrRemoving = kit.Waiting(ReasonMoving, "Waiting for the mover's pod and volumes to go")

// Settle removes a job that has ended, with its temporary volumes.
func (t *Targets) Settle(ctx context.Context, name string, status *v1alpha1.MoverStatus) error {
	if !status.Ended {
		return nil
	}
	if gone, err := t.Mover.Remove(ctx, name); !gone {
		return cmp.Or(err, ErrRemoving)
	}
	for _, text := range status.Volumes {
		h, err := handle.Parse(text)
		if err == nil {
			err = t.Erase(ctx, h)
		}
		if err != nil {
			return err
		}
	}
	status.Ended, status.Volumes = false, nil
	return nil
}

// RemoveFailed is Settle for a job whose target cannot be used at the moment. It leaves one that is running or has succeeded.
func (t *Targets) RemoveFailed(ctx context.Context, name string, status *v1alpha1.MoverStatus) error {
	state, err := t.Mover.State(ctx, name)
	status.Ended = status.Ended || state.Phase == mover.Failed
	return cmp.Or(err, t.Settle(ctx, name, status))
}

// Stop is Settle for a job that may still be running.
func (t *Targets) Stop(ctx context.Context, name string, status *v1alpha1.MoverStatus) error {
	status.Ended = true
	return t.Settle(ctx, name, status)
}

// LocationOf says how a job reaches a Bucket.
func LocationOf(store *v1alpha1.ObjectStore, bucket *v1alpha1.Bucket, keys driver.BucketState) *remote.Location {
	return &remote.Location{
		URL: cmp.Or(store.Status.SecureEndpoint, store.Status.Endpoint) + "/" + bucket.S3Name(), CA: store.Status.CA,
		AccessKey: keys.AccessKey, SecretKey: keys.SecretKey, Region: keys.Region,
	}
}
