package install

import (
	"cmp"
	"fmt"
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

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
	// MonitorLabels are those by which a Prometheus selects its ServiceMonitors and rules.
	MonitorLabels map[string]string
	NoAlerts      bool
}

// values has the shape of the chart's values.yaml.
type values struct {
	Image            string                        `json:"image"`
	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets"`
	Tolerations      []corev1.Toleration           `json:"tolerations"`
	KubeletDir       string                        `json:"kubeletDir"`
	Monitoring       struct {
		Labels map[string]string `json:"labels"`
		Alerts bool              `json:"alerts"`
	} `json:"monitoring"`
}

func (o Options) values() (values, error) {
	v := values{Image: cmp.Or(o.Image, DefaultImage), Tolerations: o.Tolerations, KubeletDir: path.Clean(cmp.Or(o.KubeletDir, v1alpha1.DefaultKubeletDir))}
	v.Monitoring.Labels, v.Monitoring.Alerts = o.MonitorLabels, !o.NoAlerts
	if strings.ContainsAny(v.Image, " \t\r\n") {
		return v, fmt.Errorf("the image %q holds white space", v.Image)
	}
	// The kubelet expands $(NAME) in a container's arguments.
	if !path.IsAbs(v.KubeletDir) || v.KubeletDir == "/" || strings.ContainsAny(v.KubeletDir, "$:") {
		return v, fmt.Errorf("the kubelet's folder must be an absolute path below /, without $ or a colon, not %q", v.KubeletDir)
	}
	for _, name := range o.PullSecrets {
		if problems := validation.IsDNS1123Subdomain(name); len(problems) > 0 {
			return v, fmt.Errorf("%q is not the name of a Secret: %s", name, problems[0])
		}
		v.ImagePullSecrets = append(v.ImagePullSecrets, corev1.LocalObjectReference{Name: name})
	}
	if _, ok := o.MonitorLabels[v1alpha1.LabelManagedBy]; ok {
		return v, fmt.Errorf("the label %s is Keelson's own", v1alpha1.LabelManagedBy)
	}
	if problems := metavalidation.ValidateLabels(o.MonitorLabels, field.NewPath("a monitor's label")); len(problems) > 0 {
		return v, problems[0]
	}
	return v, nil
}
