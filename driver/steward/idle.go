package steward

import (
	"context"
	"os/signal"
	"syscall"
)

// Idle waits until it is told to stop. Its pod exists to keep a claim set's volumes attached to their node.
func Idle() error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	<-ctx.Done()
	return nil
}
