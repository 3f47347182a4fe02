package cli

import (
	"fmt"
	"net"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/internal/cli/report"
	"keelson.dev/keelson/internal/console"
)

func newUI(kube *connection) *cobra.Command {
	var port uint16
	cmd := &cobra.Command{
		Use:               "ui",
		Short:             "Serve a read-only console and its JSON API on this machine's loopback",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			api, _, err := kube.client()
			if err != nil {
				return err
			}
			// Wrong credentials are better told here than on a page.
			if _, err := report.Gather(cmd.Context(), api, ""); err != nil {
				return err
			}
			listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
			if err != nil {
				return fmt.Errorf("%w; give another --port, or 0 for any that is free", err)
			}
			newScreen(cmd.OutOrStdout()).line(plain("The console is at"), span{"http://" + listener.Addr().String() + "/", strong}, plain("until Ctrl-C."))
			return console.Serve(cmd.Context(), listener, console.Handler(api, kube.explain))
		},
	}
	cmd.Flags().Uint16Var(&port, "port", 9740, "the port on 127.0.0.1; 0 takes any that is free")
	return cmd
}
