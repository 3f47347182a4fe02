// Package install puts Keelson into a cluster.
package install

import (
	"bufio"
	"bytes"
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
)

// DefaultImage is the image that the lab builds.
const DefaultImage = "keelson.local/keelson:dev"

// Options are what differs between installations.
type Options struct {
	Image       string
	PullSecrets []string
	// Tolerations are the operator's. The agent tolerates everything.
	Tolerations []corev1.Toleration
	KubeletDir  string
}

//go:embed *.yaml
var manifests embed.FS

// namespace admits privileged pods, which the agent and the OSDs are.
func namespace() *corev1.Namespace {
	labels := map[string]string{}
	for _, mode := range []string{"enforce", "audit", "warn"} {
		labels["pod-security.kubernetes.io/"+mode] = "privileged"
	}
	return &corev1.Namespace{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"},
		ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.Namespace, Labels: labels},
	}
}

// Objects returns everything but the CRDs, in the order in which it is applied.
func Objects(options Options) ([]client.Object, error) {
	options.Image = cmp.Or(options.Image, DefaultImage)
	options.KubeletDir = path.Clean(cmp.Or(options.KubeletDir, v1alpha1.DefaultKubeletDir))
	if err := options.check(); err != nil {
		return nil, err
	}
	objects := []client.Object{namespace()}
	for _, name := range []string{"policies.yaml", "rbac.yaml", "workloads.yaml"} {
		read, err := readManifest(name)
		if err != nil {
			return nil, fmt.Errorf("reading %s: %w", name, err)
		}
		objects = append(objects, read...)
	}
	for _, object := range objects {
		switch workload := object.(type) {
		case *appsv1.Deployment:
			pod := &workload.Spec.Template.Spec
			options.applyTo(pod)
			pod.Tolerations = append(pod.Tolerations, options.Tolerations...)
		case *appsv1.DaemonSet:
			pod := &workload.Spec.Template.Spec
			options.applyTo(pod)
			pod.Volumes = append(pod.Volumes, corev1.Volume{Name: "kubelet", VolumeSource: corev1.VolumeSource{
				HostPath: &corev1.HostPathVolumeSource{Path: options.KubeletDir, Type: new(corev1.HostPathDirectory)},
			}})
			pod.Containers[0].VolumeMounts = append(pod.Containers[0].VolumeMounts,
				corev1.VolumeMount{Name: "kubelet", MountPath: options.KubeletDir, MountPropagation: new(corev1.MountPropagationBidirectional)})
		}
	}
	return objects, nil
}

func (o Options) check() error {
	if strings.ContainsAny(o.Image, " \t\r\n") {
		return fmt.Errorf("the image %q holds white space", o.Image)
	}
	// The kubelet expands $(NAME) in a container's arguments.
	if !path.IsAbs(o.KubeletDir) || o.KubeletDir == "/" || strings.ContainsAny(o.KubeletDir, "$:") {
		return fmt.Errorf("the kubelet's folder must be an absolute path below /, without $ or a colon, not %q", o.KubeletDir)
	}
	for _, name := range o.PullSecrets {
		if problems := validation.IsDNS1123Subdomain(name); len(problems) > 0 {
			return fmt.Errorf("%q is not the name of a Secret: %s", name, problems[0])
		}
	}
	return nil
}

func (o Options) applyTo(pod *corev1.PodSpec) {
	container := &pod.Containers[0]
	container.Image = o.Image
	container.Command = append(container.Command, "--kubelet-dir="+o.KubeletDir)
	for _, name := range o.PullSecrets {
		pod.ImagePullSecrets = append(pod.ImagePullSecrets, corev1.LocalObjectReference{Name: name})
	}
}

func readManifest(name string) ([]client.Object, error) {
	text, err := manifests.ReadFile(name)
	if err != nil {
		return nil, err
	}
	decoder := serializer.NewCodecFactory(scheme.Scheme, serializer.EnableStrict).UniversalDeserializer()
	documents := yaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(text)))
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
