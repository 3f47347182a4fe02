package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/bundle"
	"keelson.dev/keelson/internal/cli/report"
	"keelson.dev/keelson/internal/doctor"
)

func newReport(kube *connection) *cobra.Command {
	var b bundle.Bundle
	cmd := &cobra.Command{
		Use:   "report [FILE]",
		Short: "Write a support bundle, with no secret in it",
		Long: "Write a support bundle: the status, the nodes' checks, Keelson's objects, events and logs, with no secret in it.\n\n" +
			"FILE is a .tar.gz that does not exist yet, or - for standard output. The default is keelson-report-TIME.tar.gz.",
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if b.LogLines < 1 {
				return errors.New("--log-lines must be at least 1")
			}
			name := append(args, time.Now().UTC().Format("keelson-report-20060102-150405.tar.gz"))[0]
			s := newScreen(cmd.ErrOrStderr())
			var index bundle.Index
			if err := writeNew(name, cmd.OutOrStdout(), func(out io.Writer) (err error) {
				bar := s.startProgress("Gathering")
				defer bar.stop()
				if err = aimBundle(cmd.Context(), &b, kube, bar); err == nil {
					index, err = b.Write(cmd.Context(), out)
				}
				return err
			}); err != nil {
				return err
			}
			if len(index.Missing) > 0 {
				s.line(span{"Warning:", warning}, plainf("%s could not be had; index.yaml says why.", count(len(index.Missing), "part")))
			}
			if name == "-" {
				return s.err
			}
			s = newScreen(cmd.OutOrStdout())
			s.line(span{"Wrote", good}, plain(name), plainf("(%s). It holds no keys, but does hold names and addresses.", count(len(index.Files)+1, "file")))
			return s.err
		},
	}
	cmd.Flags().Int64Var(&b.LogLines, "log-lines", 2000, "how many of each log's last lines to keep")
	return cmd
}

// writeNew replaces no file, and leaves none that is incomplete.
func writeNew(name string, stdout io.Writer, write func(io.Writer) error) error {
	if name == "-" {
		if _, ok := terminal(stdout); ok {
			return errors.New("an archive is not for a terminal: redirect the output, or give a file's name")
		}
		return write(stdout)
	}
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return fmt.Errorf("cannot write the bundle: %w", err)
	}
	if err := errors.Join(write(file), file.Close()); err != nil {
		return errors.Join(err, os.Remove(name))
	}
	return nil
}

func aimBundle(ctx context.Context, b *bundle.Bundle, kube *connection, bar *progress) error {
	api, cfg, err := kube.client()
	if err != nil {
		return err
	}
	core, err := corev1client.NewForConfig(cfg)
	if err != nil {
		return err
	}
	status, err := report.Gather(ctx, api, "")
	if err != nil {
		return err
	}
	checkup := doctor.Doctor{API: api, Exec: execWith(cfg), Progress: bar}
	b.API, b.Pods, b.Progress = api, core.Pods(v1alpha1.Namespace), bar
	b.Parts = []bundle.Part{
		{File: "status.yaml", Read: func(context.Context) (any, error) { return status, nil }},
		{File: "doctor.yaml", Read: func(ctx context.Context) (any, error) { return checkup.Run(ctx) }},
	}
	for _, cluster := range status.Clusters {
		if cluster.Driver == "ceph" {
			b.Parts = append(b.Parts, cephParts(ctx, api, cfg, cluster.Name)...)
		}
	}
	return nil
}
