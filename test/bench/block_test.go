//go:build lab

package bench_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"keelson.dev/keelson/test/scenario"
)

var fioJobs = []struct {
	row, args string
	unit      float64
}{
	{"4 MiB sequential writes, MiB/s", "--rw=write --bs=4M --iodepth=4", 4},
	{"4 MiB sequential reads, MiB/s", "--rw=read --bs=4M --iodepth=4", 4},
	{"4 KiB random writes at depth 32, 1/s", "--rw=randwrite --bs=4k --iodepth=32", 1},
	{"4 KiB random reads at depth 32, 1/s", "--rw=randread --bs=4k --iodepth=32", 1},
}

// operationsPerSecond reads fio's report, which has a figure for each job. Warnings may come before it.
func operationsPerSecond(w *scenario.World, out string) (rates []float64) {
	var report struct {
		Jobs []struct{ Read, Write struct{ IOPS float64 } }
	}
	w.Must(json.Unmarshal([]byte(out[max(strings.Index(out, "{"), 0):]), &report))
	for _, job := range report.Jobs {
		rates = append(rates, job.Read.IOPS+job.Write.IOPS)
	}
	return rates
}

// measureBlock runs this machine's fio on a mapped volume, and then through librbd on the same image. The
// library is the Ceph image's, with no cache, as the client has it.
func measureBlock(w *scenario.World, figures *table) {
	w.Claim("raw", "fast", "256Mi", scenario.Raw)
	w.Pod("raw", "node1", "raw", scenario.Device)
	volume, monitor := w.Bound("raw"), w.Daemons("mon")[0]
	device, err := w.Lab.HostPath("node1", "/dev/keelson/"+volume)
	w.Must(err)
	root, err := w.Lab.HostPath(monitor.Spec.NodeName, "/proc/"+processOf(w, monitor)+"/root")
	w.Must(err)
	fio, err := exec.LookPath("fio")
	w.Must(err)
	conf := filepath.Join(w.TempDir(), "ceph.conf")
	w.Must(os.WriteFile(conf, []byte(w.AsAdmin("cat /etc/ceph/ceph.conf")+"\nrbd_cache = false\nkeyring = "+root+"/etc/ceph/keyring\n"), 0o600))
	run := func(target []string, job string) float64 {
		const libraries = "/usr/lib/x86_64-linux-gnu"
		cmd := exec.Command(root+libraries+"/ld-linux-x86-64.so.2", slices.Concat(
			[]string{"--library-path", root + libraries + ":" + root + libraries + "/ceph:" + libraries, fio},
			strings.Fields("--name=job --output-format=json --direct=1 --end_fsync=1 "+job), target)...)
		cmd.Env = []string{"CEPH_CONF=" + conf}
		var out string
		w.Must(w.Lab.InNetwork("node1", func() (err error) {
			out, err = scenario.Output(cmd)
			return err
		}))
		return operationsPerSecond(w, out)[0]
	}
	mapped, direct := []string{"--ioengine=libaio", "--filename=" + device}, []string{"--ioengine=rbd", "--pool=fast", "--rbdname=" + volume}
	// The first write to each object costs more than any later one.
	run(direct, "--rw=write --bs=4M --iodepth=4")
	for _, job := range fioJobs {
		figures.add(figures.keelson, job.row, job.unit*run(mapped, job.args+" --time_based --runtime=4"))
		figures.add(figures.floor, job.row, job.unit*run(direct, job.args+" --time_based --runtime=4"))
	}
}
