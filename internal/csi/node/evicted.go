package node

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"keelson.dev/keelson/driver"
)

// remountPause follows a remount that has failed. It leaves the volume's lock to the kubelet, which may want to stop a pod.
const remountPause = 30 * time.Second

// checkEvictions replaces the client of each file volume that its storage system has evicted.
//
// A running container keeps the old mount, on which all I/O fails. The pods' paths get the new one, so an
// application that exits on an error works again when the kubelet restarts its container.
func (s *Server) checkEvictions() check {
	// A check may hang for as long as the volume's servers are down, so each volume has its own, one at a time.
	var checking sync.Map
	return func(ctx context.Context, volumes []*volume) {
		for _, v := range volumes {
			client, ok := v.files.(driver.EvictableClient)
			if !ok {
				continue
			}
			if _, busy := checking.LoadOrStore(v.ID, true); busy {
				continue
			}
			go func() {
				defer checking.Delete(v.ID)
				if !v.awaitsRemount() && (s.locks.Holder(v.ID) != nil || !v.isEvicted(client)) {
					return
				}
				if err := s.with(ctx, v.ID, s.remountIfEvicted); err != nil {
					log.FromContext(ctx).Error(err, "Replacing the evicted client of a volume", "volume", v.Mount.Name)
					time.Sleep(remountPause)
				}
			}()
		}
	}
}

func (v *volume) isEvicted(client driver.EvictableClient) bool {
	return v.Ready && client.Evicted(v.Mount, v.Staging)
}

func (v *volume) awaitsRemount() bool {
	for _, p := range v.Pods {
		if p.Evicted {
			return true
		}
	}
	return false
}

// endIfEvicted takes down a client that has been evicted, and tells its pods.
func (s *Server) endIfEvicted(ctx context.Context, v *volume) error {
	client, ok := v.files.(driver.EvictableClient)
	if !ok {
		return nil
	}
	if v.note("checking the client of the shared filesystem"); !v.isEvicted(client) {
		return nil
	}
	for path, p := range v.Pods {
		if !p.Stale {
			p.Stale, p.Evicted = true, true
			v.Pods[path] = p
			s.warn(p, reasonClientDied, fmt.Sprintf(evictedMessage, v.Mount.Name, s.Node))
		}
	}
	if err := errors.Join(v.save(), client.AbortFiles(ctx, v.Mount, v.Staging)); err != nil {
		return err
	}
	return v.takeDown(ctx, true)
}

const evictedMessage = "Volume %s no longer works in this pod's running containers: the storage system has evicted the client on node %s, " +
	"as it does when a node stops answering. Locks and writes that were not flushed are lost. Delete the pod, or let its containers restart; they then get a new mount"

// remountIfEvicted can be repeated until every pod's path has a working mount.
func (s *Server) remountIfEvicted(ctx context.Context, v *volume) error {
	if v == nil {
		return nil
	}
	if err := s.endIfEvicted(ctx, v); err != nil || !v.awaitsRemount() {
		return err
	}
	if err := v.bringUp(ctx); err != nil {
		return err
	}
	var errs []error
	for path, p := range v.Pods {
		if !p.Evicted {
			continue
		}
		err := v.rebind(s.Paths.translate(path), p.ReadOnly)
		if errs = append(errs, err); err == nil {
			p.Stale, p.Evicted = false, false
			v.Pods[path] = p
		}
	}
	return errors.Join(append(errs, v.save())...)
}
