package model

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stork-lite/stork-lite/internal/keys"
)

// PodInfo is a pod.
type PodInfo struct {
	Key
	UID types.UID
	// Template is never nil. The cache shares one among a controller's pods.
	*Template
	Labels Labels
	// Created and Started are zero for a manifest. Started is Created until the kubelet has accepted the pod.
	Created, Started time.Time
	// Scheduled is when a scheduler bound the pod, to the second. It is zero until then.
	Scheduled time.Time
	// ReadySince is when the pod last became Ready, to the second. It is zero while the pod is not Ready.
	ReadySince time.Time

	Claims []ClaimUse
	Disks  []Disk

	// NodeName is empty until the pod is bound.
	NodeName, NominatedNodeName string
	// OwnNomination is the node that stork-lite has nominated the pod for.
	OwnNomination string
	// SchedulingFailure is why the scheduler's last attempt failed. It is empty before the first, and once the pod is bound.
	SchedulingFailure string
	// ResourceVersion is empty unless a nomination may have to be written, so that most status updates change no PodInfo.
	ResourceVersion string

	Gated, Running, Ready, Terminating bool
	// Evicted means that the pod is terminating because of an eviction, and Preempted that a scheduler has chosen it as a victim.
	Evicted, Preempted bool
}

// NewPodInfo converts pod. It keeps the annotation optOutKey, whose name an operator can change, beside the known ones.
func NewPodInfo(pod *corev1.Pod, optOutKey string) *PodInfo {
	info := &PodInfo{
		Key:               Key{Namespace: pod.Namespace, Name: pod.Name},
		UID:               pod.UID,
		Template:          newTemplate(pod, optOutKey),
		Labels:            NewLabels(pod.Labels),
		Created:           pod.CreationTimestamp.Time,
		Started:           cmp.Or(pod.Status.StartTime, &pod.CreationTimestamp).Time,
		Claims:            listClaimUses(pod),
		Disks:             listDisks(pod),
		NodeName:          pod.Spec.NodeName,
		NominatedNodeName: pod.Status.NominatedNodeName,
		OwnNomination:     pod.Annotations[keys.Nominated],
		Gated:             len(pod.Spec.SchedulingGates) > 0,
		Running:           pod.Status.Phase == corev1.PodRunning,
		Ready:             IsReady(pod),
		Terminating:       pod.DeletionTimestamp != nil,
	}
	for _, condition := range pod.Status.Conditions {
		info.applyCondition(condition)
	}
	if info.NodeName == "" || info.OwnNomination != "" {
		info.ResourceVersion = pod.ResourceVersion
	}
	return info
}

func (p *PodInfo) applyCondition(condition corev1.PodCondition) {
	switch condition.Type {
	case corev1.DisruptionTarget:
		p.Evicted = p.Terminating && condition.Reason == "EvictionByEvictionAPI"
		p.Preempted = condition.Status == corev1.ConditionTrue && condition.Reason == corev1.PodReasonPreemptionByScheduler
	case corev1.PodReady:
		if p.Ready {
			p.ReadySince = condition.LastTransitionTime.Time
		}
	case corev1.PodScheduled:
		if condition.Status == corev1.ConditionTrue {
			p.Scheduled = condition.LastTransitionTime.Time
		}
		if condition.Status == corev1.ConditionFalse && condition.Reason != corev1.PodReasonSchedulingGated && p.NodeName == "" {
			p.SchedulingFailure = condition.Reason + ": " + condition.Message
		}
	}
}

// IsFinished reports whether pod no longer needs resources or volumes.
func IsFinished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// IsReady reports whether pod passes its readiness checks.
func IsReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue
	})
}

// GetNodeName returns the node that the pod is bound to, or else the one that it is nominated for.
func (p *PodInfo) GetNodeName() string { return cmp.Or(p.NodeName, p.NominatedNodeName) }

// IsQueued reports whether a scheduler may pick the pod up.
func (p *PodInfo) IsQueued() bool { return p.NodeName == "" && !p.Terminating && !p.Gated }

// GetSchedulerNomination returns the node that a scheduler has nominated a queued pod for, or "".
// OwnNomination is only a hint: no pod was preempted for it, and the pod can go elsewhere.
func (p *PodInfo) GetSchedulerNomination() string {
	if !p.IsQueued() || p.NominatedNodeName == p.OwnNomination {
		return ""
	}
	return p.NominatedNodeName
}

// IsPreempting reports whether the scheduler's last attempt found no node, and preemption did.
// Its message says so whenever preemption has found none, so an unknown wording counts as preempting.
func (p *PodInfo) IsPreempting() bool {
	noCandidate := []string{"preemption: 0/", "preemption: no candidate node", "preemptionPolicy=Never"}
	return p.IsUnschedulable() && !slices.ContainsFunc(noCandidate, func(text string) bool { return strings.Contains(p.SchedulingFailure, text) })
}

// IsUnschedulable reports whether the scheduler's last failure was to find no node, and not an error.
func (p *PodInfo) IsUnschedulable() bool {
	return strings.HasPrefix(p.SchedulingFailure, corev1.PodReasonUnschedulable)
}

// GetPreemptionNode returns the node on which the pod has preempted others, or "". A nomination alone does not tell:
// from Kubernetes 1.35 on, a scheduler also nominates a pod that waits for its volumes.
func (p *PodInfo) GetPreemptionNode() string {
	if !p.IsPreempting() {
		return ""
	}
	return p.GetSchedulerNomination()
}

// HasStorage reports whether the pod has a claim, or waits for a node with an inline CSI volume.
func (p *PodInfo) HasStorage() bool {
	return len(p.Claims) > 0 || len(p.InlineDrivers) > 0 && p.NodeName == ""
}

// HasPersistentClaim reports whether the pod has a claim other than an ephemeral volume's.
func (p *PodInfo) HasPersistentClaim() bool {
	return slices.ContainsFunc(p.Claims, func(use ClaimUse) bool { return use.Template == nil })
}

// GetClaimKey returns the key of the claim of that name in the pod's namespace.
func (p *PodInfo) GetClaimKey(name string) Key { return Key{Namespace: p.Namespace, Name: name} }

// GetClaimUse returns how the pod uses the claim of that name, if it does.
func (p *PodInfo) GetClaimUse(name string) (_ ClaimUse, found bool) {
	index := slices.IndexFunc(p.Claims, func(use ClaimUse) bool { return use.Name == name })
	if index < 0 {
		return ClaimUse{}, false
	}
	return p.Claims[index], true
}

// NewReplacement returns the pod as its controller would create it again, before it is routed. It has the same Key.
func (p *PodInfo) NewReplacement() *PodInfo {
	replacement := &PodInfo{Key: p.Key, Template: p.Template, Labels: p.Labels, Claims: p.Claims, Disks: p.Disks}
	if p.Routed {
		template := *p.Template
		template.SchedulerName, template.Routed = p.RoutedFrom, false
		replacement.Template = &template
	}
	return replacement
}

// NewReference returns the subject of an Event about the pod.
func (p *PodInfo) NewReference() *corev1.ObjectReference {
	return &corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: p.Namespace, Name: p.Name, UID: p.UID}
}

// ComparePodNames orders pods by namespace, then by name.
func ComparePodNames(a, b *PodInfo) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}
