package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/internal/lab"
	"keelson.dev/keelson/internal/lab/image"
)

func exportCommand() *cobra.Command {
	cmd := command("export FOLDER IMAGE...", "Add images to an OCI layout, for keelson push", func(l *lab.Lab, ctx context.Context, args []string) error {
		return l.Export(ctx, args[0], args[1:]...)
	})
	cmd.Long = cmd.Short + ".\n\nThe images are: " + strings.Join(image.Exportable(), ", ")
	cmd.Args = usageUnless(func(count int) bool { return count >= 2 })
	return cmd
}
