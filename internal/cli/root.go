// Package cli is the keelson command.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/version"
)

// Streams are a command's standard input, output and error.
type Streams struct {
	In       io.Reader
	Out, Err io.Writer
}

// exitCode ends the program without a message, because another program has already given one.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

const exitInterrupted = 130

// Main is Run for a whole argument vector. Under the names by which kubectl finds a plugin and its
// completions, the program is that.
func Main(ctx context.Context, argv []string, streams Streams) int {
	const plugin = "kubectl keelson"
	switch filepath.Base(argv[0]) {
	case "kubectl-keelson":
		return runAs(ctx, plugin, argv[1:], streams)
	case "kubectl_complete-keelson":
		return runAs(ctx, plugin, append([]string{cobra.ShellCompRequestCmd}, argv[1:]...), streams)
	}
	return Run(ctx, argv[1:], streams)
}

// Run carries out one command line and returns its exit code.
func Run(ctx context.Context, args []string, streams Streams) int {
	return runAs(ctx, "keelson", args, streams)
}

func runAs(ctx context.Context, name string, args []string, streams Streams) int {
	kube := &connection{}
	root := newRoot(kube)
	root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: name}
	// Given nil, cobra would read os.Args.
	root.SetArgs(append([]string{}, args...))
	root.SetIn(streams.In)
	root.SetOut(streams.Out)
	root.SetErr(streams.Err)

	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	var passed exitCode
	if errors.As(err, &passed) {
		return int(passed)
	}
	code, message := 1, kube.explain(err)
	if ctx.Err() != nil {
		code = exitInterrupted
		if errors.Is(err, context.Canceled) {
			message = "interrupted"
		}
	}
	newScreen(streams.Err).line(plain("keelson:"), plain(message))
	return code
}

func newRoot(kube *connection) *cobra.Command {
	root := &cobra.Command{
		Use:           "keelson",
		Short:         "Keelson turns the disks of a Kubernetes cluster into storage",
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			if given := kube.namespace(); strings.HasSuffix(cmd.Name(), "install") && given != "" && given != v1alpha1.Namespace {
				return fmt.Errorf("--namespace %s: Keelson's namespace is always %s", given, v1alpha1.Namespace)
			}
			return nil
		},
	}
	kube.addTo(root.PersistentFlags())
	kube.completeFlags(root)
	// kubectl's flags would bury a command's own.
	root.SetUsageTemplate(strings.Replace(root.UsageTemplate(), "{{.InheritedFlags.FlagUsages | trimTrailingWhitespaces}}",
		"  kubectl's, such as --kubeconfig, --context and --namespace; `{{.Root.CommandPath}} --help` lists them.", 1))
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	root.AddCommand(
		newStatus(kube), newDisks(kube), newDoctor(kube), newReport(kube), newUI(kube),
		group("disk", "Act on disks", newWipe(kube),
			newDiskRetire(kube, v1alpha1.RetireRemove, "Move the data off disks, and take them out of their cluster"),
			newDiskRetire(kube, v1alpha1.RetireReplace, "Remove disks, and give their places to the next new ones on their nodes")),
		group("node", "Act on nodes", newNodeRemove(kube)),
		group("volume", "Act on deleted volumes", newVolumeList(kube), newVolumeRestore(kube), newVolumePurge(kube)),
		newCeph(kube), newVersion(),
	)
	root.AddCommand(installCommands(kube)...)
	root.AddCommand(manifestCommands(kube)...)
	root.AddCommand(recoverCommands(kube)...)
	return root
}

// group has a RunE because cobra answers an unknown subcommand of a bare group with help and success.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: name, Short: short, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(commands...)
	return cmd
}

func newVersion() *cobra.Command {
	var output format
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print this program's version",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			answer := struct {
				Version string `json:"version"`
			}{version.Version}
			return output.print(cmd, answer, func(s *screen) { s.line(plain("keelson"), plain(version.Version)) })
		},
	}
	output.addTo(cmd)
	return cmd
}
