// Package takeover is `keelson takeover`. Package rook takes the daemons, and package cephcsi the volumes.
package takeover

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"keelson.dev/keelson/internal/cli/screen"
	"keelson.dev/keelson/internal/cli/takeover/live"
)

// alone runs a command's work while no other takeover runs. A check takes no turn, since it writes nothing.
func alone(cmd *cobra.Command, config *rest.Config, check bool, work func() error) error {
	if check {
		return work()
	}
	return live.Alone(cmd.Context(), config, func(turn context.Context) error {
		cmd.SetContext(turn)
		return work()
	})
}

func waiter(out *screen.Screen, limit time.Duration) live.Waiter {
	return live.Waiter{Limit: limit, Say: func(text string) { out.Line(screen.Faint.Of(text)) }}
}

func conclude(out *screen.Screen, err error, text string) error {
	if err == nil {
		out.Paragraph(text)
	}
	return cmp.Or(err, out.Err)
}

func run(ctx context.Context, out *screen.Screen, steps []live.Step) error {
	for i, step := range steps {
		out.Line(screen.Faint.Of(fmt.Sprintf("[%d/%d]", i+1, len(steps))), screen.Plain(step.Title))
		if err := step.Run(ctx); err != nil {
			return fmt.Errorf("%s: %w", step.Title, err)
		}
	}
	return nil
}
