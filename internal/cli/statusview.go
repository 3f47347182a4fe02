package cli

import (
	"fmt"
	"math"
	"path"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/cli/report"
)

// detail is the most that the status shows of each list.
type detail struct{ findings, nodes, pools int }

var (
	everything   = detail{math.MaxInt, math.MaxInt, math.MaxInt}
	fullestFirst = []detail{{8, 10, 10}, {8, 4, 10}, {8, 0, 10}, {5, 0, 5}, {4, 0, 4}, {3, 0, 3}, {2, 0, 3}, {1, 0, 3}, {1, 0, 0}}
)

func (d detail) showStatus(s *screen, r *report.Report) {
	if len(r.Items) > 0 {
		d.showFindings(s, r.Findings, "")
		s.line()
	}
	if len(r.Clusters) == 0 {
		s.line(plain("There is no StorageCluster yet. Next:"))
		s.line(plain("  keelson disks   see which disks are Available"))
		s.line(plain("  keelson init    write a manifest for them"))
	}
	for i, cluster := range r.Clusters {
		if i > 0 {
			s.line()
		}
		d.showCluster(s, cluster)
	}
}

func (d detail) showCluster(s *screen, c report.Cluster) {
	state := span{"Ready", good}
	if !c.Ready {
		state = span{"Not ready", bad}
	} else if c.Stale {
		state = span{"Unknown", warning}
	}
	s.line(span{"StorageCluster " + c.Name + ":", strong}, state)
	s.indent = "  "
	defer func() { s.indent = "" }()

	showFigures(s, c)
	if len(c.Items) > 0 {
		s.line()
		d.showFindings(s, c.Findings, c.Name)
	}
	if len(c.Nodes) > 0 && d.nodes > 0 {
		s.line()
		showRows(s, "node", d.nodes, []string{"NODE", "READY", "DAEMONS", "DEVICES", "SIZE"}, nodeRows(c.Nodes))
	}
	pools := slices.Concat(poolRows("pool", c.Pools), poolRows("filesystem", c.Filesystems), poolRows("objectstore", c.Stores))
	if len(pools) == 0 {
		s.line()
		s.line(plainf("No Pool or Filesystem yet. Apply one with spec.cluster: %s for a StorageClass.", c.Name))
	} else if d.pools > 0 {
		s.line()
		showRows(s, "pool", d.pools, []string{"STORAGE", "READY", "PROTECTION", "USED", "FREE", "AFTER NODE LOSS"}, pools)
	}
	if c.Retained != nil {
		s.line()
		d.showRetained(s, c.Retained)
	}
}

func (d detail) showRetained(s *screen, retained *report.Retained) {
	if d.pools == 0 {
		s.line(plainf("Retained data: %s; see --all", count(retained.Count, "item")))
		return
	}
	var rows [][]span
	for _, item := range retained.Items[:min(len(retained.Items), d.pools)] {
		var held span
		if item.Bytes != nil {
			held = plain(size(*item.Bytes))
		}
		rows = append(rows, []span{plain(strings.ToLower(item.Kind) + "/" + path.Join(item.Namespace, item.Name)), held, plain(item.Advice)})
	}
	s.table([]string{"RETAINED DATA", "SIZE", "TO USE IT AGAIN"}, rows)
	if len(rows) < len(retained.Items) {
		s.line(span{fmt.Sprintf("and %d more: see --all", retained.Count-len(rows)), faint})
	} else if len(rows) < retained.Count {
		s.line(span{fmt.Sprintf("and %d more", retained.Count-len(rows)), faint})
	}
}

func showFigures(s *screen, c report.Cluster) {
	field := func(label string, parts ...span) {
		if parts[0].text != "" {
			s.line(append([]span{{fmt.Sprintf("%-9s", label), faint}}, parts...)...)
		}
	}
	health := span{c.Health, good}
	for _, f := range c.Items {
		if health.tone == good && (f.Severity == report.Problem || f.Severity == report.Warning) {
			health.tone = severityTones[f.Severity]
		}
	}
	if health.tone == good && c.Verdict != report.Healthy {
		health.tone = warning
	}
	field("Health", health, ageOf(c))
	field("Driver", plain(c.Driver), plain(c.Version), span{c.ID, faint})
	if raw := c.Capacity; raw != nil {
		field("Capacity", plain(meter(raw.Used, raw.Total)), plainf("%s raw, %s used, %s free", size(raw.Total), size(raw.Used), size(raw.Available)))
	}
	ready := len(slices.DeleteFunc(slices.Clone(c.Nodes), func(n report.Node) bool { return !n.Ready || n.Stale }))
	if len(c.Daemons) > 0 {
		field("Daemons", plainf("%s; %d of %s ready", daemonCounts(c.Daemons), ready, count(len(c.Nodes), "node")))
	}
	a := c.Activity
	if a != nil && a.ReadsPerSecond+a.WritesPerSecond+a.ReadBytesPerSecond+a.WriteBytesPerSecond > 0 {
		field("Clients", plainf("read %s/s, write %s/s, %d operations/s", size(a.ReadBytesPerSecond), size(a.WriteBytesPerSecond), a.ReadsPerSecond+a.WritesPerSecond))
	}
	if a != nil && a.CopiesBehind > 0 {
		field("Recovery", plain(meter(a.Copies-a.CopiesBehind, a.Copies)), plainf("%d of %d copies behind, %s/s", a.CopiesBehind, a.Copies, size(a.RecoveryBytesPerSecond)))
	}
}

