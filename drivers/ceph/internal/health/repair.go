package health

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/cephx"
	"keelson.dev/keelson/drivers/ceph/internal/client"
	"keelson.dev/keelson/drivers/ceph/internal/cluster"
	"keelson.dev/keelson/drivers/ceph/internal/daemon"
	"keelson.dev/keelson/drivers/ceph/launch"
	"keelson.dev/keelson/drivers/ceph/model"
	"keelson.dev/keelson/drivers/ceph/scrub"
	"keelson.dev/keelson/kit"
)

// When a scrub finds a placement group inconsistent, PlanRepairs asks for a task that reads which copies are bad, and
// then puts the task's findings in State. Repair has the group repaired if Ceph can tell the good copies, and
// records the disks either way, so that status can name them.

const (
	scrubEntity = "client.keelson.scrub"
	// mostExamined keeps a task's answer within a termination message.
	mostExamined = 16
)

// State is this package's part of a cluster's stored state.
type State struct {
	// Findings are a task's, by placement group. They are there only until Repair has acted on them.
	Findings map[string]finding `json:"scrubFindings,omitempty"`
}

type finding struct {
	scrub.Finding
	// Stamp is that of the scrub, so that the finding is not taken for a later one's.
	Stamp string `json:"stamp"`
}

var listInconsistent = client.NewRead[struct {
	Groups []inconsistentGroup `json:"pg_stats"`
}]("pg ls", client.Arg("states", []string{"inconsistent"})).ViaManager()

// loggedErrors looks through as many lines as the monitors keep by default.
var loggedErrors = client.NewRead[[]scrub.LogLine]("log last", client.Arg("num", 10000), client.Arg("level", "error"), client.Arg("channel", "cluster"))

// damage is what scrubs have found.
type damage struct {
	osdmap *model.OSDMap
	known  map[string]scrubRecord
	// groups are inconsistent now, and due are those of them that the next task examines.
	groups, due []inconsistentGroup
}

