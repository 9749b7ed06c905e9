package planner

import (
	"context"
	"slices"
	"strings"

	"github.com/stork-lite/stork-lite/internal/cluster"
	"github.com/stork-lite/stork-lite/internal/model"
	"github.com/stork-lite/stork-lite/internal/simulate"
	"github.com/stork-lite/stork-lite/pkg/placement"
)

// skewFinder finds the members on a node, or in a zone, that holds more than its share of their workload.
type skewFinder struct {
	simulator            *simulate.Simulator
	nodeCount, zoneCount int
}

func (p *Planner) newSkewFinder() *skewFinder {
	return &skewFinder{simulate.New(p.tracker), p.Cache.CountNodes(), p.Cache.CountZones()}
}

// findCrowdedPods returns the pods that would exceed a share even if every node could take them, among the pods of their
// controller or of the whole group. That spares the others a pass over the nodes.
func (f *skewFinder) findCrowdedPods(group *cluster.WorkloadGroup) map[*model.PodInfo]bool {
	if len(group.Pods) < 2 {
		return nil
	}
	// The zero controller stands for the whole group, and the zero node and zone for the whole cluster.
	type domain struct {
		controller, node string
		zone             model.Domain
	}
	counts, crowded := map[domain]int{}, map[*model.PodInfo]bool{}
	visitDomains := func(visit func(pod *model.PodInfo, all, node, zone domain)) {
		for _, pod := range group.Pods {
			if node := f.simulator.GetNode(pod.NodeName); node != nil {
				for _, controller := range slices.Compact([]string{"", pod.Owners.GetController().Name}) {
					visit(pod, domain{controller: controller}, domain{controller: controller, node: node.Name}, domain{controller: controller, zone: node.Topology.Zone})
				}
			}
		}
	}
	visitDomains(func(_ *model.PodInfo, all, node, zone domain) {
		if counts[all], counts[node] = counts[all]+1, counts[node]+1; zone != all {
			counts[zone]++
		}
	})
	visitDomains(func(pod *model.PodInfo, all, node, zone domain) {
		crowded[pod] = crowded[pod] || (counts[node]-1)*f.nodeCount >= counts[all] || zone != all && (counts[zone]-1)*f.zoneCount >= counts[all]
	})
	return crowded
}

// findSkew returns the candidate for a pod on node, or nil if it is within its shares there.
func (f *skewFinder) findSkew(ctx context.Context, pod *model.PodInfo, node *model.NodeInfo) *Candidate {
	cycle := f.simulator.NewCachedCycle(ctx, pod.NewReplacement())
	shares := cycle.ComputeShares()
	if shares.SumExcess(node) == 0 {
		return nil
	}
	return &Candidate{
		PodInfo: pod, Cause: TopologySkew, Description: strings.NewReplacer("this ", "its ", "would hold", "holds").Replace(shares.DescribeExcess(node)),
		losesLocality: !slices.ContainsFunc(cycle.ListReplicaNodes(), matchLessSkewed(shares, node)),
	}
}

// CountExcess returns by how many members a bound pod's node and zone exceed their shares, in total.
func (p *Planner) CountExcess(ctx context.Context, pod *model.PodInfo) int {
	return simulate.New(p.tracker).NewCachedCycle(ctx, pod.NewReplacement()).ComputeShares().SumExcess(p.Cache.ResolveNode(pod.NodeName))
}

// matchLessSkewed selects the nodes on which the pod exceeds one share by less than on current, and neither by more.
func matchLessSkewed(shares placement.Shares, current *model.NodeInfo) func(*model.NodeInfo) bool {
	maxNodeExcess, maxZoneExcess := shares.CountExcess(current)
	return func(node *model.NodeInfo) bool {
		nodeExcess, zoneExcess := shares.CountExcess(node)
		return nodeExcess <= maxNodeExcess && zoneExcess <= maxZoneExcess && nodeExcess+zoneExcess < maxNodeExcess+maxZoneExcess
	}
}

// findSkewTarget prefers the nodes of the pod's replicas. Both results are zero if earlier moves of the plan have ended the skew.
func (s targetSearch) findSkewTarget(candidate *Candidate) (Move, string) {
	shares := s.cycle.ComputeShares()
	excess, isLessSkewed := shares.SumExcess(s.currentNode), matchLessSkewed(shares, s.currentNode)
	if excess == 0 {
		return Move{}, ""
	}
	isBetter := func(node *model.NodeInfo) bool { return isLessSkewed(node) && !s.cycle.GetPlacementRank(node).AtRisk }
	targets, reasons := s.selectTargets(slices.DeleteFunc(s.cycle.ListReplicaNodes(), func(node *model.NodeInfo) bool { return !isBetter(node) }))
	options := targets
	// Without points for storage, the scheduler could as well choose the same node again.
	if len(targets) == 0 && s.cycle.CanScore() {
		targets = s.selectAnyTargets(isBetter)
	}
	if len(targets) == 0 {
		return Move{}, strings.Join(append(reasons, "the scheduler is not certain to choose a node that spreads its workload better"), "; ")
	}
	return Move{Candidate: candidate, To: targets[0], Options: options, Before: s.currentRank, Excess: excess}, ""
}
