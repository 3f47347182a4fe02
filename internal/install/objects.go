// Package install puts Keelson into a cluster.
//
// The YAML files here are also the Helm chart's templates. So they may use only what both have: Go's
// template language, toJson, and .Values.
package install

import (
	"bufio"
	"bytes"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"text/template"

	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

//go:embed *.yaml
var manifests embed.FS

// Objects returns everything but the CRDs, in the order in which it is applied: that of the files' names.
func Objects(options Options) ([]client.Object, error) {
	values, err := options.values()
	if err != nil {
		return nil, err
	}
	// Helm gives templates its values as plain JSON, under the names that values.yaml has.
	var data struct{ Values any }
	text, err := json.Marshal(values)
	if err == nil {
		err = json.Unmarshal(text, &data.Values)
	}
	if err != nil {
		return nil, err
	}
	names, err := fs.Glob(manifests, "*.yaml")
	if err != nil {
		return nil, err
	}
	objects := []client.Object{namespace()}
	for _, name := range names {
		read, err := render(name, data)
		if err != nil {
			return nil, fmt.Errorf("reading %s: %w", name, err)
		}
		objects = append(objects, read...)
	}
	return objects, nil
}

func toJSON(value any) (string, error) {
	text, err := json.Marshal(value)
	return string(text), err
}

func render(name string, data any) ([]client.Object, error) {
	manifest, err := template.New(name).Option("missingkey=error").Funcs(template.FuncMap{"toJson": toJSON}).ParseFS(manifests, name)
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	if err := manifest.Execute(&text, data); err != nil {
		return nil, err
	}
	decoder := serializer.NewCodecFactory(scheme.Scheme, serializer.EnableStrict).UniversalDeserializer()
	documents := yaml.NewYAMLReader(bufio.NewReader(&text))
	var objects []client.Object
	for {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		}
		object, _, err := decoder.Decode(document, nil, nil)
		if err != nil {
			return nil, err
		}
		objects = append(objects, object.(client.Object))
	}
}
