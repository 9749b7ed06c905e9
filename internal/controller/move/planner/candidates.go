// Package planner decides which running pods to move, in which order, and why others must stay. It evicts nothing.
package planner

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/stork-lite/stork-lite/internal/cluster"
	"github.com/stork-lite/stork-lite/internal/controller/move/replacement"
	"github.com/stork-lite/stork-lite/internal/inflight"
	"github.com/stork-lite/stork-lite/internal/model"
	"github.com/stork-lite/stork-lite/internal/watch"
	"github.com/stork-lite/stork-lite/pkg/driver"
	"github.com/stork-lite/stork-lite/pkg/placement"
)

// Cause is why a running pod would be better off on another node.
type Cause string

// The causes, the most urgent first. A pod on failed storage has no other.
const (
	FailedStorage Cause = "failed-storage"
	OffData       Cause = "off-data"
	TopologySkew  Cause = "topology-skew"
)

// ListCauses returns all causes.
func ListCauses() []Cause { return []Cause{FailedStorage, OffData, TopologySkew} }

// Scope selects the pods that may be moved.
type Scope struct {
	// Namespace is empty for all namespaces, and Selector nil for all pods.
	Namespace string
	Selector  labels.Selector
	// Names is empty for all pods.
	Names  []string
	Causes []Cause
	// Unattended is the daemon's scope: a move for locality that means downtime needs the pod's consent.
	Unattended bool
	// NoDowntime excludes every move that means downtime.
	NoDowntime bool

	SchedulerName string
	// RoutedNamespaces selects the namespaces whose new pods reach the webhook.
	RoutedNamespaces labels.Selector
}

func (s Scope) containsPod(pod *model.PodInfo) bool {
	return (s.Namespace == "" || pod.Namespace == s.Namespace) && (s.Selector == nil || s.Selector.Matches(pod.Labels)) &&
		(len(s.Names) == 0 || slices.Contains(s.Names, pod.Name))
}

// NeedsRouting reports whether the pod's replacement reaches the scheduler only through the webhook.
func (s Scope) NeedsRouting(pod *model.PodInfo) bool {
	return pod.NewReplacement().SchedulerName != s.SchedulerName
}

// Planner plans from the cache alone.
type Planner struct {
	Cache    *cluster.Cache
	Postgres *cluster.PostgresClusters
	tracker  *inflight.Tracker
	budgets  *watch.Table[*policyv1.PodDisruptionBudget, model.Budget]
	machines *cluster.Machines
}

// New adds the kinds that a plan needs to the tracker's cache, which must still be empty.
func New(tracker *inflight.Tracker) *Planner {
	cache := tracker.Cache
	cache.WatchNamespaces()
	return &Planner{cache, cache.WatchPostgresClusters(), tracker, cache.WatchBudgets(false), cache.WatchMachines()}
}

// Candidate is a pod with a cause to move. A pod with two causes is two candidates.
type Candidate struct {
	*model.PodInfo
	// Group is the pod's workload, whose members are moved one at a time.
	Group       *cluster.WorkloadGroup
	Cause       Cause
	Description string
	// Downtime is why the workload would be down during the move, or "".
	Downtime string
	// BlockReason is why the pod must stay, wherever it might go. Transient means that it will be gone in a moment.
	BlockReason string
	Transient   bool

	// losesLocality means that no replica is on a node that would lessen the skew.
	losesLocality bool
}

// Collection is the input of a plan.
type Collection struct {
	// Candidates are sorted by name.
	Candidates []*Candidate
	Budgets    []*model.Budget
	Groups     *cluster.WorkloadGroups
	// Systems are those that bound pods use.
	Systems placement.Systems
	// Outage is why no pod should move: so many nodes look down that the fault is probably not theirs.
	Outage string
	// UnstableNodes may be flapping, and get no pod. The caller sets them.
	UnstableNodes map[string]bool
}

