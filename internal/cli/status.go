package cli

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/internal/cli/report"
)

const (
	watchInterval = 2 * time.Second
	// watchPatience bounds one read, whatever --request-timeout says, so that a silent API server cannot leave old news on the screen.
	watchPatience = 15 * time.Second
)

type statusOptions struct {
	output     format
	watch, all bool
}

func newStatus(kube *connection) *cobra.Command {
	var o statusOptions
	cmd := &cobra.Command{
		Use:               "status [CLUSTER]",
		Short:             "Show the state of the storage, what is wrong and what to do",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: first(kube.complete(clusterNames)),
		RunE: func(cmd *cobra.Command, args []string) error {
			api, _, err := kube.client()
			if err != nil {
				return err
			}
			gather := func(ctx context.Context) (*report.Report, error) {
				return report.Gather(ctx, api, strings.Join(args, ""))
			}
			r, err := gather(cmd.Context())
			switch {
			case err != nil:
				return err
			case o.watch:
				return o.follow(cmd, kube, r, gather)
			}
			return o.print(cmd, r)
		},
	}
	cmd.Flags().BoolVarP(&o.watch, "watch", "w", false, "go on showing the status as it changes, until interrupted")
	cmd.Flags().BoolVar(&o.all, "all", false, "leave nothing out to fit the screen")
	o.output.addTo(cmd)
	return cmd
}

func (o *statusOptions) print(cmd *cobra.Command, r *report.Report) error {
	// The shell's prompt needs a row.
	return o.output.print(cmd, r, func(s *screen) { s.write(o.fitted(s, r, s.height-1)) })
}

// fitted gives the most detail that so many rows can hold.
func (o *statusOptions) fitted(s *screen, r *report.Report, rows int) (text string) {
	details := fullestFirst
	if o.all {
		details = []detail{everything}
	}
	for _, d := range details {
		if text = s.draft(func(s *screen) { d.showStatus(s, r) }); s.height == 0 || s.rows(text) <= rows {
			break
		}
	}
	return text
}

// follow rides out failures, since the status matters most while things are failing.
func (o *statusOptions) follow(cmd *cobra.Command, kube *connection, r *report.Report, gather func(context.Context) (*report.Report, error)) error {
	show := o.appendChanges(cmd)
	if newScreen(cmd.OutOrStdout()).isTerminal() && o.output == "" {
		show = o.redraw(cmd)
	}
	for failure, read := "", time.Now(); ; {
		if err := show(r, failure); err != nil {
			return err
		}
		select {
		case <-cmd.Context().Done():
			return nil
		case <-time.After(watchInterval):
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), watchPatience)
		next, err := gather(ctx)
		cancel()
		switch {
		case err == nil:
			r, failure, read = next, "", time.Now()
		case cmd.Context().Err() == nil:
			r.Outdate(time.Since(read))
			failure, read = kube.explain(err), time.Now()
		}
	}
}

func (o *statusOptions) redraw(cmd *cobra.Command) func(*report.Report, string) error {
	const home, eraseRest, eraseBelow = "\x1b[H", "\x1b[K", "\x1b[J"
	var read time.Time
	return func(r *report.Report, failure string) error {
		// A new screen learns the terminal's present size.
		s := newScreen(cmd.OutOrStdout())
		if read.IsZero() {
			// What the terminal shows moves into its history.
			s.write(strings.Repeat("\n", s.height))
		}
		if failure == "" {
			read = time.Now()
		}
		top := s.draft(func(s *screen) {
			s.line(span{"As of " + read.Format(time.TimeOnly) + "; Ctrl-C ends.", faint}, span{failure, bad})
		})
		text := top + o.fitted(s, r, s.height-1-s.rows(top))
		s.write(home + eraseRest + strings.ReplaceAll(text, "\n", "\n"+eraseRest) + eraseBelow)
		return s.err
	}
}

func (o *statusOptions) appendChanges(cmd *cobra.Command) func(*report.Report, string) error {
	var shown, told string
	return func(r *report.Report, failure string) error {
		if failure != told && failure != "" {
			newScreen(cmd.ErrOrStderr()).line(plain("keelson:"), plain(failure))
		}
		told = failure
		now, err := json.Marshal(r.WithoutAges())
		if err != nil || string(now) == shown {
			return err
		}
		shown = string(now)
		switch s := newScreen(cmd.OutOrStdout()); o.output {
		case "":
			s.line(plain("---"), plain(time.Now().Format(time.RFC3339)))
		case "yaml":
			s.line(plain("---"))
		}
		return o.print(cmd, r)
	}
}
