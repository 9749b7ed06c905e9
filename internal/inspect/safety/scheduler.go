package safety

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/stork-lite/stork-lite/internal/cluster"
	"github.com/stork-lite/stork-lite/internal/controller/registrar"
	"github.com/stork-lite/stork-lite/internal/fit"
	"github.com/stork-lite/stork-lite/internal/inspect/printer"
	"github.com/stork-lite/stork-lite/internal/model"
	"github.com/stork-lite/stork-lite/internal/routing"
	"github.com/stork-lite/stork-lite/internal/simulate"
	"github.com/stork-lite/stork-lite/pkg/placement"
)

// sampleSize is how many nodes a scheduler that samples tries first, and how many it tries for a preemption.
const sampleSize = 16

// sampleStep is how many nodes of a sample the next one omits. The others are still in the processor's cache.
const sampleStep = 2

// scheduler places new pods on the state's overlay.
type scheduler struct {
	*state
	// down take no pod.
	down nodeSet
	// upNodes caches the other nodes.
	upNodes []*model.NodeInfo
	// isSampling makes it try a few nodes before all, for a question that is too large for every pod to try every node.
	isSampling bool
	// ranksByStorage applies stork-lite's scores also to the pods that it does not schedule.
	ranksByStorage bool
}

// snapshotView is the cache without the nodes that have been deleted.
type snapshotView struct {
	model.Snapshot
	nodes   []*model.NodeInfo
	deleted nodeSet
}

func (v snapshotView) ListNodes() []*model.NodeInfo { return v.nodes }

func (v snapshotView) GetNode(name string) *model.NodeInfo {
	if v.deleted.Has(name) {
		return nil
	}
	return v.Snapshot.GetNode(name)
}

// resetOverlay discards the last simulation.
func (s *state) resetOverlay(deleted nodeSet) {
	if s.Overlay = s.overlayWithAllNodes; len(deleted) > 0 {
		s.Overlay = simulate.NewOverlay(snapshotView{s.Cache, excludeNodes(s.nodes, deleted), deleted})
	}
	s.Reset()
}

func excludeNodes(nodes []*model.NodeInfo, excluded nodeSet) []*model.NodeInfo {
	return slices.DeleteFunc(slices.Clone(nodes), func(node *model.NodeInfo) bool { return excluded.Has(node.Name) })
}

// Attempt is the result of scheduling one pod.
type Attempt struct {
	*simulate.Cycle
	Evaluation *placement.Evaluation
	// Target is nil if no existing node takes the pod. NeedsNewNode then means that an autoscaler adds one that does.
	Target       *model.NodeInfo
	NeedsNewNode bool
	// Obstacle is why the pod has no node, or may not start on the one that it gets. It is empty if the pod starts.
	Obstacle string
	Fix      string
	// isTransient means that Obstacle may end when other nodes recover.
	isTransient bool
	victims     []*model.PodInfo
}

// IsStranded reports whether the pod gets no node.
func (a *Attempt) IsStranded() bool { return a.Target == nil && !a.NeedsNewNode }

// schedule finds the node for the pod of cycle, and changes nothing. An autoscaler can add a node like one of templates.
func (s *scheduler) schedule(ctx context.Context, cycle *simulate.Cycle, templates []*model.NodeInfo) *Attempt {
	attempt, reachable := &Attempt{Cycle: cycle}, s.listCandidates(cycle)
	candidates := reachable
	if len(reachable) == len(s.nodes) && len(s.down) > len(s.nodes)/2 {
		// Otherwise each pod would pass over all the nodes that are down.
		if s.upNodes == nil {
			s.upNodes = excludeNodes(s.nodes, s.down)
		}
		candidates = s.upNodes
	}
	if s.isSampling && len(candidates) > sampleSize {
		attempt.Evaluation, _ = cycle.EvaluateAfterWait(fit.KnownFilters, s.sampleNodes(cycle, candidates))
	}
	if attempt.Evaluation == nil || len(attempt.Evaluation.FeasibleNodes) == 0 {
		attempt.Evaluation, _ = cycle.EvaluateAfterWait(fit.KnownFilters, excludeNodes(candidates, s.down))
	}
	if len(attempt.Evaluation.FeasibleNodes) > 0 {
		isRouted := s.isRouted(ctx, cycle.Pod)
		// The scores compare each node with all others, which a sample is meant to avoid.
		if (isRouted || s.ranksByStorage) && !s.isSampling {
			attempt.Target = cycle.RankNodes(attempt.Evaluation)[0].NodeInfo
		} else {
			attempt.Target = cycle.SortByLoad(attempt.Evaluation.FeasibleNodes, fit.LeastAllocated)[0]
		}
		attempt.checkStart(isRouted)
		return attempt
	}
	if attempt.Target, attempt.victims = s.preempt(attempt); attempt.Target != nil {
		return attempt
	}
	if attempt.NeedsNewNode = slices.ContainsFunc(templates, func(node *model.NodeInfo) bool { return s.fitsNewNode(cycle, node) }); !attempt.NeedsNewNode {
		s.describeRejections(attempt, reachable)
	}
	return attempt
}

