// Package mirror is `keelson peer` and `keelson mirror`. Each command only writes objects and annotations that the operator
// acts on, and follows their status, so the work goes on if the command is interrupted.
package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"keelson.dev/keelson/api/v1alpha1"
	"keelson.dev/keelson/internal/cli/kube"
	"keelson.dev/keelson/internal/cli/screen"
	"keelson.dev/keelson/internal/sites"
	"keelson.dev/keelson/kit"
)

// session is one command on one Mirror.
type session struct {
	api     client.Client
	out     *screen.Screen
	mirror  *v1alpha1.Mirror
	confirm func(question string) error
}

func onMirror(conn *kube.Connection, cmd *cobra.Command, run func(session, context.Context) error) *cobra.Command {
	timeout := cmd.Flags().Duration("timeout", time.Hour, "how long to wait")
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask")
	cmd.Args = cobra.ExactArgs(1)
	cmd.RunE = conn.Run(func(cmd *cobra.Command, api client.Client, args []string) error {
		ctx, cancel := context.WithTimeout(cmd.Context(), *timeout)
		defer cancel()
		namespace, err := conn.CurrentNamespace()
		if err != nil {
			return err
		}
		s := session{api, screen.New(cmd.OutOrStdout()), &v1alpha1.Mirror{}, func(question string) error {
			if *yes {
				return nil
			}
			return screen.Confirm(cmd, question)
		}}
		if err := api.Get(ctx, client.ObjectKey{Namespace: namespace, Name: args[0]}, s.mirror); apierrors.IsNotFound(err) {
			return fmt.Errorf("there is no Mirror %q in %s. To list them, run: kubectl get mirrors -A", args[0], namespace)
		} else if err != nil {
			return err
		}
		return errors.Join(run(s, ctx), s.out.Err)
	})
	return cmd
}

// follow reads an object until done says so, and fails if the object is stalled for another reason than those given.
func follow(ctx context.Context, api client.Reader, object kit.Object, say func(string), done func() bool, except ...string) error {
	said := "the operator has not answered"
	err := wait.PollUntilContextCancel(ctx, 500*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		// Near the deadline, the client would fail with an error of its own.
		reading, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
		defer cancel()
		if err := api.Get(reading, client.ObjectKeyFromObject(object), object); err != nil || object.CommonStatus().ObservedGeneration != object.GetGeneration() {
			return false, err
		} else if done() {
			return true, nil
		}
		ready := kit.Condition(object, v1alpha1.ConditionReady)
		if stalled := kit.Condition(object, v1alpha1.ConditionStalled); stalled.Status == metav1.ConditionTrue && !slices.Contains(except, stalled.Reason) {
			return false, errors.New(stalled.Message)
		} else if ready.Message != said && ready.Message != "" {
			said = ready.Message
			say(said)
		}
		return false, nil
	})
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("timed out, and the operator goes on by itself. It last said: %s", said)
	}
	return err
}

// request sets the role, and approves a loss if an annotation is given. It then waits for one of some states.
func (s session) request(ctx context.Context, role v1alpha1.MirrorRole, annotation string, states []v1alpha1.MirrorState, except ...string) error {
	patch := client.MergeFrom(s.mirror.DeepCopy())
	// An approval that was given for an attempt that did not happen must not count for this one.
	delete(s.mirror.Annotations, v1alpha1.AnnotationForcePromotion)
	delete(s.mirror.Annotations, v1alpha1.AnnotationResync)
	if s.mirror.Spec.Role = role; annotation != "" {
		metav1.SetMetaDataAnnotation(&s.mirror.ObjectMeta, annotation, s.mirror.Status.Epoch)
	}
	if err := s.api.Patch(ctx, s.mirror, patch); err != nil {
		return err
	}
	return follow(ctx, s.api, s.mirror, s.say, func() bool {
		return slices.Contains(states, s.mirror.Status.State) && (annotation != v1alpha1.AnnotationResync || !s.mirror.Status.Diverged)
	}, except...)
}

func (s session) say(text string) { s.out.Line(screen.Faint.Of(text)) }

const keepInGit = "If Git has this Mirror, change its role there too."

