package workload

import (
	"cmp"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/owned"
	"keelson.dev/keelson/internal/topology"
)

const (
	annotationRevision = "keelson.dev/revision"
	// annotationRestartedAt is the one that `kubectl rollout restart` sets.
	annotationRestartedAt = "kubectl.kubernetes.io/restartedAt"
	defaultPriority       = "system-node-critical"
	// settleSeconds is how long a restarted daemon must have run before the next may stop. It covers the
	// time for which a storage system may still list the process that came before.
	settleSeconds = 5
)

// Daemon is a driver's daemon and its place in Kubernetes.
type Daemon struct {
	driver.Daemon
	Owner owned.Owner
	// Node is empty for a daemon that keeps nothing on a node, and may run on any.
	Node    string
	Options v1alpha1.DaemonOptions
}

func daemonName(cluster, daemonType, id string) string { return cluster + "-" + daemonType + "-" + id }

// String is the daemon's name in its storage system, such as osd.3.
func (d Daemon) String() string { return d.Type + "." + d.ID }

// Name is that of the daemon's Deployment, Secret and Service.
func (d Daemon) Name() string { return daemonName(d.Owner.Cluster, d.Type, d.ID) }

// Selector selects the daemon's pods.
func (d Daemon) Selector() map[string]string {
	return map[string]string{v1alpha1.LabelCluster: d.Owner.Cluster, v1alpha1.LabelDaemon: d.Type, v1alpha1.LabelDaemonID: d.ID}
}

func (d Daemon) meta() metav1.ObjectMeta {
	meta := d.Owner.Meta(d.Name())
	maps.Copy(meta.Labels, d.Selector())
	if d.Node != "" {
		meta.Labels[v1alpha1.LabelNode] = v1alpha1.NodeLabel(d.Node)
	}
	return meta
}

// deployment builds the Deployment of a daemon.
func (r *Runner) deployment(d Daemon, spec *v1alpha1.StorageClusterSpec) *appsv1.Deployment {
	template := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: overlay(spec.Labels, d.Type), Annotations: overlay(spec.Annotations, d.Type)},
		Spec:       *d.Pod.DeepCopy(),
	}
	maps.Copy(template.Labels, d.meta().Labels)
	if d.Revision != "" {
		template.Annotations[annotationRevision] = d.Revision
	}
	pod := &template.Spec
	pod.AutomountServiceAccountToken, pod.EnableServiceLinks = new(false), new(false)
	pod.ImagePullSecrets = spec.ImagePullSecrets
	pod.PriorityClassName = cmp.Or(spec.PriorityClassNames[d.Type], spec.PriorityClassNames[v1alpha1.AllDaemons], defaultPriority)
	if p := topology.PlacementOf(spec, d.Type); d.Node != "" {
		d.pin(pod, p)
	} else {
		d.spread(pod, p)
		maps.Copy(pod.NodeSelector, r.AgentSelector)
	}
	d.mount(pod, spec, r.HelperDir)
	deployment := &appsv1.Deployment{
		ObjectMeta: d.meta(),
		Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(1)), RevisionHistoryLimit: new(int32(1)), MinReadySeconds: settleSeconds,
			Selector: &metav1.LabelSelector{MatchLabels: d.Selector()},
			Strategy: appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType},
			Template: template,
		},
	}
	// A restored one would start its daemon with an image that may be too old for the data.
	deployment.Labels[v1alpha1.LabelNoBackup] = "true"
	if i := slices.IndexFunc(pod.Volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil }); i >= 0 {
		deployment.Labels[LabelClaim] = pod.Volumes[i].PersistentVolumeClaim.ClaimName
	}
	if d.Replicas > 0 {
		deployment.Spec.Replicas, deployment.Spec.MinReadySeconds = &d.Replicas, 0
		deployment.Spec.Strategy = appsv1.DeploymentStrategy{RollingUpdate: &appsv1.RollingUpdateDeployment{MaxUnavailable: new(intstr.FromInt32(0))}}
	}
	return deployment
}

// overlay merges the "all" entry of a map in the spec with that of one type of daemon.
func overlay(byDaemon map[string]v1alpha1.Metadata, daemonType string) map[string]string {
	merged := map[string]string{}
	for _, key := range []string{v1alpha1.AllDaemons, daemonType} {
		for name, value := range byDaemon[key] {
			merged[name] = string(value)
		}
	}
	return merged
}

// spread lets the scheduler choose among the nodes that placement allows, away from the owner's other daemons.
func (d Daemon) spread(pod *corev1.PodSpec, p topology.Placement) {
	pod.NodeSelector = map[string]string{corev1.LabelOSStable: string(corev1.Linux)}
	pod.Affinity = &corev1.Affinity{NodeAffinity: p.NodeAffinity(), PodAntiAffinity: &corev1.PodAntiAffinity{}}
	siblings := &metav1.LabelSelector{MatchLabels: map[string]string{v1alpha1.LabelOwner: d.Owner.String()}}
	for _, apart := range []struct {
		key    string
		weight int32
	}{{corev1.LabelHostname, 100}, {corev1.LabelTopologyZone, 50}} {
		term := corev1.PodAffinityTerm{LabelSelector: siblings, TopologyKey: apart.key}
		if d.Replicas > 0 {
			// Those that a roll is about to replace must not count.
			term.MatchLabelKeys = []string{appsv1.DefaultDeploymentUniqueLabelKey}
		}
		terms := &pod.Affinity.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution
		*terms = append(*terms, corev1.WeightedPodAffinityTerm{Weight: apart.weight, PodAffinityTerm: term})
	}
	pod.Tolerations = append(p.Tolerations(), tolerateOutage(new(int64(30)))...)
}

