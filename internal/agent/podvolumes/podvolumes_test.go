package podvolumes

import (
	"os"
	"path/filepath"
	"testing"

	"keelson.dev/keelson/api/v1alpha1"
)

func TestWhatIsOnlyWaitingForAVolumeIsNotTakenForIt(t *testing.T) {
	f := Finder{Root: t.TempDir(), KubeletDir: "/kubelet"}
	pod := filepath.Join(f.Root, "kubelet/pods/uid")
	for _, dir := range []string{"volumes/kubernetes.io~csi/state/mount", "volumeDevices/kubernetes.io~csi/data"} {
		if err := os.MkdirAll(filepath.Join(pod, dir), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	set := v1alpha1.ClaimSet{Name: "main-set0", StateVolume: "state", Data: []v1alpha1.DataClaim{{Volume: "data"}, {Index: 1}}}
	if dir, err := f.StateDir(&set); err == nil {
		t.Errorf("%s passes for the state volume", dir)
	}
	if devices := f.Devices([]v1alpha1.ClaimSet{set}); len(devices) > 0 {
		t.Errorf("got %v", devices)
	}
	if found := f.inPods("volumes", "*", "state"); len(found) != 1 || !isMountPoint("/proc") {
		t.Errorf("the search finds %v, and /proc is a mount point: %v", found, isMountPoint("/proc"))
	}
}