// PromoteCommand returns `keelson mirror promote`.
func PromoteCommand(conn *kube.Connection) *cobra.Command {
	cmd := &cobra.Command{
		Use: "promote NAME", Short: "Let this site's pods use a Mirror's volumes",
		Long: "Wait for the last writes of the other site, which must have been demoted, and then give the volumes to their claims.\n" +
			"With --force, go on without the other site, and lose what has not arrived.",
		Example: "  keelson mirror promote shop -n shop",
	}
	force := cmd.Flags().Bool("force", false, "do not wait for the other site")
	return onMirror(conn, cmd, func(s session, ctx context.Context) error { return s.promote(ctx, *force) })
}

func (s session) promote(ctx context.Context, force bool) error {
	status, primary := &s.mirror.Status, []v1alpha1.MirrorState{v1alpha1.MirrorPrimary}
	var err error
	switch isFollowing := status.State == v1alpha1.MirrorSecondary; {
	case force && (isFollowing || status.State == v1alpha1.MirrorDemoted):
		if err = s.confirmForce(); err == nil {
			// The status may be from before the approval.
			err = s.request(ctx, v1alpha1.RolePrimary, v1alpha1.AnnotationForcePromotion, primary, "PeerIsPrimary", "PeerLost", "PeerHasCopies", "Diverged",
				"KeyRefused", "SecretMissing", "SecretInvalid", "ClaimsBound")
		}
	case isFollowing && status.PeerState == "":
		return errors.New("the other site cannot be asked whether it still writes. If it is lost, give --force")
	case isFollowing && status.PeerState == v1alpha1.MirrorPrimary:
		// This site reads the other's state every few seconds.
		err = s.awaitDemotion(ctx)
		if err == nil {
			err = s.request(ctx, v1alpha1.RolePrimary, "", primary)
		}
	default:
		err = s.request(ctx, v1alpha1.RolePrimary, "", primary)
	}
	if err != nil {
		return err
	}
	s.out.Paragraph(fmt.Sprintf("This site is the primary, and the claims in %s bind to %s. %s", s.mirror.Namespace, screen.Count(len(status.Volumes), "volume"), keepInGit))
	if len(status.Missing) > 0 {
		s.out.Line(screen.Warning.Of("These claims have no data here, and wait:"), screen.Plain(kit.Names(status.Missing)))
	}
	return nil
}

func (s session) awaitDemotion(ctx context.Context) error {
	soon, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	err := follow(soon, s.api, s.mirror, func(string) {}, func() bool { return s.mirror.Status.PeerState != v1alpha1.MirrorPrimary })
	if soon.Err() != nil {
		return fmt.Errorf("the other site is the primary. Stop its pods, and run there: keelson mirror demote %s -n %s", s.mirror.Name, s.mirror.Namespace)
	}
	return err
}

func (s session) confirmForce() error {
	status := &s.mirror.Status
	if status.Epoch == "" {
		return errors.New("nothing has ever reached this site, so there is nothing to promote. For empty volumes, delete the Mirror")
	}
	if status.State == v1alpha1.MirrorSecondary {
		s.showVolumes("DATA AS OF", "no whole copy: the claim will wait")
		if status.LastSync != nil {
			s.out.Paragraph(fmt.Sprintf("The oldest data is from %s. What the other site has written since is not here.", screen.Ago(status.LastSync.Time, time.Now())))
		}
	}
	if stalled := kit.Condition(s.mirror, v1alpha1.ConditionStalled).Message; stalled != "" {
		s.out.Line(screen.Warning.Of(stalled + "."))
	}
	if status.PeerState == v1alpha1.MirrorPrimary {
		s.out.Line(screen.Warning.Of("The other site was the primary when it last answered. If it still runs, both sites will be written."))
	}
	return s.confirm("Promote this site without the other's last writes?")
}

func (s session) showVolumes(heading, never string) {
	var rows [][]screen.Span
	for _, volume := range s.mirror.Status.Volumes {
		rows = append(rows, []screen.Span{screen.Plain(volume.Claim), screen.Plain(screen.Size(volume.Size.Value())), syncedAt(volume.LastSync, never)})
	}
	for _, bucket := range s.mirror.Status.Buckets {
		rows = append(rows, []screen.Span{screen.Plain("Bucket " + bucket.Name), screen.Plain(""), syncedAt(bucket.LastSync, "never")})
	}
	s.out.Table([]string{"CLAIM", "SIZE", heading}, rows)
}

