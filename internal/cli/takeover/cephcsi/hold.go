package cephcsi

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// holdName is that of the policy, and of its binding, that refuses new pods of the volumes that are being moved.
const holdName = "keelson-takeover"

func holdObjects(g Group) (*admissionv1.ValidatingAdmissionPolicy, *admissionv1.ValidatingAdmissionPolicyBinding) {
	var claims []string
	for _, v := range g.Volumes {
		claims = append(claims, strconv.Quote(v.Claim().Name))
	}
	meta := metav1.ObjectMeta{Name: holdName}
	return &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: meta, Spec: admissionv1.ValidatingAdmissionPolicySpec{
			MatchConstraints: &admissionv1.MatchResources{
				NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: g.namespace()}},
				ResourceRules: []admissionv1.NamedRuleWithOperations{{RuleWithOperations: admissionv1.RuleWithOperations{
					Operations: []admissionv1.OperationType{admissionv1.Create},
					Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
				}}},
			},
			Validations: []admissionv1.Validation{{
				Expression: "!has(object.spec.volumes) || !object.spec.volumes.exists(v, has(v.persistentVolumeClaim) && v.persistentVolumeClaim.claimName in [" + strings.Join(claims, ", ") + "])",
				Message:    "its volume is being moved to Keelson. If `keelson takeover volumes` was interrupted, run it again",
			}},
		}}, &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: meta, Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
			PolicyName: holdName, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
		}}
}

// hold returns once the API server refuses a new pod of the group's.
func (m *Mover) hold(ctx context.Context, g Group) error {
	policy, binding := holdObjects(g)
	if err := errors.Join(m.Release(ctx), m.API.Create(ctx, policy), m.API.Create(ctx, binding)); err != nil {
		return err
	}
	trial := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: g.namespace(), Name: holdName}, Spec: corev1.PodSpec{
		// This passes every level of Pod Security, which would otherwise answer first.
		SecurityContext: &corev1.PodSecurityContext{RunAsNonRoot: new(true), SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}},
		Containers: []corev1.Container{{Name: "none", Image: "none", SecurityContext: &corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		}}},
		Volumes: []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: g.Volumes[0].Claim().Name},
		}}},
	}}
	return m.Wait.Until(ctx, func() error {
		err := m.API.Create(ctx, trial.DeepCopy(), client.DryRunAll)
		switch {
		case err == nil:
			return errors.New("new pods are not yet held back")
		case strings.Contains(err.Error(), "ValidatingAdmissionPolicy '"+holdName+"'"):
			return nil
		}
		return err
	})
}

// Release lets new pods be created again.
func (m *Mover) Release(ctx context.Context) error {
	meta := metav1.ObjectMeta{Name: holdName}
	return errors.Join(
		client.IgnoreNotFound(m.API.Delete(ctx, &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: meta})),
		client.IgnoreNotFound(m.API.Delete(ctx, &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: meta})))
}

func (m *Mover) podsOf(ctx context.Context, g Group) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := m.API.List(ctx, &pods, client.InNamespace(g.namespace()))
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool {
		return !slices.ContainsFunc(g.Volumes, func(v Volume) bool { return uses(&pod, v) })
	}), err
}

// evict stops the group's pods as a drain would. As a trial, it only asks whether each of them could be stopped.
func (m *Mover) evict(ctx context.Context, g Group, trial bool) error {
	pods, err := m.podsOf(ctx, g)
	for i := 0; err == nil && i < len(pods); i++ {
		eviction := &policyv1.Eviction{DeleteOptions: &metav1.DeleteOptions{}}
		if trial {
			eviction.DeleteOptions.DryRun = []string{metav1.DryRunAll}
		}
		if err = client.IgnoreNotFound(m.API.SubResource("eviction").Create(ctx, &pods[i], eviction)); apierrors.IsTooManyRequests(err) {
			err = fmt.Errorf("a disruption budget keeps the pod %s, and all pods of a volume must stop together", pods[i].Name)
		}
	}
	return err
}

// checkIdle returns nil if Kubernetes has the group's volumes on no node.
func (m *Mover) checkIdle(ctx context.Context, g Group) error {
	var attachments storagev1.VolumeAttachmentList
	pods, err := m.podsOf(ctx, g)
	if err := errors.Join(err, m.API.List(ctx, &attachments)); err != nil {
		return err
	} else if len(pods) > 0 {
		return fmt.Errorf("the pod %s has not stopped", pods[0].Name)
	}
	for _, a := range attachments.Items {
		for _, v := range g.Volumes {
			if name := a.Spec.Source.PersistentVolumeName; name != nil && *name == v.Old.Name {
				return fmt.Errorf("the claim %s is still attached to %s", v.Claim(), a.Spec.NodeName)
			}
		}
	}
	return nil
}
