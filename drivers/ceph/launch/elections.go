package launch

import (
	"os"
	"os/exec"
	"time"
)

// A monitor ignores an election that is called while it is still looking for the others, and the caller then
// waits five seconds for its vote. That happens twice to monitors that start together, so the founders of a
// cluster wait only briefly, until they have had time to meet.
const (
	hurriedElection = "0.5"
	hurryLasts      = 20 * time.Second
)

// startHurry leaves a process running beside the monitor.
func startHurry() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.Command(self, "ceph", "hurry")
	cmd.Stderr = os.Stderr
	return cmd.Start()
}

// Hurry shortens the elections of the monitor that is about to start, and then restores them.
func Hurry() error {
	const option = `"var":"mon_election_timeout"`
	insist := func(command string) (err error) {
		for start := time.Now(); time.Since(start) < 5*time.Minute; time.Sleep(5 * time.Millisecond) {
			if err = tell(command); err == nil {
				break
			}
		}
		return err
	}
	if err := insist(`{"prefix":"config set",` + option + `,"val":["` + hurriedElection + `"]}`); err != nil {
		return err
	}
	time.Sleep(hurryLasts)
	return insist(`{"prefix":"config unset",` + option + `}`)
}