// listCandidates returns the nodes that the narrowest node affinity among the pod's volumes allows.
func (s *scheduler) listCandidates(cycle *simulate.Cycle) []*model.NodeInfo {
	nodes := s.nodes
	for _, claim := range s.Cache.ResolveClaims(cycle.Pod) {
		if claim.Volume != nil && claim.Volume.NodeAffinity != nil && claim.Volume.InTree == nil {
			if reachable := s.listReachableNodes(claim.Volume.NodeAffinity); len(reachable) < len(nodes) {
				nodes = reachable
			}
		}
	}
	return nodes
}

// sampleNodes returns the nodes of the pod's replicas, and the next few of nodes.
func (s *scheduler) sampleNodes(cycle *simulate.Cycle, nodes []*model.NodeInfo) (sample []*model.NodeInfo) {
	addNode := func(node *model.NodeInfo) {
		if node.ID != 0 && !s.down.Has(node.Name) && !slices.Contains(sample, node) {
			sample = append(sample, node)
		}
	}
	for i := range cycle.Volumes {
		for _, replica := range cycle.Volumes[i].Replicas {
			addNode(replica)
		}
	}
	start, replicaCount := s.nextSampleIndex, len(sample)
	for i := start; i < start+len(nodes) && len(sample) < sampleSize; i++ {
		if len(sample) < replicaCount+sampleStep {
			s.nextSampleIndex = i + 1
		}
		addNode(nodes[i%len(nodes)])
	}
	return sample
}

// isRouted reports whether stork-lite's rules apply to a new pod. Without its webhook in the input, the pod's last routing tells.
func (s *scheduler) isRouted(ctx context.Context, pod *model.PodInfo) bool {
	if pod.SchedulerName == s.schedulerName {
		return true
	}
	routes, known := s.RoutesIn(pod.Namespace)
	if !known {
		existing := s.Cache.GetPod(pod.Key)
		routes = existing != nil && existing.Routed && !s.IsExhaustive() || s.Webhooks.Get("", registrar.ConfigurationName) != nil
	}
	return routes && routing.Decide(ctx, s.Cache, cluster.CacheOnly, routing.Subject{Pod: pod}).Outcome == routing.Routed
}

// checkStart sets the obstacle of a pod that has feasible nodes, if it may not start on the one that it gets.
func (a *Attempt) checkStart(isRouted bool) {
	for i := range a.Volumes {
		volume := &a.Volumes[i]
		for _, consumer := range volume.Consumers {
			isElsewhere := func(node *model.NodeInfo) bool { return node.Name != consumer.Node }
			if consumer.IsActive() && volume.HasWriteConflict(consumer) && slices.ContainsFunc(a.Evaluation.FeasibleNodes, isElsewhere) {
				a.Obstacle = fmt.Sprintf("claim %s attaches to one node only, where another replica uses it", volume.Claim)
				a.Fix = "Give each replica its own claim, with a StatefulSet's volumeClaimTemplates, or use a ReadWriteMany volume."
				return
			}
		}
	}
	for i, reason := range a.Evaluation.Rejections {
		if node := a.Evaluation.Candidates[i]; !isRouted && reason != nil && a.wouldBeStuckOn(node, reason) {
			a.Obstacle, a.isTransient = "its scheduler may pick "+node.Name+", and "+reason.Describe(node.Name), isOutage(reason.Code)
			a.Fix = "Have stork-lite schedule it, or give it an affinity for the nodes where its storage works."
			return
		}
	}
	if index := slices.IndexFunc(a.Evaluation.FeasibleNodes, func(node *model.NodeInfo) bool { return node.NotReady }); index >= 0 {
		a.Obstacle, a.isTransient = "it tolerates "+a.Evaluation.FeasibleNodes[index].Name+", which is not Ready", true
		a.Fix = "Bring that node back, or narrow the pod's tolerations."
		return
	}
	// A node with no status is a manifest's, and has no limit to check.
	if reason := a.CheckFit(fit.UnknownFilters, a.Target); reason != nil && len(a.Target.Allocatable) > 0 {
		a.Obstacle, a.Fix = reason.Describe(a.Target.Name), "Check that it fits there, and waive this reason."
	}
}

