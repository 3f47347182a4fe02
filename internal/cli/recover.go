package cli

import "github.com/spf13/cobra"

func recoverCommands(*connection) []*cobra.Command { return nil }
