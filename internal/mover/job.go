package mover

import (
	"maps"
	"path"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/csi/handle"
	"keelson.dev/keelson/internal/owned"
)

// LabelJob holds a job's name on all of its objects.
const LabelJob = "keelson.dev/job"

// LabelMirror is on the jobs of Mirrors, which have a limit of their own.
const LabelMirror = "keelson.dev/mirror"

// annotationStep holds Job.Step.
const annotationStep = "keelson.dev/step"

// annotationHurried is changed on a job's claim to make Kubernetes look at it again. Nothing reads it.
const annotationHurried = "keelson.dev/hurried"

// OrderFile is where a job's pod finds Job.Order.
const OrderFile = "/order/order.json"

// The commands of keelsond that a job can run.
const (
	// Copy makes the Target like the Source.
	Copy = "copy-volume"
	// Fetch makes the Target like a snapshot on another site.
	Fetch = "fetch-volume"
	// Check repairs the filesystem on the Target, which must be a block volume.
	Check = "check-volume"
	// Backup carries out an order on a repository of backups.
	Backup = "backup"
)

// Role is what a volume is to a job, and also where its pod has the volume: a folder, or a device for a block volume.
type Role string

// The roles. A job cannot write to its Source.
const (
	Source Role = "/source"
	Target Role = "/target"
	// Restored is a target for files that were backed up from a Source. restic puts them back under the same path, below
	// RestoreRoot.
	Restored    = RestoreRoot + Source
	RestoreRoot = "/restore"
)

// Job is one command on up to two volumes.
type Job struct {
	// Name has at most 56 characters.
	Name    string
	Command string
	Volumes []Volume

	// Step tells apart the jobs that have the same name, one after another.
	Step string
	// Labels are put on the Job and its pod.
	Labels map[string]string
	// Order, if there is one, is kept in a Secret. Whoever gives one starts the job again if it fails.
	Order []byte
	// Hostname is the pod's, if it is set.
	Hostname string
	// Privileged lets the pod mount filesystems.
	Privileged bool
}

// Volume is a volume that exists in its storage system.
type Volume struct {
	Role   Role
	Handle handle.Handle
	Size   int64
	// Attributes are those that its PersistentVolume has, or would have.
	Attributes map[string]string
	// FSType, if set, gives the job a block volume's filesystem in place of its device.
	FSType string
	// Live is true for a file volume that pods may be using.
	Live bool
}

func (v Volume) isDevice() bool { return v.Handle.Kind == v1alpha1.BlockVolume && v.FSType == "" }

// IsJobs reports whether a PersistentVolume only lends a volume to a job.
func IsJobs(pv *corev1.PersistentVolume) bool { return pv.Labels[LabelJob] != "" }

func volumeName(job string, role Role) string { return job + "-" + path.Base(string(role)) }

func metaOf(job, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: v1alpha1.Namespace, Name: name, Labels: map[string]string{LabelJob: job, v1alpha1.LabelNoBackup: "true"}}
}

// objects lists the Job last. It may run wherever an agent does.
func (j Job) objects(agent *corev1.PodSpec, tolerations []corev1.Toleration) (objects []client.Object) {
	main := corev1.Container{
		Name: "main", Image: agent.Containers[0].Image, ImagePullPolicy: corev1.PullIfNotPresent,
		Command: []string{agent.Containers[0].Command[0], j.Command}, SecurityContext: j.privileges(),
		Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
			corev1.ResourceCPU: resource.MustParse("50m"), corev1.ResourceMemory: resource.MustParse("64Mi"),
		}},
	}
	pod := corev1.PodSpec{
		RestartPolicy: corev1.RestartPolicyNever, AutomountServiceAccountToken: new(false), TerminationGracePeriodSeconds: new(int64(5)),
		NodeSelector: agent.NodeSelector, Affinity: agent.Affinity, ImagePullSecrets: agent.ImagePullSecrets, Tolerations: tolerations,
		Hostname:        j.Hostname,
		SecurityContext: &corev1.PodSecurityContext{SELinuxOptions: &corev1.SELinuxOptions{Type: "spc_t"}},
	}
	for _, volume := range j.Volumes {
		pv, claim := volume.objects(j.Name)
		objects = append(objects, pv, claim)
		name := path.Base(string(volume.Role))
		pod.Volumes = append(pod.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name, ReadOnly: volume.Role == Source},
		}})
		if volume.isDevice() {
			main.VolumeDevices = append(main.VolumeDevices, corev1.VolumeDevice{Name: name, DevicePath: string(volume.Role)})
		} else {
			main.VolumeMounts = append(main.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: string(volume.Role)})
		}
	}
	pod.Containers = []corev1.Container{main}
	if j.Order != nil {
		objects = append(objects, j.giveOrder(&pod))
	}
	meta := metaOf(j.Name, j.Name)
	maps.Copy(meta.Labels, j.Labels)
	if j.Step != "" {
		meta.Annotations = map[string]string{annotationStep: j.Step}
	}
	job := &batchv1.Job{ObjectMeta: meta, Spec: batchv1.JobSpec{
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: meta.Labels, Annotations: meta.Annotations}, Spec: pod},
		// Two pods must never write to the target at once.
		PodReplacementPolicy: new(batchv1.Failed),
	}}
	if j.Command != Copy {
		job.Spec.BackoffLimit = new(int32(0))
	}
	return append(objects, job)
}

