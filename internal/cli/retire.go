package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/cli/report"
	"keelson.dev/keelson/kit"
)

type retireOptions struct {
	yes, wait bool
	timeout   time.Duration
}

func (o *retireOptions) addTo(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&o.yes, "yes", "y", false, "do not ask")
	cmd.Flags().BoolVar(&o.wait, "wait", true, "follow the work until it is done")
	cmd.Flags().DurationVar(&o.timeout, "timeout", 24*time.Hour, "how long to follow it")
}

// retirement is an entry for one cluster's spec.retire.
type retirement struct {
	v1alpha1.Retirement
	cluster string
	// what describes it to a person.
	what string
}

func newRetireCommand(kube *connection, use, short string, find func([]v1alpha1.StorageNode, []report.Disk, string) ([]retirement, error)) *cobra.Command {
	var o retireOptions
	cmd := &cobra.Command{
		Use: use, Short: short, Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, names []string) error {
			if err := checkTimeout(o.timeout); err != nil {
				return err
			}
			api, _, err := kube.client()
			if err != nil {
				return err
			}
			var members v1alpha1.StorageNodeList
			disks, err := report.Disks(cmd.Context(), api, "")
			if err = cmp.Or(err, api.List(cmd.Context(), &members)); err != nil {
				return err
			}
			var all []retirement
			for _, name := range names {
				found, err := find(members.Items, disks, name)
				if err != nil {
					return err
				}
				all = append(all, found...)
			}
			return o.run(cmd, api, all)
		},
	}
	o.addTo(cmd)
	return cmd
}

func newDiskRetire(kube *connection, action v1alpha1.RetireAction, short string) *cobra.Command {
	cmd := newRetireCommand(kube, strings.ToLower(string(action))+" DISK...", short,
		func(members []v1alpha1.StorageNode, disks []report.Disk, name string) ([]retirement, error) {
			found, err := findDevice(members, disks, name)
			found.Action = action
			return []retirement{found}, err
		})
	cmd.Long = short + ".\n\nDISK is a Disk's name, NODE:PATH, a path or link that only one disk has, or the ID of a device in a StorageNode."
	return cmd
}

// findDevice also finds a directory, and a disk that has vanished and so has no Disk.
func findDevice(members []v1alpha1.StorageNode, disks []report.Disk, name string) (retirement, error) {
	disk, err := findDisk(disks, name)
	var found []retirement
	for _, member := range members {
		for _, d := range member.Status.Devices {
			place := member.Spec.Node + ":" + d.Path
			if (err == nil && disk.Owner != nil && disk.Owner.DeviceID == d.ID) || name == d.ID || (err != nil && name != "" && (name == d.Disk || name == place)) {
				found = append(found, retirement{
					Retirement: v1alpha1.Retirement{Device: d.ID}, cluster: member.Spec.Cluster, what: fmt.Sprintf("%s (%s, %s)", place, size(d.Size.Value()), d.ID),
				})
			}
		}
	}
	switch {
	case len(found) == 1:
		return found[0], nil
	case len(found) > 1:
		return retirement{}, fmt.Errorf("%q could be %s or %s: give the ID", name, found[0].what, found[1].what)
	case err == nil:
		return retirement{}, fmt.Errorf("%s is not part of a cluster: %s", place(disk), cmp.Or(disk.Message, disk.Reason))
	}
	return retirement{}, fmt.Errorf("%w. A disk that has vanished is named in its StorageNode", err)
}

func newNodeRemove(kube *connection) *cobra.Command {
	return newRetireCommand(kube, "remove NODE...", "Move the data and daemons off nodes, and take them out of their clusters",
		func(members []v1alpha1.StorageNode, _ []report.Disk, name string) (found []retirement, err error) {
			for _, member := range members {
				if member.Spec.Node == name {
					found = append(found, retirement{
						Retirement: v1alpha1.Retirement{Node: v1alpha1.NodeName(name), Action: v1alpha1.RetireRemove}, cluster: member.Spec.Cluster,
						what: fmt.Sprintf("node %s (%s, %s)", name, count(len(member.Status.Devices), "device"), count(len(member.Status.Daemons), "daemon")),
					})
				}
			}
			if len(found) == 0 {
				err = fmt.Errorf("no cluster uses a node %q; see `kubectl get storagenodes`", name)
			}
			return found, err
		})
}

