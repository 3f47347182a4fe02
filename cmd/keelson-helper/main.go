// Command keelson-helper starts a storage daemon inside its own image. The agent puts it on each node.
package main

import (
	"log"
	"os"
	"strings"

	"keelson.dev/keelson/drivers/ceph/launch"
)

// Running pods name these commands, so none may ever be renamed or removed.
var commands = map[string]func() error{
	"ceph start":   launch.Start,
	"ceph alive":   launch.Alive,
	"ceph collect": launch.CollectMaps,
	"ceph version": launch.Version,
}

func main() {
	log.SetPrefix("keelson-helper: ")
	command, ok := commands[strings.Join(os.Args[1:], " ")]
	if !ok {
		log.Fatalf("unknown command %q; this program is run by the pods of Keelson's daemons", os.Args[1:])
	}
	if err := command(); err != nil {
		// The kubelet puts this in the pod's status, from where the operator reports it.
		_ = os.WriteFile(launch.TerminationLog, []byte(err.Error()), 0o644)
		log.Fatal(err)
	}
}
