package load

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stork-lite/stork-lite/internal/keys"
	"github.com/stork-lite/stork-lite/internal/model"
	"github.com/stork-lite/stork-lite/internal/watch"
)

// eventSelector omits the most frequent Events that TrimEvent would drop. A field selector cannot express "or".
const eventSelector = "reason!=Scheduled,reason!=Pulled,reason!=Created,reason!=Started,reason!=Killing,reason!=Unhealthy," +
	"reason!=SuccessfulCreate,reason!=SuccessfulDelete,reason!=ScalingReplicaSet,reason!=Completed,reason!=SawCompletedJob"

// DiagnosisReason is the reason of the Event in which the daemon records a stuck pod's cause. CauseAnnotation has that cause as JSON.
const DiagnosisReason, CauseAnnotation = "StorageBlocked", keys.OwnPrefix + "cause"

func keepDiagnosis(event *corev1.Event) *corev1.Event {
	if event.Reason != DiagnosisReason {
		return nil
	}
	return event
}

// TrimEvent keeps every Warning but those of probes and the daemon's diagnoses, and the Normal Events that show progress.
func TrimEvent(event *corev1.Event) *corev1.Event {
	progress := []string{"Pulling", "SuccessfulAttachVolume", "Nominated", "TriggeredScaleUp", "NotTriggerScaleUp", "WaitForFirstConsumer", "FailedBinding"}
	if event.Reason == "Unhealthy" || event.Reason == DiagnosisReason || event.Type == corev1.EventTypeNormal && !slices.Contains(progress, event.Reason) {
		return nil
	}
	// client-go's recorder adds this to the latest message, once an object has had many that differ.
	event.Message = strings.TrimPrefix(event.Message, "(combined from similar events): ")
	return event
}

// GetEventTime returns when event last occurred.
func GetEventTime(event *corev1.Event) time.Time {
	if event.Series != nil {
		return event.Series.LastObservedTime.Time
	}
	return cmp.Or(event.LastTimestamp.Time, event.EventTime.Time)
}

// trimPod reduces a Ready or Succeeded pod with no storage, as most are, to what identifies a driver's pod.
func trimPod(pod *corev1.Pod) *corev1.Pod {
	if HasStorage(pod) || !model.IsReady(pod) && pod.Status.Phase != corev1.PodSucceeded {
		return pod
	}
	trimmed := &corev1.Pod{
		ObjectMeta: pod.ObjectMeta,
		Spec:       corev1.PodSpec{NodeName: pod.Spec.NodeName, SchedulerName: pod.Spec.SchedulerName},
		Status:     corev1.PodStatus{Phase: pod.Status.Phase, PodIP: pod.Status.PodIP},
	}
	for _, container := range pod.Spec.Containers {
		trimmed.Spec.Containers = append(trimmed.Spec.Containers, corev1.Container{Name: container.Name, Image: container.Image})
	}
	for _, volume := range pod.Spec.Volumes {
		// The directory of a node plugin's socket has the driver's name.
		if volume.HostPath != nil && strings.Contains(volume.HostPath.Path, "plugins/") {
			trimmed.Spec.Volumes = append(trimmed.Spec.Volumes, volume)
		}
	}
	return trimmed
}

// trimNode keeps what the cache lacks.
func trimNode(node *corev1.Node) *corev1.Node {
	trimmed := &corev1.Node{Name: node.Name, CreationTimestamp: node.CreationTimestamp, Spec: corev1.NodeSpec{ProviderID: node.Spec.ProviderID}, Status: corev1.NodeStatus{Addresses: node.Status.Addresses}}
	trimmed.Status.NodeInfo.ContainerRuntimeVersion = node.Status.NodeInfo.ContainerRuntimeVersion
	trimmed.Status.NodeInfo.KubeletVersion, trimmed.Status.NodeInfo.OSImage = node.Status.NodeInfo.KubeletVersion, node.Status.NodeInfo.OSImage
	if slices.ContainsFunc(node.Status.Conditions, func(condition corev1.NodeCondition) bool {
		return condition.Type == corev1.NodeReady && condition.Status != corev1.ConditionTrue
	}) {
		trimmed.Status.VolumesAttached = node.Status.VolumesAttached
	}
	return trimmed
}

// VolumeSnapshot is the status of one.
type VolumeSnapshot struct {
	Ready bool
	Error string
}

func newSnapshotTable(cache, shared *watch.Store) *watch.Table[*unstructured.Unstructured, VolumeSnapshot] {
	kinds := cache.Kinds()
	kind := kinds[slices.IndexFunc(kinds, func(kind watch.Kind) bool { return kind.Name == "VolumeSnapshot" })]
	return watch.NewTable(shared, kind, func(snapshot *unstructured.Unstructured) *VolumeSnapshot {
		// A field of another type counts as absent.
		ready, _, _ := unstructured.NestedBool(snapshot.Object, "status", "readyToUse")
		message, _, _ := unstructured.NestedString(snapshot.Object, "status", "error", "message")
		return &VolumeSnapshot{ready, message}
	}, nil)
}

// dumpClock dates a dump by its objects, so that a pod which was starting then does not look stuck a day later.
type dumpClock struct{ latest, heartbeat time.Time }

func (c *dumpClock) observe(object watch.Object) {
	advance := func(clock *time.Time, to metav1.Time) {
		if to.After(*clock) {
			*clock = to.Time
		}
	}
	advance(&c.latest, object.GetCreationTimestamp())
	switch typed := object.(type) {
	case *corev1.Event:
		advance(&c.latest, metav1.NewTime(GetEventTime(typed)))
	case *corev1.Node:
		for _, condition := range typed.Status.Conditions {
			advance(&c.latest, condition.LastHeartbeatTime)
			advance(&c.heartbeat, condition.LastHeartbeatTime)
		}
	}
}

// getTime returns the dump's latest timestamp if a heartbeat shows that it was taken then, or else the current time.
func (c *dumpClock) getTime() time.Time {
	// A kubelet reports its status every five minutes.
	const maxHeartbeatAge = 10 * time.Minute
	if c.heartbeat.IsZero() || c.latest.Sub(c.heartbeat) > maxHeartbeatAge {
		return time.Now()
	}
	return c.latest
}