func ageOf(c report.Cluster) span {
	if c.AgeSeconds == nil {
		return span{"(not measured yet)", warning}
	}
	age := duration.HumanDuration(time.Duration(*c.AgeSeconds) * time.Second)
	if c.Stale {
		return span{"(the figures are the last ones known, from " + age + " ago)", warning}
	}
	return span{"(measured " + age + " ago)", faint}
}

var severityTones = map[report.Severity]tone{report.Problem: bad, report.Warning: warning, report.Note: faint}

// showFindings does not name the cluster whose heading they stand under.
func (d detail) showFindings(s *screen, findings report.Findings, cluster string) {
	shown := findings.Items[:min(len(findings.Items), d.findings)]
	for _, f := range shown {
		subject := strings.TrimSpace(f.Kind + " " + f.Name)
		if f.Others > 0 {
			subject += " and " + count(f.Others, "other")
		}
		title := []span{plain(subject), {"(" + f.Reason + ")", faint}}
		if f.Kind == "StorageCluster" && f.Name == cluster {
			title = []span{plain(f.Reason)}
		}
		s.line(append([]span{{string(f.Severity) + ":", severityTones[f.Severity]}}, title...)...)
		s.paragraph(f.Message)
	}
	if more := len(findings.Items) - len(shown) + findings.Omitted; more > 0 {
		s.line(span{fmt.Sprintf("and %d more: see --all", more), faint})
	}
}

func nodeRows(nodes []report.Node) (rows [][]span) {
	for _, n := range nodes {
		devices := plainf("%d", n.Devices)
		if n.MissingDevices > 0 {
			devices = span{fmt.Sprintf("%d (%d missing)", n.Devices, n.MissingDevices), warning}
		}
		rows = append(rows, []span{plain(n.Name), readiness(n.Ready, n.Stale), plain(daemonCounts(n.Daemons)), devices, plain(size(n.Bytes))})
	}
	return rows
}

func poolRows(kind string, pools []report.Pool) (rows [][]span) {
	for _, p := range pools {
		var used, free span
		if p.Capacity != nil {
			used, free = plain(size(p.Capacity.Used)), plain(size(p.Capacity.Available))
		}
		protection := plain(p.Protection)
		if p.MissingCopies > 0 {
			protection.tone = warning
		}
		rows = append(rows, []span{plain(kind + "/" + p.Name), readiness(p.Ready, p.Stale), protection, used, free, leftAfter(p.AfterNodeLoss)})
	}
	return rows
}

func leftAfter(loss *report.NodeLoss) span {
	switch {
	case loss == nil:
		return span{}
	case loss.Outcome == report.Lost:
		return span{"data lost", bad}
	case loss.Outcome == report.Stopped:
		return span{"I/O stops", bad}
	case loss.Outcome == report.Full:
		return span{"no room", warning}
	case loss.Outcome == report.Degraded:
		return plain(size(loss.Available) + " degraded")
	}
	return plain(size(loss.Available) + " free")
}

// showRows cuts a long table short, keeping the rows that show a fault.
func showRows(s *screen, noun string, most int, header []string, rows [][]span) {
	if len(rows) <= most {
		s.table(header, rows)
		return
	}
	var faulty, sound [][]span
	for _, row := range rows {
		if slices.ContainsFunc(row, func(cell span) bool { return cell.tone == bad || cell.tone == warning }) {
			faulty = append(faulty, row)
		} else {
			sound = append(sound, row)
		}
	}
	s.table(header, append(faulty, sound...)[:most])
	s.line(span{fmt.Sprintf("and %s: see --all", count(len(rows)-most, "more "+noun)), faint})
}

func readiness(ready, stale bool) span {
	switch {
	case !ready:
		return span{"no", bad}
	case stale:
		return span{"unknown", warning}
	}
	return span{"yes", good}
}

func daemonCounts(counts []v1alpha1.DaemonCount) string {
	var parts []string
	for _, c := range counts {
		parts = append(parts, fmt.Sprintf("%s %d/%d", c.Type, c.Up, c.Total))
	}
	return strings.Join(parts, ", ")
}
