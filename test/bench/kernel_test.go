//go:build lab

package bench_test

import (
	"fmt"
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
	w.Claim("raw", "fast", "64Mi", scenario.Raw)
	w.Pod("raw", scenario.Machine, "raw", scenario.Device)
	w.Pod("fio", scenario.Machine, "", onTheMachine(image.Tools))
	// The machine's kernel cannot use the type of key that a ClientKey has.
	w.Must(w.Client.Create(w.Ctx(), &corev1.Secret{ObjectMeta: named(w.Namespace, "hand"), StringData: map[string]string{
		"keyring":   w.AsAdmin("ceph auth get-or-create client.hand mon 'profile rbd' osd 'profile rbd pool=fast' --key_type aes") + "\n",
		"ceph.conf": w.AsAdmin("ceph config generate-minimal-conf") + "\n",
	}}))
	w.Pod("hand", scenario.Machine, "", onTheMachine("keelson.local/ceph:20"), func(p *corev1.PodSpec) {
		p.Volumes = append(p.Volumes, corev1.Volume{Name: "key", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "hand"}}})
		p.Containers[0].VolumeMounts = append(p.Containers[0].VolumeMounts, corev1.VolumeMount{Name: "key", MountPath: "/etc/ceph"})
	})
	w.AsAdmin("rbd create --size 64M fast/hand")
	byHand := w.In("hand", "rbd --id hand --keyring /etc/ceph/keyring map -o noudev,ms_mode=prefer-crc fast/hand")
	byKeelson := "/dev/keelson/" + w.Bound("raw")

	// One fio runs all the jobs in turn, because it takes long to start without KVM. Each device goes first once, since
	// the OSD is still busy with one job when the next begins.
	order := []string{byKeelson, byHand, byHand, byKeelson}
	onBoth := func(jobs ...string) []float64 {
		command := "fio --output-format=json --direct=1 --ioengine=libaio"
		for _, job := range jobs {
			for _, device := range order {
				command += fmt.Sprintf(" --name=job --stonewall --filename=%s %s", device, job)
			}
		}
		return operationsPerSecond(w, w.In("fio", command))
	}
	// The first write to each object costs more than any later one.
	onBoth("--rw=write --bs=4M --iodepth=4")
	var jobs []string
	for _, job := range fioJobs {
		jobs = append(jobs, job.args+" --time_based --ramp_time=2 --runtime=8")
	}
	for range *rounds {
		rates := onBoth(jobs...)
		for i, job := range fioJobs {
			runs := rates[len(order)*i:]
			figures.add(figures.keelson, job.row, job.unit*(runs[0]+runs[3])/2)
			figures.add(figures.floor, job.row, job.unit*(runs[1]+runs[2])/2)
		}
	}
}
