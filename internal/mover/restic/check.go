package restic

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"keelson.dev/keelson/internal/backup/remote"
	"keelson.dev/keelson/kit"
)

// Check reads the whole repository. It takes what is damaged out of the index, so that the next backup stores that data
// again. It describes the damage, and returns those of the expected snapshots that cannot be restored whole.
func (r *Repository) Check(ctx context.Context, expected []string) (found string, damaged []string, err error) {
	if exists, err := r.Exists(ctx); !exists {
		return "the repository has lost its config, or has gone", expected, err
	}
	sound, findings, err := r.soundSnapshots(ctx)
	if err != nil {
		return "", nil, err
	}
	for _, id := range expected {
		if !slices.Contains(sound, id) {
			damaged = append(damaged, id)
		}
	}
	if len(damaged) > 0 {
		findings = append(findings, fmt.Sprintf("%d of the objects in snapshots/ are missing, such as %s", len(damaged), damaged[0]))
	}
	finding, err := r.checkAndRepair(ctx)
	if err != nil || finding == "" {
		return strings.Join(findings, "; "), damaged, err
	}
	for i, id := range expected {
		r.Say(fmt.Sprintf("damage found; looking at snapshot %d of %d", i+1, len(expected)))
		if slices.Contains(damaged, id) {
			continue
		}
		// This looks up every piece of the snapshot in the index.
		if err := r.run(ctx, nil, nil, "stats", "--mode", "raw-data", "--no-lock", id); IsFailure(err) {
			damaged = append(damaged, id)
		} else if err != nil {
			return "", nil, err
		}
	}
	return strings.Join(append(findings, finding), "; "), damaged, nil
}

// IsFailure reports whether restic ran to its end and reported an error, while the target answered.
func IsFailure(err error) bool {
	_, failed := errors.AsType[*failure](err)
	return failed
}

// soundSnapshots removes the snapshots' files that no longer match their names. They cannot be decrypted, and would stop
// every prune.
func (r *Repository) soundSnapshots(ctx context.Context) (sound, findings []string, _ error) {
	ids, err := r.names(ctx, "snapshots")
	for _, id := range ids {
		data, err := r.bridge.folder.Read(ctx, "snapshots/"+id)
		switch {
		case err != nil:
		case fmt.Sprintf("%x", sha256.Sum256(data)) == id:
			sound = append(sound, id)
		case len(id) == 2*sha256.Size:
			findings = append(findings, "snapshots/"+id+" is damaged")
			err = r.bridge.folder.Remove(ctx, "snapshots/"+id)
		}
		if err != nil {
			return nil, nil, remote.Explain(err)
		}
	}
	return sound, findings, err
}

// verdict is the summary of `restic check`.
type verdict struct {
	Errors      int      `json:"num_errors"`
	BrokenPacks []string `json:"broken_packs"`
	RepairIndex bool     `json:"suggest_repair_index"`
	// complaint is the first error.
	complaint string
}

func (r *Repository) check(ctx context.Context) (v verdict, _ error) {
	r.Say("reading the whole repository")
	err := r.run(ctx, eachMessage(func(summary verdict) { v = summary }), nil, "check", "--read-data", "--json")
	if failed, ok := errors.AsType[*failure](err); ok && v.Errors > 0 && len(failed.complaints) > 0 {
		v.complaint, err = failed.complaints[0].String(), nil
	}
	return v, err
}

// checkAndRepair returns an empty string if the repository is sound.
func (r *Repository) checkAndRepair(ctx context.Context) (finding string, _ error) {
	v, err := r.check(ctx)
	if err != nil || v.Errors == 0 {
		return "", err
	}
	if finding = v.complaint; len(v.BrokenPacks) > 0 {
		finding = "these objects in data/ are damaged or missing: " + kit.Names(v.BrokenPacks)
	}
	r.Say("damage found; repairing the index")
	if err := r.run(ctx, nil, nil, "repair", "index"); err != nil {
		return finding, err
	}
	if v.RepairIndex {
		// With a damaged index, the check has stopped before it read the data.
		if v, err = r.check(ctx); err != nil {
			return finding, err
		}
	}
	packs, err := r.names(ctx, "data")
	for batch := range slices.Chunk(slices.DeleteFunc(v.BrokenPacks, func(id string) bool { return !slices.Contains(packs, id) }), 16) {
		err = cmp.Or(err, r.run(ctx, nil, nil, append([]string{"repair", "packs"}, batch...)...))
		// restic leaves a copy of each pack.
		for _, id := range batch {
			err = cmp.Or(err, os.RemoveAll(filepath.Join(r.dir, "pack-"+id)))
		}
	}
	return finding, err
}
