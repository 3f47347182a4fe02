package cli

import (
	"cmp"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/cli/report"
)

func newDisks(kube *connection) *cobra.Command {
	var output format
	var node string
	cmd := &cobra.Command{
		Use:               "disks",
		Short:             "List the nodes' disks, and why each can or cannot be used",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			api, _, err := kube.client()
			if err != nil {
				return err
			}
			disks, err := report.Disks(cmd.Context(), api, node)
			if err != nil {
				return err
			}
			return output.print(cmd, disks, func(s *screen) { showDisks(s, disks, node) })
		},
	}
	cmd.Flags().StringVar(&node, "node", "", "list only this node's disks")
	completeFlag(cmd, "node", kube.complete(nodeNames))
	output.addTo(cmd)
	return cmd
}

var stateTones = map[v1alpha1.DiskState]tone{v1alpha1.DiskAvailable: good, v1alpha1.DiskUnavailable: warning}

func showDisks(s *screen, disks []report.Disk, node string) {
	if len(disks) == 0 {
		s.line(plainf("No disks are known on %s. Each node's agent publishes them; see: kubectl -n %s get pods -o wide",
			cmp.Or(node, "any node"), v1alpha1.Namespace))
		return
	}
	var rows [][]span
	for _, d := range disks {
		rows = append(rows, []span{
			plain(d.Name), plain(d.Node), plain(d.Path), plain(d.Link), plain(size(d.Bytes)), plain(string(d.Type)),
			{string(d.State), stateTones[d.State]}, plain(reasonAndOwner(d)),
		})
	}
	s.table([]string{"NAME", "NODE", "PATH", "LINK", "SIZE", "TYPE", "STATE", "REASON"}, rows)
}

func reasonAndOwner(d report.Disk) string {
	if d.Owner == nil || d.Owner.Cluster == "" && d.Owner.ClusterID == "" {
		return d.Reason
	}
	owner := "cluster " + cmp.Or(d.Owner.Cluster, d.Owner.ClusterID)
	if d.State == v1alpha1.DiskInUse || d.Reason == "" {
		return owner
	}
	return d.Reason + " (" + owner + ")"
}
