package node

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"keelson.dev/keelson/driver"
)

// remindAfter keeps the Event on a pod for as long as the fault lasts; Events expire after an hour.
const remindAfter = 10 * time.Minute

const reasonClientDied = "VolumeClientDied"

// warn puts an Event on a pod, if the kubelet has named it.
func (s *Server) warn(p pod, reason, message string) {
	if p.Name != "" {
		s.Events.Eventf(&corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: p.Namespace, Name: p.Name, UID: p.UID},
			nil, corev1.EventTypeWarning, reason, "Mount", "%.1000s", message)
	}
}

// checkClients tells each pod whose volume has stopped working.
func (s *Server) checkClients() check {
	told := map[string]time.Time{}
	return func(_ context.Context, volumes []*volume) {
		still := map[string]time.Time{}
		for _, v := range volumes {
			if s.locks.Holder(v.ID) != nil && v.awaitsRemount() {
				// The pods have just been told, and are getting a new mount.
				continue
			}
			for path, p := range v.Pods {
				why := v.broken()
				if p.Evicted {
					why = errors.New("the storage system has evicted its client, and the node has not been able to mount it anew yet")
				} else if p.Stale {
					why = errors.New("the volume was taken from this node, or its client had to be replaced")
				}
				if why == nil {
					continue
				}
				if still[path] = told[path]; time.Since(told[path]) > remindAfter {
					still[path] = time.Now()
					s.warn(p, reasonClientDied, fmt.Sprintf("Volume %s no longer works in this pod. Delete the pod; the next one mounts it anew. Cause: %v", v.Mount.Name, why))
				}
			}
		}
		told = still
	}
}

// restartClients has the drivers restart the processes that their mounts depend on.
func restartClients(ctx context.Context, volumes []*volume) {
	for _, v := range volumes {
		if mender, ok := v.files.(driver.FileMender); ok {
			if err := mender.MendFiles(v.Mount); err != nil {
				log.FromContext(ctx).Error(err, "Restarting the client of a volume", "volume", v.Mount.Name)
			}
		}
	}
}

// Release makes sure that no client on this node holds an attachment that has been fenced.
func (s *Server) Release(ctx context.Context, attachment string) error {
	volumes, err := s.all()
	if err != nil {
		return err
	}
	for _, v := range volumes {
		if v.Mount.Attachment == attachment {
			return s.endClient(ctx, v)
		}
	}
	return nil
}

// endClient ends the client of a block volume whatever is using it.
func (s *Server) endClient(ctx context.Context, v *volume) error {
	// A call that hangs on the client may hold the lock, and ending the client is what frees it.
	if err := v.block.Unmap(ctx, v.Mount, true); err != nil {
		return err
	}
	return s.with(ctx, v.ID, func(ctx context.Context, now *volume) error {
		// That call may have put a new client in its place.
		if now == nil || now.Mount.Attachment != v.Mount.Attachment || (now.Ready && now.Mapped != v.Mapped) {
			return nil
		}
		return now.takeDown(ctx, true)
	})
}
