package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/internal/install"
)

func newUninstall(kube *connection) *cobra.Command {
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Remove Keelson and its namespace, once no StorageCluster is left",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := checkTimeout(timeout); err != nil {
				return err
			}
			api, _, err := kube.client()
			if err != nil {
				return err
			}
			ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
			defer cancel()
			s := newScreen(cmd.OutOrStdout())
			bar := s.startProgress("Uninstalling")
			err = install.Remove(ctx, api, bar.say)
			bar.stop()
			if err != nil {
				return err
			}
			s.line(span{"Keelson is uninstalled.", good}, plain("A cluster that was deleted with Retain is still on its disks and nodes."))
			return s.err
		},
	}
	cmd.Flags().DurationVar(&timeout, "timeout", 5*time.Minute, "how long it may take")
	return cmd
}
