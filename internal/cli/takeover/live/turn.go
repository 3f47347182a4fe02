package live

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/klog/v2"

	"keelson.dev/keelson/api/v1alpha1"
)

const leaseTime = 20 * time.Second

// Alone runs work while no other takeover command does, since each would undo the other's precautions. It waits for the Lease
// of one that was killed to run out, and refuses if another is running.
func Alone(ctx context.Context, config *rest.Config, work func(context.Context) error) error {
	leases, err := coordinationv1.NewForConfig(config)
	if err != nil {
		return err
	}
	leading := make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: &resourcelock.LeaseLock{
			LeaseMeta: metav1.ObjectMeta{Namespace: v1alpha1.Namespace, Name: "keelson-takeover"},
			Client:    leases, LockConfig: resourcelock.ResourceLockConfig{Identity: rand.Text()},
		},
		LeaseDuration: leaseTime, RenewDeadline: leaseTime * 3 / 4, RetryPeriod: time.Second, ReleaseOnCancel: true,
		Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: func(ctx context.Context) { leading <- ctx }, OnStoppedLeading: func() {}},
	})
	if err != nil {
		return err
	}
	electing, resign := context.WithCancel(klog.NewContext(ctx, logr.Discard()))
	var elected sync.WaitGroup
	elected.Go(func() { elector.Run(electing) })
	defer elected.Wait()
	defer resign()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(leaseTime * 3 / 2):
		return errors.New("another `keelson takeover` is running, or you may not write the Lease keelson-takeover")
	case turn := <-leading:
		if err = work(turn); turn.Err() != nil && ctx.Err() == nil {
			return errors.New("the Lease keelson-takeover could not be renewed; run the command again to go on")
		}
		return err
	}
}
