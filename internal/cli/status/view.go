package status

import (
	"cmp"
	"fmt"
	"math"
	"path"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/cli/report"
	"keelson.dev/keelson/internal/cli/screen"
	"keelson.dev/keelson/kit"
)

// detail is the most that the status shows of each list.
type detail struct{ findings, nodes, pools int }

var (
	everything   = detail{math.MaxInt, math.MaxInt, math.MaxInt}
	fullestFirst = []detail{{8, 10, 10}, {8, 4, 10}, {8, 0, 10}, {5, 0, 5}, {4, 0, 4}, {3, 0, 3}, {2, 0, 3}, {1, 0, 3}, {1, 0, 0}}
)

func (d detail) showStatus(s *screen.Screen, r *report.Report) {
	if len(r.Items) > 0 {
		d.showFindings(s, r.Findings, "")
		s.Line()
	}
	if len(r.Clusters) == 0 {
		s.Line(screen.Plain("There is no StorageCluster yet. Next:"))
		s.Line(screen.Plain("  keelson disks   see which disks are Available"))
		s.Line(screen.Plain("  keelson init    write a manifest for them"))
	}
	for i, cluster := range r.Clusters {
		if i > 0 {
			s.Line()
		}
		d.showCluster(s, cluster)
	}
	if r.Backups != nil {
		s.Line()
		d.showBackups(s, r.Backups)
	}
	if r.Sites != nil && d.pools > 0 {
		d.showSites(s, r.Sites)
	}
}

func (d detail) showSites(s *screen.Screen, sites *report.Sites) {
	var peers, mirrors, stores [][]screen.Span
	ago := func(lastSync *time.Time) screen.Span {
		if lastSync == nil {
			return screen.Warning.Of("none")
		}
		return screen.Plain(screen.Ago(*lastSync, sites.Now))
	}
	for _, store := range sites.Stores {
		stores = append(stores, []screen.Span{screen.Plain(store.Name), screen.Plain(store.Peer), ago(store.LastSync)})
	}
	for _, p := range sites.Peers {
		peers = append(peers, []screen.Span{screen.Plain(p.Name), readiness(p.Ready, false), screen.Plain(p.Cluster)})
	}
	for _, m := range sites.Mirrors {
		lastSync := ago(m.LastSync)
		if m.Lag != "" {
			lastSync.Tone = screen.Bad
		}
		mirrors = append(mirrors, []screen.Span{
			screen.Plain(m.Namespace + "/" + m.Name), readiness(m.Ready, false), screen.Plain(m.Peer), screen.Plain(string(m.State)),
			screen.Plainf("%d", m.Volumes), lastSync,
		})
	}
	if len(peers) > 0 {
		s.Line()
		showRows(s, "peer", d.pools, []string{"PEER", "READY", "CLUSTER"}, peers)
	}
	if len(mirrors) > 0 {
		s.Line()
		showRows(s, "mirror", d.pools, []string{"MIRROR", "READY", "PEER", "STATE", "VOLUMES", "LAST SYNC"}, mirrors)
	}
	if len(stores) > 0 {
		s.Line()
		showRows(s, "store", d.pools, []string{"REPLICATED STORE", "PEER", "LAST SYNC"}, stores)
	}
}

func (d detail) showBackups(s *screen.Screen, b *report.Backups) {
	var rows [][]screen.Span
	for _, p := range b.Policies {
		lastGood, verified := screen.Warning.Of("none"), screen.Span{}
		if p.LastGood != nil {
			lastGood = screen.Plain(screen.Ago(*p.LastGood, b.Now))
		}
		if p.Overdue {
			lastGood.Tone = screen.Bad
		}
		if p.LastVerified != nil {
			verified = screen.Plainf("%s, in %s", screen.Ago(*p.LastVerified, b.Now), time.Duration(p.VerifySeconds)*time.Second)
		}
		rows = append(rows, []screen.Span{
			screen.Plain(p.Namespace + "/" + p.Name), readiness(p.Ready, false), screen.Plain(cmp.Or(p.Target, "snapshots only")), lastGood, verified,
		})
	}
	if len(rows) > 0 && d.pools > 0 {
		showRows(s, "backup", d.pools, []string{"BACKUP POLICY", "READY", "TARGET", "LAST GOOD", "VERIFIED"}, rows)
	}
	if names := kit.Names(b.ClaimsWithout); d == everything && names != "" {
		s.Line(screen.Warning.Of("Claims with no backup:"), screen.Plain(strings.Join(b.ClaimsWithout, ", ")))
	} else if names != "" {
		s.Line(screen.Warning.Of("Claims with no backup:"), screen.Plain(names))
	}
}

