package cli

import "github.com/spf13/cobra"

func manifestCommands(*connection) []*cobra.Command { return nil }
