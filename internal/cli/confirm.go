package cli

import (
	"bufio"
	"errors"
	"strings"

	"github.com/spf13/cobra"
)

// confirm returns nil only if a person at a terminal says yes.
func confirm(cmd *cobra.Command, question string) error {
	if _, ok := terminal(cmd.InOrStdin()); !ok {
		return errors.New("there is no terminal to ask on: give --yes to go ahead")
	}
	s := newScreen(cmd.ErrOrStderr())
	if s.write(s.render(span{question, strong}) + " [y/N] "); s.err != nil {
		return s.err
	}
	// A read from a terminal cannot be cancelled, and an interrupt must still end the command.
	answer := make(chan string, 1)
	go func() {
		lines := bufio.NewScanner(cmd.InOrStdin())
		lines.Scan()
		answer <- strings.ToLower(strings.TrimSpace(lines.Text()))
	}()
	select {
	case <-cmd.Context().Done():
		s.line()
		return cmd.Context().Err()
	case text := <-answer:
		if text != "y" && text != "yes" {
			return errors.New("not confirmed")
		}
		return nil
	}
}