// wouldBeStuckOn reports whether the pod never starts if another scheduler binds it to node, which is rejected for reason.
func (a *Attempt) wouldBeStuckOn(node *model.NodeInfo, reason *model.Reason) bool {
	switch reason.Code {
	case placement.DriverAbsent, placement.DriverOffline, placement.VolumeInUse, placement.NoNewReplica, "no_attach", "node_excluded":
		return true
	case placement.NotLocal:
		return slices.ContainsFunc(a.Volumes, func(volume placement.Volume) bool { return volume.Pinned })
	case "no_room", "room_promised":
		// A failed provisioning is retried on another node, unless one of the pod's other claims has got its volume here.
		return len(a.NewClaims) > 1 && slices.ContainsFunc(a.CapacityRequests, func(request placement.CapacityRequest) bool {
			return slices.ContainsFunc(node.Pools, func(pool *model.Pool) bool {
				remaining, found := request.Remaining[pool.ID]
				return pool.Class == request.Class && slices.ContainsFunc(request.Claims, func(claim placement.NewClaim) bool { return !found || claim.Size <= remaining })
			})
		})
	}
	return false
}

// isOutage reports whether code is a node's temporary state.
func isOutage(code model.Code) bool {
	return slices.Contains([]model.Code{fit.NodeCordoned, fit.NodeNotReady, placement.DriverOffline, placement.ReplicasDown, "no_attach"}, code)
}

// describeRejections sets the obstacle of a pod that has no node. It names first the nodes that came nearest to passing.
func (s *scheduler) describeRejections(attempt *Attempt, reachable []*model.NodeInfo) {
	var clauses []string
	if len(reachable) < len(s.nodes) {
		clauses = append(clauses, "its volume allows only "+cmp.Or(printer.FormatTruncatedList(model.GetNodeNames(reachable)), "nodes that do not exist"))
	}
	groups, rules := attempt.Evaluation.GroupRejections(), slices.Concat(fit.ListRules(fit.KnownFilters), placement.ListRules())
	getRuleIndex := func(group model.RejectionGroup) int {
		return slices.IndexFunc(rules, func(rule model.Rule) bool { return rule.Code == group.Code && rule.Enforcer == group.Enforcer })
	}
	slices.SortStableFunc(groups, func(a, b model.RejectionGroup) int { return getRuleIndex(b) - getRuleIndex(a) })
	for _, group := range groups {
		attempt.Fix, attempt.isTransient = cmp.Or(attempt.Fix, group.Fix), attempt.isTransient || isOutage(group.Code)
		if group.Code == "room_promised" {
			group.Reason = &model.Reason{Rule: group.Rule, Predicate: strings.TrimSuffix(group.Predicate, " after the claims already on their way")}
			attempt.Fix = "Free or add space, or ask for less."
		}
		if clause := group.Describe(group.Nodes[0]); len(group.Nodes) > 1 {
			clauses = append(clauses, fmt.Sprintf("%s (and so for %d more)", clause, len(group.Nodes)-1))
		} else {
			clauses = append(clauses, clause)
		}
	}
	const maxClauseCount = 3
	attempt.Obstacle = cmp.Or(strings.Join(clauses[:min(len(clauses), maxClauseCount)], "; "), "there is no other node")
	attempt.Fix = cmp.Or(attempt.Fix, "Add a node that it can use, or copy its data to a volume that other nodes reach.")
}
