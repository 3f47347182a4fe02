package disks

import (
	"errors"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/kit"
)

const (
	// maxMessage is the API server's limit for an Event.
	maxMessage = 1024
	maxField   = 128
	maxLinks   = 64
)

// describe fills in the fields by which disks are selected.
func describe(status *v1alpha1.DiskStatus, node string, d device) {
	status.Node, status.Path, status.Links = node, d.path, d.links[:min(len(d.links), maxLinks)]
	status.Size = *resource.NewQuantity(d.Size, resource.BinarySI)
	status.Model, status.Serial = clip(d.Model, maxField), clip(d.Serial, maxField)
	status.Rotational, status.Type = d.Rotational, d.kind
}

func describes(status v1alpha1.DiskStatus, node string, d device) bool {
	now := status
	describe(&now, node, d)
	return equality.Semantic.DeepEqual(status, now)
}

// record fills in the verdict and the conditions. A disk that holds somebody's data is not Ready,
// but nothing is wrong with it: only a request that is refused makes it Stalled.
func record(disk *v1alpha1.Disk, v verdict, progress error) {
	status := &disk.Status
	status.ObservedGeneration = disk.Generation
	status.State, status.Reason, status.Message = v.state, v.reason, clip(v.message, maxMessage)
	status.Fingerprint, status.Owner = v.fingerprint, nil
	if l := v.label; l != nil {
		status.Owner = &v1alpha1.DiskOwner{
			Cluster: clip(l.Cluster, maxField), ClusterID: clip(l.ClusterID, maxField),
			DeviceID: clip(l.DeviceID, maxField), Formatted: l.Formatted,
		}
		if g := l.Growth; g.To > 0 {
			status.Owner.Growth = &v1alpha1.Growth{FromBytes: g.From, ToBytes: g.To, UsableBytes: g.Usable}
		}
	}
	kit.SetCondition(disk, v1alpha1.ConditionReady, v.state != v1alpha1.DiskUnavailable, status.Reason, status.Message)

	report := &kit.Blocked{Reason: kit.ReasonReconciled}
	if progress != nil && !errors.As(progress, &report) {
		report = &kit.Blocked{Reason: kit.ReasonFailed, Message: progress.Error()}
	}
	message := clip(report.Message, maxMessage)
	if report.Stalled {
		kit.SetCondition(disk, v1alpha1.ConditionReconciling, false, v1alpha1.ConditionStalled, "")
		kit.SetCondition(disk, v1alpha1.ConditionStalled, true, report.Reason, message)
	} else {
		kit.SetCondition(disk, v1alpha1.ConditionReconciling, progress != nil, report.Reason, message)
		kit.SetCondition(disk, v1alpha1.ConditionStalled, false, kit.ReasonReconciled, "")
	}
}

// clip makes text that came from a disk safe to print, and the same after a trip through the API.
func clip(s string, limit int) string {
	s = strings.Map(func(r rune) rune {
		if r < ' ' || r >= 0x7f && r < 0xa0 {
			return ' '
		}
		return r
	}, s)
	if len(s) > limit {
		return strings.ToValidUTF8(s[:limit-3], "") + "..."
	}
	return s
}
