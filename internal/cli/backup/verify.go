package backup

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/cli/kube"
	"keelson.dev/keelson/internal/cli/screen"
	"keelson.dev/keelson/kit"
)

// VerifyCommand returns `keelson backup verify`.
func VerifyCommand(conn *kube.Connection) *cobra.Command {
	cmd := &cobra.Command{
		Use: "verify [BACKUP|POLICY]", Short: "Restore a Backup, by default the newest, into scratch space and compare checksums", Args: cobra.MaximumNArgs(1),
	}
	return inNamespace(conn, cmd, func(ctx context.Context, s session, name string) error {
		backup, err := s.toVerify(ctx, name)
		if err != nil {
			return err
		}
		asked := time.Now().UTC().Format(time.RFC3339Nano)
		if err := s.edit(ctx, backup, func() { metav1.SetMetaDataAnnotation(&backup.ObjectMeta, v1alpha1.AnnotationVerify, asked) }); err != nil {
			return err
		}
		if err := s.follow(ctx, func() (bool, string, error) {
			now := &v1alpha1.Backup{}
			err := s.api.Get(ctx, client.ObjectKeyFromObject(backup), now)
			// A later request takes the place of this one.
			v := now.Status.Verification
			if err == nil && v != nil && v.EndedAt != nil && v.Request == now.Annotations[v1alpha1.AnnotationVerify] {
				backup = now
				return true, "", nil
			}
			return false, cmp.Or(kit.Condition(now, v1alpha1.ConditionReconciling).Message, kit.Condition(now, v1alpha1.ConditionStalled).Message), err
		}); err != nil {
			return err
		}
		v := backup.Status.Verification
		if v.Failure != "" {
			return fmt.Errorf("the Backup %s could not be verified: %s", backup.Name, v.Failure)
		} else if !v.Passed {
			return fmt.Errorf("the Backup %s is damaged. %s", backup.Name, messageOf(backup))
		}
		s.out.Line(screen.Good.Of("Backup "+backup.Name+" is whole."), screen.Plainf("Restoring and checking it took %s.", v.EndedAt.Sub(v.StartedAt.Time)))
		if v.Found != "" {
			s.out.Line(screen.Warning.Of("Other data in the target is damaged:"), screen.Plain(v.Found+". `keelson backup list` shows the Backups that need it."))
		}
		return nil
	})
}

// toVerify takes the name of a Backup or of a policy, or none.
func (s session) toVerify(ctx context.Context, name string) (*v1alpha1.Backup, error) {
	backups, err := newestFirst(ctx, s.api, s.namespace)
	if err != nil {
		return nil, err
	}
	stored := func(b v1alpha1.Backup) bool {
		return b.Status.CompletedAt != nil && b.Status.Target != "" && !b.IsErasing()
	}
	if i := slices.IndexFunc(backups, func(b v1alpha1.Backup) bool { return b.Name == name }); i >= 0 && stored(backups[i]) {
		return &backups[i], nil
	} else if i >= 0 {
		return nil, fmt.Errorf("the Backup %s has nothing in a target to verify. It is unfinished, or only snapshots", name)
	}
	if i := slices.IndexFunc(backups, func(b v1alpha1.Backup) bool { return stored(b) && (name == "" || b.Spec.Policy == name) }); i >= 0 {
		return &backups[i], nil
	}
	return nil, fmt.Errorf("there is no such Backup in a target. To list them, run: keelson backup list -n %s", s.namespace)
}
