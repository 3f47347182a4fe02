//go:build lab

package bench_test

import (
	_ "embed"
	"encoding/json"

	"keelson.dev/keelson/test/scenario"
)

//go:embed testdata/floor.py
var floorScript string

// measureFloor runs all of a bare Ceph in one pod, while Keelson has nothing to do.
func measureFloor(w *scenario.World, figures *table) {
	w.Await(func() error {
		return scenario.Failure(w.TryKubectl("run", "floor", "--image=keelson.local/ceph:20", "--restart=Never", "--", "sleep", "1h"))
	})
	w.Running("floor")
	var times struct{ Pool, Pools, Keys, Images float64 }
	w.Must(json.Unmarshal([]byte(w.Kubectl("exec", "floor", "--", "python3", "-c", floorScript)), &times))
	figures.add(figures.floor, firstPool, times.Pool)
	figures.add(figures.floor, tenPools, times.Pools)
	figures.add(figures.floor, twentyKeys, times.Keys)
	figures.add(figures.floor, hundredClaims, times.Images)
	w.Delete("pod/floor", "--grace-period=1")
}
