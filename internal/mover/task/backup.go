package task

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/mover/order"
	"keelson.dev/keelson/internal/mover/restic"
	"keelson.dev/keelson/kit"
)

// The paths that restic records. docs/backups.md teaches them, so they are a part of the format. Files keep the path
// mover.Source.
const (
	imageDir      = "/image"
	objectsDir    = "/objects"
	identitiesDir = "/identities"
)

var errOtherVersion = errors.New("the order is from another version of Keelson. This passes once the operator and the agents have the same")

// Pod is where an order is carried out.
type Pod struct {
	// Root is / outside tests.
	Root    string
	Drivers []driver.NodeDriver
	Out     io.Writer
}

// work is one order on its open repository.
type work struct {
	Pod
	repository *restic.Repository
	report     *progress
	result     *order.Result
}

func (p Pod) path(name string) string { return filepath.Join(p.Root, name) }

func (p Pod) follow(ctx context.Context, orderFile, resultFile string) error {
	text, err := os.ReadFile(orderFile)
	if err != nil {
		return err
	}
	var o order.Order
	if json.Unmarshal(text, &o) != nil || o.Format != order.Format {
		return errOtherVersion
	}
	if o.Save != nil && o.Save.Live && o.Save.Form == v1alpha1.FormFiles {
		// The volume's owner can replace a folder by a symbolic link while restic is in it, and so have any file of this
		// container saved in their backup.
		if err := unix.Unmount(filepath.Dir(orderFile), unix.MNT_DETACH); err != nil {
			return fmt.Errorf("hiding the target's keys from restic: %w", err)
		}
	}
	result := p.Do(ctx, o)
	if text, err = json.Marshal(result); err != nil {
		return err
	}
	if err := os.WriteFile(resultFile, text, 0o600); err != nil || result.Reason == "" {
		return err
	}
	return errors.New(result.Message)
}

// Do carries out an order.
func (p Pod) Do(ctx context.Context, o order.Order) (result order.Result) {
	err := restic.With(ctx, o.Repository, o.Writes(), func(ctx context.Context, repository *restic.Repository) error {
		w := work{p, repository, &progress{out: p.Out}, &result}
		repository.Say = w.report.say
		defer func() { result.BytesUploaded = repository.Uploaded() }()
		switch {
		case o.Save != nil:
			return w.save(ctx, o.Save)
		case o.Restore != nil:
			return w.restore(ctx, o.Restore)
		case o.Check != nil:
			return w.check(ctx, o.Check)
		case o.Forget != nil:
			return w.forget(ctx, o.Forget)
		case o.Identities != nil:
			return w.saveIdentities(ctx, o.Identities)
		}
		return errors.New("the order has no task")
	})
	// JSON can make a text several times as long, and the result has to fit a termination message.
	const longest = 600
	if result.Found = kit.Clip(result.Found, longest); err != nil {
		result.Reason, result.Message = "MoverFailed", kit.Clip(err.Error(), longest)
		if blocked, ok := errors.AsType[*kit.Blocked](err); ok {
			result.Reason = blocked.Reason
		} else if ctx.Err() != nil {
			result.Message = "its pod was stopped"
		}
	}
	return result
}

func (w work) check(ctx context.Context, check *order.Check) error {
	found, damaged, err := w.repository.Check(ctx, check.ResticIDs)
	w.result.Found, w.result.Damaged = found, shorten(damaged)
	return err
}

// shorten returns prefixes of IDs that together take under 2000 bytes in JSON.
func shorten(ids []string) []string {
	for length := 12; ; length-- {
		seen, prefixes := map[string]bool{}, []string(nil)
		for _, id := range ids {
			if prefix := id[:min(length, len(id))]; !seen[prefix] {
				seen[prefix], prefixes = true, append(prefixes, prefix)
			}
		}
		if len(prefixes)*(length+len(`"",`)) < 2000 {
			return prefixes
		}
	}
}

func (w work) forget(ctx context.Context, forget *order.Forget) error {
	w.result.Forgotten = forget.IDs
	if exists, err := w.repository.Exists(ctx); !exists {
		return err
	}
	for _, id := range forget.IDs {
		if err := w.repository.Forget(ctx, order.IDTag+id); err != nil {
			return err
		}
	}
	if !forget.Prune {
		return nil
	}
	w.report.say("freeing the space")
	return w.repository.Prune(ctx)
}

// identitiesKept is how many earlier versions of each identity stay.
const identitiesKept = 10

// saveIdentities gives each cluster its own tag, so that the last identity of a cluster that has gone is never thinned.
func (w work) saveIdentities(ctx context.Context, identities *order.Identities) error {
	if err := w.repository.Ensure(ctx); err != nil {
		return err
	}
	dir := w.path(identitiesDir)
	for cluster, file := range identities.Files {
		if err := cmp.Or(os.MkdirAll(dir, 0o700), os.WriteFile(filepath.Join(dir, driver.IdentityFile), file, 0o600)); err != nil {
			return err
		}
		identity, err := driver.DecodeIdentity(file)
		if err == nil {
			_, _, err = w.repository.Save(ctx, dir, restic.Saving{Tags: []string{"cluster=" + cluster, "id=" + identity.ID}})
		}
		if err != nil {
			return fmt.Errorf("the identity of %s: %w", cluster, err)
		}
	}
	return w.repository.KeepLast(ctx, identitiesKept)
}
