package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"
)

// format is the value of --output. It is empty for output that a person reads.
type format string

func (f *format) addTo(cmd *cobra.Command) {
	cmd.Flags().VarP(f, "output", "o", "print json or yaml")
	completeFlag(cmd, "output", cobra.FixedCompletions([]string{"json", "yaml"}, cobra.ShellCompDirectiveNoFileComp))
}

func (f *format) String() string { return string(*f) }
func (f *format) Type() string   { return "format" }

func (f *format) Set(value string) error {
	if value != "json" && value != "yaml" {
		return errors.New("give json or yaml")
	}
	*f = format(value)
	return nil
}

func (f *format) print(cmd *cobra.Command, value any, forPerson func(*screen)) error {
	s := newScreen(cmd.OutOrStdout())
	if *f == "" {
		forPerson(s)
		return s.err
	}
	text, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	text = []byte(escapeControls(string(text)) + "\n")
	if *f == "yaml" {
		if text, err = yaml.JSONToYAML(text); err != nil {
			return err
		}
	}
	s.write(string(text))
	return s.err
}

// escapeControls finishes the job of encoding/json, which escapes only those below the space.
func escapeControls(text string) string {
	var escaped strings.Builder
	for _, r := range text {
		if r > ' ' && isControl(r) {
			fmt.Fprintf(&escaped, `\u%04x`, r)
		} else {
			escaped.WriteRune(r)
		}
	}
	return escaped.String()
}