func (d detail) showCluster(s *screen.Screen, c report.Cluster) {
	state := screen.Good.Of("Ready")
	if !c.Ready {
		state = screen.Bad.Of("Not ready")
	} else if c.Stale {
		state = screen.Warning.Of("Unknown")
	}
	s.Line(screen.Strong.Of("StorageCluster "+c.Name+":"), state)
	s.Indent = "  "
	defer func() { s.Indent = "" }()

	showFigures(s, c)
	if len(c.Items) > 0 {
		s.Line()
		d.showFindings(s, c.Findings, c.Name)
	}
	if len(c.Nodes) > 0 && d.nodes > 0 {
		s.Line()
		showRows(s, "node", d.nodes, []string{"NODE", "READY", "DAEMONS", "DEVICES", "SIZE"}, nodeRows(c.Nodes))
	}
	pools := slices.Concat(poolRows("pool", c.Pools), poolRows("filesystem", c.Filesystems), poolRows("objectstore", c.Stores))
	if len(pools) == 0 {
		s.Line()
		s.Line(screen.Plainf("No Pool or Filesystem yet. Apply one with spec.cluster: %s for a StorageClass.", c.Name))
	} else if d.pools > 0 {
		s.Line()
		showRows(s, "pool", d.pools, []string{"STORAGE", "READY", "PROTECTION", "USED", "FREE", "AFTER NODE LOSS"}, pools)
	}
	if c.Retained != nil {
		s.Line()
		d.showRetained(s, c.Retained)
	}
}

func (d detail) showRetained(s *screen.Screen, retained *report.Retained) {
	if d.pools == 0 {
		s.Line(screen.Plainf("Retained data: %s; see --all", screen.Count(retained.Count, "item")))
		return
	}
	var rows [][]screen.Span
	for _, item := range retained.Items[:min(len(retained.Items), d.pools)] {
		var held screen.Span
		if item.Bytes != nil {
			held = screen.Plain(screen.Size(*item.Bytes))
		}
		rows = append(rows, []screen.Span{screen.Plain(strings.ToLower(item.Kind) + "/" + path.Join(item.Namespace, item.Name)), held, screen.Plain(item.Advice)})
	}
	s.Table([]string{"RETAINED DATA", "SIZE", "TO USE IT AGAIN"}, rows)
	if len(rows) < len(retained.Items) {
		s.Line(screen.Faint.Of(fmt.Sprintf("and %d more: see --all", retained.Count-len(rows))))
	} else if len(rows) < retained.Count {
		s.Line(screen.Faint.Of(fmt.Sprintf("and %d more", retained.Count-len(rows))))
	}
}

func showFigures(s *screen.Screen, c report.Cluster) {
	field := func(label string, parts ...screen.Span) {
		if parts[0].Text != "" {
			s.Line(append([]screen.Span{screen.Faint.Of(fmt.Sprintf("%-9s", label))}, parts...)...)
		}
	}
	health := screen.Good.Of(c.Health)
	for _, f := range c.Items {
		if health.Tone == screen.Good && (f.Severity == report.Problem || f.Severity == report.Warning) {
			health.Tone = severityTones[f.Severity]
		}
	}
	if health.Tone == screen.Good && c.Verdict != report.Healthy {
		health.Tone = screen.Warning
	}
	field("Health", health, ageOf(c))
	field("Driver", screen.Plain(c.Driver), screen.Plain(c.Version), screen.Faint.Of(c.ID))
	if raw := c.Capacity; raw != nil {
		field("Capacity", screen.Plain(screen.Meter(raw.Used, raw.Total)), screen.Plainf("%s raw, %s used, %s free", screen.Size(raw.Total), screen.Size(raw.Used), screen.Size(raw.Available)))
	}
	ready := len(slices.DeleteFunc(slices.Clone(c.Nodes), func(n report.Node) bool { return !n.Ready || n.Stale }))
	if len(c.Daemons) > 0 && len(c.Nodes) == 0 {
		// An external cluster has no nodes here.
		field("Daemons", screen.Plain(daemonCounts(c.Daemons)))
	} else if len(c.Daemons) > 0 {
		field("Daemons", screen.Plainf("%s; %d of %s ready", daemonCounts(c.Daemons), ready, screen.Count(len(c.Nodes), "node")))
	}
	a := c.Activity
	if a != nil && a.ReadsPerSecond+a.WritesPerSecond+a.ReadBytesPerSecond+a.WriteBytesPerSecond > 0 {
		field("Clients", screen.Plainf("read %s/s, write %s/s, %d operations/s", screen.Size(a.ReadBytesPerSecond), screen.Size(a.WriteBytesPerSecond), a.ReadsPerSecond+a.WritesPerSecond))
	}
	if a != nil && a.CopiesBehind > 0 {
		field("Recovery", screen.Plain(screen.Meter(a.Copies-a.CopiesBehind, a.Copies)), screen.Plainf("%d of %d copies behind, %s/s", a.CopiesBehind, a.Copies, screen.Size(a.RecoveryBytesPerSecond)))
	}
}

