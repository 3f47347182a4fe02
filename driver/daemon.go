package driver

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"keelson.dev/keelson/driver/blockdev"
)

// Directories that the core mounts in a daemon's first container.
const (
	// HelperDir holds the programs named keelson-helper* that are installed beside the agent's own program.
	HelperDir = "/keelson/bin"
	// FilesDir holds the daemon's Files, which only root can read. They are updated without a restart.
	FilesDir = "/keelson/files"
	// StateDir is the cluster's directory on the node. It is mounted only if Daemon.State is true.
	StateDir = "/keelson/state"
)

// Daemon is one process of a storage system. The core runs it as a Deployment with no API token, and
// adds the cluster's placement, labels, annotations and priority.
//
// The core restarts a running daemon only if its image, its resources, its Revision or one of those additions changes.
// A new version of a driver may therefore describe a daemon differently without disturbing it.
type Daemon struct {
	// Type and ID name the daemon within its cluster, such as osd and 3.
	Type, ID string
	Pod      corev1.PodSpec
	// Files are kept in a Secret, and appear in FilesDir.
	Files map[string][]byte
	// State asks the core to mount StateDir.
	State bool
	// ClaimSet, if set, has the core take StateDir from that claim set instead of from the node.
	ClaimSet string
	// Tolerations are added to those of the placement, for a daemon that is tied to a node.
	Tolerations []corev1.Toleration
	// Revision is any string. The core restarts the daemon when it changes.
	Revision string
	// Replicas, if not zero, runs that many identical pods. They are updated in a rollout, in which each pod stops only
	// after its successor is ready, and the core does not ask MayRestart.
	Replicas int32
	Standing Standing
}

// Standing says whether the storage system sees a daemon as serving.
type Standing int

// The values of Standing. Only a daemon that is Down is restarted without asking MayRestart.
const (
	// Unknown means that the storage system cannot be asked.
	Unknown Standing = iota
	Serving
	Down
	// Probed means that the pod's readiness probe decides.
	Probed
	// Changing means that the daemon runs, and is taking over or handing over work, so that clients wait for it.
	Changing
)

// Helper is the path, within a daemon's container, of the program that starts the daemon.
const Helper = HelperDir + "/keelson-helper"

// NewPod returns a pod that runs one of the helper's commands in an image, as root with only the given capabilities.
func NewPod(name, image string, command []string, capabilities ...corev1.Capability) corev1.PodSpec {
	return corev1.PodSpec{
		// The usual SELinux type of containers may neither run the helper nor use the node's directories.
		SecurityContext: &corev1.PodSecurityContext{SELinuxOptions: &corev1.SELinuxOptions{Type: "spc_t"}},
		Containers: []corev1.Container{{
			Name: name, Image: image, ImagePullPolicy: corev1.PullIfNotPresent, Command: append([]string{Helper}, command...),
			SecurityContext: &corev1.SecurityContext{
				RunAsUser: new(int64(0)), AllowPrivilegeEscalation: new(false),
				Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}, Add: capabilities},
			},
		}},
	}
}

// MountFolder mounts a directory of the node, which must exist, in a pod's first container.
func MountFolder(pod *corev1.PodSpec, name, hostPath, path string, readOnly bool) {
	pod.Volumes = append(pod.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{
		HostPath: &corev1.HostPathVolumeSource{Path: hostPath, Type: new(corev1.HostPathDirectory)},
	}})
	main := &pod.Containers[0]
	main.VolumeMounts = append(main.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: path, ReadOnly: readOnly})
}

// MountDisks mounts the node's /dev at blockdev.NodeDev, and makes the pod privileged. Only a privileged pod can open a
// block device whose name is not known in advance.
func MountDisks(pod *corev1.PodSpec) {
	MakePrivileged(pod)
	MountFolder(pod, "dev", "/dev", blockdev.NodeDev, true)
}

// MakePrivileged lifts the limits on a pod's first container.
func MakePrivileged(pod *corev1.PodSpec) {
	pod.Containers[0].SecurityContext = &corev1.SecurityContext{RunAsUser: new(int64(0)), Privileged: new(true)}
}

// MountClaim gives a pod's first container the block device of a PersistentVolumeClaim, at a path.
func MountClaim(pod *corev1.PodSpec, claim, path string) {
	pod.Volumes = append(pod.Volumes, corev1.Volume{Name: claim, VolumeSource: corev1.VolumeSource{
		PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim},
	}})
	main := &pod.Containers[0]
	main.VolumeDevices = append(main.VolumeDevices, corev1.VolumeDevice{Name: claim, DevicePath: path})
}

// ProbePort adds probes that make a pod ready while a port is open, and restart it once the port has been closed for
// some minutes.
func ProbePort(pod *corev1.PodSpec, port int) {
	open, main := corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt(port)}}, &pod.Containers[0]
	main.StartupProbe = &corev1.Probe{ProbeHandler: open, PeriodSeconds: 1, FailureThreshold: 900}
	main.ReadinessProbe = &corev1.Probe{ProbeHandler: open, PeriodSeconds: 10, TimeoutSeconds: 5}
	main.LivenessProbe = &corev1.Probe{ProbeHandler: open, PeriodSeconds: 30, TimeoutSeconds: 20, FailureThreshold: 6}
}