// tolerateOutage keeps a pod on a node that is down for some seconds, or for ever.
func tolerateOutage(seconds *int64) []corev1.Toleration {
	var tolerations []corev1.Toleration
	for _, key := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
		tolerations = append(tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists,
			Effect: corev1.TaintEffectNoExecute, TolerationSeconds: seconds})
	}
	return tolerations
}

// pin ties the pod to its node through the scheduler, not by nodeName, so that a cordon holds. The spec's
// selectors stay out of the pod: taking a label off a node must not strand the data on it.
func (d Daemon) pin(pod *corev1.PodSpec, p topology.Placement) {
	pod.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
			MatchFields: []corev1.NodeSelectorRequirement{{Key: "metadata.name", Operator: corev1.NodeSelectorOpIn, Values: []string{d.Node}}},
		}}},
	}}
	// There is nowhere else to go, and a pod that stays bound starts with its node, operator or not.
	pod.Tolerations = slices.Concat(p.Tolerations(), d.Tolerations, tolerateOutage(nil))
}

func (d Daemon) mount(pod *corev1.PodSpec, spec *v1alpha1.StorageClusterSpec, helperDir string) {
	add := func(name, path string, readOnly bool, source corev1.VolumeSource) {
		pod.Volumes = append(pod.Volumes, corev1.Volume{Name: name, VolumeSource: source})
		for i := range pod.Containers {
			c := &pod.Containers[i]
			c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: path, ReadOnly: readOnly})
		}
	}
	hostPath := func(path string, kind corev1.HostPathType) corev1.VolumeSource {
		return corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: path, Type: &kind}}
	}
	add("keelson-bin", driver.HelperDir, true, hostPath(helperDir, corev1.HostPathDirectory))
	if d.Files != nil {
		add("keelson-files", driver.FilesDir, true,
			corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: d.Name(), DefaultMode: new(int32(0o400))}})
	}
	if d.State && d.ClaimSet != "" {
		add("keelson-state", driver.StateDir, false,
			corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: v1alpha1.StateClaimName(d.ClaimSet)}})
	} else if d.State {
		add("keelson-state", driver.StateDir, false, hostPath(spec.DataDir+"/"+d.Owner.Cluster, corev1.HostPathDirectoryOrCreate))
	}
}

// nodeOf returns the node that a daemon is pinned to, if any. Its label may be cut short.
func nodeOf(d *appsv1.Deployment) string {
	if affinity := d.Spec.Template.Spec.Affinity; d.Labels[v1alpha1.LabelNode] != "" && affinity != nil && affinity.NodeAffinity != nil {
		required := cmp.Or(affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution, &corev1.NodeSelector{})
		for _, term := range required.NodeSelectorTerms {
			for _, field := range term.MatchFields {
				return field.Values[0]
			}
		}
	}
	return d.Labels[v1alpha1.LabelNode]
}

// Describe returns a Deployment as a driver sees it.
func Describe(d *appsv1.Deployment) driver.Workload {
	return driver.Workload{
		Type: d.Labels[v1alpha1.LabelDaemon], ID: d.Labels[v1alpha1.LabelDaemonID], Node: nodeOf(d),
		Image:      cmp.Or(d.Annotations[annotationImage], imageOf(d)),
		Restarting: IsRestarting(d) || (d.Spec.Strategy.RollingUpdate != nil && !RolledOut(d)),
	}
}

// IsRestarting reports whether the gate has let a daemon restart, and it has yet to serve again.
func IsRestarting(d *appsv1.Deployment) bool { return d.Labels[labelRestarting] != "" }

// settings returns the part of a pod template that a user's edit decides. Only a difference here
// restarts a daemon, so a new version of the operator, which may build the rest differently, restarts none.
func settings(template *corev1.PodTemplateSpec) corev1.PodTemplateSpec {
	annotations := maps.Clone(template.Annotations)
	delete(annotations, annotationRestartedAt)
	pod := template.Spec
	// The architecture comes with Keelson's image, and is no edit of a user's.
	pod.NodeSelector = maps.Clone(pod.NodeSelector)
	delete(pod.NodeSelector, corev1.LabelArchStable)
	var containers []corev1.Container
	for _, c := range slices.Concat(pod.InitContainers, pod.Containers) {
		containers = append(containers, corev1.Container{Image: c.Image, Resources: c.Resources})
	}
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: template.Labels, Annotations: annotations},
		Spec: corev1.PodSpec{
			Containers: containers, Affinity: pod.Affinity, NodeSelector: pod.NodeSelector, Tolerations: pod.Tolerations,
			PriorityClassName: pod.PriorityClassName, ImagePullSecrets: pod.ImagePullSecrets,
		},
	}
}

func sameSettings(a, b *appsv1.Deployment) bool {
	return equality.Semantic.DeepEqual(settings(&a.Spec.Template), settings(&b.Spec.Template))
}

// TrimDeployment keeps of the pod's template only its settings.
func TrimDeployment(d *appsv1.Deployment) {
	pod, first := &d.Spec.Template.Spec, len(d.Spec.Template.Spec.InitContainers)
	image := d.Annotations[annotationImage]
	d.ManagedFields, d.Annotations, d.Spec.Template = nil, nil, settings(&d.Spec.Template)
	if image != "" {
		d.Annotations = map[string]string{annotationImage: image}
	}
	pod.InitContainers, pod.Containers = pod.Containers[:first], pod.Containers[first:]
	d.Status.Conditions = slices.Clone(slices.DeleteFunc(d.Status.Conditions,
		func(c appsv1.DeploymentCondition) bool { return c.Type != appsv1.DeploymentReplicaFailure }))
}
