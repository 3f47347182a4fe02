// Package cli is the keelson command. It assembles the commands, each of which lives in a package beneath this one, and
// turns their errors into a message and an exit code. Of the drivers it knows only their models.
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
	"keelson.dev/keelson/driver/estimate"
	cephmodel "keelson.dev/keelson/drivers/ceph/model"
	glustermodel "keelson.dev/keelson/drivers/glusterfs/model"
	nfsmodel "keelson.dev/keelson/drivers/nfs/model"
	"keelson.dev/keelson/internal/cli/backup"
	"keelson.dev/keelson/internal/cli/bundle"
	"keelson.dev/keelson/internal/cli/ceph"
	"keelson.dev/keelson/internal/cli/console"
	"keelson.dev/keelson/internal/cli/convert"
	"keelson.dev/keelson/internal/cli/disks"
	"keelson.dev/keelson/internal/cli/doctor"
	"keelson.dev/keelson/internal/cli/kube"
	"keelson.dev/keelson/internal/cli/mirror"
	"keelson.dev/keelson/internal/cli/plan"
	"keelson.dev/keelson/internal/cli/recovery"
	"keelson.dev/keelson/internal/cli/screen"
	"keelson.dev/keelson/internal/cli/setup"
	"keelson.dev/keelson/internal/cli/share"
	"keelson.dev/keelson/internal/cli/status"
	"keelson.dev/keelson/internal/cli/takeover"
	"keelson.dev/keelson/internal/cli/volumes"
	"keelson.dev/keelson/internal/version"
)

// Streams are a command's standard input, output and error.
type Streams struct {
	In       io.Reader
	Out, Err io.Writer
}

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
	conn := &kube.Connection{}
	root := newRoot(conn)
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
	var passed kube.ExitCode
	if errors.As(err, &passed) {
		return int(passed)
	}
	code, message := 1, conn.Explain(err)
	if ctx.Err() != nil {
		code = exitInterrupted
		if errors.Is(err, context.Canceled) {
			message = "interrupted"
		}
	}
	screen.New(streams.Err).Line(screen.Plain("keelson:"), screen.Plain(message))
	return code
}

// models are those of the drivers that Keelson comes with.
var models = map[string]estimate.Model{
	cephmodel.DriverName: cephmodel.Driver{}, glustermodel.DriverName: glustermodel.Driver{}, nfsmodel.Name: nfsmodel.Driver{},
}

func newRoot(conn *kube.Connection) *cobra.Command {
	root := &cobra.Command{
		Use:           "keelson",
		Short:         "Keelson turns the disks of a Kubernetes cluster into storage",
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			if given := conn.Namespace(); strings.HasSuffix(cmd.Name(), "install") && given != "" && given != v1alpha1.Namespace {
				return fmt.Errorf("--namespace %s: Keelson's namespace is always %s", given, v1alpha1.Namespace)
			}
			if timeout, err := cmd.Flags().GetDuration("timeout"); err == nil && timeout <= 0 {
				return errors.New("--timeout must be more than zero")
			}
			return nil
		},
	}
	conn.AddTo(root)
	// kubectl's flags would bury a command's own.
	root.SetUsageTemplate(strings.Replace(root.UsageTemplate(), "{{.InheritedFlags.FlagUsages | trimTrailingWhitespaces}}",
		"  kubectl's, such as --kubeconfig, --context and --namespace; `{{.Root.CommandPath}} --help` lists them.", 1))
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	root.AddCommand(
		status.Command(conn), disks.ListCommand(conn), doctor.Command(conn, models), bundle.Command(conn, models), console.Command(conn),
		group("disk", "Act on disks", disks.WipeCommand(conn),
			disks.RetireCommand(conn, v1alpha1.RetireRemove, "Move the data off disks, and take them out of their cluster"),
			disks.RetireCommand(conn, v1alpha1.RetireReplace, "Remove disks, and give their places to the next new ones on their nodes"),
			disks.RebuildCommand(conn), disks.EncryptCommand(conn)),
		group("node", "Act on nodes", disks.RemoveNodeCommand(conn)),
		volumes.ListCommand(conn),
		group("volume", "Roll back, repair and bring back volumes", volumes.RollbackCommand(conn), volumes.RepairCommand(conn),
			volumes.TrashCommand(conn), volumes.RestoreCommand(conn), volumes.PurgeCommand(conn)),
		group("backup", "Take, list, verify, restore and erase Backups", backup.NowCommand(conn), backup.ListCommand(conn),
			backup.VerifyCommand(conn), backup.RestoreCommand(conn), backup.EraseCommand(conn)),
		group("recover", "Bring back what a disaster has taken", recovery.QuorumCommand(conn), recovery.VolumesCommand(conn)),
		group("takeover", "Take over what Rook and ceph-csi run", takeover.RookCommand(conn), takeover.VolumesCommand(conn)),
		setup.InstallCommand(conn), setup.UninstallCommand(conn), setup.PushCommand(),
		group("peer", "Pair this site with another", mirror.InviteCommand(conn)),
		group("mirror", "Move a namespace's volumes between two sites", mirror.PromoteCommand(conn), mirror.DemoteCommand(conn), mirror.ResyncCommand(conn)),
		plan.InitCommand(conn), plan.Command(conn, models), convert.Command(), share.Command(conn),
		ceph.Command(conn), ceph.ToolCommand(conn), newVersion(),
	)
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
	var output screen.Format
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print this program's version",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			answer := struct {
				Version string `json:"version"`
			}{version.Version}
			return output.Print(cmd, answer, func(s *screen.Screen) { s.Line(screen.Plain("keelson"), screen.Plain(version.Version)) })
		},
	}
	output.AddTo(cmd)
	return cmd
}
