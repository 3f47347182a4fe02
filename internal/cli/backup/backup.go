// Package backup is `keelson backup`. Each command only writes objects and annotations that the operator acts on, and follows
// their status, so the work goes on if the command is interrupted.
package backup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/cli/kube"
	"keelson.dev/keelson/internal/cli/screen"
	"keelson.dev/keelson/kit"
)

// session is one command in one namespace.
type session struct {
	api       client.Client
	out       *screen.Screen
	namespace string
}

// inNamespace gives a command its --timeout, and runs it in the namespace of -n or of the kubeconfig.
func inNamespace(conn *kube.Connection, cmd *cobra.Command, run func(ctx context.Context, s session, name string) error) *cobra.Command {
	timeout := cmd.Flags().Duration("timeout", 24*time.Hour, "how long to wait")
	cmd.RunE = conn.Run(func(cmd *cobra.Command, api client.Client, args []string) error {
		ctx, cancel := context.WithTimeout(cmd.Context(), *timeout)
		defer cancel()
		namespace, err := conn.CurrentNamespace()
		if err != nil {
			return err
		}
		s := session{api, screen.New(cmd.OutOrStdout()), namespace}
		return errors.Join(run(ctx, s, strings.Join(args, "")), s.out.Err)
	})
	return cmd
}

func (s session) get(ctx context.Context, name string) (*v1alpha1.Backup, error) {
	backup := &v1alpha1.Backup{}
	err := s.api.Get(ctx, client.ObjectKey{Namespace: s.namespace, Name: name}, backup)
	if apierrors.IsNotFound(err) {
		err = fmt.Errorf("there is no Backup %q in %s. To list them, run: keelson backup list -n %[2]s", name, s.namespace)
	}
	return backup, err
}

func (s session) edit(ctx context.Context, object client.Object, change func()) error {
	patch := client.MergeFrom(object.DeepCopyObject().(client.Object))
	change()
	return s.api.Patch(ctx, object, patch)
}

// follow repeats look until it is done, and prints what it says whenever that changes.
func (s session) follow(ctx context.Context, look func() (done bool, state string, err error)) error {
	said := ""
	err := wait.PollUntilContextCancel(ctx, time.Second, true, func(context.Context) (bool, error) {
		done, state, err := look()
		if !done && state != "" && state != said {
			said = state
			s.out.Line(screen.Faint.Of(state))
		}
		return done, err
	})
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("timed out, and the operator goes on by itself. It last said: %s", said)
	}
	return err
}

// NowCommand returns `keelson backup now`.
func NowCommand(conn *kube.Connection) *cobra.Command {
	var name string
	cmd := &cobra.Command{
		Use: "now [POLICY]", Short: "Take a Backup, and wait until it can be restored", Args: cobra.MaximumNArgs(1),
		Example: "  keelson backup now -n shop --name before-upgrade",
	}
	cmd.Flags().StringVar(&name, "name", "", "the Backup's name (default: the policy's, with a random end)")
	return inNamespace(conn, cmd, func(ctx context.Context, s session, policy string) error {
		policy, err := s.choosePolicy(ctx, policy)
		if err != nil {
			return err
		}
		backup := &v1alpha1.Backup{
			ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: name, GenerateName: policy + "-"}, Spec: v1alpha1.BackupSpec{Policy: policy},
		}
		if err := s.api.Create(ctx, backup); err != nil {
			return err
		}
		blockedSince := time.Now()
		if err := s.follow(ctx, func() (bool, string, error) {
			if err := s.api.Get(ctx, client.ObjectKeyFromObject(backup), backup); apierrors.IsNotFound(err) || backup.IsErasing() {
				return false, "", fmt.Errorf("the Backup %s has been deleted", backup.Name)
			} else if err != nil {
				return false, "", err
			}
			// A target that has just been corrected takes half a minute to say so.
			const patience = 45 * time.Second
			if !cannotBegin(backup) {
				blockedSince = time.Now()
			} else if time.Since(blockedSince) > patience {
				return false, "", errors.Join(fmt.Errorf("no Backup can be taken: %s", messageOf(backup)), s.api.Delete(ctx, backup))
			}
			return kit.IsTrue(backup, v1alpha1.ConditionReady), messageOf(backup), nil
		}); err != nil {
			return err
		}
		s.out.Line(screen.Good.Of("Backup "+backup.Name+" is ready."), screen.Plain(messageOf(backup)+"."))
		if status := backup.Status; status.Target != "" {
			s.out.Line(screen.Plainf("It read %s and uploaded %s.", screen.Size(status.BytesRead), screen.Size(status.BytesUploaded)))
		}
		return nil
	})
}

// cannotBegin reports whether a Backup waits for something other than its turn.
func cannotBegin(backup *v1alpha1.Backup) bool {
	reason := kit.Condition(backup, v1alpha1.ConditionReady).Reason
	return backup.Status.ID == "" && reason != "" && reason != v1alpha1.ReasonQueued
}

func messageOf(object kit.Object) string {
	return kit.Condition(object, v1alpha1.ConditionReady).Message
}

func (s session) choosePolicy(ctx context.Context, name string) (string, error) {
	var policies v1alpha1.BackupPolicyList
	if err := s.api.List(ctx, &policies, client.InNamespace(s.namespace)); err != nil {
		return "", err
	}
	var names []string
	for _, policy := range policies.Items {
		names = append(names, policy.Name)
	}
	switch {
	case len(names) == 0:
		return "", fmt.Errorf("the namespace %s has no BackupPolicy. Apply one, or name another namespace with -n", s.namespace)
	case name == "" && len(names) == 1:
		return names[0], nil
	case !slices.Contains(names, name):
		return "", fmt.Errorf("name one of the BackupPolicies in %s: %s", s.namespace, kit.Names(names))
	}
	return name, nil
}

// EraseCommand returns `keelson backup erase`.
func EraseCommand(conn *kube.Connection) *cobra.Command {
	cmd := &cobra.Command{Use: "erase NAME", Short: "Erase a Backup's data, in its target too", Args: cobra.ExactArgs(1)}
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask")
	return inNamespace(conn, cmd, func(ctx context.Context, s session, name string) error {
		backup, err := s.get(ctx, name)
		if err != nil {
			return err
		}
		s.out.Line(screen.Plainf("Backup %s/%s will be erased for good. %s", s.namespace, name, messageOf(backup)))
		if !*yes {
			if err := screen.Confirm(cmd, "Erase it?"); err != nil {
				return err
			}
		}
		uid := backup.UID
		if err := s.edit(ctx, backup, func() { metav1.SetMetaDataAnnotation(&backup.ObjectMeta, v1alpha1.AnnotationErase, string(uid)) }); err != nil {
			return err
		}
		if err := s.follow(ctx, func() (bool, string, error) {
			if err := s.api.Get(ctx, client.ObjectKeyFromObject(backup), backup); err != nil || backup.UID != uid {
				return true, "", client.IgnoreNotFound(err)
			} else if kit.Condition(backup, v1alpha1.ConditionStalled).Reason == v1alpha1.ReasonNotOwn {
				return true, "", errors.Join(errors.New("another Kubernetes cluster took this Backup, and only that one can erase it"),
					s.edit(ctx, backup, func() { delete(backup.Annotations, v1alpha1.AnnotationErase) }))
			}
			return false, kit.Condition(backup, v1alpha1.ConditionReconciling).Message, nil
		}); err != nil {
			return err
		}
		s.out.Line(screen.Good.Of("Erased"), screen.Plain(name+"."))
		return nil
	})
}
