package plan

import (
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/cli/convert"
	"keelson.dev/keelson/internal/cli/kube"
	"keelson.dev/keelson/internal/cli/manifests"
	"keelson.dev/keelson/internal/cli/screen"
)

// InitCommand returns `keelson init`.
func InitCommand(conn *kube.Connection) *cobra.Command {
	var output screen.Format
	var name, image, class string
	var withStore, encrypt bool
	var databaseSize, claimSize resource.QuantityValue
	cmd := &cobra.Command{
		Use:     "init",
		Short:   "Print a starting manifest for a Ceph cluster on the nodes' free disks",
		Example: "  keelson init --image registry.example.com/ceph:20 > cluster.yaml\n  keelson plan -f cluster.yaml",
		Args:    cobra.NoArgs,
		RunE: conn.Run(func(cmd *cobra.Command, api client.Client, _ []string) error {
			state, err := Observe(cmd.Context(), api)
			if err != nil {
				return err
			}
			var claims *v1alpha1.Claims
			if class != "" {
				claims = &v1alpha1.Claims{StorageClass: class, Size: claimSize.Quantity, Count: 1}
			}
			draft, err := NewDraft(cmd.Context(), state, name, image, claims)
			if err == nil && !databaseSize.IsZero() {
				err = draft.AddDatabases(state, databaseSize.Quantity)
			}
			if err == nil && encrypt {
				draft.Encrypt()
			}
			s := screen.New(cmd.ErrOrStderr())
			for _, note := range draft.Notes {
				s.Line(screen.Plain(note))
			}
			if err != nil {
				return err
			}
			if withStore {
				if err := draft.AddStore(state); err != nil {
					return err
				}
			}
			if !cmd.Flags().Changed("image") {
				s.Line(screen.Plainf("The image, %s, exists only in the lab; elsewhere, give one of Ceph 18 or later with --image.", image))
			}
			s.Line(screen.Plain("Nothing has been applied. Check the manifest with `keelson plan -f FILE`, then apply it with kubectl."))
			return manifests.Print(cmd, output, draft.Objects)
		}),
	}
	cmd.Flags().StringVar(&name, "name", "main", "name of the StorageCluster")
	cmd.Flags().StringVar(&image, "image", convert.LabImages["ceph"], "image of Ceph")
	cmd.Flags().BoolVar(&withStore, "s3", false, "add an ObjectStore that serves HTTPS")
	cmd.Flags().BoolVar(&encrypt, "encrypt", false, "encrypt the disks")
	cmd.Flags().Var(&databaseSize, "database-size", "on nodes with both sorts of disk, give each spinning disk a slice of this size on the SSDs, for its metadata")
	cmd.Flags().StringVar(&class, "claims", "", "instead of disks, give each node a volume of this StorageClass")
	cmd.Flags().Var(&claimSize, "claim-size", "size of those volumes")
	cmd.MarkFlagsRequiredTogether("claims", "claim-size")
	output.AddTo(cmd)
	return cmd
}