// giveOrder returns the Secret that it has mounted in the pod.
func (j Job) giveOrder(pod *corev1.PodSpec) *corev1.Secret {
	secret := &corev1.Secret{ObjectMeta: metaOf(j.Name, j.Name), Data: map[string][]byte{path.Base(OrderFile): j.Order}}
	secret.Labels[v1alpha1.LabelManagedBy] = v1alpha1.ManagedBy
	pod.Volumes = append(pod.Volumes, corev1.Volume{Name: "order", VolumeSource: corev1.VolumeSource{
		Secret: &corev1.SecretVolumeSource{SecretName: secret.Name, DefaultMode: new(int32(0o400))},
	}})
	main := &pod.Containers[0]
	main.VolumeMounts = append(main.VolumeMounts, corev1.VolumeMount{Name: "order", MountPath: path.Dir(OrderFile), ReadOnly: true})
	return secret
}

// privileges let a copy keep every owner, mode and kind of file. A check may have to mount the volume.
func (j Job) privileges() *corev1.SecurityContext {
	if j.Command == Check || j.Privileged {
		return &corev1.SecurityContext{RunAsUser: new(int64(0)), Privileged: new(true)}
	}
	needed := []corev1.Capability{"CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "MKNOD", "SETFCAP"}
	if slices.ContainsFunc(j.Volumes, func(v Volume) bool { return v.Live }) {
		// The pod unmounts its order before it reads such a volume.
		needed = append(needed, "SYS_ADMIN")
	}
	return &corev1.SecurityContext{RunAsUser: new(int64(0)), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}, Add: needed},
		// Kubernetes refuses to forbid this beside SYS_ADMIN.
		AllowPrivilegeEscalation: new(slices.Contains(needed, "SYS_ADMIN")),
	}
}

// objects are bound to each other from the start. The policy Retain keeps their deletion from touching the volume.
func (v Volume) objects(job string) (*corev1.PersistentVolume, *corev1.PersistentVolumeClaim) {
	name, mode := volumeName(job, v.Role), corev1.PersistentVolumeFilesystem
	if v.isDevice() {
		mode = corev1.PersistentVolumeBlock
	}
	id := v.Handle.String()
	if v.Live {
		id += handle.LiveSuffix
	}
	attributes := map[string]string{handle.ContextJob: job}
	maps.Copy(attributes, v.Attributes)
	size := corev1.ResourceList{corev1.ResourceStorage: *resource.NewQuantity(v.Size, resource.BinarySI)}
	once := []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	pv := &corev1.PersistentVolume{ObjectMeta: metaOf(job, name), Spec: corev1.PersistentVolumeSpec{
		Capacity: size, AccessModes: once, VolumeMode: &mode, PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimRetain,
		ClaimRef: &corev1.ObjectReference{Namespace: v1alpha1.Namespace, Name: name},
		PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{
			Driver: v1alpha1.CSIDriver, VolumeHandle: id, VolumeAttributes: attributes, FSType: v.FSType,
			NodeStageSecretRef: &corev1.SecretReference{Namespace: v1alpha1.Namespace, Name: owned.ParentOf(v.Handle).String()},
		}},
	}}
	pv.Namespace = ""
	return pv, &corev1.PersistentVolumeClaim{ObjectMeta: metaOf(job, name), Spec: corev1.PersistentVolumeClaimSpec{
		VolumeName: name, StorageClassName: new(""), AccessModes: once, VolumeMode: &mode,
		Resources: corev1.VolumeResourceRequirements{Requests: size},
	}}
}
