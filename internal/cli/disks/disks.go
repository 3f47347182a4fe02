// Package disks has the commands that list, wipe and retire disks, and retire nodes.
//
// None of them touches a disk. Each shows what it found, asks, writes a request into a Disk or a StorageCluster, and follows
// the agent or the operator that carries it out. A request that is refused is taken back, so that it cannot happen later.
package disks

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/cli/kube"
	"keelson.dev/keelson/internal/cli/report"
	"keelson.dev/keelson/internal/cli/screen"
)

// ListCommand returns `keelson disks`.
func ListCommand(conn *kube.Connection) *cobra.Command {
	var output screen.Format
	var node string
	cmd := &cobra.Command{
		Use:               "disks",
		Short:             "List the nodes' disks, and why each can or cannot be used",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: conn.Run(func(cmd *cobra.Command, api client.Client, _ []string) error {
			disks, err := report.DisksWithMissing(cmd.Context(), api, node)
			if err != nil {
				return err
			}
			return output.Print(cmd, disks, func(s *screen.Screen) { showDisks(s, disks, node) })
		}),
	}
	cmd.Flags().StringVar(&node, "node", "", "list only this node's disks")
	kube.CompleteFlag(cmd, "node", conn.Complete(kube.NodeNames))
	output.AddTo(cmd)
	return cmd
}

var stateTones = map[v1alpha1.DiskState]screen.Tone{v1alpha1.DiskAvailable: screen.Good, v1alpha1.DiskUnavailable: screen.Warning, report.DiskMissing: screen.Bad}

func showDisks(s *screen.Screen, disks []report.Disk, node string) {
	if len(disks) == 0 {
		s.Line(screen.Plainf("No disks are known on %s. Each node's agent publishes them; see: kubectl -n %s get pods -o wide",
			cmp.Or(node, "any node"), v1alpha1.Namespace))
		return
	}
	var rows [][]screen.Span
	for _, d := range disks {
		rows = append(rows, []screen.Span{
			screen.Plain(d.Name), screen.Plain(d.Node), screen.Plain(d.Path), screen.Plain(d.Link), screen.Plain(screen.Size(d.Bytes)), screen.Plain(typeOf(d)),
			stateTones[d.State].Of(string(d.State)), screen.Plain(reasonAndOwner(d)),
		})
	}
	s.Table([]string{"NAME", "NODE", "PATH", "LINK", "SIZE", "TYPE", "STATE", "REASON"}, rows)
}

func typeOf(d report.Disk) string {
	if d.SliceOf != "" {
		return "Slice"
	}
	return string(d.Type)
}

func reasonAndOwner(d report.Disk) string {
	if d.Owner == nil || d.Owner.Cluster == "" && d.Owner.ClusterID == "" {
		return d.Reason
	}
	owner := "cluster " + cmp.Or(d.Owner.Cluster, d.Owner.ClusterID)
	if d.Owner.Role != "" {
		owner += ", " + strings.ToLower(string(d.Owner.Role))
	}
	if d.Owner.Encrypted {
		owner += ", encrypted"
	}
	if d.State == v1alpha1.DiskInUse || d.Reason == "" {
		return owner
	}
	return d.Reason + " (" + owner + ")"
}
