package apitest

import (
	"errors"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

// User returns the configuration of a new user who may do only what the rules allow.
func (s *Server) User(t testing.TB, first rbacv1.PolicyRule, more ...rbacv1.PolicyRule) *rest.Config {
	t.Helper()
	role := &rbacv1.ClusterRole{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "apitest-"},
		Rules:      append([]rbacv1.PolicyRule{first}, more...),
	}
	s.Create(t, role)
	s.Create(t, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: role.Name},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role.Name},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: role.Name}},
	})
	action := &authorizationv1.ResourceAttributes{Verb: first.Verbs[0], Group: first.APIGroups[0], Resource: first.Resources[0]}
	if len(first.ResourceNames) > 0 {
		action.Name = first.ResourceNames[0]
	}
	// The authorizer learns of a binding through a cache.
	Eventually(t, func() error {
		review := &authorizationv1.SubjectAccessReview{
			Spec: authorizationv1.SubjectAccessReviewSpec{User: role.Name, ResourceAttributes: action},
		}
		if err := s.Client.Create(t.Context(), review); err != nil || review.Status.Allowed {
			return err
		}
		return errors.New("the role is not in force")
	})
	cfg := rest.CopyConfig(s.Config)
	cfg.Impersonate.UserName = role.Name
	return cfg
}
