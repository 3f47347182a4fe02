// Package presence asks whether a node's client of an image is still in touch with Ceph.
//
// A client that can write watches the image's header. The OSD passes a notification on to each watcher, and reports which of
// them have acknowledged it. Both librbd and the kernel take an empty one to mean "read the header again", which is harmless.
package presence

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/ceph/go-ceph/rados"
	"github.com/ceph/go-ceph/rbd"
	"k8s.io/apimachinery/pkg/util/wait"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/rbd/images"
	"keelson.dev/keelson/drivers/ceph/internal/rbd/rbdclass"
	"keelson.dev/keelson/drivers/ceph/internal/rbd/writer"
)

// answerWithin is how long the OSD waits for the watchers. It counts in whole seconds.
const answerWithin = 3 * time.Second

// Probe waits for as long as the placement groups that it needs are inactive.
func Probe(ctx context.Context, p images.Pool, image, node string) (driver.ClientState, error) {
	defer followMaps(ctx, p.Conn)()
	holder, isSole, err := holderOn(p, image, node)
	if holder == nil {
		return driver.ClientUnknown, err
	}
	var id string
	var watchers []rbd.ImageWatcher
	if err := p.Read(image, func(opened *rbd.Image) error {
		var idErr error
		id, idErr = opened.GetId()
		watchers, err = opened.ListWatchers()
		return cmp.Or(idErr, err)
	}); err != nil {
		return driver.ClientUnknown, err
	}
	watchers = slices.DeleteFunc(watchers, func(w rbd.ImageWatcher) bool {
		return !slices.ContainsFunc(holder.Addresses, func(address string) bool { return nonceOf(address) == nonceOf(w.Addr) })
	})
	switch {
	case len(watchers) == 0 && isSole:
		// The OSD drops a watch after 30 seconds of silence.
		return driver.ClientSilent, nil
	case len(watchers) == 0:
		// A node that shares an image may only read it, and then has no watch.
		return driver.ClientUnknown, nil
	}
	acks, late, err := p.IO.NotifyWithTimeout(rbdclass.HeaderObject(id), nil, answerWithin)
	isTheirs := func(instance rados.NotifierID) bool {
		return slices.ContainsFunc(watchers, func(w rbd.ImageWatcher) bool { return rados.NotifierID(w.Id) == instance })
	}
	switch {
	case slices.ContainsFunc(acks, func(ack rados.NotifyAck) bool { return isTheirs(ack.NotifierID) }):
		return driver.ClientAnswers, nil
	case client.Errno(err) == syscall.ETIMEDOUT && slices.ContainsFunc(late, func(t rados.NotifyTimeout) bool { return isTheirs(t.NotifierID) }):
		return driver.ClientSilent, nil
	}
	return driver.ClientUnknown, err
}

// holderOn returns the node's client, and whether it has the image to itself.
func holderOn(p images.Pool, image, node string) (holder *writer.Holder, isSole bool, _ error) {
	sole, err := writer.Of(p.IO, image)
	if err == nil {
		holder, err = sole.Holder()
	}
	if err != nil || (holder != nil && holder.Node == node) {
		return holder, true, err
	}
	holder, err = sole.Seat(node).Holder()
	return holder, false, err
}

// nonceOf returns the part of an address that tells one client from another. The rest has several spellings.
func nonceOf(address string) string {
	_, nonce, _ := strings.Cut(address, "/")
	return nonce
}

// followMaps fetches each new OSD map until stop is called. The dead node may have had an OSD, and librados would otherwise
// leave a request with that one for ten seconds or more before it looked whether another had taken over.
func followMaps(ctx context.Context, conn *rados.Conn) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var following wait.Group
	following.Start(func() {
		// The probe's own requests report a cluster that does not answer.
		wait.UntilWithContext(ctx, func(context.Context) { _ = conn.WaitForLatestOSDMap() }, 500*time.Millisecond)
	})
	return func() {
		cancel()
		following.Wait()
	}
}
