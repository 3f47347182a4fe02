package backup

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/cli/kube"
	"keelson.dev/keelson/internal/cli/screen"
	"keelson.dev/keelson/kit"
)

// entry is one Backup in the list.
type entry struct {
	Namespace     string     `json:"namespace"`
	Name          string     `json:"name"`
	Policy        string     `json:"policy"`
	Target        string     `json:"target,omitempty"`
	Repository    string     `json:"repository,omitempty"`
	Ready         bool       `json:"ready"`
	Message       string     `json:"message,omitempty"`
	TakenAt       *time.Time `json:"takenAt,omitempty"`
	BytesRead     int64      `json:"bytesRead"`
	BytesUploaded int64      `json:"bytesUploaded"`
}

// newestFirst lists the Backups of one namespace, or of all. Those that have not begun come first.
func newestFirst(ctx context.Context, api client.Reader, namespace string) ([]v1alpha1.Backup, error) {
	var list v1alpha1.BackupList
	err := api.List(ctx, &list, client.InNamespace(namespace))
	taken := func(b v1alpha1.Backup) time.Time { return cmp.Or(b.Status.TakenAt, &b.CreationTimestamp).Time }
	slices.SortStableFunc(list.Items, func(a, b v1alpha1.Backup) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), taken(b).Compare(taken(a)))
	})
	return list.Items, err
}

// ListCommand returns `keelson backup list`.
func ListCommand(conn *kube.Connection) *cobra.Command {
	var output screen.Format
	cmd := &cobra.Command{
		Use: "list", Short: "List the Backups of all namespaces, or of the one in -n, the newest first", Args: cobra.NoArgs,
		RunE: conn.Run(func(cmd *cobra.Command, api client.Client, _ []string) error {
			backups, err := newestFirst(cmd.Context(), api, conn.Namespace())
			if err != nil {
				return err
			}
			entries := []entry{}
			for _, b := range backups {
				e := entry{
					Namespace: b.Namespace, Name: b.Name, Policy: b.Spec.Policy, Target: b.Status.Target, Repository: b.Status.Repository,
					Ready: kit.IsTrue(&b, v1alpha1.ConditionReady), Message: messageOf(&b), BytesRead: b.Status.BytesRead, BytesUploaded: b.Status.BytesUploaded,
				}
				if b.Status.TakenAt != nil {
					e.TakenAt = &b.Status.TakenAt.Time
				}
				entries = append(entries, e)
			}
			return output.Print(cmd, entries, func(s *screen.Screen) { show(s, entries) })
		}),
	}
	output.AddTo(cmd)
	return cmd
}

func show(s *screen.Screen, entries []entry) {
	if len(entries) == 0 {
		s.Line(screen.Plain("There is no Backup. Those in a target are listed once its BackupTarget is Ready and their namespace exists."))
		return
	}
	var rows [][]screen.Span
	for _, e := range entries {
		ready, taken, uploaded := screen.Warning.Of("no"), screen.Span{}, screen.Span{}
		if e.Ready {
			ready = screen.Good.Of("yes")
		}
		if e.TakenAt != nil {
			taken = screen.Plain(screen.Ago(*e.TakenAt, time.Now()))
		}
		if e.Target != "" {
			uploaded = screen.Plain(screen.Size(e.BytesUploaded))
		}
		rows = append(rows, []screen.Span{screen.Plain(e.Namespace + "/" + e.Name), ready, taken, screen.Plain(e.Target), uploaded, screen.Plain(e.Message)})
	}
	s.Table([]string{"BACKUP", "READY", "TAKEN", "TARGET", "UPLOADED", "MESSAGE"}, rows)
}
