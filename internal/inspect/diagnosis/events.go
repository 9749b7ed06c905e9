package diagnosis

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stork-lite/stork-lite/internal/inspect/load"
	"github.com/stork-lite/stork-lite/internal/inspect/printer"
	"github.com/stork-lite/stork-lite/internal/model"
)

const claimKind, volumeKind = "PersistentVolumeClaim", "PersistentVolume"

type eventKey struct {
	kind string
	model.Key
}

// indexEvents lists each object's latest Event first.
func (c *Cluster) indexEvents() model.Index[eventKey, *corev1.Event] {
	index := model.Index[eventKey, *corev1.Event]{}
	for _, event := range slices.SortedStableFunc(c.Events.ListInNamespace(""), func(a, b *corev1.Event) int { return load.GetEventTime(b).Compare(load.GetEventTime(a)) }) {
		about := event.InvolvedObject
		key := model.Key{Namespace: cmp.Or(about.Namespace, event.Namespace), Name: about.Name}
		if about.Kind == volumeKind {
			// The Events of a cluster-scoped object are in the namespace default.
			key.Namespace = ""
		}
		index.Add(eventKey{about.Kind, key}, event)
	}
	return index
}

// listEvents returns the Events of object that have one of reasons or, with no reasons, its Warnings, the latest first.
// It omits those of an earlier object of the same name.
func (c *Cluster) listEvents(kind string, object metav1.Object, reasons ...string) []*corev1.Event {
	return slices.DeleteFunc(slices.Clone(c.events()[eventKey{kind, model.Key{Namespace: object.GetNamespace(), Name: object.GetName()}}]), func(event *corev1.Event) bool {
		isSelected := slices.Contains(reasons, event.Reason) || len(reasons) == 0 && event.Type != corev1.EventTypeNormal
		return !isSelected || cmp.Or(event.InvolvedObject.UID, object.GetUID()) != object.GetUID()
	})
}

func (c *Cluster) listMessages(kind string, object metav1.Object, reasons ...string) (messages []string) {
	for _, event := range c.listEvents(kind, object, reasons...) {
		messages = append(messages, event.Message)
	}
	return messages
}

// findWarning returns the first of listMessages, or "".
func (c *Cluster) findWarning(kind string, object metav1.Object, reasons ...string) string {
	return cmp.Or(c.listMessages(kind, object, reasons...)...)
}

// ListWarnings returns the latest Warning of each reason on the pod, its claims and their volumes.
func (c *Cluster) ListWarnings(s *PodContext) (warnings []string) {
	add := func(kind, short string, object metav1.Object) {
		// The scheduler's message is in the pod's status too.
		seen := []string{"FailedScheduling"}
		for _, event := range c.listEvents(kind, object) {
			if !slices.Contains(seen, event.Reason) {
				seen, warnings = append(seen, event.Reason), append(warnings, event.Reason+" on "+short+object.GetName()+": "+c.quoteError(event.Message))
			}
		}
	}
	add("Pod", "pod/", s.Object)
	for _, claim := range s.Claims {
		if claim.Object != nil {
			add(claimKind, "pvc/", claim.Object)
		}
		if claim.VolumeObject != nil {
			add(volumeKind, "pv/", claim.VolumeObject)
		}
	}
	return warnings
}

// formatEvidence quotes text in parentheses, unless it is empty.
func (c *Cluster) formatEvidence(text string) string {
	if text == "" {
		return ""
	}
	return " (" + quoted(printer.Elide(c.Logs.RedactCredentials(condense(text)), 400)) + ")"
}

const (
	// startupGracePeriod is how long a pod may wait for its volumes, or outlast its grace period, before an error that a retry can end counts.
	startupGracePeriod = 2 * time.Minute
	// stallTimeout is how long an operation may go on, with no error, before it counts as stuck.
	stallTimeout = 5 * time.Minute
)

// hasElapsed is false if since is unknown.
func (c *Cluster) hasElapsed(since time.Time, duration time.Duration) bool {
	return !since.IsZero() && c.Time.Sub(since) >= duration
}

// isRecent is false if since is unknown.
func (c *Cluster) isRecent(since time.Time) bool {
	return !since.IsZero() && !c.hasElapsed(since, startupGracePeriod)
}

// isStarting reports whether pod, which may be nil, is known to be within startupGracePeriod.
func (c *Cluster) isStarting(pod *corev1.Pod) bool {
	return pod != nil && c.isRecent(getWaitStart(pod))
}

// getWaitStart returns since when pod has been in its stage, or the zero time.
func getWaitStart(pod *corev1.Pod) time.Time {
	since := cmp.Or(pod.Status.StartTime, &pod.CreationTimestamp).Time
	for _, condition := range pod.Status.Conditions {
		// A pod mounts again after its node has rebooted.
		isStart := condition.Type == corev1.PodReadyToStartContainers || condition.Type == corev1.PodScheduled && pod.Spec.NodeName != ""
		if isStart && condition.LastTransitionTime.After(since) {
			since = condition.LastTransitionTime.Time
		}
	}
	return since
}
