package ceph

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/drivers/ceph/internal/cephx"
	"keelson.dev/keelson/drivers/ceph/launch"
)

const helper = driver.HelperDir + "/keelson-helper"

// newDaemon describes what all daemons share. The pod only calls the helper; everything else is in the
// files, so that it can change without a restart.
func newDaemon(c *driver.Cluster, st *state, plan launch.Plan, keyring []byte) driver.Daemon {
	resources := resourcesOf(c, plan.Type)
	plan.Format, plan.Cluster, plan.FSID = launch.Format, c.Name, c.Identity.ID
	plan.Args = append(defaultsOf(plan.Type, resources), plan.Args...)
	// A Plan is plain data, which always encodes.
	encoded, _ := json.Marshal(plan)
	return driver.Daemon{
		Type: plan.Type, ID: plan.ID,
		Files: map[string][]byte{launch.PlanFile: encoded, launch.ConfFile: cephx.Conf(c.Identity.ID, st.addresses()), launch.KeyringFile: keyring},
		Pod: corev1.PodSpec{
			HostNetwork: true,
			// Containers' usual SELinux type may neither run the helper nor use folders of the node.
			SecurityContext: &corev1.PodSecurityContext{SELinuxOptions: &corev1.SELinuxOptions{Type: "spc_t"}},
			Containers: []corev1.Container{{
				Name: plan.Type, Image: st.Image, ImagePullPolicy: corev1.PullIfNotPresent,
				Command:   []string{helper, "ceph", "start"},
				Resources: resources,
				Env: []corev1.EnvVar{{
					Name:      launch.EnvAddress,
					ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "status.podIP"}},
				}},
				// The helper starts as root to hand folders to the ceph user, who then runs the daemon.
				SecurityContext: &corev1.SecurityContext{
					RunAsUser: new(int64(0)), AllowPrivilegeEscalation: new(false),
					Capabilities: &corev1.Capabilities{
						Drop: []corev1.Capability{"ALL"},
						Add:  []corev1.Capability{"CHOWN", "DAC_OVERRIDE", "FOWNER", "SETGID", "SETUID"},
					},
				},
				LivenessProbe: &corev1.Probe{
					ProbeHandler:        corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{helper, "ceph", "alive"}}},
					InitialDelaySeconds: 30, PeriodSeconds: 30, TimeoutSeconds: 25, FailureThreshold: 6,
				},
			}},
		},
	}
}

func mountHostPath(pod *corev1.PodSpec, name, hostPath, path string, readOnly bool) {
	pod.Volumes = append(pod.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{
		HostPath: &corev1.HostPathVolumeSource{Path: hostPath, Type: new(corev1.HostPathDirectory)},
	}})
	main := &pod.Containers[0]
	main.VolumeMounts = append(main.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: path, ReadOnly: readOnly})
}
