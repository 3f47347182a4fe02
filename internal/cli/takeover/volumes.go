package takeover

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/drivers/ceph/model"
	"keelson.dev/keelson/internal/cli/kube"
	"keelson.dev/keelson/internal/cli/screen"
	"keelson.dev/keelson/internal/cli/takeover/cephcsi"
	"keelson.dev/keelson/internal/cli/takeover/live"
)

type volumeOptions struct {
	check, yes bool
	cluster    string
	timeout    time.Duration
}

// VolumesCommand returns `keelson takeover volumes`.
func VolumesCommand(conn *kube.Connection) *cobra.Command {
	var o volumeOptions
	cmd := &cobra.Command{
		Use:   "volumes [NAMESPACE/CLAIM...]",
		Short: "Move ceph-csi's volumes and snapshots to Keelson, without copying their data",
		Long: "Move each volume to Keelson under the same claim, at one restart of its pods, and then each snapshot.\n" +
			"It takes all claims unless you name some, or give -n. Run it again to go on after an interruption.",
		Example: "  keelson takeover volumes --check\n  keelson takeover volumes shop/database",
		RunE: func(cmd *cobra.Command, args []string) error {
			api, config, err := conn.Client()
			if err != nil {
				return err
			}
			cluster, err := o.findCluster(cmd.Context(), api)
			if err != nil {
				return err
			}
			out := screen.New(cmd.ErrOrStderr())
			mover := &cephcsi.Mover{API: api, Ceph: live.Monitors{API: api, Config: config, Cluster: cluster}, Wait: waiter(out, o.timeout), Cluster: cluster}
			return alone(cmd, config, o.check, func() error {
				plan, err := mover.Check(cmd.Context(), conn.Namespace(), args)
				if err != nil {
					return err
				}
				return cmp.Or(o.move(cmd, out, mover, plan), out.Err)
			})
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&o.check, "check", false, "only say what would move, and which pods would restart")
	flags.BoolVarP(&o.yes, "yes", "y", false, "do not ask")
	flags.StringVar(&o.cluster, "storage-cluster", "", "the StorageCluster that holds the volumes, if Keelson runs several with Ceph")
	flags.DurationVar(&o.timeout, "timeout", 10*time.Minute, "how long to wait for any one thing")
	return cmd
}

func (o *volumeOptions) findCluster(ctx context.Context, api client.Reader) (string, error) {
	var list v1alpha1.StorageClusterList
	if err := api.List(ctx, &list); err != nil {
		return "", err
	}
	clusters := slices.DeleteFunc(list.Items, func(c v1alpha1.StorageCluster) bool {
		return c.Spec.Driver != model.DriverName || c.Spec.Ceph.External != nil || cmp.Or(o.cluster, c.Name) != c.Name
	})
	if len(clusters) > 1 {
		return "", errors.New("there are several clusters; name one with --storage-cluster")
	} else if len(clusters) == 0 || metav1.HasAnnotation(clusters[0].ObjectMeta, v1alpha1.AnnotationWithheld) {
		return "", errors.New("volumes can move only once Keelson runs all of their Ceph; see `keelson takeover rook`")
	}
	return clusters[0].Name, nil
}

func (o *volumeOptions) move(cmd *cobra.Command, out *screen.Screen, mover *cephcsi.Mover, plan *cephcsi.Moves) error {
	steps := mover.Steps(plan)
	var titles []string
	for _, step := range steps {
		titles = append(titles, strings.TrimPrefix(step.Title, "Moving "))
	}
	showList(out, screen.Strong, "To move", titles)
	showList(out, screen.Warning, "Staying with ceph-csi", plan.Left)
	if o.check {
		return nil
	}
	if len(plan.Groups) > 0 && !o.yes {
		if err := screen.Confirm(cmd, "Restart these pods, and move their volumes?"); err != nil {
			return err
		}
	}
	if err := run(cmd.Context(), out, steps); err != nil {
		return err
	}
	// An earlier run may have been killed just before it let its pods go.
	if err := mover.Release(cmd.Context()); err != nil {
		return err
	}
	left, err := mover.Check(cmd.Context(), "", nil)
	if err != nil || len(left.Groups)+len(left.Snapshots)+len(left.Left) > 0 {
		return err
	}
	return conclude(out, mover.TakeSnapshotClasses(cmd.Context()), "ceph-csi has no volume or snapshot left, and can be removed.")
}
