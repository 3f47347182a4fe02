package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/remotecommand"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/doctor"
	"keelson.dev/keelson/kit"
)

func newDoctor(kube *connection) *cobra.Command {
	var output format
	var d doctor.Doctor
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check each node, and make a real write through each StorageClass",
		Long: "Check each node's clients, clock, space and reach of the monitors, and make a real write through each\n" +
			"of Keelson's StorageClasses, on a new volume that is removed afterwards. It exits with 1 if it finds a problem.",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := checkTimeout(d.Timeout); err != nil {
				return err
			}
			api, cfg, err := kube.client()
			if err != nil {
				return err
			}
			bar := newScreen(cmd.ErrOrStderr()).startProgress("Checking")
			d.API, d.Exec, d.Progress, d.Namespace = api, execWith(cfg), bar, cmp.Or(kube.namespace(), v1alpha1.Namespace)
			result, err := d.Run(cmd.Context())
			bar.stop()
			if cmd.Context().Err() != nil {
				// What an interrupt has cut short is no finding, but what it has left behind must be told.
				result.Checks = slices.DeleteFunc(result.Checks, func(c doctor.Check) bool { return c.Check != doctor.CleanUp })
				showAdvice(newScreen(cmd.ErrOrStderr()), result, doctor.Warning)
			}
			if err := cmp.Or(cmd.Context().Err(), err); err != nil {
				return err
			}
			if err := output.print(cmd, result, func(s *screen) { showChecks(s, result, d.Write) }); err != nil {
				return err
			}
			if n := result.Count(doctor.Problem); n > 0 {
				return fmt.Errorf("%s failed", count(n, "check"))
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&d.Node, "node", "", "report on this node alone, and write from it")
	completeFlag(cmd, "node", kube.complete(nodeNames))
	cmd.Flags().BoolVar(&d.Write, "write", true, "write through each class; with false, nothing is made")
	cmd.Flags().DurationVar(&d.Timeout, "timeout", 2*time.Minute, "how long a write may take, from its claim on")
	output.addTo(cmd)
	return cmd
}

func execWith(cfg *rest.Config) func(context.Context, string, string, []string, remotecommand.StreamOptions) error {
	return func(ctx context.Context, pod, container string, argv []string, streams remotecommand.StreamOptions) error {
		return execInPod(ctx, cfg, pod, container, argv, streams)
	}
}

var verdictTones = map[doctor.Verdict]tone{doctor.OK: good, doctor.Warning: warning, doctor.Problem: bad}

func showChecks(s *screen, result doctor.Result, writing bool) {
	columns := []string{doctor.Agent, doctor.Clients, doctor.Clock, doctor.Space, doctor.Reach}
	var nodes, classes [][]span
	for _, c := range result.Checks {
		cell := span{c.Summary, verdictTones[c.Verdict]}
		switch {
		case c.Check == doctor.Write:
			classes = append(classes, []span{plain(c.Name), cell})
		case c.Check == doctor.Agent:
			nodes = append(nodes, append([]span{plain(c.Name), cell}, make([]span, len(columns)-1)...))
		case c.Kind == "Node":
			nodes[len(nodes)-1][1+slices.Index(columns, c.Check)] = cell
		}
	}
	s.table([]string{"NODE", "AGENT", "CLIENTS", "CLOCK", "SPACE", "REACH"}, nodes)
	s.line()
	switch {
	case len(classes) > 0:
		s.table([]string{"STORAGECLASS", "WRITE"}, classes)
	case writing:
		s.line(plain("Nothing was written: Keelson has no StorageClass yet."))
	default:
		s.line(plain("Nothing was written, as asked."))
	}
	s.line()
	for _, verdict := range []doctor.Verdict{doctor.Problem, doctor.Warning, doctor.Note} {
		showAdvice(s, result, verdict)
	}
	s.line(span{fmt.Sprintf("%s: %s, %s.", count(len(result.Checks), "check"), count(result.Count(doctor.Problem), "problem"), count(result.Count(doctor.Warning), "warning")), strong})
}

// showAdvice says once what holds for many nodes.
func showAdvice(s *screen, result doctor.Result, verdict doctor.Verdict) {
	var distinct []doctor.Check
	names := map[string][]string{}
	for _, c := range result.Checks {
		if c.Verdict != verdict {
			continue
		}
		if names[c.Advice] = append(names[c.Advice], c.Name); len(names[c.Advice]) == 1 {
			distinct = append(distinct, c)
		}
	}
	for _, c := range distinct {
		s.line(span{string(verdict) + ":", verdictTones[verdict]}, plain(c.Kind), plain(kit.Names(names[c.Advice])), span{"(" + c.Check + ")", faint})
		s.paragraph(c.Advice)
	}
}