func ageOf(c report.Cluster) screen.Span {
	if c.AgeSeconds == nil {
		return screen.Warning.Of("(not measured yet)")
	}
	age := duration.HumanDuration(time.Duration(*c.AgeSeconds) * time.Second)
	if c.Stale {
		return screen.Warning.Of("(the figures are the last ones known, from " + age + " ago)")
	}
	return screen.Faint.Of("(measured " + age + " ago)")
}

var severityTones = map[report.Severity]screen.Tone{report.Problem: screen.Bad, report.Warning: screen.Warning, report.Note: screen.Faint}

// showFindings does not name the cluster whose heading they stand under.
func (d detail) showFindings(s *screen.Screen, findings report.Findings, cluster string) {
	shown := findings.Items[:min(len(findings.Items), d.findings)]
	for _, f := range shown {
		subject := strings.TrimSpace(f.Kind + " " + f.Name)
		if f.Others > 0 {
			subject += " and " + screen.Count(f.Others, "other")
		}
		title := []screen.Span{screen.Plain(subject), screen.Faint.Of("(" + f.Reason + ")")}
		if f.Kind == "StorageCluster" && f.Name == cluster {
			title = []screen.Span{screen.Plain(f.Reason)}
		}
		s.Line(append([]screen.Span{severityTones[f.Severity].Of(string(f.Severity) + ":")}, title...)...)
		s.Paragraph(f.Message)
	}
	if more := len(findings.Items) - len(shown) + findings.Omitted; more > 0 {
		s.Line(screen.Faint.Of(fmt.Sprintf("and %d more: see --all", more)))
	}
}

func nodeRows(nodes []report.Node) (rows [][]screen.Span) {
	for _, n := range nodes {
		devices := screen.Plainf("%d", n.Devices)
		if n.MissingDevices > 0 {
			devices = screen.Warning.Of(fmt.Sprintf("%d (%d missing)", n.Devices, n.MissingDevices))
		}
		rows = append(rows, []screen.Span{screen.Plain(n.Name), readiness(n.Ready, n.Stale), screen.Plain(daemonCounts(n.Daemons)), devices, screen.Plain(screen.Size(n.Bytes))})
	}
	return rows
}

func poolRows(kind string, pools []report.Pool) (rows [][]screen.Span) {
	for _, p := range pools {
		var used, free screen.Span
		if p.Capacity != nil {
			used, free = screen.Plain(screen.Size(p.Capacity.Used)), screen.Plain(screen.Size(p.Capacity.Available))
		}
		protection := screen.Plain(p.Protection)
		if p.MissingCopies > 0 {
			protection.Tone = screen.Warning
		}
		rows = append(rows, []screen.Span{screen.Plain(kind + "/" + p.Name), readiness(p.Ready, p.Stale), protection, used, free, leftAfter(p.AfterNodeLoss)})
	}
	return rows
}

func leftAfter(loss *report.NodeLoss) screen.Span {
	switch {
	case loss == nil:
		return screen.Span{}
	case loss.Outcome == report.Lost:
		return screen.Bad.Of("data lost")
	case loss.Outcome == report.Stopped:
		return screen.Bad.Of("I/O stops")
	case loss.Outcome == report.Full:
		return screen.Warning.Of("no room")
	case loss.Outcome == report.Degraded:
		return screen.Plain(screen.Size(loss.Available) + " degraded")
	}
	return screen.Plain(screen.Size(loss.Available) + " free")
}

// showRows cuts a long table short, keeping the rows that show a fault.
func showRows(s *screen.Screen, noun string, most int, header []string, rows [][]screen.Span) {
	if len(rows) <= most {
		s.Table(header, rows)
		return
	}
	var faulty, sound [][]screen.Span
	for _, row := range rows {
		if slices.ContainsFunc(row, func(cell screen.Span) bool { return cell.Tone == screen.Bad || cell.Tone == screen.Warning }) {
			faulty = append(faulty, row)
		} else {
			sound = append(sound, row)
		}
	}
	s.Table(header, append(faulty, sound...)[:most])
	s.Line(screen.Faint.Of(fmt.Sprintf("and %s: see --all", screen.Count(len(rows)-most, "more "+noun))))
}

func readiness(ready, stale bool) screen.Span {
	switch {
	case !ready:
		return screen.Bad.Of("no")
	case stale:
		return screen.Warning.Of("unknown")
	}
	return screen.Good.Of("yes")
}

func daemonCounts(counts []v1alpha1.DaemonCount) string {
	var parts []string
	for _, c := range counts {
		parts = append(parts, fmt.Sprintf("%s %d/%d", c.Type, c.Up, c.Total))
	}
	return strings.Join(parts, ", ")
}
