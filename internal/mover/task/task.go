// Package task is what runs in the pod of one of package mover's jobs. The last line that a task has printed is shown to
// the user as its progress.
package task

import (
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"keelson.dev/keelson/driver"
	"keelson.dev/keelson/internal/mover"
)

// Commands returns the hidden commands of keelsond that jobs run.
func Commands(drivers []driver.NodeDriver) []*cobra.Command {
	source, target := string(mover.Source), string(mover.Target)
	return []*cobra.Command{{
		Use: mover.Copy, Hidden: true, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			info, err := os.Stat(source)
			if err != nil {
				return err
			}
			report := &progress{out: cmd.OutOrStdout()}
			if report.set(0); info.IsDir() {
				return copyFiles(cmd.Context(), source, target, report)
			}
			return copyBlocks(cmd.Context(), source, target, report)
		},
	}, {
		Use: mover.Fetch, Hidden: true, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return Pod{Root: "/", Drivers: drivers, Out: cmd.OutOrStdout()}.fetch(cmd.Context(), mover.OrderFile)
		},
	}, {
		Use: mover.Check, Hidden: true, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return check(target, cmd.OutOrStdout()) },
	}, {
		Use: mover.Backup, Hidden: true, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGTERM)
			defer stop()
			pod := Pod{Root: "/", Drivers: drivers, Out: cmd.OutOrStdout()}
			return pod.follow(ctx, mover.OrderFile, corev1.TerminationMessagePathDefault)
		},
	}}
}

// progress prints at most a line a second.
type progress struct {
	out     io.Writer
	percent int64
	printed time.Time
}

func (p *progress) set(percent int64) {
	if p.printed.IsZero() || (percent != p.percent && time.Since(p.printed) > time.Second) {
		p.percent, p.printed = percent, time.Now()
		p.say(fmt.Sprintf("%d%% copied", percent))
	}
}

// say ignores an error, since a log that cannot be written is no reason to stop.
func (p *progress) say(line string) { _, _ = fmt.Fprintln(p.out, line) }
