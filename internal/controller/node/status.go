package node

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/topology"
	"keelson.dev/keelson/internal/workload"
	"keelson.dev/keelson/kit"
)

// recordDevices brings the list of devices up to date. It forgets those that have been removed, and disks and claims
// that are now on another node. A new device is used only once the list is stored, so that it is remembered if it vanishes.
func (r reconciler) recordDevices(ctx context.Context, seen topology.Node, use map[string]v1alpha1.DeviceUse) (err error) {
	spec, known := &r.storageNode.Spec, r.storageNode.Status.Devices
	devices := topology.MergeDevices(known, withLinks(seen.Devices(spec.ClusterID, known), seen.Disks))
	devices = slices.DeleteFunc(devices, func(d v1alpha1.Device) bool {
		var bearers v1alpha1.DiskList
		if d.Missing {
			err = errors.Join(err, r.Client.List(ctx, &bearers, client.MatchingFields{indexDevice: d.ID}, client.UnsafeDisableDeepCopy))
		}
		return spec.FindRemoved(d.ID) != nil || (d.Claim != "" && !seen.HasClaimSetOf(d.Claim)) || slices.ContainsFunc(bearers.Items, func(disk v1alpha1.Disk) bool {
			return disk.Status.State == v1alpha1.DiskInUse && disk.Status.Owner.Role == "" && disk.Status.Node != spec.Node
		})
	})
	r.storageNode.Status.Devices = withUse(devices, known, use)
	for _, device := range devices {
		if !slices.ContainsFunc(known, func(d v1alpha1.Device) bool { return d.ID == device.ID }) {
			return cmp.Or(err, kit.Waiting("DaemonsStarting", "Taking in %s", device.Name()))
		}
	}
	return err
}

// withLinks gives each device the lasting name of its disk.
func withLinks(devices []v1alpha1.Device, disks []v1alpha1.Disk) []v1alpha1.Device {
	for i := range devices {
		if j := slices.IndexFunc(disks, func(d v1alpha1.Disk) bool { return d.Name == devices[i].Disk }); j >= 0 {
			devices[i].Link = disks[j].Status.BestLink()
		}
	}
	return devices
}

// withUse gives each device its latest figures, and keeps the known ones until the cluster has been observed again.
func withUse(devices, known []v1alpha1.Device, latest map[string]v1alpha1.DeviceUse) []v1alpha1.Device {
	for i, device := range devices {
		if use, ok := latest[device.ID]; ok {
			devices[i].Use = &use
		} else if j := slices.IndexFunc(known, func(d v1alpha1.Device) bool { return d.ID == device.ID }); j >= 0 {
			devices[i].Use = known[j].Use
		}
	}
	return devices
}

// checkDirectories explains the directories that the agent has not turned into devices.
func checkDirectories(s *v1alpha1.StorageNode, report *v1alpha1.ClusterReport) error {
	var errs []error
	for _, problem := range report.Problems {
		errs = append(errs, kit.Stalled("DirectoryUnusable", "%s", problem))
	}
	for _, dir := range s.Spec.Directories {
		found := slices.ContainsFunc(slices.Concat(s.Status.Devices, report.Directories),
			func(d v1alpha1.Device) bool { return d.Path == dir.Path })
		if !found && len(report.Problems) == 0 {
			errs = append(errs, kit.Waiting("PreparingDirectory", "The agent is reserving space in %s", dir.Path))
		}
	}
	return errors.Join(errs...)
}

func missingDevices(devices []v1alpha1.Device) error {
	var errs []error
	for _, device := range devices {
		if device.Missing && device.Claim != "" {
			errs = append(errs, kit.Waiting("ClaimDetached", "The volume of %s is not attached. If it is lost, run `keelson disk replace %s`", device.Claim, device.ID))
		} else if device.Missing {
			errs = append(errs, kit.Stalled("DeviceMissing",
				"%s is missing or has lost its label. Attach it again and it rejoins, or run `keelson disk replace %s`",
				cmp.Or(device.Link, device.Disk, device.Path), device.ID))
		}
	}
	return errors.Join(append(errs, missingDatabases(devices)...)...)
}

// missingDatabases names, for each fast disk that has vanished, all that it has taken with it.
func missingDatabases(devices []v1alpha1.Device) (errs []error) {
	byFastDisk := map[string][]v1alpha1.Device{}
	for _, device := range devices {
		if device.LacksDatabase() {
			byFastDisk[device.Database.FastDisk] = append(byFastDisk[device.Database.FastDisk], device)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byFastDisk)) {
		var lost, ids []string
		for _, device := range byFastDisk[name] {
			ids, lost = append(ids, device.ID), append(lost, device.Name())
			if device.Use != nil {
				lost[len(lost)-1] = device.Use.Daemon + " on " + device.Name()
			}
		}
		errs = append(errs, kit.Stalled("DatabaseMissing", "%s is missing or has lost its slices, and these cannot serve without it: %s. "+
			"Attach it again and they rejoin, or put in a new disk and run `keelson disk rebuild %s`",
			cmp.Or(byFastDisk[name][0].Database.FastDiskPath, "A disk with databases"), strings.Join(lost, ", "), cmp.Or(name, strings.Join(ids, " "))))
	}
	return errs
}

// daemonStatuses counts a daemon as running only if its pod, its node and the storage system all agree.
func daemonStatuses(deployments []appsv1.Deployment, nodeIsUp bool, down []string) (statuses []v1alpha1.DaemonStatus) {
	for i := range deployments {
		daemon := workload.Describe(&deployments[i])
		if daemon.Type == workload.HolderType {
			continue
		}
		running := deployments[i].Status.ReadyReplicas > 0 && nodeIsUp && !slices.Contains(down, daemon.String())
		statuses = append(statuses, v1alpha1.DaemonStatus{Type: daemon.Type, ID: daemon.ID, Running: running})
	}
	return statuses
}

func summary(daemons []v1alpha1.DaemonStatus) string {
	if len(daemons) == 0 {
		return "No daemon runs here"
	}
	var names []string
	for _, daemon := range daemons {
		names = append(names, daemon.Type+"."+daemon.ID)
	}
	return "Serving with " + strings.Join(names, ", ")
}
