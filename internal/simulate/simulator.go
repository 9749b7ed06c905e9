package simulate

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/stork-lite/stork-lite/internal/cluster"
	"github.com/stork-lite/stork-lite/internal/fit"
	"github.com/stork-lite/stork-lite/internal/inflight"
	"github.com/stork-lite/stork-lite/internal/model"
	"github.com/stork-lite/stork-lite/pkg/placement"
)

// Simulator runs scheduling cycles on one overlay. It is cheap to create, and is for one request or one pass over many pods.
type Simulator struct {
	*Overlay
	tracker  *inflight.Tracker
	inflight *inflight.Reader
	version  model.Version
	// storageInputs caches the inputs of other pods, which are being placed or are about to be.
	storageInputs map[model.Key]*cluster.Input
}

// New starts from the tracker's cache and its assumed state.
func New(tracker *inflight.Tracker) *Simulator {
	return &Simulator{NewOverlay(tracker.Cache), tracker, tracker.NewReader(), tracker.Cache.GetVersion(), map[model.Key]*cluster.Input{}}
}

// Cycle is one pod's scheduling cycle. It is valid until the overlay changes.
type Cycle struct {
	*cluster.Input
	simulator *Simulator
	filters   map[fit.FilterSet]*fit.Filter
	// rejectionsByBatch caches the results of listAlternatives, by the index of a batch's first node.
	rejectionsByBatch map[int][]*model.Reason
	comparison        placement.Comparison
	// minEnforcement is the lowest level of the rules that listAlternatives applies. In strict it is Required.
	minEnforcement model.Enforcement
	strict         *Cycle
}

// NewCycle builds the pod's input. It cannot fail with cluster.CacheOnly.
func (s *Simulator) NewCycle(ctx context.Context, mode cluster.ReadMode, pod *model.PodInfo) (*Cycle, error) {
	input, err := s.inflight.BuildSchedulingInput(ctx, mode, pod, s.Overlay)
	if err != nil {
		return nil, err
	}
	input.Now = time.Now()
	spreadGroups := s.tracker.Cache.ListSpreadGroups(pod)
	if len(input.Volumes) > 0 {
		s.addPreferences(input, len(spreadGroups) > 0)
		s.addHeadroom(ctx, input)
	}
	s.addGroups(ctx, input, spreadGroups)
	return &Cycle{Input: input, simulator: s, filters: map[fit.FilterSet]*fit.Filter{}, rejectionsByBatch: map[int][]*model.Reason{}}, nil
}

// NewCachedCycle is NewCycle with cluster.CacheOnly.
func (s *Simulator) NewCachedCycle(ctx context.Context, pod *model.PodInfo) *Cycle {
	cycle, _ := s.NewCycle(ctx, cluster.CacheOnly, pod)
	return cycle
}

// CheckFit returns the first of kube-scheduler's filters in set that rejects node, or nil.
func (c *Cycle) CheckFit(set fit.FilterSet, node *model.NodeInfo) *model.Reason {
	return c.getFilter(set).Check(node)
}

func (c *Cycle) getFilter(set fit.FilterSet) *fit.Filter {
	if c.filters[set] == nil {
		c.filters[set] = fit.NewFilter(c.simulator.Overlay, c.simulator.version, c.Pod, set)
	}
	return c.filters[set]
}

// Evaluate applies kube-scheduler's filters in set to candidates, and then stork-lite's to those that pass.
// The scores compare each with all nodes that could take the pod, whether or not they are among candidates.
func (c *Cycle) Evaluate(set fit.FilterSet, candidates []*model.NodeInfo) *placement.Evaluation {
	return c.evaluateInput(c.SchedulingInput, set, candidates)
}

// EvaluateRequired is Evaluate with only those of stork-lite's rules that apply however long the pod has waited.
// Its result for a node does not depend on the other candidates.
func (c *Cycle) EvaluateRequired(set fit.FilterSet, candidates ...*model.NodeInfo) *placement.Evaluation {
	input := c.SchedulingInput
	input.MinEnforcement, input.WaitTimedOut = model.Required, true
	return c.evaluateInput(input, set, candidates)
}

// EvaluateAfterWait is Evaluate, but if that leaves no node only because of Deferred rules, it returns the result once their
// wait has timed out, and their rejections.
func (c *Cycle) EvaluateAfterWait(set fit.FilterSet, candidates []*model.NodeInfo) (_ *placement.Evaluation, deferred []model.RejectionGroup) {
	current := c.Evaluate(set, candidates)
	if len(current.FeasibleNodes) > 0 {
		return current, nil
	}
	input := c.SchedulingInput
	input.WaitTimedOut = true
	later := c.evaluateInput(input, set, candidates)
	if len(later.FeasibleNodes) == 0 {
		return current, nil
	}
	return later, slices.DeleteFunc(current.GroupRejections(), func(group model.RejectionGroup) bool { return group.Enforcement != model.Deferred })
}

