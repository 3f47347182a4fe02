//go:build apiserver

package install_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os/exec"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/yaml"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/crds"
	"keelson.dev/keelson/internal/csi/snapshotcrds"
	"keelson.dev/keelson/internal/install"
	"keelson.dev/keelson/internal/lab/kube"
	"keelson.dev/keelson/internal/lab/supply"
)

func succeeds[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func helmTemplate(t *testing.T, version, values string, flags ...string) ([]byte, error) {
	args := []string{"template", "keelson", "../../charts/keelson", "--namespace", "keelson-system", "--values", "-"}
	cmd := exec.Command(succeeds(supply.Helm(t.Context(), version))(t), append(args, flags...)...)
	var complaint strings.Builder
	cmd.Stdin, cmd.Stderr = strings.NewReader(values), &complaint
	out, err := cmd.Output()
	if err != nil {
		err = errors.Join(err, errors.New(complaint.String()))
	}
	return out, err
}

func key(object client.Object) string {
	return object.GetObjectKind().GroupVersionKind().Kind + " " + object.GetName()
}

func decodeAll(t *testing.T, text []byte) map[string]client.Object {
	scheme := runtime.NewScheme()
	succeeds(0, errors.Join(clientgoscheme.AddToScheme(scheme), apiextensionsv1.AddToScheme(scheme)))(t)
	decoder := serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDeserializer()
	objects := map[string]client.Object{}
	for documents := yaml.NewYAMLToJSONDecoder(bytes.NewReader(text)); ; {
		var document json.RawMessage
		err := documents.Decode(&document)
		if errors.Is(err, io.EOF) {
			return objects
		}
		object := succeeds(runtime.Decode(decoder, succeeds(document, err)(t)))(t).(client.Object)
		objects[key(object)] = object
	}
}

func TestChartGivesWhatInstallDoes(t *testing.T) {
	for values, options := range map[string]install.Options{
		"": {},
		`{operator: {nodeSelector: {role: ""}, priorityClassName: high, resources: {requests: {cpu: 1}, limits: {memory: 1Gi}}},
		  agent: {nodeSelector: {pool: "true"}, priorityClassName: higher, resources: {requests: {memory: 1Gi}}}}`: {
			Operator: install.Pod{NodeSelector: map[string]string{"role": ""}, PriorityClassName: "high", Resources: corev1.ResourceRequirements{
				Requests: corev1.ResourceList{"cpu": resource.MustParse("1")}, Limits: corev1.ResourceList{"memory": resource.MustParse("1Gi")},
			}},
			Agent: install.Pod{NodeSelector: map[string]string{"pool": "true"}, PriorityClassName: "higher", Resources: corev1.ResourceRequirements{
				Requests: corev1.ResourceList{"memory": resource.MustParse("1Gi")},
			}},
		},
		`{image: "example.com/keelson:1", imagePullSecrets: [{name: a}, {name: "1"}], kubeletDir: "/var/it's {{ k }} #8",
		  tolerations: [{key: role, operator: Equal, value: "true"}], monitoring: {alerts: false, labels: {release: "no", example.com/a: ""}}}`: {
			Image: "example.com/keelson:1", PullSecrets: []string{"a", "1"}, KubeletDir: "/var/it's {{ k }} #8",
			Tolerations: []corev1.Toleration{{Key: "role", Operator: corev1.TolerationOpEqual, Value: "true"}},
			NoAlerts:    true, MonitorLabels: map[string]string{"release": "no", "example.com/a": ""},
		},
	} {
		for _, version := range kube.HelmVersions {
			rendered := decodeAll(t, succeeds(helmTemplate(t, version, values))(t))
			for _, want := range succeeds(install.Objects(options))(t) {
				if _, helmMakesIt := want.(*corev1.Namespace); helmMakesIt {
					continue
				}
				if diff := cmp.Diff(want, rendered[key(want)], cmpopts.EquateEmpty()); diff != "" {
					t.Errorf("Helm %s, %s:\n%s", version, key(want), diff)
				}
				delete(rendered, key(want))
			}
			for _, want := range append(succeeds(crds.All())(t), succeeds(snapshotcrds.All())(t)...) {
				got, ok := rendered["CustomResourceDefinition "+want.Name].(*apiextensionsv1.CustomResourceDefinition)
				if !ok || got.Annotations["helm.sh/resource-policy"] != "keep" {
					t.Fatalf("Helm %s does not make and keep %s", version, want.Name)
				}
				if diff := cmp.Diff(want.Spec, got.Spec); diff != "" {
					t.Errorf("Helm %s, %s:\n%s", version, want.Name, diff)
				}
				delete(rendered, key(got))
			}
			for _, extra := range rendered {
				if name := extra.GetName(); name != "keelson-check-unused" && name != "keelson-release-in-use" {
					t.Errorf("only Helm %s makes %s", version, key(extra))
				}
			}
		}
	}
}

func TestChartRefusesBadValues(t *testing.T) {
	for values, want := range map[string]string{
		"imgae: x":                                       "imgae",
		"image: a b":                                     "image",
		"image: {tag: 1}":                                "image",
		"kubeletDir: var/lib":                            "kubeletDir",
		"kubeletDir: /var/$(NODE)":                       "kubeletDir",
		"agent: {nodeSelector: {a: true}}":               "nodeSelector",
		"agent: {priorityClassName: High}":               "priorityClassName",
		"operator: {resources: {limits: {memory: 1GB}}}": "memory",
		"monitoring: {labels: {app.kubernetes.io/managed-by: me}}": "managed-by",
		"imagePullSecrets: [name]":                                 "imagePullSecrets",
		"tolerations: [{efect: NoExecute}]":                        "efect",
		"monitoring: {labels: {a: 'b,c'}}":                         "labels",
	} {
		if _, err := helmTemplate(t, kube.HelmVersions[0], values); err == nil || !strings.Contains(err.Error(), "schema") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", values, err)
		}
	}
}
