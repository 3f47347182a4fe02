package takeover

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/internal/cli/kube"
	"keelson.dev/keelson/internal/cli/screen"
	"keelson.dev/keelson/internal/cli/takeover/live"
	"keelson.dev/keelson/internal/cli/takeover/rook"
)

type rookOptions struct {
	check, yes, back, reversible, allowDowntime bool
	domain                                      string
	timeout                                     time.Duration
}

// RookCommand returns `keelson takeover rook`.
func RookCommand(conn *kube.Connection) *cobra.Command {
	var o rookOptions
	cmd := &cobra.Command{
		Use:   "rook",
		Short: "Take a running Ceph cluster over from Rook, without moving its data",
		Long: "Stop Rook's operator, and replace its daemons one by one with Keelson's, on the same image and the same disks.\n" +
			"Run it again to go on after an interruption. Name Rook's namespace with -n if it is not rook-ceph.",
		Example: "  keelson takeover rook --check >storage.yaml\n  keelson takeover rook",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			api, config, err := conn.Client()
			if err != nil {
				return err
			}
			out, namespace := screen.New(cmd.ErrOrStderr()), cmp.Or(conn.Namespace(), "rook-ceph")
			monitors := &live.Monitors{API: api, Config: config, RookNamespace: namespace}
			t := &rook.Takeover{API: api, Ceph: monitors, Wait: waiter(out, o.timeout), Namespace: namespace, Domain: o.domain, AllowDowntime: o.allowDowntime}
			return alone(cmd, config, o.check, func() error {
				begun, err := t.Load(cmd.Context())
				if err != nil {
					return err
				} else if begun == nil {
					return o.begin(cmd, out, t, monitors)
				}
				monitors.Cluster, begun.AllowDowntime = begun.Cluster.Name, begun.AllowDowntime || o.allowDowntime
				return o.resume(cmd, out, t, begun)
			})
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&o.check, "check", false, "only say what would happen, and print Keelson's manifests")
	flags.BoolVar(&o.back, "back", false, "give the cluster back to Rook, which is possible until the point of no return")
	flags.BoolVar(&o.reversible, "reversible", false, "stop before the point of no return")
	flags.BoolVarP(&o.yes, "yes", "y", false, "do not ask")
	flags.BoolVar(&o.allowDowntime, "allow-downtime", false, "replace a daemon even if I/O has to wait for it")
	flags.StringVar(&o.domain, "cluster-domain", "cluster.local", "the domain of Kubernetes' Services")
	flags.DurationVar(&o.timeout, "timeout", 30*time.Minute, "how long to wait for any one thing")
	cmd.MarkFlagsMutuallyExclusive("check", "back", "reversible")
	return cmd
}

func (o *rookOptions) confirm(cmd *cobra.Command, question string) error {
	if o.yes {
		return nil
	}
	return screen.Confirm(cmd, question)
}

func (o *rookOptions) begin(cmd *cobra.Command, out *screen.Screen, t *rook.Takeover, monitors *live.Monitors) error {
	if o.back {
		return errors.New("no takeover has begun, so there is nothing to give back")
	}
	record, err := t.Check(cmd.Context())
	if err != nil {
		return err
	}
	if err := showProposal(cmd, out, record.Proposal, o.check); err != nil || o.check {
		return err
	}
	if err := o.confirm(cmd, "Stop Rook's operator, and begin?"); err != nil {
		return err
	}
	monitors.Cluster = record.Cluster.Name
	return o.resume(cmd, out, t, record)
}

func (o *rookOptions) resume(cmd *cobra.Command, out *screen.Screen, t *rook.Takeover, record *rook.Record) error {
	ctx := cmd.Context()
	switch {
	case o.check:
		out.Paragraph("A takeover has begun. This is the plan that it began with.")
		return showProposal(cmd, out, record.Proposal, true)
	case o.back && record.Committed:
		return errors.New("the takeover has passed its point of no return; run it without --back to finish it")
	case o.back:
		return conclude(out, run(ctx, out, t.Back(record)), "Rook runs the cluster again.")
	case record.Returning:
		return errors.New("the cluster is being given back to Rook; finish that with --back first")
	case record.Finished:
		return conclude(out, nil, finished)
	case !record.Committed:
		if err := run(ctx, out, t.Reversible(record)); err != nil {
			return fmt.Errorf("%w. Run the command again to go on, or with --back to return to Rook", err)
		}
		out.Paragraph(pointOfNoReturn)
		if o.reversible {
			return out.Err
		}
		if err := o.confirm(cmd, "Pass the point of no return?"); err != nil {
			return err
		}
	}
	return conclude(out, run(ctx, out, t.Final(record)), finished)
}

const (
	pointOfNoReturn = "Keelson runs every daemon but the monitors, and --back would still return them to Rook. " +
		"Replacing the first monitor is the point of no return. Until you go on or back, neither operator heals the cluster."
	finished = "Keelson runs the cluster. Rook's operator and its CRDs can be removed. " +
		"Keep its namespace and ceph-csi until `keelson takeover volumes` has moved every volume."
)
