package disks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/cli/kube"
	"keelson.dev/keelson/internal/cli/report"
	"keelson.dev/keelson/internal/cli/screen"
)

type wipeOptions struct {
	node    string
	yes     bool
	timeout time.Duration
}

// WipeCommand returns `keelson disk wipe`.
func WipeCommand(conn *kube.Connection) *cobra.Command {
	var o wipeOptions
	cmd := &cobra.Command{
		Use:   "wipe DISK...",
		Short: "Make disks blank, after showing what they hold",
		Long: "Make disks blank, after showing what they hold. If any is refused, none is wiped.\n\n" +
			"DISK is a Disk's name, NODE:PATH, or a path or link that only one disk has.",
		Example:           "  keelson disk wipe node1:/dev/sdb node2:/dev/sdb",
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: conn.Complete(diskNames(v1alpha1.DiskUnavailable)),
		RunE: conn.Run(func(cmd *cobra.Command, api client.Client, names []string) error {
			disks, err := o.agree(cmd, api, names)
			if err != nil {
				return fmt.Errorf("nothing was wiped: %w", err)
			}
			return wipeAll(cmd.Context(), api, screen.New(cmd.OutOrStdout()), disks, o.timeout)
		}),
	}
	cmd.Flags().StringVar(&o.node, "node", "", "look only among this node's disks")
	kube.CompleteFlag(cmd, "node", conn.Complete(kube.NodeNames))
	cmd.Flags().BoolVarP(&o.yes, "yes", "y", false, "do not ask")
	cmd.Flags().DurationVar(&o.timeout, "timeout", 2*time.Minute, "how long to wait for the nodes' agents")
	return cmd
}

// agree shows the named disks and returns those that are to be wiped, as they were shown.
func (o *wipeOptions) agree(cmd *cobra.Command, api client.Reader, names []string) ([]report.Disk, error) {
	known, err := report.Disks(cmd.Context(), api, o.node)
	if err != nil {
		return nil, err
	}
	named, err := findDisks(known, names)
	if err != nil {
		return nil, err
	}
	s := screen.New(cmd.OutOrStdout())
	var doomed []report.Disk
	var refusals []string
	for _, d := range named {
		s.Line(screen.Strong.Of(place(d)), screen.Plain(screen.Size(d.Bytes)), screen.Plain(d.Model), screen.Plain(d.Link), screen.Faint.Of("("+d.Name+")"))
		if d.State == v1alpha1.DiskAvailable {
			s.Paragraph("Already blank.")
			continue
		}
		s.Paragraph(cmp.Or(d.Message, d.Reason))
		if why := refusal(d); why != "" {
			refusals = append(refusals, place(d)+" "+why)
		}
		doomed = append(doomed, d)
	}
	switch {
	case s.Err != nil:
		return nil, s.Err
	case len(refusals) > 0:
		return nil, errors.New(strings.Join(refusals, "; "))
	case len(doomed) == 0 || o.yes:
		return doomed, nil
	}
	if err := screen.Confirm(cmd, fmt.Sprintf("Destroy the data on %s?", screen.Count(len(doomed), "disk"))); err != nil {
		return nil, err
	}
	return doomed, checkUnchanged(cmd.Context(), api, doomed)
}

func refusal(d report.Disk) string {
	hasOnlyFreeSlices := d.Owner != nil && d.Owner.Role == v1alpha1.RoleSlices && d.Fingerprint != ""
	switch {
	case d.State == v1alpha1.DiskInUse && !hasOnlyFreeSlices:
		return "is in use by " + cmp.Or(reasonAndOwner(d), "Keelson") + " (`keelson disk remove` takes it out)"
	case d.Fingerprint == "":
		return "cannot be wiped: " + cmp.Or(d.Message, d.Reason, "its agent has not yet examined it")
	}
	return ""
}

// checkUnchanged covers the time at the prompt. The agent would refuse a changed disk, but not the others with it.
func checkUnchanged(ctx context.Context, api client.Reader, shown []report.Disk) error {
	current, err := report.Disks(ctx, api, "")
	if err != nil {
		return err
	}
	for _, was := range shown {
		if !slices.ContainsFunc(current, func(now report.Disk) bool {
			return now.Name == was.Name && now.State == was.State && now.Fingerprint == was.Fingerprint
		}) {
			return fmt.Errorf("%s has changed since it was shown", place(was))
		}
	}
	return nil
}
