package main

import (
	"context"
	"fmt"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/internal/lab/image"
	"keelson.dev/keelson/internal/lab/supply"
)

func exportCommand() *cobra.Command {
	var architectures []string
	cmd := command("export FOLDER IMAGE...", "Add images to an OCI layout, for keelson push", func(l *lab.Lab, ctx context.Context, args []string) error {
		return l.Export(ctx, args[0], args[1:], architectures)
	})
	cmd.Flags().StringSliceVar(&architectures, "architectures", []string{runtime.GOARCH}, "those that each image is built for")
	cmd.Long = cmd.Short + ".\n\nThe images are: " + strings.Join(image.Exportable(), ", ")
	cmd.Args = usageUnless(func(count int) bool { return count >= 2 })
	return cmd
}

// sysrootCommand is for hack/cross.sh.
func sysrootCommand() *cobra.Command {
	return &cobra.Command{
		Use: "sysroot ARCHITECTURE", Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			dir, err := supply.Sysroot(cmd.Context(), args[0])
			if err == nil {
				_, err = fmt.Fprintln(cmd.OutOrStdout(), dir)
			}
			return err
		},
	}
}
