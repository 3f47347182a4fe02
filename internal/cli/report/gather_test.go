package report

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/api/v1alpha1"
)

func TestOperatorAdviceNamesNoPodThatDoesNotExist(t *testing.T) {
	for _, c := range []struct {
		wanted, pods, available int32
		want                    string
	}{
		{1, 1, 1, ""},
		{0, 0, 0, "scale deployment keelson-operator --replicas 2"},
		{1, 0, 0, "describe deployment keelson-operator"},
		{1, 1, 0, "describe pods -l app=operator"},
	} {
		got := OperatorAdvice(&appsv1.Deployment{
			ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.OperatorName},
			Spec:       appsv1.DeploymentSpec{Replicas: &c.wanted, Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "operator"}}},
			Status:     appsv1.DeploymentStatus{Replicas: c.pods, AvailableReplicas: c.available},
		})
		if !strings.HasSuffix(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%+v: got %q", c, got)
		}
	}
	if got := OperatorAdvice(&appsv1.Deployment{}); !strings.HasSuffix(got, "keelson install") {
		t.Errorf("without a Deployment: got %q", got)
	}
}
