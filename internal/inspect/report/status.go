package report

import (
	"cmp"
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/stork-lite/stork-lite/internal/cluster"
	"github.com/stork-lite/stork-lite/internal/inspect/diagnosis"
	"github.com/stork-lite/stork-lite/internal/inspect/load"
	"github.com/stork-lite/stork-lite/pkg/driver"
	"github.com/stork-lite/stork-lite/pkg/placement"
)

// Status is how close pods are to their data, and what keeps them from it.
type Status struct {
	// Namespace is empty for all namespaces.
	Namespace string `json:"namespace,omitempty"`
	// Localities counts Pods, from the closest to the unknown.
	Localities []LocalityCount `json:"localities"`
	// Pods are the placed ones with a volume that a driver owns or that is pinned to a node, the farthest from their data first.
	Pods []PlacedPod `json:"pods"`
	// Escaped names, as NAMESPACE/NAME, the pods that would be routed if they were created now, but were not.
	Escaped []string     `json:"escaped"`
	Gain    Gain         `json:"gain"`
	Waiting []WaitingPod `json:"waiting"`
	// Undetermined are the pods that have not started, for a reason that could not be read.
	Undetermined []WaitingPod `json:"undetermined,omitempty"`
	AtRisk       []PodAtRisk  `json:"atRisk"`
	// Warnings are what will hurt later.
	Warnings []Warning      `json:"warnings"`
	Pools    []Pool         `json:"pools"`
	Storage  []StorageNodes `json:"storage"`
	Drivers  DriverViews    `json:"drivers"`
	// Unread is set if the cluster was read in part. Only Waiting, Undetermined, AtRisk and Warnings are filled then.
	Unread Unread `json:"unread,omitempty"`
}

// HasTrouble reports whether storage keeps a pod from running, or has failed under one.
func (s *Status) HasTrouble() bool { return len(s.Waiting)+len(s.AtRisk) > 0 }

// IsUndetermined reports whether a pod may be stuck for a reason that could not be read.
func (s *Status) IsUndetermined() bool { return len(s.Undetermined) > 0 }

// LocalityCount is how many pods are at one distance from their data.
type LocalityCount struct {
	Locality placement.Locality `json:"locality"`
	Pods     int                `json:"pods"`
}

// PlacedPod is a pod with its distance from the farthest of its volumes.
type PlacedPod struct {
	Namespace string             `json:"namespace"`
	Name      string             `json:"name"`
	Node      string             `json:"node"`
	Scheduler string             `json:"scheduler"`
	Locality  placement.Locality `json:"locality"`
}

// WaitingPod is a pod that its storage keeps from getting a node, from running on the one that it has, or from terminating.
type WaitingPod struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Node      string `json:"node,omitempty"`
	// Reason is the cause's message.
	Reason string           `json:"reason"`
	Cause  *diagnosis.Cause `json:"cause"`
}

// PodAtRisk is a running pod whose storage has failed.
type PodAtRisk struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Node      string `json:"node"`
	placement.Risk
	Cause *diagnosis.Cause `json:"cause"`
}

// StorageNodes names the nodes by the state of one storage system on them.
type StorageNodes struct {
	Driver      string                    `json:"driver"`
	Provisioner string                    `json:"provisioner"`
	Nodes       map[driver.State][]string `json:"nodes"`
}

// NodesByState groups the nodes by the state of a storage system on them.
func (r Reporter) NodesByState(storage placement.Storage) StorageNodes {
	grouped := StorageNodes{Driver: storage.Driver, Provisioner: storage.Provisioner, Nodes: map[driver.State][]string{}}
	for _, node := range r.Cache.ListNodes() {
		state := storage.GetState(node)
		grouped.Nodes[state] = append(grouped.Nodes[state], node.Name)
	}
	return grouped
}

// Status surveys the pods of a namespace, or of all if it is empty.
func (r Reporter) Status(ctx context.Context, namespace string) (*Status, error) {
	return r.StatusOf(ctx, namespace, labels.Everything())
}

