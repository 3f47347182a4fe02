//go:build lab

// Package lab_test tests the lab itself. It replaces any lab that is running.
package lab_test

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/internal/lab/loop"
)

const fetchByName = "kubectl exec client -c client -- wget -q -T 2 -O /dev/null http://web/passwd"

func TestLab(t *testing.T) {
	b := newBench(t)
	b.run("down")
	b.run("images")
	b.attachBystander()
	settings, residue := b.settings(), b.residue()

	began := time.Now()
	b.run("up")
	if took := time.Since(began); took > 30*time.Second {
		t.Errorf("a cached up took %s", took)
	}
	b.startPods()

	for _, step := range []struct {
		name string
		run  func(bench)
	}{
		{"network", network},
		{"no uplink", noUplink},
		{"images", images},
		{"authorization", authorization},
		{"exec", execute},
		{"own disks only", ownDisksOnly},
		{"partitions", partitions},
		{"losetup", losetup},
		{"pull and push", pullAndPush},
		{"cut and heal", cutAndHeal},
		{"off and on", offAndOn},
		{"off while deadlocked", offWhileDeadlocked},
		{"reset-kubernetes", resetKubernetes},
		{"up after a kill", func(b bench) { upAfterKill(b, residue.Attached) }},
	} {
		if !t.Run(step.name, func(t *testing.T) { step.run(bench{t, b.lab, b.binDir}) }) {
			return
		}
		if diff := cmp.Diff(settings, b.settings()); diff != "" {
			t.Fatalf("after %s, the host has changed:\n%s", step.name, diff)
		}
	}

	processes, devices := b.labProcesses(), attachedSince(residue.Attached)
	disk := b.run("exec node1 -- realpath", lab.DiskPath("node1", "a"))
	b.run("down")
	b.expectGone(processes, devices)
	if _, err := os.Stat(disk); err == nil {
		t.Errorf("%s is left", disk)
	}
	if diff := cmp.Diff(settings, b.settings()) + cmp.Diff(residue, b.residue()); diff != "" {
		t.Errorf("after down, the host has changed:\n%s", diff)
	}
	b.refused("no lab is running", "kubeconfig")
}

// attachBystander attaches a loop device that is not the lab's, and must outlive it.
func (b bench) attachBystander() loop.Device {
	file := filepath.Join(b.TempDir(), "bystander")
	b.must(os.WriteFile(file, make([]byte, 1<<20), 0o600))
	number, err := loop.Free()
	b.must(err)
	d, err := loop.Attach(number, file, loop.Options{})
	b.must(err)
	b.Cleanup(func() { _ = d.Detach() })
	return d
}

func network(b bench) {
	address := b.run("kubectl get pod web -o jsonpath={.status.podIP}")
	b.eventually("kubectl exec client -c client -- wget -q -T 2 -O /dev/null", "http://"+address+"/passwd")
	b.eventually(fetchByName)
	b.eventually("kubectl exec web -- wget -q -T 2 -O /dev/null http://web.default.svc.cluster.local/passwd")
	if log := b.run("kubectl logs web"); !strings.Contains(log, "url:/passwd") {
		b.Errorf("the server's log lacks the request:\n%s", log)
	}
	for _, name := range []string{"kubelet.log", "containerd.log"} {
		_, err := os.Stat(filepath.Join(b.lab.LogDir("node1"), name))
		b.must(err)
	}
}

func noUplink(b bench) {
	if server := b.run("kubectl config view -o jsonpath={.clusters[0].cluster.server}"); !strings.HasPrefix(server, "https://127.0.0.1:") {
		b.Errorf("the API is at %s", server)
	}
	// No interface of the lab is on the host, which TestLab checks; so the only way out
	// would be through the hub.
	hubs := 0
	for _, id := range b.labProcesses() {
		routes, _ := os.ReadFile(filepath.Join("/proc", strconv.Itoa(id.PID), "net/route"))
		if !bytes.Contains(routes, []byte("\nbr0\t")) {
			continue
		}
		hubs++
		for _, route := range strings.Split(strings.TrimSpace(string(routes)), "\n")[1:] {
			// Addresses are little-endian hexadecimal: this is 10.0.0.0/8.
			if fields := strings.Fields(route); fields[0] != "br0" || !strings.HasSuffix(fields[1], "0A") {
				b.Fatalf("the hub has the route %s", route)
			}
		}
	}
	if hubs == 0 {
		b.Error("found no process on the hub")
	}
	b.expect("default via 10.200.0.1 dev eth0", "exec node1 -- ip route show default")
}