func syncedAt(at *metav1.Time, never string) screen.Span {
	if at == nil {
		return screen.Warning.Of(never)
	}
	return screen.Plainf("%s (%s)", at.UTC().Format(time.RFC3339), screen.Ago(at.Time, time.Now()))
}

// DemoteCommand returns `keelson mirror demote`.
func DemoteCommand(conn *kube.Connection) *cobra.Command {
	return onMirror(conn, &cobra.Command{
		Use: "demote NAME", Short: "Stop writing to a Mirror's volumes on this site, so that the other can be promoted",
		Long:    "Wait until no pod uses the volumes, and until the other site has their last state. `keelson mirror promote` takes this back.",
		Example: "  keelson mirror demote shop -n shop",
	}, func(s session, ctx context.Context) error {
		if s.mirror.Status.Diverged {
			return errors.New(kit.Condition(s.mirror, v1alpha1.ConditionStalled).Message)
		}
		if err := s.request(ctx, v1alpha1.RoleSecondary, "", []v1alpha1.MirrorState{v1alpha1.MirrorDemoted, v1alpha1.MirrorSecondary}); err != nil {
			return err
		}
		if err := follow(ctx, s.api, s.mirror, s.say, func() bool { return !s.mirror.Status.Sending }); err != nil {
			return err
		}
		if notice := kit.Condition(s.mirror, v1alpha1.ConditionNotice).Message; notice != "" {
			s.out.Line(screen.Warning.Of(notice + "."))
		}
		if s.mirror.Status.State == v1alpha1.MirrorSecondary {
			s.out.Paragraph("This site is the secondary. " + keepInGit)
			return nil
		}
		s.out.Paragraph(fmt.Sprintf("This site writes no more, and the other has the last state of all that is mirrored. %s "+
			"On the other site, run: keelson mirror promote %s -n %s", keepInGit, s.mirror.Name, s.mirror.Namespace))
		return nil
	})
}

// ResyncCommand returns `keelson mirror resync`.
func ResyncCommand(conn *kube.Connection) *cobra.Command {
	cmd := &cobra.Command{
		Use: "resync NAME", Short: "Give up this site's volumes for the other's, after both have been written",
		Long:    "Move this site's volumes to the trash, and copy the other site's in their place. This site becomes the secondary.",
		Example: "  keelson mirror resync shop -n shop",
	}
	return onMirror(conn, cmd, session.resync)
}

func (s session) resync(ctx context.Context) error {
	status := &s.mirror.Status
	switch {
	case status.State == v1alpha1.MirrorResyncing:
	case !status.Diverged:
		return errors.New("this site has not seen that the volumes have diverged, so there is nothing to discard. `keelson status` says whether it reaches the other")
	case status.PeerState != v1alpha1.MirrorPrimary && status.PeerState != v1alpha1.MirrorDemoted:
		return fmt.Errorf("the other site must be the primary, or have been demoted, and is %s", cmp.Or(string(status.PeerState), "out of reach"))
	default:
		s.showVolumes("LAST KNOWN TO BE ON THE OTHER SITE", "never")
		s.out.Paragraph("These volumes go to the trash with all that this site has written, and stay there for their Pool's or Filesystem's keepDeleted. " +
			"`keelson volume trash` lists them.")
		for _, bucket := range status.Buckets {
			s.out.Paragraph(fmt.Sprintf("If the other site has the Bucket %s too, its objects here move to %s. Apply a Bucket of that name to read or erase them.",
				bucket.Name, sites.Discarded(s.mirror.Namespace, bucket.Name, status.Epoch).Name))
		}
		if err := s.confirm("Discard this site's writes?"); err != nil {
			return err
		}
	}
	if err := s.request(ctx, v1alpha1.RoleSecondary, v1alpha1.AnnotationResync, []v1alpha1.MirrorState{v1alpha1.MirrorSecondary}, "Diverged"); err != nil {
		return err
	}
	s.out.Paragraph("This site is the secondary, and gets the other's volumes for as long as that is the primary. " + keepInGit)
	return nil
}
