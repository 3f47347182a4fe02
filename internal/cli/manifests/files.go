package manifests

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"
)

// Extensions are those of the files that the shell offers.
var Extensions = []string{"yaml", "yml", "json"}

// ReadFiles reads the files that a command names. It takes - for standard input.
func ReadFiles(cmd *cobra.Command, names []string) ([]Document, error) {
	defer LimitMemory()()
	var all []Document
	for i, name := range names {
		if slices.Contains(names[:i], name) {
			continue
		}
		documents, err := readFile(cmd, name)
		if err != nil {
			return nil, err
		}
		all = append(all, documents...)
	}
	return all, nil
}

func readFile(cmd *cobra.Command, name string) ([]Document, error) {
	if name == "-" {
		return Read("standard input", cmd.InOrStdin())
	}
	if info, err := os.Stat(name); err == nil && info.IsDir() {
		return nil, fmt.Errorf("%s is a folder; name the files in it", name)
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	documents, err := Read(name, file)
	if closed := file.Close(); closed != nil {
		err = errors.Join(err, closed)
	}
	return documents, err
}
