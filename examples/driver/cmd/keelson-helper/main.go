// Command keelson-helper is the driver's one daemon: a steward that keeps folders, and runs nothing else.
package main

import (
	"os"
	"path/filepath"

	"example.com/local/launch"

	"keelson.dev/keelson/driver/steward"
)

func main() { steward.Main(map[string]func() error{"local start": start}) }

func start() error {
	plan, err := steward.ReadPlan[launch.Settings](launch.Format)
	if err != nil {
		return err
	}
	if err := steward.Hold(launch.Dir, plan.Device); err != nil {
		return err
	}
	s := steward.Server{}
	(&steward.Folders{Root: func(filesystem string) (string, error) { return filepath.Join(launch.Dir, filesystem), nil }}).Handle(s)
	launch.Erase.Handle(s, func(filesystem string) (steward.None, error) {
		return steward.None{}, os.RemoveAll(filepath.Join(launch.Dir, filepath.Base(filesystem)))
	})
	return s.Run(plan.Port, plan.Key, nil)
}
