package disks

import (
	"cmp"
	"context"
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
	// node and device are set for a single device.
	node   string
	device v1alpha1.Device
}

func newRetireCommand(conn *kube.Connection, use, short string, find func([]v1alpha1.StorageNode, []report.Disk, string) ([]retirement, error)) *cobra.Command {
	var o retireOptions
	cmd := &cobra.Command{
		Use: use, Short: short, Args: cobra.MinimumNArgs(1),
		RunE: conn.Run(func(cmd *cobra.Command, api client.Client, names []string) error {
			var storageNodes v1alpha1.StorageNodeList
			disks, err := report.Disks(cmd.Context(), api, "")
			if err = cmp.Or(err, api.List(cmd.Context(), &storageNodes)); err != nil {
				return err
			}
			var all []retirement
			for _, name := range names {
				found, err := find(storageNodes.Items, disks, name)
				if err != nil {
					return err
				}
				all = append(all, found...)
			}
			return o.run(cmd, api, all)
		}),
	}
	o.addTo(cmd)
	return cmd
}

// RetireCommand returns `keelson disk remove` or `keelson disk replace`.
func RetireCommand(conn *kube.Connection, action v1alpha1.RetireAction, short string) *cobra.Command {
	cmd := newRetireCommand(conn, strings.ToLower(string(action))+" DISK...", short,
		func(storageNodes []v1alpha1.StorageNode, disks []report.Disk, name string) ([]retirement, error) {
			found := findOnFastDisk(storageNodes, disks, name)
			if len(found) > 0 && action != v1alpha1.RetireRebuild {
				return nil, fmt.Errorf("%s holds the databases of %s. Name those disks instead, or put in a new fast disk and run `keelson disk rebuild %[1]s`",
					name, screen.Count(len(found), "disk"))
			}
			if len(found) == 0 {
				one, err := findDevice(storageNodes, disks, name)
				if err != nil {
					return nil, err
				}
				found = append(found, one)
			}
			for i := range found {
				found[i].Action = action
			}
			return found, nil
		})
	cmd.ValidArgsFunction = conn.Complete(diskNames(v1alpha1.DiskInUse))
	cmd.Long = short + ".\n\nDISK is a Disk's name, NODE:PATH, a path or link that only one disk has, or the ID of a device in a StorageNode."
	if action == v1alpha1.RetireRebuild {
		cmd.Long += " A disk that holds databases stands for all the disks whose databases it holds."
	}
	return cmd
}

func retirementOf(storageNode *v1alpha1.StorageNode, d v1alpha1.Device) retirement {
	node := storageNode.Spec.Node
	return retirement{
		Retirement: v1alpha1.Retirement{Device: d.ID}, cluster: storageNode.Spec.Cluster, node: node, device: d,
		what: fmt.Sprintf("%s:%s (%s, %s)", node, d.Name(), screen.Size(d.Size.Value()), d.ID),
	}
}

// findOnFastDisk returns the devices whose databases are on the named disk or slice, which may have vanished.
func findOnFastDisk(storageNodes []v1alpha1.StorageNode, disks []report.Disk, name string) (found []retirement) {
	if disk, err := findDisk(disks, name); err == nil {
		name = disk.Name
	}
	for i, storageNode := range storageNodes {
		for _, d := range storageNode.Status.Devices {
			if db := d.Database; d.HasDatabase() && db.Disk != "" && slices.Contains([]string{db.Disk, db.FastDisk, storageNode.Spec.Node + ":" + db.FastDiskPath}, name) {
				found = append(found, retirementOf(&storageNodes[i], d))
			}
		}
	}
	return found
}

