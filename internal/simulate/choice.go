package simulate

import (
	"math/rand/v2"
	"slices"

	"github.com/stork-lite/stork-lite/internal/fit"
	"github.com/stork-lite/stork-lite/internal/inflight"
	"github.com/stork-lite/stork-lite/internal/model"
	"github.com/stork-lite/stork-lite/pkg/placement"
)

// withNominations shows each pod that stork-lite has nominated as bound. kube-scheduler counts a nominated pod
// on its own node only, and in no score, but it will have bound that pod by the time it reaches a later one.
type withNominations struct {
	model.Snapshot
	copies map[*model.PodInfo]*model.PodInfo
}

func (s withNominations) ListPods(query model.PodQuery) []*model.PodInfo {
	pods := s.Snapshot.ListPods(query)
	for i, pod := range pods {
		if pod.OwnNomination == "" || !pod.IsQueued() || pod.NominatedNodeName != pod.OwnNomination {
			continue
		}
		if s.copies[pod] == nil {
			s.copies[pod] = newBoundCopy(pod, pod.OwnNomination)
		}
		pods[i] = s.copies[pod]
	}
	return pods
}

// NewWithNominations is NewWithAssumptions, with the pods that stork-lite has nominated on their nodes too.
func NewWithNominations(tracker *inflight.Tracker) *Simulator {
	s := New(tracker)
	s.Overlay = NewOverlay(withNominations{tracker.Cache, map[*model.PodInfo]*model.PodInfo{}})
	return s.addAssumptions()
}

// IsPredictable reports whether a node can be chosen for the pod before kube-scheduler reaches it. A wrong choice would be
// harmful: the scheduler counts the later nominations as present when it looks for another node.
func (c *Cycle) IsPredictable() bool {
	s, pod := c.simulator, c.Pod
	// The scheduler counts a nominated pod on its own node only, so nominations would distort a spread's skew.
	return !pod.InGang && len(pod.Spread)+len(c.Missing) == 0 && c.Pending == "" && c.IsIndependent() && s.tracker.Cache.HasExclusiveClaims(pod) &&
		!slices.ContainsFunc(fit.ResolveClaims(s, pod), func(claim fit.Claim) bool { return claim.Static != nil })
}

// ChooseReplica returns the replica's node that the pod would get, or nil if the replicas alone do not decide.
func (c *Cycle) ChooseReplica(strategy fit.ScoringStrategy) *model.NodeInfo {
	// With less than the full score, a replica's node may be no better than the nodes near it, which are not evaluated.
	return c.chooseAmong(c.evaluateStrictly(fit.KnownFilters, c.ListDecisiveReplicas()), placement.MaxScore, strategy)
}

// ChooseAnyNode returns a node that the pod could get, or nil. Among the best nodes it compares the load of a random sample,
// as the stock scheduler does.
func (c *Cycle) ChooseAnyNode(strategy fit.ScoringStrategy) *model.NodeInfo {
	// Only kube-scheduler scores other pods' preferred affinity.
	if strategy == fit.UnknownStrategy || fit.IsAttracted(c.simulator, c.Pod) {
		return nil
	}
	return c.chooseAmong(c.evaluateStrictly(fit.NoFilters, c.simulator.ListNodes()), 0, strategy)
}

// evaluateStrictly is Evaluate, but compares each candidate also with the nodes that only a Preferred rule rejects.
// Among the scheduler's candidates, such a rule may yield to the pod's preferences or to its workload's spread.
func (c *Cycle) evaluateStrictly(set fit.FilterSet, candidates []*model.NodeInfo) *placement.Evaluation {
	if c.strict == nil {
		c.strict = &Cycle{Input: c.Input, simulator: c.simulator, filters: c.filters, rejectionsByBatch: map[int][]*model.Reason{}, minEnforcement: model.Required}
	}
	return c.strict.Evaluate(set, candidates)
}

// chooseAmong applies kube-scheduler's filters only to the nodes that it is about to choose.
func (c *Cycle) chooseAmong(evaluation *placement.Evaluation, minScore int, strategy fit.ScoringStrategy) *model.NodeInfo {
	// Among other candidates, an ignored rule might have applied.
	if len(evaluation.FeasibleNodes) == 0 || evaluation.PreferenceIgnored {
		return nil
	}
	isOutranked, sampleSize := evaluation.MatchOutranked(), fit.CountSampledNodes(c.simulator.tracker.Cache.CountNodes())
	for _, tied := range slices.Backward(evaluation.GroupByScore()[minScore:]) {
		rand.Shuffle(len(tied), func(i, j int) { tied[i], tied[j] = tied[j], tied[i] })
		hasUncertainNode := false
		for sample := range slices.Chunk(tied, sampleSize) {
			for _, node := range c.SortByLoad(evaluation.SelectCandidates(sample), strategy) {
				switch {
				case c.CheckFit(fit.KnownFilters, node) != nil || isOutranked(node):
				case node.Cordoned || c.IsAvoided(node) || c.CheckFit(fit.UnknownFilters, node) != nil:
					hasUncertainNode = true
				default:
					return node
				}
			}
		}
		// The scheduler may still choose such a node, so a lesser one must not be chosen in its place.
		if hasUncertainNode {
			break
		}
	}
	return nil
}

// IsStillBest reports whether a node that was chosen for the pod earlier, and passes kube-scheduler's filters, could be chosen now.
// It does not compare loads.
func (c *Cycle) IsStillBest(node *model.NodeInfo) bool {
	evaluation := c.evaluateStrictly(fit.NoFilters, []*model.NodeInfo{node})
	return len(evaluation.FeasibleNodes) > 0 && !evaluation.PreferenceIgnored && c.IsPredictable() && !evaluation.MatchOutranked()(node) &&
		(c.IsDrawnTo(node) || c.ChooseReplica(fit.LeastAllocated) == nil)
}

// NewCapacityCheck returns a function that reports whether a pod still fits a node beside all of waiting that fit there now,
// unless their priority is lower.
func (s *Simulator) NewCapacityCheck(waiting []*model.PodInfo) func(*model.PodInfo, *model.NodeInfo) bool {
	filters := make([]*fit.Filter, len(waiting))
	return func(pod *model.PodInfo, node *model.NodeInfo) bool {
		with := NewOverlay(s.Overlay)
		for i, other := range waiting {
			if filters[i] == nil {
				filters[i] = fit.NewFilter(s.Overlay, s.version, other, fit.KnownFilters)
			}
			if other.Priority >= pod.Priority && filters[i].Check(node) == nil {
				with.AssumePod(other, node.Name)
			}
		}
		return len(with.assumed) == 0 || fit.NewFilter(with, s.version, pod, fit.KnownFilters).Check(node) == nil
	}
}
