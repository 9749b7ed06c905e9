package placement

import (
	"math"
	"slices"

	"github.com/stork-lite/stork-lite/internal/model"
)

// neededReplicaPercent is the part of its points that a replica's node loses if other members need it more than another.
// That outweighs kube-scheduler's scores for load, and leaves it above a node in its rack.
const neededReplicaPercent = 40

// Group is one of the pod's model.SpreadGroup, with its members' nodes.
type Group struct {
	Name string
	Size int
	// MayGrow means that no controller declares the size, so Size counts only the members that exist.
	MayGrow bool
	// IsPartlyPlaced means that the group is small, and that other members have yet to get a node.
	IsPartlyPlaced bool
	// Members counts the other members that have a node, or are about to, by model.NewNodeValue and model.NewZoneValue.
	Members model.Sums
	// ZoneCount is the number of zones in the cluster.
	ZoneCount int
	// CountIncoming, if set, returns how many members that are being placed may get node.
	CountIncoming func(node *model.NodeInfo) int
	// ListUnplacedReplicas, if set, returns the replicas' nodes of each member that has no node.
	ListUnplacedReplicas func() [][]*model.NodeInfo
}

// ComputeShares returns the Share of each of the pod's groups, among the nodes of listAlternatives for which its predicate is true.
// It omits a group with no other member on a node.
func (in *SchedulingInput) ComputeShares(listAlternatives func() ([]*model.NodeInfo, nodePredicate)) (shares Shares) {
	for _, group := range in.listGroups() {
		if group.Members.CountDomains(model.NodeKey) > 0 || group.CountIncoming != nil {
			nodes, canTake := listAlternatives()
			shares = append(shares, NewShare(group, nodes, canTake))
		}
	}
	return shares
}

func (in *SchedulingInput) listGroups() []Group {
	if in.ListGroups == nil {
		return nil
	}
	return in.ListGroups()
}

func (s Shares) listCriteria() []Criterion {
	if len(s) == 0 {
		return nil
	}
	rateNode := func(node *model.NodeInfo) int64 { excess, _ := s.CountExcess(node); return -int64(excess) }
	rateZone := func(node *model.NodeInfo) int64 { _, excess := s.CountExcess(node); return -int64(excess) }
	return []Criterion{{rateNode, s.DescribeExcess}, {rateZone, s.DescribeExcess}}
}

// SumExcess returns the sum of the results of CountExcess.
func (s Shares) SumExcess(node *model.NodeInfo) int {
	nodeExcess, zoneExcess := s.CountExcess(node)
	return nodeExcess + zoneExcess
}

// matchLeastExcess selects the nodes that exceed their shares as little as any of nodes does. found is false if all of nodes do.
func (s Shares) matchLeastExcess(nodes []*model.NodeInfo) (_ nodePredicate, found bool) {
	if len(s) == 0 {
		return nil, false
	}
	least, most := math.MaxInt, 0
	for _, node := range nodes {
		excess := s.SumExcess(node)
		least, most = min(least, excess), max(most, excess)
	}
	return func(node *model.NodeInfo) bool { return s.SumExcess(node) == least }, least < most
}

// isNeededForSpread reports whether the workload would be less spread without the remaining candidates for which selected is true,
// over all nodes or over those that the pod prefers most.
func (c ruleContext) isNeededForSpread(selected nodePredicate) bool {
	if !slices.ContainsFunc(c.evaluation.Candidates, selected) {
		return false
	}
	remaining := c.evaluation.listRemainingNodes()
	return c.isNeededAmong(remaining, selected) || len(c.Preferences) > 0 && c.isNeededAmong(c.listMostPreferred(remaining), selected)
}

// isNeededAmong reports whether the nodes for which selected is false would have larger shares without the others, or exceed theirs by more.
// All nodes are needed if the shares conflict.
func (c ruleContext) isNeededAmong(nodes []*model.NodeInfo, selected nodePredicate) bool {
	isOther := func(node *model.NodeInfo) bool { return !selected(node) }
	computeShares := func(canTake nodePredicate) Shares {
		return c.ComputeShares(func() ([]*model.NodeInfo, nodePredicate) { return nodes, canTake })
	}
	shares := computeShares(matchAllNodes)
	// Each criterion is compared by itself, since a better zone does not make up for a worse node.
	// Nor does a node that kube-scheduler avoids spread the workload.
	isAsGood, criteria := isOther, shares.listCriteria()
	if len(shares) > 0 {
		criteria = append(criteria, c.Avoidances...)
	}
	for _, criterion := range criteria {
		best, previous := findBestRating(criterion.Rate, 0, matchAllNodes, nodes), isAsGood
		isAsGood = func(node *model.NodeInfo) bool { return previous(node) && criterion.Rate(node) == best }
	}
	return shares.hasConflict(nodes, matchAllNodes) || slices.ContainsFunc(nodes, isOther) && !slices.ContainsFunc(nodes, isAsGood) ||
		!slices.EqualFunc(shares, computeShares(isOther), func(a, b Share) bool { return a.PerNode() == b.PerNode() && a.PerZone() == b.PerZone() })
}

