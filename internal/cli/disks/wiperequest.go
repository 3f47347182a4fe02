package disks

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/cli/report"
	"keelson.dev/keelson/internal/cli/screen"
	"keelson.dev/keelson/kit"
)

const wipePoll = 200 * time.Millisecond

func wipeAll(ctx context.Context, api client.Client, s *screen.Screen, disks []report.Disk, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	errs := make([]error, len(disks))
	var wg sync.WaitGroup
	bar := s.StartProgress("Wiping")
	bar.Expect(len(disks))
	for i, d := range disks {
		wg.Go(func() {
			errs[i] = wipe(ctx, api, d)
			bar.Advance()
		})
	}
	wg.Wait()
	bar.Stop()

	var failures []string
	for i, d := range disks {
		if errs[i] != nil {
			failures = append(failures, fmt.Sprintf("%s: %v", place(d), errs[i]))
		} else {
			s.Line(screen.Good.Of("Wiped"), screen.Plain(place(d)))
		}
	}
	if len(failures) > 0 {
		return errors.New(strings.Join(failures, "; "))
	}
	return s.Err
}

// wipe asks the disk's agent to erase the contents that were shown, and waits for its answer.
func wipe(ctx context.Context, api client.Client, shown report.Disk) error {
	disk := &v1alpha1.Disk{ObjectMeta: metav1.ObjectMeta{Name: shown.Name}}
	base := disk.DeepCopy()
	disk.Spec.Wipe = shown.Fingerprint
	if shown.Owner != nil && shown.Owner.Cluster != "" && !shown.Owner.Encrypted && shown.Owner.Role != v1alpha1.RoleSlices {
		// If the cluster took it again, its encryption would leave the old data readable.
		cluster := &v1alpha1.StorageCluster{}
		if err := api.Get(ctx, client.ObjectKey{Name: shown.Owner.Cluster}, cluster); client.IgnoreNotFound(err) != nil {
			return err
		}
		disk.Spec.WipeAll = cluster.Spec.Encryption != nil
	}
	if err := api.Patch(ctx, disk, client.MergeFrom(base)); err != nil {
		return err
	}
	if shown.Reason == v1alpha1.DiskRemoved && shown.Owner != nil && shown.Owner.Role == "" {
		// The cluster's spec then tells the whole story of its disk.
		entry := retirement{Retirement: v1alpha1.Retirement{Device: shown.Owner.DeviceID, Action: v1alpha1.RetireWipe}, cluster: shown.Owner.Cluster}
		if err := editRetire(ctx, api, []retirement{entry}, true); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	asked := disk.Generation
	for {
		stalled := kit.Condition(disk, v1alpha1.ConditionStalled)
		changed := disk.Spec.Wipe == "" && disk.Status.Fingerprint != shown.Fingerprint
		switch {
		// A cluster whose spec selects the disk can take it between two polls.
		case disk.Status.State == v1alpha1.DiskAvailable, changed && disk.Status.State == v1alpha1.DiskInUse:
			return nil
		case stalled.Status == metav1.ConditionTrue && stalled.ObservedGeneration >= asked:
			return errors.Join(errors.New(stalled.Message), withdraw(ctx, api, disk, shown.Fingerprint))
		case changed && disk.Status.ObservedGeneration == disk.Generation:
			return fmt.Errorf("wiped, but still %s: %s", disk.Status.State, disk.Status.Message)
		}
		select {
		case <-ctx.Done():
			if disk.Spec.WipeAll && kit.IsTrue(disk, v1alpha1.ConditionReconciling) {
				return errors.New("it is being overwritten from end to end, because its cluster encrypts; that goes on, and `keelson disks` shows when it is blank")
			}
			return fmt.Errorf("the agent has not answered; the request stands until spec.wipe is removed from the Disk %s", shown.Name)
		case <-time.After(wipePoll):
		}
		// Other errors are ridden out: the request is made, and its outcome is what the user needs.
		var current v1alpha1.Disk
		if err := api.Get(ctx, client.ObjectKeyFromObject(base), &current); err == nil {
			disk = &current
		} else if apierrors.IsNotFound(err) {
			return errors.New("the disk has gone from its node")
		}
	}
}

// withdraw keeps a refused wipe from happening later, unwatched, when the obstacle goes.
func withdraw(ctx context.Context, api client.Client, disk *v1alpha1.Disk, fingerprint string) error {
	if disk.Spec.Wipe != fingerprint {
		return nil
	}
	patch := client.RawPatch(types.MergePatchType, []byte(`{"spec":{"wipe":null,"wipeAll":null}}`))
	if err := api.Patch(context.WithoutCancel(ctx), disk, patch); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("(spec.wipe is still set: %w)", err)
	}
	return nil
}