func (o *retireOptions) run(cmd *cobra.Command, api client.Client, all []retirement) error {
	s := newScreen(cmd.OutOrStdout())
	for _, r := range all {
		s.line(span{string(r.Action), strong}, plainf("%s of cluster %s", r.what, r.cluster))
	}
	if !o.yes {
		if err := confirm(cmd, "Data moves off first, and nothing is erased. Go ahead?"); err != nil {
			return err
		}
	}
	for _, r := range all {
		if err := r.edit(cmd.Context(), api, true); err != nil {
			return err
		}
	}
	if !o.wait {
		s.line(plain("Added to spec.retire. `keelson status` shows the progress."))
		return s.err
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), o.timeout)
	defer cancel()
	if err := followRetirements(ctx, api, s, all); err != nil {
		return err
	}
	s.line(span{"Done.", good}, plain("A removed disk keeps its contents, and no cluster takes it, until `keelson disk wipe`."))
	return s.err
}

// edit adds the entry in place of any other for its device or node, or takes it out.
func (r retirement) edit(ctx context.Context, api client.Client, add bool) error {
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		cluster := &v1alpha1.StorageCluster{}
		if err := api.Get(ctx, client.ObjectKey{Name: r.cluster}, cluster); err != nil {
			return err
		}
		base := cluster.DeepCopy()
		cluster.Spec.Retire = slices.DeleteFunc(cluster.Spec.Retire, func(e v1alpha1.Retirement) bool { return e.Device == r.Device && e.Node == r.Node })
		if add {
			cluster.Spec.Retire = append(cluster.Spec.Retire, r.Retirement)
		}
		return api.Patch(ctx, cluster, client.MergeFromWithOptions(base, client.MergeFromWithOptimisticLock{}))
	})
}

func (r retirement) done(members []v1alpha1.StorageNode) bool {
	return !slices.ContainsFunc(members, func(m v1alpha1.StorageNode) bool {
		return m.Spec.Cluster == r.cluster && (m.Spec.Node == string(r.Node) || slices.ContainsFunc(m.Status.Devices, func(d v1alpha1.Device) bool { return d.ID == r.Device }))
	})
}

// followRetirements takes back what is refused, so that it cannot happen later, unwatched.
func followRetirements(ctx context.Context, api client.Client, s *screen, left []retirement) error {
	for said := ""; ; {
		select {
		case <-ctx.Done():
			return fmt.Errorf("the work goes on for as long as spec.retire lists it: %w", ctx.Err())
		case <-time.After(time.Second):
		}
		// Errors are ridden out: the request is made, and its outcome is what the user needs.
		var members v1alpha1.StorageNodeList
		if api.List(ctx, &members) != nil {
			continue
		}
		if left = slices.DeleteFunc(left, func(r retirement) bool { return r.done(members.Items) }); len(left) == 0 {
			return nil
		}
		cluster := &v1alpha1.StorageCluster{}
		if api.Get(ctx, client.ObjectKey{Name: left[0].cluster}, cluster) != nil {
			continue
		}
		progress := kit.Condition(cluster, v1alpha1.ConditionRetiring)
		if progress.Status == metav1.ConditionFalse && progress.ObservedGeneration == cluster.Generation {
			errs := []error{errors.New(progress.Message)}
			for _, r := range left {
				errs = append(errs, r.edit(ctx, api, false))
			}
			return fmt.Errorf("refused, and taken out of spec.retire again: %w", errors.Join(errs...))
		}
		if text := cmp.Or(progress.Message, kit.Condition(cluster, v1alpha1.ConditionReconciling).Message); text != said && text != "" {
			said = text
			s.line(span{"  " + text, faint})
		}
	}
}