// filterPendingMember has the pod wait, since either node that it could get may be the other member's. A simulation does not wait.
func filterPendingMember(c ruleContext) {
	if c.AwaitsMember && !c.WaitTimedOut && c.ListAlternatives == nil && len(c.evaluation.listRemainingNodes()) > 1 {
		c.rejectNodes(matchAllNodes)
	}
}

// scoreSpread lifts the nodes that spread the workload best, until the best has about LocalPoints. kube-scheduler's own spreading
// is weaker than its scores for load, so after one member has gone to its replica, the next could join it on an emptier node.
// The points are a multiple of one score, so the differences among those nodes stay the same. areVirtual means that all those nodes are.
func (e *Evaluation) scoreSpread(shares Shares, bestPoints int) (_ []scoreFunc, areVirtual bool) {
	const pointsPerScore = LocalPoints / MaxScore
	points := (LocalPoints - bestPoints) / pointsPerScore * pointsPerScore
	hasLeastExcess, found := shares.matchLeastExcess(e.FeasibleNodes)
	if points <= 0 || !found {
		return nil, false
	}
	areVirtual = !slices.ContainsFunc(e.FeasibleNodes, func(node *model.NodeInfo) bool { return !node.Virtual && hasLeastExcess(node) })
	return []scoreFunc{func(sum *scoreAccumulator, node *model.NodeInfo) {
		if hasLeastExcess(node) && !e.input.isAvoided(node) {
			sum.add(ScoreComponent{Description: "keeps the workload spread", Points: points})
		}
	}}, areVirtual
}

// penalizeNeededReplicas breaks a tie among the replicas' nodes in tied, in favor of those that the unplaced members need least.
func (e *Evaluation) penalizeNeededReplicas(tied []*model.NodeInfo) []scoreFunc {
	if len(tied) < 2 {
		return nil
	}
	needs := make([]float64, len(tied))
	for _, group := range e.input.listGroups() {
		if group.ListUnplacedReplicas == nil {
			continue
		}
		if unplaced := group.ListUnplacedReplicas(); len(unplaced) > 0 {
			nodes, canTake := e.listAlternatives()
			share := NewShare(group, nodes, canTake)
			for i, node := range tied {
				needs[i] += share.estimateDisplaced(node, unplaced)
			}
		}
	}
	const roundingError = 1e-6
	leastNeed := slices.Min(needs)
	return []scoreFunc{func(sum *scoreAccumulator, node *model.NodeInfo) {
		if index := slices.IndexFunc(tied, node.IsSameNode); index >= 0 && needs[index] > leastNeed+roundingError {
			sum.add(ScoreComponent{Description: "other members need this replica's node more", Points: -sum.points * neededReplicaPercent / 100, Penalty: true})
		}
	}}
}

// estimateDisplaced returns by how many members node and its zone would exceed their shares with the pod on node,
// if each unplaced member chose at random among its replicas that are within their shares.
func (s *Share) estimateDisplaced(node *model.NodeInfo, unplacedReplicas [][]*model.NodeInfo) float64 {
	onNode, inZone := s.CountMembers(node)
	nodeExcess, zoneExcess := float64(onNode+1-s.PerNode()), float64(inZone+1-s.PerZone())
	for _, replicas := range unplacedReplicas {
		options := slices.DeleteFunc(slices.Clone(replicas), func(replica *model.NodeInfo) bool { return Shares{*s}.SumExcess(replica) > 0 })
		for _, option := range options {
			if option.IsSameNode(node) {
				nodeExcess += 1 / float64(len(options))
			}
			if hasZone(node) && option.Topology.Zone == node.Topology.Zone {
				zoneExcess += 1 / float64(len(options))
			}
		}
	}
	return max(0, nodeExcess) + max(0, zoneExcess)
}
