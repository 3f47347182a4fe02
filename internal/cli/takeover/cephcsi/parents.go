package cephcsi

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/drivers/ceph/model"
	"keelson.dev/keelson/internal/csi/handle"
)

const uuidForm = `[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}`

var usualName = regexp.MustCompile(`^csi-vol-` + uuidForm + `$`)

var errEncrypted = errors.New("ceph-csi encrypts it")

// handleOf finds the Pool or the Filesystem that stands for where a volume is.
func (s *survey) handleOf(pv *corev1.PersistentVolume) (h handle.Handle, err error) {
	is := pv.Spec.CSI.VolumeAttributes
	h = handle.Handle{Kind: kindOf(pv.Spec.CSI.Driver), Cluster: s.cluster, Name: cmp.Or(is["imageName"], is["subvolumeName"])}
	switch {
	case is["encrypted"] == "true":
		return h, errEncrypted
	case shows(pv, ""):
		return h, errors.New("it only shows a snapshot. Delete it, and make it anew once that has moved")
	case is["radosNamespace"] != "":
		return h, errors.New("it is in a RADOS namespace")
	case !usualName.MatchString(h.Name):
		return h, errors.New("it is static, or has another prefix than csi-vol-")
	case h.Kind == v1alpha1.BlockVolume:
		h.Parent, err = s.poolOf(cmp.Or(is["dataPool"], is["pool"]), is["pool"])
	case path.Dir(is["subvolumePath"]) != path.Join("/volumes", model.CSIGroup, h.Name):
		return h, fmt.Errorf("it is not in the subvolume group %s", model.CSIGroup)
	default:
		h.Parent, err = s.filesystemOf(is["fsName"])
	}
	return h, err
}

// shows reports whether a file volume is a view of some snapshot of a subvolume, or of any. ceph-csi gives a view the
// subvolume's own folder as its path, with a slash at the end.
func shows(pv *corev1.PersistentVolume, subvolume string) bool {
	return pv.Spec.CSI != nil && kindOf(pv.Spec.CSI.Driver) != "" && strings.HasSuffix(pv.Spec.CSI.VolumeAttributes["subvolumePath"], subvolume+"/")
}

func (s *survey) poolOf(data, headers string) (string, error) {
	for _, pool := range s.pools.Items {
		if pool.Spec.Cluster == s.cluster && string(pool.Spec.Existing) == data && string(cmp.Or(pool.Spec.ExistingMetadataPool, pool.Spec.Existing)) == headers {
			return pool.Name, nil
		}
	}
	return "", fmt.Errorf("no Pool stands for data in %s with headers in %s", data, headers)
}

// poolOfSnapshot takes the pool of data that a snapshot's image names, if any. ceph-csi gives it none even if its volume is
// erasure-coded, so the pool of its header must then decide.
func (s *survey) poolOfSnapshot(data, headers string) (string, error) {
	name, err := s.poolOf(cmp.Or(data, headers), headers)
	if err == nil || data != "" {
		return name, err
	}
	for _, pool := range s.pools.Items {
		if pool.Spec.Cluster == s.cluster && string(pool.Spec.ExistingMetadataPool) == headers {
			return pool.Name, nil
		}
	}
	return "", err
}

func (s *survey) filesystemOf(name string) (string, error) {
	for _, fs := range s.filesystems.Items {
		if fs.Spec.Cluster == s.cluster && string(fs.Spec.Existing) == name {
			return fs.Name, nil
		}
	}
	return "", fmt.Errorf("no Filesystem stands for %s", name)
}

// uses reports whether a pod that has not ended names a volume's claim.
func uses(pod *corev1.Pod, v Volume) bool {
	ended := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	return !ended && pod.Namespace == v.Claim().Namespace && slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool {
		return (volume.PersistentVolumeClaim != nil && volume.PersistentVolumeClaim.ClaimName == v.Claim().Name) ||
			(volume.Ephemeral != nil && pod.Name+"-"+volume.Name == v.Claim().Name)
	})
}

func (s *survey) groupsOf(volumes []Volume) (groups []Group) {
	for _, v := range volumes {
		joined := Group{Volumes: []Volume{v}}
		for i, pod := range s.pods.Items {
			if uses(&s.pods.Items[i], v) {
				joined.Pods = append(joined.Pods, pod.Name)
			}
		}
		own := joined.Pods
		groups = slices.DeleteFunc(groups, func(g Group) bool {
			tied := g.namespace() == v.Claim().Namespace && slices.ContainsFunc(g.Pods, func(pod string) bool { return slices.Contains(own, pod) })
			if tied {
				joined = Group{slices.Concat(g.Volumes, joined.Volumes), slices.Compact(slices.Sorted(slices.Values(slices.Concat(g.Pods, joined.Pods))))}
			}
			return tied
		})
		groups = append(groups, joined)
	}
	return groups
}

func (g Group) namespace() string { return g.Volumes[0].Claim().Namespace }

// checkRestartable refuses to stop a pod that nothing would start again, or whose volume would go with it.
func (s *survey) checkRestartable(g Group) error {
	for i, pod := range s.pods.Items {
		if pod.Namespace != g.namespace() || !slices.Contains(g.Pods, pod.Name) {
			continue
		}
		if owner := metav1.GetControllerOf(&s.pods.Items[i]); owner == nil || owner.Kind == "Job" {
			return fmt.Errorf("nothing would start the pod %s again; run this when it has ended", pod.Name)
		}
		for _, volume := range pod.Spec.Volumes {
			if volume.Ephemeral != nil && slices.ContainsFunc(g.Volumes, func(v Volume) bool { return v.Claim().Name == pod.Name+"-"+volume.Name }) {
				return fmt.Errorf("the pod %s has an ephemeral volume; restart the pod, and it gets one of Keelson's", pod.Name)
			}
		}
	}
	return nil
}
