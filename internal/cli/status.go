package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/cli/report"
)

// maxRows keeps the status of a large cluster near one screen.
const maxRows = 10

func newStatus(kube *connection) *cobra.Command {
	var output format
	cmd := &cobra.Command{
		Use:   "status [CLUSTER]",
		Short: "Show the state of the storage, what is wrong and what to do",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			api, _, err := kube.client()
			if err != nil {
				return err
			}
			var only string
			if len(args) > 0 {
				only = args[0]
			}
			r, err := report.Gather(cmd.Context(), api, only)
			if err != nil {
				return err
			}
			return output.print(cmd, r, func(s *screen) { showStatus(s, r) })
		},
	}
	output.addTo(cmd)
	return cmd
}

func showStatus(s *screen, r *report.Report) {
	if len(r.Items) > 0 {
		showFindings(s, r.Findings)
		s.line()
	}
	if len(r.Clusters) == 0 {
		s.line(plain("There is no StorageCluster yet. Next:"))
		s.line(plain("  keelson disks                               see which disks are Available"))
		s.line(plain("  kubectl apply -f examples/quickstart.yaml   make a cluster and a pool, once it names your disks"))
	}
	for i, cluster := range r.Clusters {
		if i > 0 {
			s.line()
		}
		showCluster(s, cluster)
	}
}

func showCluster(s *screen, c report.Cluster) {
	state := span{"Ready", good}
	if !c.Ready {
		state = span{"Not ready", bad}
	}
	s.line(span{"StorageCluster " + c.Name + ":", strong}, state)
	s.indent = "  "
	defer func() { s.indent = "" }()

	field := func(label, value string) {
		if value != "" {
			s.line(span{fmt.Sprintf("%-9s", label), faint}, plain(value))
		}
	}
	field("Health", c.Health)
	field("Driver", c.Driver+" "+c.Version)
	field("ID", c.ID)
	if raw := c.Capacity; raw != nil {
		field("Capacity", fmt.Sprintf("%s raw, %s used, %s free", size(raw.Total), size(raw.Used), size(raw.Available)))
	}
	field("Daemons", daemonCounts(c.Daemons))
	if len(c.Items) > 0 {
		s.line()
		showFindings(s, c.Findings)
	}
	if len(c.Nodes) > 0 {
		s.line()
		showNodes(s, c.Nodes)
	}
	showPools(s, "pool", "STORAGECLASS", c.Pools)
	showPools(s, "filesystem", "STORAGECLASS", c.Filesystems)
	showPools(s, "store", "ENDPOINT", c.Stores)
	if len(c.Pools)+len(c.Filesystems)+len(c.Stores) == 0 {
		s.line()
		s.line(plainf("No Pool yet. Apply one with spec.cluster: %s to get a StorageClass.", c.Name))
	}
}

var severityTones = map[report.Severity]tone{report.Problem: bad, report.Warning: warning, report.Note: faint}

func showFindings(s *screen, findings report.Findings) {
	for _, f := range findings.Items {
		subject := f.Kind + " " + f.Name
		if f.Others > 0 {
			subject += " and " + count(f.Others, "other")
		}
		s.line(span{string(f.Severity) + ":", severityTones[f.Severity]}, plain(subject), span{"(" + f.Reason + ")", faint})
		s.paragraph(f.Message)
	}
	if findings.Omitted > 0 {
		s.line(span{fmt.Sprintf("and %d more: see kubectl get keelson", findings.Omitted), faint})
	}
}

func showNodes(s *screen, nodes []report.Node) {
	var rows [][]span
	for _, n := range nodes {
		devices := plainf("%d", n.Devices)
		if n.MissingDevices > 0 {
			devices = span{fmt.Sprintf("%d (%d missing)", n.Devices, n.MissingDevices), warning}
		}
		rows = append(rows, []span{plain(n.Name), readiness(n.Ready), plain(daemonCounts(n.Daemons)), devices, plain(size(n.Bytes))})
	}
	showRows(s, "node", []string{"NODE", "READY", "DAEMONS", "DEVICES", "SIZE"}, rows)
}

func showPools(s *screen, noun, gives string, pools []report.Pool) {
	if len(pools) == 0 {
		return
	}
	s.line()
	var rows [][]span
	for _, p := range pools {
		var used, free span
		if p.Capacity != nil {
			used, free = plain(size(p.Capacity.Used)), plain(size(p.Capacity.Available))
		}
		rows = append(rows, []span{plain(p.Name), readiness(p.Ready), plain(p.Protection), plain(p.StorageClass + p.Endpoint), used, free})
	}
	showRows(s, noun, []string{strings.ToUpper(noun), "READY", "PROTECTION", gives, "USED", "FREE"}, rows)
}

// showRows cuts a long table short, keeping the rows that show a fault.
func showRows(s *screen, noun string, header []string, rows [][]span) {
	if len(rows) <= maxRows {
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
	s.table(header, append(faulty, sound...)[:maxRows])
	s.line(span{fmt.Sprintf("and %s: -o yaml lists all", count(len(rows)-maxRows, "more "+noun)), faint})
}

func readiness(ready bool) span {
	if ready {
		return span{"yes", good}
	}
	return span{"no", bad}
}

func daemonCounts(counts []v1alpha1.DaemonCount) string {
	var parts []string
	for _, c := range counts {
		parts = append(parts, fmt.Sprintf("%s %d/%d", c.Type, c.Up, c.Total))
	}
	return strings.Join(parts, ", ")
}
