package kit

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

// mergeCRD returns what existing should become, or nil if it is that already. want must be defaulted.
// Other people's labels and annotations stay, and so does every version that objects may be stored in.
func mergeCRD(existing, want *crd) (*crd, error) {
	next := existing.DeepCopy()
	next.Labels = overlay(next.Labels, want.Labels)
	next.Annotations = overlay(next.Annotations, want.Annotations)
	next.Spec = *want.Spec.DeepCopy()
	for _, old := range existing.Spec.Versions {
		if slices.Contains(existing.Status.StoredVersions, old.Name) && !hasVersion(want, old.Name) {
			old.Storage = false
			next.Spec.Versions = append(next.Spec.Versions, old)
		}
	}
	was, err := plain(existing)
	if err != nil {
		return nil, err
	}
	now, err := plain(next)
	if err != nil || reflect.DeepEqual(was, now) {
		return nil, err
	}
	return next, nil
}

func hasVersion(c *crd, name string) bool {
	return slices.ContainsFunc(c.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool {
		return v.Name == name
	})
}

func overlay(base, top map[string]string) map[string]string {
	if base == nil {
		return top
	}
	maps.Copy(base, top)
	return base
}

// plain decodes a CRD's JSON, because a schema's defaults are raw text that the server reformats.
func plain(c *crd) (value any, err error) {
	text, err := json.Marshal(c)
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(text, &value)
	return value, err
}
