package report

import (
	"cmp"
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/driver"
)

// pendingClaims lists the claims that wait for one of Keelson's classes, or for one that does not exist.
func pendingClaims(ctx context.Context, api client.Reader) (pending []Volume, _ error) {
	var claims corev1.PersistentVolumeClaimList
	var classes storagev1.StorageClassList
	if err := listIfAllowed(ctx, api, &claims); err != nil {
		return nil, err
	}
	claims.Items = slices.DeleteFunc(claims.Items, func(c corev1.PersistentVolumeClaim) bool {
		return c.Status.Phase != corev1.ClaimPending || c.Spec.VolumeName != "" || ptr.Deref(c.Spec.StorageClassName, "") == ""
	})
	if len(claims.Items) == 0 {
		return nil, nil
	}
	reasons, err := latestEvents(ctx, api, client.MatchingFields{"involvedObject.kind": "PersistentVolumeClaim"})
	if err := cmp.Or(err, listIfAllowed(ctx, api, &classes)); err != nil {
		return nil, err
	}
	for _, claim := range claims.Items {
		if slices.ContainsFunc(classes.Items, func(class storagev1.StorageClass) bool {
			return class.Name == *claim.Spec.StorageClassName && class.Provisioner != v1alpha1.CSIDriver
		}) {
			continue
		}
		pending = append(pending, Volume{
			Claim: &v1alpha1.ClaimName{Namespace: claim.Namespace, Name: claim.Name}, Phase: corev1.VolumePending,
			Bytes: claim.Spec.Resources.Requests.Storage().Value(), StorageClass: *claim.Spec.StorageClassName, AccessModes: claim.Spec.AccessModes,
			Message: reasons[claim.UID].Message,
		})
	}
	return pending, nil
}

// WhyPending returns the last that was said about a claim, or nothing.
func WhyPending(ctx context.Context, api client.Reader, claim *corev1.PersistentVolumeClaim) (string, error) {
	reasons, err := latestEvents(ctx, api, client.InNamespace(claim.Namespace), client.MatchingFields{"involvedObject.uid": string(claim.UID)})
	return reasons[claim.UID].Message, err
}

// latestEvents prefers a claim's last warning or progress, since each attempt also reports that it has begun.
func latestEvents(ctx context.Context, api client.Reader, which ...client.ListOption) (map[types.UID]corev1.Event, error) {
	var events corev1.EventList
	err := listIfAllowed(ctx, api, &events, which...)
	weight := func(event corev1.Event) int {
		if event.Type == corev1.EventTypeWarning || event.Reason == driver.ReasonCopying {
			return 1
		}
		return 0
	}
	slices.SortStableFunc(events.Items, func(a, b corev1.Event) int {
		return cmp.Or(cmp.Compare(weight(a), weight(b)), a.LastTimestamp.Compare(b.LastTimestamp.Time))
	})
	latest := map[types.UID]corev1.Event{}
	for _, event := range events.Items {
		// What comes before is the provisioner's and gRPC's own wording.
		if _, cause, ok := strings.Cut(event.Message, " desc = "); ok {
			event.Message = cause
		}
		latest[event.InvolvedObject.UID] = event
	}
	return latest, err
}