// CollectCandidates finds the pods in scope that have a cause to move.
func (p *Planner) CollectCandidates(ctx context.Context, scope Scope, now time.Time) *Collection {
	collection := &Collection{Budgets: p.budgets.List(), Groups: p.Cache.GroupWorkloads(), Systems: placement.Systems{}}
	nodesInUse, skewFinder := map[nodeUse]bool{}, p.newSkewFinder()
	for _, group := range collection.Groups.All {
		checker := evictionChecker{Planner: p, scope: scope, now: now, group: group}
		findCrowdedPods := sync.OnceValue(func() map[*model.PodInfo]bool { return skewFinder.findCrowdedPods(group) })
		var members []member
		for _, pod := range group.Pods {
			if len(pod.Claims) == 0 || pod.NodeName == "" {
				continue
			}
			input, node := p.Cache.GetStorageInput(ctx, pod), p.Cache.ResolveNode(pod.NodeName)
			collection.Systems.Add(&input.SchedulingInput)
			for i := range input.Volumes {
				nodesInUse[nodeUse{input.Volumes[i].Storage.Provisioner, pod.NodeName}] = true
			}
			cause, description := findCause(&input.SchedulingInput, node)
			if cause == FailedStorage {
				checker.podAtRisk = pod
			}
			if pod.Terminating || !scope.containsPod(pod) {
				continue
			}
			if slices.Contains(scope.Causes, cause) {
				members = append(members, member{&Candidate{PodInfo: pod, Cause: cause, Description: description}, input, node})
			}
			if cause != FailedStorage && slices.Contains(scope.Causes, TopologySkew) && len(input.Volumes) > 0 && findCrowdedPods()[pod] {
				if candidate := skewFinder.findSkew(ctx, pod, node); candidate != nil {
					members = append(members, member{candidate, input, node})
				}
			}
		}
		collection.Candidates = append(collection.Candidates, checker.checkCandidates(ctx, members)...)
	}
	slices.SortStableFunc(collection.Candidates, func(a, b *Candidate) int { return model.ComparePodNames(a.PodInfo, b.PodInfo) })
	nodes := p.Cache.ListNodes()
	for _, provisioner := range slices.Sorted(maps.Keys(collection.Systems)) {
		collection.Outage = cmp.Or(collection.Outage, detectOutage(collection.Systems[provisioner], nodes, nodesInUse))
	}
	return collection
}

// findCause returns an empty cause if the pod is well placed on node.
func findCause(input *placement.SchedulingInput, node *model.NodeInfo) (_ Cause, description string) {
	if risk := input.GetRisk(node); risk.Code != "" {
		return FailedStorage, risk.Message
	}
	if input.SkipScoring || len(input.ListBetterReplicas(node)) == 0 {
		return "", ""
	}
	return OffData, fmt.Sprintf("node %s has no usable replica of claim %s", node.Name, strings.Join(input.GetLocality(node).RemoteClaims, " or "))
}

// nodeUse is a node that runs a pod with a volume of provisioner.
type nodeUse struct{ provisioner, node string }

// detectOutage returns a reason if more than one node of storage looks down, and over a third of them.
// The fault is then more likely in whatever reports on them.
func detectOutage(storage placement.Storage, nodes []*model.NodeInfo, nodesInUse map[nodeUse]bool) string {
	downCount, nodeCount := 0, 0
	for _, node := range nodes {
		state := storage.GetState(node)
		// Nodes outside the storage system must not dilute the count.
		_, listed := storage.Health[node.Name]
		isOutside := state == driver.Absent || len(storage.Health) > 0 && storage.ListsAllNodes && !listed
		if isOutside && !nodesInUse[nodeUse{storage.Provisioner, node.Name}] {
			continue
		}
		if nodeCount++; state > driver.Online || node.NotReady {
			downCount++
		}
	}
	if downCount > 1 && 3*downCount > nodeCount {
		return fmt.Sprintf("%d of the %d nodes of %s look down", downCount, nodeCount, storage.Provisioner)
	}
	return ""
}

// GetRank returns how well a bound pod's node serves it. known is false while one of its drivers is stale.
func (p *Planner) GetRank(ctx context.Context, pod *model.PodInfo) (_ placement.PlacementRank, known bool) {
	input := p.Cache.GetStorageInput(ctx, pod)
	return input.GetPlacementRank(p.Cache.ResolveNode(pod.NodeName)), p.Cache.FindStaleDriver(input) == ""
}

// NewReplacementInput returns what the cache knows about the replacement of pod, whose whole object is object.
func (p *Planner) NewReplacementInput(pod *model.PodInfo, object *corev1.Pod) replacement.Input {
	input := replacement.Input{Pod: object, Overlaps: pod.Launcher, Version: p.Cache.GetVersion()}
	if postgres := p.Postgres.GetByInstance(pod); postgres != nil {
		input.PostgresImage = postgres.Image
	}
	return input
}

// HasBudgets reports whether the cache has any PodDisruptionBudget.
func (p *Planner) HasBudgets() bool { return len(p.budgets.List()) > 0 }
