package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/internal/manifests"
)

func manifestCommands(kube *connection) []*cobra.Command {
	return []*cobra.Command{newInit(kube), newPlan(kube), newConvert()}
}

var manifestExtensions = []string{"yaml", "yml", "json"}

// readManifests takes - for standard input.
func readManifests(cmd *cobra.Command, names []string) ([]manifests.Document, error) {
	var all []manifests.Document
	for i, name := range names {
		if slices.Contains(names[:i], name) {
			continue
		}
		documents, err := readManifest(cmd, name)
		if err != nil {
			return nil, err
		}
		all = append(all, documents...)
	}
	return all, nil
}

func readManifest(cmd *cobra.Command, name string) ([]manifests.Document, error) {
	if name == "-" {
		return manifests.Read("standard input", cmd.InOrStdin())
	}
	if info, err := os.Stat(name); err == nil && info.IsDir() {
		return nil, fmt.Errorf("%s is a folder; name the files in it", name)
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	documents, err := manifests.Read(name, file)
	if closed := file.Close(); closed != nil {
		err = errors.Join(err, closed)
	}
	return documents, err
}

// printObjects prints a file of YAML documents, or for JSON a List.
func printObjects(cmd *cobra.Command, output format, objects []manifests.Object) error {
	if output == "json" {
		return output.print(cmd, struct {
			APIVersion string             `json:"apiVersion"`
			Kind       string             `json:"kind"`
			Items      []manifests.Object `json:"items"`
		}{"v1", "List", append([]manifests.Object{}, objects...)}, nil)
	}
	text, err := manifests.YAML(objects)
	if err == nil {
		_, err = cmd.OutOrStdout().Write(text)
	}
	return err
}
