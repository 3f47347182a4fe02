package mon

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/auth"
	"keelson.dev/keelson/drivers/ceph/internal/cephx"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/cluster"
	"keelson.dev/keelson/drivers/ceph/internal/daemon"
	"keelson.dev/keelson/drivers/ceph/launch"
	"keelson.dev/keelson/drivers/ceph/model"
	"keelson.dev/keelson/kit"
)

const reasonRecovering = "Recovering"

// Recovery is one that has been approved. Until it ends, the state has no monitor but the new one.
type Recovery struct {
	ID string `json:"id"`
	// Sources are the nodes whose OSDs a store is built from. Without them, a monitor has survived.
	Sources []string `json:"sources,omitempty"`
	// Store is the folder on Node that the new monitor starts from, at Address.
	Node    string `json:"node,omitempty"`
	Store   string `json:"store,omitempty"`
	Address string `json:"address,omitempty"`
	// Restart is true if running daemons cannot follow.
	Restart bool `json:"restart,omitempty"`
	// Prepared is true once the other daemons may start.
	Prepared bool `json:"prepared,omitempty"`
}

// progress is the record in which Configure notes what it has done to the recovered monitor, for Plan to read.
type progress struct {
	// ID is the recovery's. The record stays, and counts for no later one.
	ID       string `json:"id"`
	Prepared bool   `json:"prepared,omitempty"`
	Restored bool   `json:"restored,omitempty"`
}

const progressRecord = "recovery"

func (r *Recovery) progress(ctx context.Context, ceph *client.Reader) (progress, error) {
	done, err := client.Record[progress](ctx, ceph, progressRecord)
	if done == nil || done.ID != r.ID {
		return progress{ID: r.ID}, err
	}
	return *done, nil
}

func recovering(format string, args ...any) error {
	return kit.Waiting(reasonRecovering, "Recovering the quorum: "+format, args...)
}

// Quorum returns the monitors' map, unless what answers is the old quorum, which a recovery has given up. With an
// error, the map is nil.
func (st *State) Quorum(ctx context.Context, ceph *client.Reader) (*model.MonMap, error) {
	if st.Recovery != nil && len(st.Monitors) == 0 {
		return nil, kit.Waiting(reasonRecovering, "The quorum is being recovered")
	}
	monmap, err := ceph.MonMap(ctx)
	if err != nil {
		return nil, err
	}
	if st.Recovery != nil && !monmap.Has(st.Monitors[0].Name) {
		ceph.Reset()
		return nil, kit.Waiting(reasonRecovering, "Waiting for the old monitors to stop")
	}
	return monmap, nil
}

// AwaitPrepared returns kit.Waiting while a recovery keeps the other daemons from starting.
func (st *State) AwaitPrepared() error {
	if st.Recovery != nil && !st.Recovery.Prepared {
		return kit.Waiting(reasonRecovering, "Waiting for the recovered monitor to be prepared")
	}
	return nil
}

// Stops reports whether a recovery has a daemon removed.
func (st *State) Stops(w driver.Workload) bool {
	if w.Type == model.TypeMon {
		return slices.Contains(st.Superseded, w.ID)
	}
	restarting := st.Recovery != nil && st.Recovery.Restart && !st.Recovery.Prepared
	return restarting && (w.Type == model.TypeMgr || w.Type == model.TypeOSD)
}

// PlanRecovery takes the recovery one step further, and returns the tasks that the step needs. Its error is never nil:
// it says what is awaited.
func (st *State) PlanRecovery(ctx context.Context, v cluster.View, survey driver.Survey) ([]driver.Task, error) {
	// The new store may have other keys than the old one had.
	v.Keys.Forget()
	var done *progress
	if _, noQuorum := st.Quorum(ctx, v.Ceph); noQuorum == nil {
		found, err := st.Recovery.progress(ctx, v.Ceph)
		if err != nil {
			return nil, err
		}
		done = &found
	}
	return st.decideRecovery(v, survey, done)
}

// decideRecovery asks Ceph nothing. done is nil until the new monitor answers.
func (st *State) decideRecovery(v cluster.View, survey driver.Survey, done *progress) ([]driver.Task, error) {
	r := st.Recovery
	switch {
	case slices.ContainsFunc(survey.Workloads, st.Stops):
		return nil, recovering("stopping the old daemons")
	case r.Store == "":
		return r.collectMaps(v, survey)
	case len(st.Monitors) == 0:
		node := model.FindNode(survey.Nodes, r.Node)
		if node == nil {
			return nil, recovering("node %s has left Kubernetes, and must come back", r.Node)
		}
		st.add(&v.Spec, *node)
		st.Monitors[0].Guest = !model.Fits(*node, model.TypeMon)
		st.Monitors[0].Address = cmp.Or(r.Address, st.Monitors[0].Address)
		return nil, recovering("starting a monitor on %s", r.Node)
	case done == nil:
		return nil, recovering("starting a monitor on %s", r.Node)
	case !r.Prepared:
		r.Prepared = done.Prepared
		return nil, recovering("starting the other daemons")
	case len(r.Sources) > 0 && !done.Restored:
		return nil, recovering("reading the backup of keys and records, once the OSDs that hold it are up")
	}
	st.Recovery = nil
	return nil, recovering("adding monitors")
}

