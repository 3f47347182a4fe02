package kit

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"

	"keelson.dev/keelson/api/v1alpha1"
)

// Reasons that the loop gives by itself.
const (
	ReasonReady      = "Ready"
	ReasonReconciled = "Reconciled"
	ReasonFailed     = "Failed"
	ReasonPaused     = "Paused"
	ReasonConflict   = "Conflict"
)

const (
	maxMessage = 4096
	// maxNote is the API server's limit for an Event.
	maxNote = 1024
	// maxReason is its limit for an Event's reason.
	maxReason = 128
)

// SetCondition sets a condition for the object's current generation.
func SetCondition(obj Object, conditionType string, value bool, reason, message string) {
	status := metav1.ConditionFalse
	if value {
		status = metav1.ConditionTrue
	}
	meta.SetStatusCondition(&obj.CommonStatus().Conditions, metav1.Condition{
		Type: conditionType, Status: status, Reason: oneWord(reason), Message: clip(message, maxMessage),
		ObservedGeneration: obj.GetGeneration(),
	})
}

// Condition returns the object's condition of that type, or an empty one.
func Condition(obj Object, conditionType string) metav1.Condition {
	if c := meta.FindStatusCondition(obj.CommonStatus().Conditions, conditionType); c != nil {
		return *c
	}
	return metav1.Condition{}
}

// IsTrue reports whether the condition is true.
func IsTrue(obj Object, conditionType string) bool {
	return Condition(obj, conditionType).Status == metav1.ConditionTrue
}

// Names lists the first few names and counts the rest, which keeps a message short at any scale.
func Names(names []string) string {
	const most = 8
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}

// outcome collects what the steps of one pass reported.
type outcome struct {
	stalled, waiting []*Blocked
	failures         []error
	// unready is the report that stopped the pass.
	unready *Blocked
	// raced is true if nothing but a conflict stopped it.
	raced   bool
	summary string
}

func (o *outcome) add(step string, err error, advisory bool) {
	var reports []*Blocked
	for _, err := range flatten(err) {
		report := &Blocked{Reason: ReasonFailed, Message: step + ": " + err.Error()}
		var blocked *Blocked
		switch {
		case errors.As(err, &blocked):
			report = &Blocked{Reason: blocked.Reason, Message: err.Error(), Stalled: blocked.Stalled}
		case apierrors.IsConflict(err):
			report = &Blocked{Reason: ReasonConflict, Message: step + ": an object changed meanwhile; trying again"}
		default:
			o.failures = append(o.failures, fmt.Errorf("%s: %w", step, err))
		}
		if report.Stalled {
			o.stalled = append(o.stalled, report)
		} else {
			o.waiting = append(o.waiting, report)
		}
		reports = append(reports, report)
	}
	if len(reports) > 0 && !advisory {
		o.unready = merge(reports)
		o.raced = !slices.ContainsFunc(reports, func(r *Blocked) bool { return r.Stalled || r.Reason != ReasonConflict })
	}
}

// merge keeps the first reason and every message.
func merge(reports []*Blocked) *Blocked {
	var messages []string
	for _, r := range reports {
		if !slices.Contains(messages, r.Message) {
			messages = append(messages, r.Message)
		}
	}
	return &Blocked{Reason: reports[0].Reason, Message: strings.Join(messages, " | ")}
}

// mark never leaves Reconciling and Stalled both true: kstatus would report whichever comes first.
func (o *outcome) mark(obj Object) {
	obj.CommonStatus().ObservedGeneration = obj.GetGeneration()
	switch ready := Condition(obj, v1alpha1.ConditionReady); {
	case o.unready == nil:
		SetCondition(obj, v1alpha1.ConditionReady, true, ReasonReady, o.summary)
	case o.raced && ready.Status == metav1.ConditionTrue && ready.ObservedGeneration == obj.GetGeneration():
		// Losing a race for a write says nothing about whether the object can be used.
	default:
		SetCondition(obj, v1alpha1.ConditionReady, false, o.unready.Reason, o.unready.Message)
	}
	switch {
	case len(o.waiting) > 0:
		waiting := merge(o.waiting)
		SetCondition(obj, v1alpha1.ConditionReconciling, len(o.stalled) == 0, waiting.Reason, waiting.Message)
	case len(o.stalled) > 0:
		SetCondition(obj, v1alpha1.ConditionReconciling, false, v1alpha1.ConditionStalled, "")
	default:
		SetCondition(obj, v1alpha1.ConditionReconciling, false, ReasonReconciled, "")
	}
	if len(o.stalled) > 0 {
		stalled := merge(o.stalled)
		SetCondition(obj, v1alpha1.ConditionStalled, true, stalled.Reason, stalled.Message)
	} else {
		SetCondition(obj, v1alpha1.ConditionStalled, false, ReasonReconciled, "")
	}
}

// markPaused leaves the other conditions, and the generation that they describe, as they were.
func markPaused(obj Object) {
	SetCondition(obj, v1alpha1.ConditionReconciling, false, ReasonPaused,
		"Nothing is applied or repaired until the annotation "+v1alpha1.AnnotationPaused+" is removed")
}

// announce records an Event for each change that a person would want to hear of. The text of a wait
// changes with its progress, so only a new reason counts there.
func announce(recorder events.EventRecorder, before, after Object) {
	if recorder == nil {
		return
	}
	for _, now := range after.CommonStatus().Conditions {
		was := Condition(before, now.Type)
		changed := was.Status != now.Status || was.Reason != now.Reason
		isTrue := now.Status == metav1.ConditionTrue
		kind := ""
		switch now.Type {
		case v1alpha1.ConditionStalled:
			if isTrue && (changed || was.Message != now.Message) {
				kind = corev1.EventTypeWarning
			}
		case v1alpha1.ConditionDegraded:
			if isTrue && changed {
				kind = corev1.EventTypeWarning
			}
		case v1alpha1.ConditionReconciling:
			if changed && now.Reason == ReasonFailed {
				kind = corev1.EventTypeWarning
			} else if changed && now.Message != "" && now.Reason != ReasonConflict {
				kind = corev1.EventTypeNormal
			}
		case v1alpha1.ConditionReady:
			if isTrue && changed {
				kind = corev1.EventTypeNormal
			}
		}
		if kind != "" {
			recorder.Eventf(after, nil, kind, now.Reason, "Reconcile", "%s", clip(now.Message, maxNote))
		}
	}
}

// oneWord mends a reason that would make the API server refuse the whole status, message and all.
func oneWord(reason string) string {
	word := strings.TrimLeft(notInWord.ReplaceAllString(reason, ""), "0123456789_")
	return cmp.Or(word[:min(len(word), maxReason)], "Unknown")
}

var notInWord = regexp.MustCompile(`\W`)

// clip also mends invalid UTF-8. The API server would, and the text would then differ at every pass.
func clip(s string, limit int) string {
	s = strings.ToValidUTF8(s, "\uFFFD")
	if len(s) <= limit {
		return s
	}
	return strings.ToValidUTF8(s[:limit-3], "") + "..."
}
