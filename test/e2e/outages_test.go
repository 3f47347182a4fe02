//go:build lab

package e2e_test

import (
	"time"

	"keelson.dev/keelson/test/scenario"
)

// An outage strikes, lasts a while, and ends.
type outage func(w *scenario.World)

// outageLasts is long enough for Ceph to notice that daemons have gone.
const outageLasts = 25 * time.Second

func powerCutOf(node string) outage {
	return func(w *scenario.World) {
		w.Log("cutting the power of", node)
		w.Must(w.Lab.NodeOff(w.Ctx(), node))
		time.Sleep(outageLasts)
		w.Must(w.Lab.NodeOn(w.Ctx(), node))
	}
}

func networkCutOf(node string) outage {
	return func(w *scenario.World) {
		w.Log("cutting the network of", node)
		w.Must(w.Lab.NodeCut(w.Ctx(), node))
		time.Sleep(outageLasts)
		w.Must(w.Lab.NodeHeal(w.Ctx(), node))
	}
}

func apiOutage(w *scenario.World) {
	w.Log("stopping the API server")
	w.Must(w.Lab.StopKubernetes(w.Ctx()))
	time.Sleep(outageLasts)
	w.Must(w.Lab.StartKubernetes(w.Ctx()))
}

func linkCut(w *scenario.World) {
	w.Log("cutting the link between the sites")
	w.Must(w.Lab.SiteCut(w.Ctx()))
	time.Sleep(outageLasts)
	w.Must(w.Lab.SiteHeal(w.Ctx()))
}