// StatusOf is Status for the pods with some labels.
func (r Reporter) StatusOf(ctx context.Context, namespace string, selector labels.Selector) (*Status, error) {
	c, systems, spread := diagnosis.NewSampled(r.Snapshot), placement.Systems{}, diagnosis.Spread{}
	s := &Status{
		Namespace: namespace, Pods: []PlacedPod{}, Escaped: []string{}, Unread: r.Unread, Waiting: []WaitingPod{}, AtRisk: []PodAtRisk{}, Warnings: []Warning{},
		Pools: poolsOf(c, func(string) bool { return true }), Storage: []StorageNodes{}, Gain: Gain{Installed: r.isInstalled(), Pods: []string{}, gainsByDriver: map[string]bool{}},
	}
	for pod := range r.Pods.ListInNamespace(namespace) {
		if diagnosis.StageOf(pod) == diagnosis.Finished || !diagnosis.CanBeStuck(pod) || !selector.Matches(labels.Set(pod.Labels)) {
			continue
		}
		cause, facts := c.DiagnosePod(ctx, pod)
		s.addCause(pod.Namespace, pod.Name, pod.Spec.NodeName, cause, r.Cache.GetRisk(facts))
		if pod.DeletionTimestamp == nil && load.HasStorage(pod) && !r.IsPartial() {
			systems.Add(&facts.SchedulingInput)
			spread.Add(c, facts)
			r.addPod(ctx, c, s, facts)
		}
	}
	spread.Diagnose(c, s.warn)
	s.addWarnings(ctx, c, selector)
	for _, provisioner := range slices.Sorted(maps.Keys(systems)) {
		s.Storage = append(s.Storage, r.NodesByState(systems[provisioner]))
	}
	if !r.IsPartial() {
		s.Drivers, _ = r.DriverViews(ctx, corev1.NamespaceAll) // Most users may not read the daemon's Lease. doctor says so.
	}
	s.summarize()
	s.Gain.summarize(r, namespace == "" && selector.Empty())
	return s, nil
}

func (s *Status) addCause(namespace, name, node string, cause *diagnosis.Cause, risk placement.Risk) {
	switch {
	case cause.IsStuck():
		s.Waiting = append(s.Waiting, WaitingPod{namespace, name, node, cause.Message, cause})
	case cause.IsUndetermined():
		s.Undetermined = append(s.Undetermined, WaitingPod{namespace, name, node, cause.Message, cause})
	case cause.IsAtRisk():
		s.AtRisk = append(s.AtRisk, PodAtRisk{namespace, name, node, cmp.Or(risk, placement.Risk{Code: cause.Code, Message: cause.Message}), cause})
	}
}

func (r Reporter) addPod(ctx context.Context, c *diagnosis.Cluster, s *Status, facts *cluster.Input) {
	pod, owned := facts.Pod, len(facts.Volumes) > 0
	if owned && r.routing(ctx, pod).Outcome == Escaped {
		s.Escaped = append(s.Escaped, pod.String())
		s.Gain.addPod(r, c, facts)
	}
	if pod.NodeName == "" {
		return
	}
	if locality := facts.GetLocality(r.Cache.ResolveNode(pod.NodeName)).Farthest; owned || locality != placement.UnknownLocality {
		s.Pods = append(s.Pods, PlacedPod{pod.Namespace, pod.Name, pod.NodeName, pod.SchedulerName, locality})
	}
	s.warn(pod.Namespace, c.Unseen(facts), cmp.Or(diagnosis.DiagnoseDegraded(facts), diagnosis.SoleReplica(facts)))
}

func (s *Status) summarize() {
	var counts [placement.OnData + 1]int
	for _, pod := range s.Pods {
		counts[pod.Locality]++
	}
	for locality, pods := range slices.Backward(counts[:]) {
		s.Localities = append(s.Localities, LocalityCount{placement.Locality(locality), pods})
	}
	// Nothing can be done about an unknown locality, so those pods come last.
	urgency := func(pod PlacedPod) placement.Locality { return cmp.Or(pod.Locality, placement.OnData+1) }
	slices.SortStableFunc(s.Pods, func(a, b PlacedPod) int { return cmp.Compare(urgency(a), urgency(b)) })
}
