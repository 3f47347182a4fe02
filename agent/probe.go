package agent

import (
	"os"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/internal/probe"
)

// ProbeCommands are run by `keelson doctor`: the first beside an agent, the second in a pod with a new volume.
// Every keelsond must have them.
func ProbeCommands() []*cobra.Command {
	return []*cobra.Command{{
		Use: probe.NodeCommand, Hidden: true, Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return probe.ServeNode(os.Stdin, os.Stdout, nodeRoot) },
	}, {
		Use: probe.VolumeCommand + " FOLDER RESULT-FILE", Hidden: true, Args: cobra.ExactArgs(2),
		RunE: func(_ *cobra.Command, args []string) error {
			result, err := probe.TryVolume(args[0])
			if err != nil {
				return err
			}
			return os.WriteFile(args[1], []byte(result), 0o600)
		},
	}}
}
