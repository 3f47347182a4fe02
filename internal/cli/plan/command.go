package plan

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver/estimate"
	"keelson.dev/keelson/internal/cli/kube"
	"keelson.dev/keelson/internal/cli/manifests"
	"keelson.dev/keelson/internal/cli/screen"
	"keelson.dev/keelson/internal/topology"
)

// Command returns `keelson plan`.
func Command(conn *kube.Connection, models map[string]estimate.Model) *cobra.Command {
	var output screen.Format
	var files []string
	var lose string
	cmd := &cobra.Command{
		Use:     "plan -f FILE | --lose NODE|ZONE",
		Short:   "Show what applying a manifest, or losing a node or a zone, would do",
		Example: "  keelson plan -f cluster.yaml\n  keelson convert rook/*.yaml | keelson plan -f -\n  keelson plan --lose node3",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("lose") {
				return runLose(cmd, conn, models, lose, output)
			}
			documents, err := manifests.ReadFiles(cmd, files)
			if err != nil {
				return err
			}
			documents = slices.DeleteFunc(documents, func(d manifests.Document) bool { return !IsKeelsons(d) })
			if len(documents) == 0 {
				return errors.New("the input has none of Keelson's kinds; `keelson convert` makes them from Rook's")
			}
			api, _, err := conn.Client()
			if err != nil {
				return err
			}
			state, err := Observe(cmd.Context(), api)
			if err != nil {
				return err
			}
			for _, d := range documents {
				if err := state.Apply(cmd.Context(), d); err != nil {
					return err
				}
			}
			made := Make(state, models)
			return output.Print(cmd, made, func(s *screen.Screen) { showForecast(s, made) })
		},
	}
	cmd.Flags().StringArrayVarP(&files, "filename", "f", nil, "manifest, or - for standard input (repeatable)")
	cmd.Flags().StringVar(&lose, "lose", "", "node, zone or rack whose loss to work out")
	cobra.CheckErr(cmd.MarkFlagFilename("filename", manifests.Extensions...))
	kube.CompleteFlag(cmd, "lose", conn.Complete(kube.NodeNames))
	cmd.MarkFlagsOneRequired("filename", "lose")
	cmd.MarkFlagsMutuallyExclusive("filename", "lose")
	output.AddTo(cmd)
	return cmd
}

func showForecast(s *screen.Screen, p Forecast) {
	for _, cluster := range p.Clusters {
		state := "new"
		if cluster.Exists {
			state = "exists"
		}
		size := fmt.Sprintf("%s raw on %s", screen.Size(cluster.RawBytes), screen.Count(cluster.Nodes, "node"))
		if cluster.External {
			size = "external, so it takes no disk and runs no daemon"
		}
		s.Line(screen.Strong.Of("Cluster "+cluster.Name), screen.Plainf("(%s, %s): %s", cluster.Driver, state, size))
		s.Indent = "  "
		if cluster.KeySecret != "" {
			s.Line(screen.Plain(adviceOnKey(cluster.KeySecret)))
		}
		showPlannedDisks(s, cluster.Disks)
		showPlannedData(s, cluster.Data)
		showPlannedDaemons(s, cluster)
		showPlannedProblems(s, cluster.Problems)
		s.Indent = ""
		s.Line()
	}
	showPlannedProblems(s, p.Problems)
	if len(p.Clusters)+len(p.Problems) == 0 {
		s.Line(screen.Plain("The manifest is valid, and has no bearing on disks, capacity or memory."))
	}
	s.Line(screen.Faint.Of("Nothing has been applied."))
}

func adviceOnKey(secret string) string {
	return fmt.Sprintf("The encrypted disks need the Secret %s in %s, with an entry key. Keep a copy of it outside Kubernetes: "+
		"without it, their data cannot be recovered.", secret, v1alpha1.Namespace)
}

var actionTones = map[topology.Action]screen.Tone{topology.Take: screen.Good, topology.Retire: screen.Warning, topology.Refuse: screen.Bad, topology.Skip: screen.Faint}

func plannedTable(s *screen.Screen, header []string, rows [][]screen.Span) {
	if len(rows) > 0 {
		s.Line()
		s.Table(header, rows)
	}
}

func showPlannedDisks(s *screen.Screen, disks []Disk) {
	var rows [][]screen.Span
	for _, d := range disks {
		rows = append(rows, []screen.Span{
			screen.Plain(d.Node), screen.Plain(d.Path), screen.Plain(d.Link), screen.Plain(screen.Size(d.Bytes)), screen.Plain(string(d.Class)), actionTones[d.Action].Of(string(d.Action)), screen.Plain(d.Reason),
		})
	}
	plannedTable(s, []string{"NODE", "PATH", "LINK", "SIZE", "CLASS", "ACTION", "WHY"}, rows)
}

func showPlannedData(s *screen.Screen, all []Data) {
	var rows [][]screen.Span
	for _, d := range all {
		losses := func(n int) screen.Span {
			if n == 0 {
				return screen.Warning.Of("no failure")
			}
			return screen.Plain("losing " + screen.Count(n, string(d.FailureDomain)))
		}
		figures := []screen.Span{screen.Bad.Of("does not fit"), {}, {}}
		if d.Existing {
			figures = []screen.Span{screen.Faint.Of("not known"), {}, {}}
		} else if d.Fits {
			figures = []screen.Span{screen.Plain(screen.Size(d.UsableBytes)), losses(d.Survives), losses(d.ServesThrough)}
		}
		rows = append(rows, append([]screen.Span{screen.Plain(d.Kind), screen.Plain(d.Name), screen.Plain(d.Protection)}, figures...))
	}
	plannedTable(s, []string{"KIND", "NAME", "PROTECTION", "USABLE", "DATA SURVIVES", "SERVICE SURVIVES"}, rows)
	if len(rows) > 1 {
		s.Line(screen.Faint.Of("These share the disks: each figure is what one could hold alone."))
	}
}

func showPlannedDaemons(s *screen.Screen, cluster Cluster) {
	var rows [][]screen.Span
	for _, d := range cluster.Daemons {
		rows = append(rows, []screen.Span{screen.Plain(d.Type), screen.Plain(d.For), screen.Plain(fmt.Sprint(d.Count)), screen.Plain(screen.Size(d.MemoryBytes)), screen.Plain(screen.Size(int64(d.Count) * d.MemoryBytes))})
	}
	plannedTable(s, []string{"DAEMON", "FOR", "COUNT", "MEMORY EACH", "TOGETHER"}, rows)
	if len(rows) > 0 {
		s.Line(screen.Plain("Memory requested:"), screen.Strong.Of(screen.Size(cluster.MemoryBytes)))
	}
}

func showPlannedProblems(s *screen.Screen, problems []string) {
	if len(problems) > 0 {
		s.Line()
	}
	for _, problem := range problems {
		s.Line(screen.Bad.Of("Problem:"), screen.Plain(problem))
	}
}