func (c *Cycle) evaluateInput(input placement.SchedulingInput, set fit.FilterSet, candidates []*model.NodeInfo) *placement.Evaluation {
	rejections := make([]*model.Reason, len(candidates))
	if set != fit.NoFilters {
		filter := c.getFilter(set)
		for i, node := range candidates {
			rejections[i] = filter.Check(node)
		}
	}
	input.ListAlternatives, input.Comparison = c.listAlternatives, &c.comparison
	return placement.EvaluateRemaining(&input, candidates, rejections)
}

// listAlternatives returns all nodes, and a predicate for those that could take the pod once it has waited.
// Few are usually asked about, so stork-lite's rules are applied to one batch of nodes at a time.
func (c *Cycle) listAlternatives() ([]*model.NodeInfo, func(*model.NodeInfo) bool) {
	const batchSize = 64
	nodes := c.simulator.ListNodes()
	return nodes, func(node *model.NodeInfo) bool {
		if c.CheckFit(fit.KnownFilters, node) != nil {
			return false
		}
		index, _ := slices.BinarySearchFunc(nodes, node, model.CompareNodeNames)
		start := index - index%batchSize
		if c.rejectionsByBatch[start] == nil {
			c.rejectionsByBatch[start] = c.filterAlternatives(nodes[start:min(start+batchSize, len(nodes))])
		}
		return c.rejectionsByBatch[start][index-start] == nil
	}
}

// filterAlternatives returns stork-lite's rejections of nodes. A Preferred rule depends on which other nodes
// kube-scheduler accepts, so only if one has applied are its slower filters run on all of them.
func (c *Cycle) filterAlternatives(nodes []*model.NodeInfo) []*model.Reason {
	input := c.SchedulingInput
	input.WaitTimedOut, input.MinEnforcement = true, c.minEnforcement
	rejections := placement.Evaluate(&input, nodes).Rejections
	if !slices.ContainsFunc(rejections, func(reason *model.Reason) bool { return reason != nil && reason.Enforcement != model.Required }) {
		return rejections
	}
	for i, node := range nodes {
		rejections[i] = c.CheckFit(fit.KnownFilters, node)
	}
	return placement.EvaluateRemaining(&input, nodes, rejections).Rejections
}

// RankNodes returns the feasible nodes of evaluation, the one that the pod is most likely to get first: by points, then as SortByLoad does.
func (c *Cycle) RankNodes(evaluation *placement.Evaluation) []placement.ScoredNode {
	ranked, loadIndexes := evaluation.RankNodes(), map[*model.NodeInfo]int{}
	for i, node := range c.SortByLoad(evaluation.FeasibleNodes, fit.LeastAllocated) {
		loadIndexes[node] = i
	}
	slices.SortFunc(ranked, func(a, b placement.ScoredNode) int {
		return cmp.Or(b.Points-a.Points, loadIndexes[a.NodeInfo]-loadIndexes[b.NodeInfo])
	})
	return ranked
}

// SortByLoad returns nodes in kube-scheduler's order for equal points: the avoided ones last, and otherwise as strategy rates them.
// The number of pods decides among nodes that report no allocatable resources. Ties keep their order.
func (c *Cycle) SortByLoad(nodes []*model.NodeInfo, strategy fit.ScoringStrategy) []*model.NodeInfo {
	type ratedNode struct {
		node    *model.NodeInfo
		sortKey []float64
	}
	rated := make([]ratedNode, len(nodes))
	for i, node := range nodes {
		pods, avoided := c.simulator.ListPods(model.QueryByNode(node.Name)), 0.0
		if c.IsAvoided(node) {
			avoided = 1
		}
		rated[i] = ratedNode{node, []float64{avoided, -strategy.RateLoad(node, c.Pod, pods), float64(len(pods))}}
	}
	slices.SortStableFunc(rated, func(a, b ratedNode) int { return slices.Compare(a.sortKey, b.sortKey) })
	sorted := make([]*model.NodeInfo, len(rated))
	for i := range rated {
		sorted[i] = rated[i].node
	}
	return sorted
}

// IsAvoided reports whether kube-scheduler chooses node only if it has no other. It has a PreferNoSchedule taint, or is not Ready.
func (c *Cycle) IsAvoided(node *model.NodeInfo) bool {
	return node.NotReady || fit.CountPreferNoScheduleTaints(c.Pod, node) > 0
}