// observeDamage returns nil if there is nothing to do. It asks the manager nothing unless a scrub has found a fault.
func observeDamage(ctx context.Context, r *client.Reader) (*damage, error) {
	detail, checkErr := healthDetail.Cached(ctx, r)
	osdmap, osdErr := r.OSDMap(ctx)
	all, recordErr := r.Records(ctx)
	known, err := model.RecordsUnder[scrubRecord](all, scrubRecords)
	damaged := detail.Checks.has(codeDamaged)
	if err := cmp.Or(checkErr, osdErr, recordErr, err); err != nil || (!damaged && len(known) == 0) {
		return nil, err
	}
	d := &damage{osdmap: osdmap, known: known}
	if !damaged {
		return d, nil
	}
	listed, err := listInconsistent.Get(ctx, r)
	if kit.IsWaiting(err) {
		// The cluster's health says that there is no manager.
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	d.groups = listed.Groups
	slices.SortFunc(d.groups, func(a, b inconsistentGroup) int { return cmp.Compare(a.ID, b.ID) })
	for _, g := range d.groups {
		if len(d.due) < mostExamined && g.needsExamining(known[g.ID], time.Now()) {
			d.due = append(d.due, g)
		}
	}
	return d, nil
}

// PlanRepairs adds the task to the plan until it has given its findings.
func (st *State) PlanRepairs(ctx context.Context, c cluster.View, survey driver.Survey, plan *driver.Plan) error {
	st.Findings = nil
	d, err := observeDamage(ctx, c.Ceph)
	if d == nil || len(d.due) == 0 {
		return err
	}
	key, err := c.Keys.Issued(ctx, scrubEntity)
	if err != nil {
		return err
	}
	task := d.examiner(c, key)
	result, ended := survey.Results[task.ID]
	if !ended {
		plan.Tasks = append(plan.Tasks, task)
		return kit.Waiting("Repairing", "Reading which copies a scrub has found bad")
	}
	var found map[string]scrub.Finding
	if result.Failed || json.Unmarshal([]byte(result.Text), &found) != nil {
		plan.Tasks = append(plan.Tasks, task)
		return kit.Stalled("ScrubUnread", "The findings of a scrub cannot be read: %s. "+
			"Deleting the pod labelled keelson.dev/daemon=task tries again", result.Text)
	}
	log, err := loggedErrors.Get(ctx, c.Ceph)
	if err != nil {
		plan.Tasks = append(plan.Tasks, task)
		return err
	}
	st.Findings = map[string]finding{}
	for _, g := range d.due {
		st.Findings[g.ID] = finding{found[g.ID], g.Stamp}
		if logged, inSnapshot := (scrub.Scrub{Group: g.ID, Stamp: g.Stamp, Spare: d.spareCopies(g)}).JudgeLog(log); inSnapshot {
			st.Findings[g.ID] = finding{logged, g.Stamp}
		}
	}
	return nil
}

// dataChunks is zero unless the group's pool is erasure-coded.
func (d *damage) dataChunks(g inconsistentGroup) int {
	if pool := d.osdmap.PoolOfGroup(g.ID); pool != nil && d.osdmap.Erasure(pool) != nil {
		return int(d.osdmap.Erasure(pool).DataChunks)
	}
	return 0
}

func (d *damage) spareCopies(g inconsistentGroup) int {
	if pool := d.osdmap.PoolOfGroup(g.ID); pool != nil {
		return pool.Size - max(d.dataChunks(g), 1)
	}
	return 0
}

// examiner describes the task. Its ID follows from the scrubs, so that no answer is taken for a later one's.
func (d *damage) examiner(c cluster.View, key cephx.Entry) driver.Task {
	examine := &launch.Examine{Entity: scrubEntity, Groups: map[string]int{}}
	var scrubs []string
	for _, g := range d.due {
		examine.Groups[g.ID], scrubs = d.dataChunks(g), append(scrubs, g.ID, g.Stamp)
	}
	pod := daemon.NewPod("examine", c.Release.ImageFor(model.TypeOSD), "examine")
	pod.HostNetwork = c.Spec.Network.Mode != v1alpha1.PodNetwork
	// The settings are plain data, which always encodes.
	encoded, _ := json.Marshal(launch.Settings{Format: launch.Format, Cluster: c.Name, FSID: c.Identity.ID, Examine: examine})
	return driver.Task{Daemon: driver.Daemon{ID: "scrub-" + daemon.Revision(scrubs...)[:10], Pod: pod, Files: map[string][]byte{
		launch.PlanFile: encoded, launch.ConfFile: cephx.Conf(c.Identity.ID, c.Monitors), launch.KeyringFile: cephx.Keyring(key),
	}}}
}

// Repair acts on the stored findings, keeps the records up to date, and lets the task have a key only while it is needed.
func (st *State) Repair(ctx context.Context, c cluster.Handle) error {
	d, err := observeDamage(ctx, c.Ceph.Reader)
	if d == nil {
		return err
	}
	if err := c.Ceph.Do(ctx, settleScrubs(d.known, d.groups, d.osdmap, time.Now())...); err != nil {
		return err
	}
	if len(d.due) == 0 {
		return c.Keys.KeepRevoked(ctx, scrubEntity)
	}
	for _, g := range d.due {
		found, ok := st.Findings[g.ID]
		if !ok || found.Stamp != g.Stamp {
			continue
		}
		record, commands := g.afterFinding(d.known[g.ID], found.Finding, d.osdmap, time.Now())
		if len(commands) > 0 {
			// A repair removes the evidence of which disk was at fault, so that is recorded first. The request counts
			// as lost until Ceph has taken it.
			unsent := record
			unsent.Asked = record.Asked.Add(-2 * askAgainAfter)
			commands = slices.Insert(commands, 0, client.SetRecord(scrubRecords+g.ID, unsent))
		}
		if err := c.Ceph.Do(ctx, append(commands, client.SetRecord(scrubRecords+g.ID, record))...); err != nil {
			return err
		}
	}
	_, err = c.Keys.Ensure(ctx, scrubEntity, cephx.Caps{Mon: "allow r", OSD: "allow r"})
	return err
}

const (
	codeDamaged  = "PG_DAMAGED"
	scrubRecords = "scrub/"
	// mostAttempts ends the repairs of a group that stays inconsistent. A repair that works starts the count anew.
	mostAttempts = 3
	// askAgainAfter covers a request that was lost when its OSD restarted.
	askAgainAfter = time.Hour
	// namedFor is how long status names a disk after its bad copies have been repaired.
	namedFor = 24 * time.Hour
)

// scrubRecord is what is known of a placement group that has been found inconsistent.
type scrubRecord struct {
	// Stamp is that of the scrub whose findings these are. Devices are the UUIDs of the OSDs that they name.
	Stamp      string   `json:"stamp"`
	Devices    []string `json:"devices,omitempty"`
	Repairable bool     `json:"repairable,omitempty"`
	// Attempts counts the repairs and scrubs that have been asked for, and Asked is when the one that is due was.
	Attempts int       `json:"attempts,omitempty"`
	Asked    time.Time `json:"asked,omitzero"`
	// Mended is when the group was first seen to be consistent again.
	Mended time.Time `json:"mended,omitzero"`
}

type inconsistentGroup struct {
	ID    string `json:"pgid"`
	State string `json:"state"`
	Stamp string `json:"last_scrub_stamp"`
}

// needsExamining is false while the group is being scrubbed or cannot answer.
func (g inconsistentGroup) needsExamining(record scrubRecord, now time.Time) bool {
	words := strings.Split(g.State, "+")
	if !model.IsActive(g.State) || slices.Contains(words, "scrubbing") || slices.Contains(words, "repair") {
		return false
	}
	requestIsLost := !record.Asked.IsZero() && now.Sub(record.Asked) > askAgainAfter
	return record.Stamp != g.Stamp || !record.Mended.IsZero() || requestIsLost
}

// afterFinding returns a group's new record, and the command, if any, that moves it on.
func (g inconsistentGroup) afterFinding(last scrubRecord, finding scrub.Finding, osdmap *model.OSDMap, now time.Time) (scrubRecord, []client.Write) {
	record := scrubRecord{Stamp: g.Stamp, Repairable: finding.Repairable}
	if last.Mended.IsZero() {
		record.Attempts = last.Attempts
	}
	for _, id := range finding.OSDs {
		if osd := osdmap.ByID(id); osd != nil {
			record.Devices = append(record.Devices, osd.UUID)
		}
	}
	action := "repair"
	if len(finding.OSDs) == 0 {
		// The findings are lost, and a scrub brings them back.
		action, record.Devices = "deep-scrub", last.Devices
	} else if !finding.Repairable {
		return record, nil
	}
	if repeated := last.Stamp == g.Stamp && !last.Asked.IsZero(); !repeated {
		if record.Attempts >= mostAttempts {
			return record, nil
		}
		record.Attempts++
	}
	record.Asked = now.UTC()
	return record, []client.Write{client.NewWrite("pg "+action, client.Arg("pgid", g.ID)).ViaManager()}
}

// settleScrubs notes the groups that are consistent again, and forgets them a day later.
func settleScrubs(known map[string]scrubRecord, groups []inconsistentGroup, osdmap *model.OSDMap, now time.Time) (commands []client.Write) {
	for id, record := range known {
		switch {
		case slices.ContainsFunc(groups, func(g inconsistentGroup) bool { return g.ID == id }):
		case osdmap.PoolOfGroup(id) == nil || (!record.Mended.IsZero() && now.Sub(record.Mended) > namedFor):
			commands = append(commands, client.RemoveRecord(scrubRecords+id))
		case record.Mended.IsZero():
			record.Mended, record.Asked = now.UTC(), time.Time{}
			commands = append(commands, client.SetRecord(scrubRecords+id, record))
		}
	}
	return commands
}

// describeScrubs says what is being done about the groups that are inconsistent, and which disks have had bad
// copies that are now repaired. disks describes each OSD under its UUID.
func describeScrubs(cluster string, known map[string]scrubRecord, disks map[string]string) (open, mended string) {
	type outlook struct{ groups, disks []string }
	var repairing, stuck, undecided, unnamed, over outlook
	for _, id := range slices.Sorted(maps.Keys(known)) {
		record, o := known[id], &undecided
		switch {
		case !record.Mended.IsZero():
			o = &over
		case len(record.Devices) == 0 && record.Asked.IsZero():
			o = &unnamed
		case !record.Asked.IsZero():
			o = &repairing
		case record.Repairable:
			o = &stuck
		}
		o.groups = append(o.groups, id)
		for _, device := range record.Devices {
			if name := disks[device]; name != "" && !slices.Contains(o.disks, name) {
				o.disks = append(o.disks, name)
			}
		}
	}
	var sentences []string
	say := func(o outlook, format string) {
		if len(o.disks) > 0 {
			sentences = append(sentences, fmt.Sprintf(format, kit.Names(o.disks), kit.Names(o.groups)))
		}
	}
	say(repairing, "The bad copies are on %s. Ceph is repairing them from the good ones (placement groups: %s)")
	say(stuck, "The bad copies are on %s, and are still there after several repairs (placement groups: %s). "+
		"Run `keelson disk replace`")
	say(undecided, "Suspect copies are on %s. Ceph cannot tell a good copy, so Keelson repairs nothing (placement groups: %s). "+
		"Compare them with `rados list-inconsistent-obj` before you run `keelson ceph "+cluster+" -- pg repair`, "+
		"which keeps the primary's")
	if len(unnamed.groups) > 0 {
		sentences = append(sentences, fmt.Sprintf("The scrub blames no copy (placement groups: %s). "+
			"`keelson ceph %s -- log last 100 error` has its words", kit.Names(unnamed.groups), cluster))
	}
	if len(over.disks) > 0 {
		mended = fmt.Sprintf("In the last day a scrub found bad copies on %s, which have been repaired. "+
			"If that happens again, replace the disk", kit.Names(over.disks))
	}
	return cmp.Or(strings.Join(sentences, ". "), "Keelson is finding out which disk has the bad copy"), mended
}
