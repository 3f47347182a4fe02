package node

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

const checkEvery = 3 * time.Second

// A check looks at the staged volumes. It shares the records with the other checks, so it must not change them.
type check func(ctx context.Context, volumes []*volume)

// patrol reads the records at each interval, and starts the checks. One that hangs misses its turns, and delays no other.
func (s *Server) patrol(ctx context.Context, checks ...check) {
	running := make([]sync.Mutex, len(checks))
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		volumes, err := s.all()
		if err != nil {
			log.FromContext(ctx).Error(err, "Reading the records of staged volumes")
		}
		for i, check := range checks {
			if running[i].TryLock() {
				go func() {
					defer running[i].Unlock()
					check(ctx, volumes)
				}()
			}
		}
	}, checkEvery)
}