// findDevice also finds a directory, and a disk that has vanished and so has no Disk.
func findDevice(storageNodes []v1alpha1.StorageNode, disks []report.Disk, name string) (retirement, error) {
	disk, err := findDisk(disks, name)
	var found []retirement
	for _, storageNode := range storageNodes {
		for _, d := range storageNode.Status.Devices {
			node := storageNode.Spec.Node
			isItsDisk := err == nil && disk.Owner != nil && disk.Owner.DeviceID == d.ID
			// These names count only if no Disk answers to them.
			rememberedAs := err != nil && name != "" && slices.Contains([]string{d.Disk, d.Claim, d.Link, node + ":" + d.Path, node + ":" + d.Name()}, name)
			if isItsDisk || name == d.ID || rememberedAs {
				found = append(found, retirementOf(&storageNode, d))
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

// RemoveNodeCommand returns `keelson node remove`.
func RemoveNodeCommand(conn *kube.Connection) *cobra.Command {
	cmd := newRetireCommand(conn, "remove NODE...", "Move the data and daemons off nodes, and take them out of their clusters",
		func(storageNodes []v1alpha1.StorageNode, _ []report.Disk, name string) (found []retirement, err error) {
			for _, storageNode := range storageNodes {
				if storageNode.Spec.Node == name {
					found = append(found, retirement{
						Retirement: v1alpha1.Retirement{Node: v1alpha1.NodeName(name), Action: v1alpha1.RetireRemove}, cluster: storageNode.Spec.Cluster,
						what: fmt.Sprintf("node %s (%s, %s)", name, screen.Count(len(storageNode.Status.Devices), "device"), screen.Count(len(storageNode.Status.Daemons), "daemon")),
					})
				}
			}
			if len(found) == 0 {
				err = fmt.Errorf("no cluster uses a node %q; see `kubectl get storagenodes`", name)
			}
			return found, err
		})
	cmd.ValidArgsFunction = conn.Complete(kube.NodeNames)
	return cmd
}

func (o *retireOptions) run(cmd *cobra.Command, api client.Client, all []retirement) error {
	s := screen.New(cmd.OutOrStdout())
	for _, r := range all {
		s.Line(screen.Strong.Of(string(r.Action)), screen.Plainf("%s of cluster %s", r.what, r.cluster))
		if r.Action == v1alpha1.RetireRebuild && r.device.Encrypted {
			s.Paragraph("It is encrypted, and stays so only if spec.storage still has encrypted: true for it.")
		}
		if r.Action == v1alpha1.RetireReplace && r.device.Disk != "" {
			if err := sayWhatFollows(cmd.Context(), api, s, r); err != nil {
				s.Line(screen.Warning.Of("It is not known whether the spec will select the new disk: " + err.Error()))
			}
		}
	}
	question, ending := wordsFor(all)
	if !o.yes {
		if err := screen.Confirm(cmd, question); err != nil {
			return err
		}
	}
	if err := editRetire(cmd.Context(), api, all, true); err != nil {
		return err
	}
	if !o.wait {
		s.Line(screen.Plain("Added to spec.retire. `keelson status` shows the progress."))
		return s.Err
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), o.timeout)
	defer cancel()
	if err := followRetirements(ctx, api, s, all); err != nil {
		return err
	}
	s.Line(screen.Good.Of("Done."), screen.Plain(ending))
	return s.Err
}

// wordsFor returns what to ask before some retirements, which all have one action, and what to say after them.
func wordsFor(all []retirement) (question, ending string) {
	const kept = "A removed disk keeps its contents, and no cluster takes it, until `keelson disk wipe`."
	switch action := all[0].Action; {
	case action == v1alpha1.RetireRebuild:
		return rebuildQuestion, "The last disks may still be filling; `keelson status` shows when all data has every copy."
	case action == v1alpha1.RetireReplace && slices.ContainsFunc(all, func(r retirement) bool { return r.device.Database != nil }):
		return "Data moves off first. Then the slice with the disk's database is erased, for its successor. Go ahead?",
			"No cluster takes a removed disk until `keelson disk wipe`."
	}
	return "Data moves off first, and nothing is erased. Go ahead?", kept
}
