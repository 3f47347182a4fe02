//go:build lab

package bench_test

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/internal/lab/image"
	"keelson.dev/keelson/test/scenario"
)

// onTheMachine gives a pod the machine's network and its devices, and no claim.
func onTheMachine(withImage string) scenario.PodEdit {
	return func(p *corev1.PodSpec) {
		p.HostNetwork, p.Volumes[0].VolumeSource = true, corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/dev"}}
		main := &p.Containers[0]
		main.Image, main.VolumeMounts[0].MountPath, main.SecurityContext = withImage, "/dev", &corev1.SecurityContext{Privileged: new(true)}
		main.TerminationMessagePath = "/tmp/termination-log"
	}
}

// TestKernelFigures runs fio in a virtual machine, on a volume that Keelson has mapped and on an image that `rbd map` has.
func TestKernelFigures(t *testing.T) {
	figures, w := newTable(t), scenario.WithMachine(t, "")
	w.Put("StorageCluster/main", scenario.OnNode1)
	w.Put("Pool/fast", "cluster: main, replicas: 1, allowNoRedundancy: true")
	w.Put("ClientKey/hand", "cluster: main, pools: [fast], secret: {namespace: default, name: hand}")
	w.Claim("raw", "fast", "256Mi", scenario.Raw)
	w.Pod("raw", scenario.Machine, "raw", scenario.Device)
	w.Pod("fio", scenario.Machine, "", onTheMachine(image.Tools))
	w.Pod("hand", scenario.Machine, "", onTheMachine("keelson.local/ceph:20"), func(p *corev1.PodSpec) {
		p.Volumes = append(p.Volumes, corev1.Volume{Name: "key", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "hand"}}})
		p.Containers[0].VolumeMounts = append(p.Containers[0].VolumeMounts, corev1.VolumeMount{Name: "key", MountPath: "/etc/ceph"})
	})
	w.AsAdmin("rbd create --size 256M fast/hand")
	byHand := w.In("hand", "rbd --id $(cat /etc/ceph/userID) --keyring /etc/ceph/keyring map -o noudev,ms_mode=prefer-crc fast/hand")
	byKeelson := "/dev/keelson/" + w.Bound("raw")

	run := func(device, job string) float64 {
		// The eighth and the forty-ninth field of this format are the reads and the writes a second.
		fields := strings.Split(w.In("fio", fmt.Sprintf("fio --name=job --minimal --direct=1 --ioengine=libaio --filename=%s %s", device, job)), ";")
		reads, readErr := strconv.ParseFloat(fields[7], 64)
		writes, writeErr := strconv.ParseFloat(fields[48], 64)
		w.Must(errors.Join(readErr, writeErr))
		return reads + writes
	}
	for _, device := range []string{byKeelson, byHand} {
		run(device, "--rw=write --bs=4M --iodepth=4")
	}
	for range *rounds {
		for _, job := range fioJobs {
			figures.add(figures.keelson, job.row, job.unit*run(byKeelson, job.args+" --time_based --runtime=8"))
			figures.add(figures.floor, job.row, job.unit*run(byHand, job.args+" --time_based --runtime=8"))
		}
	}
}
