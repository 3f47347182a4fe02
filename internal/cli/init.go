package cli

import (
	"github.com/spf13/cobra"

	"keelson.dev/keelson/internal/convert"
	"keelson.dev/keelson/internal/plan"
)

func newInit(kube *connection) *cobra.Command {
	var output format
	var name, image string
	cmd := &cobra.Command{
		Use:     "init",
		Short:   "Print a starting manifest for a Ceph cluster on the nodes' free disks",
		Example: "  keelson init --image registry.example.com/ceph:20 > cluster.yaml\n  keelson plan -f cluster.yaml",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			state, err := observeForPlan(cmd.Context(), kube)
			if err != nil {
				return err
			}
			draft, err := plan.NewDraft(cmd.Context(), state, name, image)
			s := newScreen(cmd.ErrOrStderr())
			for _, note := range draft.Notes {
				s.line(plain(note))
			}
			if err != nil {
				return err
			}
			if !cmd.Flags().Changed("image") {
				s.line(plainf("The image, %s, exists only in the lab; elsewhere, give one of Ceph 18 or later with --image.", image))
			}
			s.line(plain("Nothing has been applied. Check the manifest with `keelson plan -f FILE`, then apply it with kubectl."))
			return printObjects(cmd, output, draft.Objects)
		},
	}
	cmd.Flags().StringVar(&name, "name", "main", "name of the StorageCluster")
	cmd.Flags().StringVar(&image, "image", convert.LabImages["ceph"], "image of Ceph")
	output.addTo(cmd)
	return cmd
}
