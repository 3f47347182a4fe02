package manifests

import (
	"bytes"

	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Object is one of Keelson's kinds, with its apiVersion and kind filled in.
type Object interface {
	metav1.Object
	runtime.Object
}

// YAML returns the objects as the documents of one file.
func YAML(objects []Object) ([]byte, error) {
	if len(objects) == 0 {
		return nil, nil
	}
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	for _, object := range objects {
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
		if err == nil {
			err = encoder.Encode(fields)
		}
		if err != nil {
			return nil, err
		}
	}
	err := encoder.Close()
	return text.Bytes(), err
}