func images(b bench) {
	for _, release := range []string{"18", "20"} {
		if got := b.run("kubectl exec client -c ceph" + release + " -- ceph-osd --version"); !strings.HasPrefix(got, "ceph version "+release) {
			b.Errorf("ceph:%s holds %s", release, got)
		}
	}
	b.run("kubectl exec agent -- ceph-fuse --version")
	b.expect("node3", "kubectl exec agent -- cat /proc/1/root/etc/hostname")

	b.writeHelper("second")
	b.run("load")
	b.run("kubectl run loaded --image=keelson.local/keelson:dev --command -- sleep infinity")
	b.run("kubectl wait --for=condition=Ready --timeout=60s pod/loaded")
	b.expect("second", "kubectl exec loaded -- cat /usr/local/bin/keelson-helper")
}

func authorization(b bench) {
	token := b.run("kubectl exec web -- cat /var/run/secrets/kubernetes.io/serviceaccount/token")
	b.refused(`"system:serviceaccount:default:default" cannot list`, "exec node1 -- kubectl get pods",
		"--server=https://10.96.0.1", "--certificate-authority=/etc/lab/ca.crt", "--token="+token)
	b.refused("Forbidden", "exec node1 -- kubectl --kubeconfig=/etc/lab/kubelet.kubeconfig label node node2 a=b")
}

func execute(b bench) {
	cmd := b.command("exec", "node1", "--", "grep", "--count", "absent")
	cmd.Stdin = strings.NewReader("present\n")
	var exit *exec.ExitError
	if out, err := cmd.CombinedOutput(); string(out) != "0\n" || !errors.As(err, &exit) || exit.ExitCode() != 1 {
		b.Errorf("got %q and %v, want grep's own output and status", out, err)
	}
	b.refused("exit status 127", "exec node1 -- absent")
	b.refused(`no node "node4"`, "exec node4 -- true")
}

func cutAndHeal(b bench) {
	const askAPI = "exec node1 -- kubectl --kubeconfig=/etc/lab/kubelet.kubeconfig --request-timeout=1s get --raw /readyz"
	b.run("node cut node1")
	b.refused("exit status 1", askAPI)
	b.refused("exit status 1", fetchByName)
	b.expect("node1", "exec node1 -- hostname")
	b.run("node heal node1")
	b.eventually(askAPI)
	b.eventually(fetchByName)
}

func resetKubernetes(b bench) {
	disk := lab.DiskPath("node1", "a")
	b.write("node1", disk, "on the disk")
	b.run("exec node1 -- mkdir /var/lib/keelson")
	b.write("node1", "/var/lib/keelson/kept", "in the folder")
	kubeconfig := b.run("kubeconfig")

	b.run("reset-kubernetes")
	b.expect(kubeconfig, "kubeconfig")
	b.expect("", "kubectl get pods --all-namespaces -o name")
	b.expect("", "exec node1 -- ctr --namespace k8s.io containers list --quiet")
	b.expect("", "exec node1 -- ls /var/lib/kubelet/pods")
	b.expectStart("node1", disk, "on the disk")
	b.expectStart("node1", "/var/lib/keelson/kept", "in the folder")
	b.startPods()
	b.eventually(fetchByName)
}

func upAfterKill(b bench, before []loop.Device) {
	b.awaitClaim("node3", b.mountVolume())
	processes, devices := b.labProcesses(), attachedSince(before)
	bystander := b.attachBystander()
	b.kill(processes)

	b.must(b.lab.Up(b.Context(), lab.Size{Nodes: 1, Disks: 1}))
	b.expectGone(processes, devices)
	if !bystander.Attached() {
		b.Error("the lab detached a loop device of the host")
	}
	b.expect("node/node1", "kubectl get nodes -o name")
	b.expect("lab-node1-a", "exec node1 -- ls /dev/disk/by-id")
	b.run("exec node1 -- cmp --bytes=4096 /dev/zero", lab.DiskPath("node1", "a"))
}
