package report

import (
	"context"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

type eventReader struct {
	client.Reader
	events []corev1.Event
}

func (r eventReader) List(_ context.Context, list client.ObjectList, _ ...client.ListOption) error {
	list.(*corev1.EventList).Items = r.events
	return nil
}

func TestAPendingClaimShowsItsLastFaultOrProgress(t *testing.T) {
	types := map[string]string{"ProvisioningFailed": corev1.EventTypeWarning, "Copying": corev1.EventTypeNormal, "Provisioning": corev1.EventTypeNormal}
	for _, reasons := range [][]string{{"ProvisioningFailed", "Copying", "Provisioning"}, {"Copying", "ProvisioningFailed", "Provisioning"}} {
		var api eventReader
		for i, reason := range reasons {
			api.events = append(api.events, corev1.Event{Type: types[reason], Reason: reason, Message: reason, LastTimestamp: metav1.Unix(int64(i), 0)})
		}
		if got, err := WhyPending(t.Context(), api, &corev1.PersistentVolumeClaim{}); err != nil || got != reasons[1] {
			t.Errorf("after %v, got %q, %v", reasons, got, err)
		}
	}
}