// advance makes the changes to the recovered monitor that the recovery waits for.
func (r *Recovery) advance(ctx context.Context, h cluster.Handle) error {
	done, err := r.progress(ctx, h.Ceph.Reader)
	switch {
	case err != nil:
		return err
	case !r.Prepared && !done.Prepared:
		osdmap, osdErr := h.Ceph.OSDMap(ctx)
		monmap, monErr := h.Ceph.MonMap(ctx)
		if err := cmp.Or(osdErr, monErr); err != nil {
			return err
		}
		done.Prepared = true
		return h.Ceph.Do(ctx, append(r.preparation(osdmap, monmap.NewKeyType()), client.SetRecord(progressRecord, done))...)
	case r.Prepared && len(r.Sources) > 0 && !done.Restored:
		if err := restoreBackup(ctx, h); err != nil {
			return fmt.Errorf("recovering the quorum: reading the backup of keys and records: %w", err)
		}
		done.Restored = true
		return h.Ceph.Do(ctx, client.SetRecord(progressRecord, done))
	}
	return nil
}

// preparation tells the monitor that the daemons which it remembers have stopped. A store that was built
// from the OSDs also lacks their keys, or has those that they were made with.
func (r *Recovery) preparation(osdmap *model.OSDMap, keyType cephx.KeyType) []client.Write {
	caps := cephx.Caps{Mon: "allow profile osd", Mgr: "allow profile osd", OSD: "allow *"}
	var ids []string
	var keys []cephx.Entry
	for _, osd := range osdmap.OSDs {
		if !osd.Destroyed() {
			ids = append(ids, strconv.Itoa(osd.ID))
			keys = append(keys, cephx.Entry{Entity: fmt.Sprint("osd.", osd.ID), Key: cephx.NewKey(keyType), Caps: caps})
		}
	}
	if !r.Restart || len(ids) == 0 {
		return nil
	}
	writes := []client.Write{client.NewWrite("osd down", client.Arg("ids", ids))}
	if len(r.Sources) > 0 {
		writes = append(writes, auth.Import(cephx.Keyring(keys...)))
	}
	return writes
}

// collectMaps has each source build a store from its own OSDs, and then chooses one. All OSDs keep the same maps, up
// to the last that each has heard of, so the store with the newest is as good as one built from all of them.
func (r *Recovery) collectMaps(v cluster.View, survey driver.Survey) ([]driver.Task, error) {
	newest, best := 0, ""
	var tasks []driver.Task
	var running, failures []string
	for i, name := range r.Sources {
		node := model.FindNode(survey.Nodes, name)
		if node == nil {
			continue
		}
		task := r.collector(v, *node, fmt.Sprintf("maps-%.8s-%d", r.ID, i))
		if err := daemon.GiveDiskKeys(v, task.Files, node.Devices...); err != nil {
			return tasks, err
		}
		tasks = append(tasks, task)
		result, ended := survey.Results[task.ID]
		switch epoch, _ := strconv.Atoi(result.Text); {
		case !ended:
			running = append(running, name)
		case result.Failed:
			failures = append(failures, name+": "+result.Text)
		case epoch > newest || (epoch == newest && model.Fits(*node, model.TypeMon)):
			newest, best = epoch, name
		}
	}
	if len(running) > 0 {
		return tasks, recovering("reading the maps on the OSDs of %s", kit.Names(running))
	}
	if best == "" {
		return tasks, kit.Stalled("RecoveryFailed", "No OSD's maps could be read, and nothing has been changed (%s). "+
			"Deleting the pods labelled keelson.dev/daemon=task tries again", kit.Names(failures))
	}
	r.Node, r.Store = best, launch.RebuiltPrefix+r.ID
	return tasks, recovering("%s has the newest maps", best)
}

func (r *Recovery) collector(v cluster.View, node driver.Node, id string) driver.Task {
	settings := launch.Settings{
		Format: launch.Format, Cluster: v.Name, FSID: v.Identity.ID, Type: model.TypeOSD,
		Collect: &launch.Collect{Store: launch.RebuiltPrefix + r.ID},
	}
	pod := daemon.NewPod("collect", v.Release.ImageFor(model.TypeOSD), "collect")
	for i, device := range node.Devices {
		if !device.Formatted {
			continue
		}
		source := launch.Source{UUID: device.ID}
		if device.Claim != "" {
			source.Volume = launch.VolumePath(device.Claim)
			daemon.MountVolume(&pod, device)
		} else if device.Disk == "" {
			source.Folder = fmt.Sprint(launch.DirectoryDir, i)
			driver.MountFolder(&pod, fmt.Sprint("directory", i), launch.FolderIn(device.Path, v.Name), source.Folder, false)
		}
		settings.Collect.Sources = append(settings.Collect.Sources, source)
	}
	if slices.ContainsFunc(settings.Collect.Sources, func(s launch.Source) bool { return s.Folder == "" && s.Volume == "" }) {
		driver.MountDisks(&pod)
	}
	encoded, _ := json.Marshal(settings) // It is plain data, which always encodes.
	files := map[string][]byte{launch.PlanFile: encoded}
	return driver.Task{Node: node.Name, Daemon: driver.Daemon{ID: id, Pod: pod, State: true, ClaimSet: node.ClaimSet, Files: files}}
}
