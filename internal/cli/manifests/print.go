package manifests

import (
	"bytes"
	"errors"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"keelson.dev/keelson/internal/cli/screen"
)

// Object is one of Keelson's kinds, with its apiVersion and kind filled in.
type Object interface {
	metav1.Object
	runtime.Object
}

// YAML returns the objects as the documents of one file.
func YAML(objects []Object) ([]byte, error) {
	var text bytes.Buffer
	for i, object := range objects {
		if i > 0 {
			text.WriteString("---\n")
		}
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
		if err != nil {
			return nil, err
		}
		// An encoder keeps all that it has written, so each object has its own.
		encoder := yaml.NewEncoder(&text)
		encoder.SetIndent(2)
		if err := errors.Join(encoder.Encode(fields), encoder.Close()); err != nil {
			return nil, err
		}
	}
	return text.Bytes(), nil
}

// Print prints a file of YAML documents, or for JSON a List.
func Print(cmd *cobra.Command, output screen.Format, objects []Object) error {
	if output == "json" {
		return output.Print(cmd, struct {
			APIVersion string   `json:"apiVersion"`
			Kind       string   `json:"kind"`
			Items      []Object `json:"items"`
		}{"v1", "List", append([]Object{}, objects...)}, nil)
	}
	text, err := YAML(objects)
	if err == nil {
		_, err = cmd.OutOrStdout().Write(text)
	}
	return err
}
