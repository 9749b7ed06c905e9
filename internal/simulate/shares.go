package simulate

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/stork-lite/stork-lite/internal/cluster"
	"github.com/stork-lite/stork-lite/internal/model"
	"github.com/stork-lite/stork-lite/pkg/placement"
)

// smallGroupSize is the largest group whose members are placed one after another. Each may block the scheduler for up to
// inflight.MaxResponseDelay. It also bounds the number of unplaced members whose replicas are looked up for one pod.
const smallGroupSize = 32

// ComputeShares returns the even shares of the pod's workload, among all nodes that could take the pod.
func (c *Cycle) ComputeShares() placement.Shares { return c.Input.ComputeShares(c.listAlternatives) }

// addGroups sets ListGroups and AwaitsMember.
func (s *Simulator) addGroups(ctx context.Context, input *cluster.Input, spreadGroups []model.SpreadGroup) {
	awaitsMember := false
	input.ListGroups = sync.OnceValue(func() (groups []placement.Group) {
		for _, members := range spreadGroups {
			group, incoming := s.locateMembers(ctx, input.Pod, members)
			if len(incoming) > 0 && group.Size > smallGroupSize {
				group.CountIncoming = func(node *model.NodeInfo) int { return len(s.listDrawnTo(ctx, incoming, node)) }
			}
			groups, awaitsMember = append(groups, group), awaitsMember || len(incoming) > 0 && group.Size <= smallGroupSize
		}
		return groups
	})
	if len(s.inflight.AssumedPods) > 0 && !input.SkipScoring && input.CanScore() {
		input.ListGroups()
		input.AwaitsMember, input.AwaitsAttempt = awaitsMember, input.AwaitsAttempt || awaitsMember
	}
}

// locateMembers finds the members' nodes. incoming are the members for which the scheduler has chosen a node that is not known yet.
func (s *Simulator) locateMembers(ctx context.Context, pod *model.PodInfo, members model.SpreadGroup) (group placement.Group, incoming []*model.PodInfo) {
	attempts := slices.DeleteFunc(slices.Clone(s.inflight.AssumedPods), func(other cluster.AssumedPod) bool {
		return other.Pod.Key == pod.Key || !members.Members.Includes(other.Pod)
	})
	keys := []model.Key{pod.Key}
	for _, other := range attempts {
		keys = append(keys, other.Pod.Key)
	}
	tally := s.Aggregate(members.Members)
	sums, remaining := tally.Split(keys...)
	size := tally.CountKeys() + len(slices.DeleteFunc(keys, tally.HasKey))
	delete(remaining, pod.Key)
	// An overlay adds the assumed copy of a pod after the original, and the copy counts.
	nodeNames := make(map[model.Key]string, len(remaining))
	for key, copies := range remaining {
		nodeNames[key] = copies[len(copies)-1].GetNodeName()
	}
	for _, other := range attempts {
		key := other.Pod.Key
		if other.Pod.OwnNomination != "" && other.Pod.OwnNomination == nodeNames[key] {
			// The scheduler has more nodes to choose from only if that nomination has failed.
			nodeNames[key] = ""
		}
		if nodeNames[key] = cmp.Or(other.Node, nodeNames[key], s.tracker.GetAssumption(other.Pod).Node); nodeNames[key] == "" {
			incoming = append(incoming, other.Pod)
		}
	}
	var unplaced []*model.PodInfo
	for key, node := range nodeNames {
		if sums.Add(nil, node); node == "" && remaining[key] != nil {
			unplaced = append(unplaced, remaining[key][0])
		}
	}
	group = placement.Group{Name: members.Name, Size: max(members.DesiredCount, size), Members: sums, ZoneCount: s.tracker.Cache.CountZones()}
	group.MayGrow = members.DesiredCount == 0
	group.IsPartlyPlaced = group.Size <= smallGroupSize && (len(unplaced) > 0 || size < members.DesiredCount)
	group.ListUnplacedReplicas = func() (replicas [][]*model.NodeInfo) {
		unplaced := slices.SortedFunc(slices.Values(unplaced), model.ComparePodNames)
		if set := s.tracker.Cache.GetController(pod); size < members.DesiredCount && set != nil && set.Kind == model.StatefulSet {
			unplaced = append(unplaced, listMissingMembers(pod, set, func(key model.Key) bool {
				_, hasAttempt := nodeNames[key]
				return hasAttempt || tally.HasKey(key)
			})...)
		}
		for _, member := range unplaced[:min(len(unplaced), smallGroupSize)] {
			if nodes := s.getStorageInput(ctx, member).ListReplicaNodes(); len(nodes) > 0 {
				replicas = append(replicas, nodes)
			}
		}
		return replicas
	}
	return group, incoming
}

// listMissingMembers returns up to smallGroupSize pods that set, the StatefulSet of pod, has yet to create. Their claims may exist, and end with their names.
func listMissingMembers(pod *model.PodInfo, set *model.Workload, exists func(model.Key) bool) (missing []*model.PodInfo) {
	for i := 0; i < set.DesiredReplicas && len(missing) < smallGroupSize; i++ {
		member := pod.NewReplacement()
		member.Name, member.Claims = set.Name+"-"+strconv.Itoa(set.FirstOrdinal+i), nil
		if member.Name == pod.Name || exists(member.Key) {
			continue
		}
		for _, use := range pod.Claims {
			if template, found := strings.CutSuffix(use.Name, "-"+pod.Name); found {
				use.Name = template + "-" + member.Name
				member.Claims = append(member.Claims, use)
			}
		}
		missing = append(missing, member)
	}
	return missing
}

// listDrawnTo returns those of pods to which locality gives points on node itself.
func (s *Simulator) listDrawnTo(ctx context.Context, pods []*model.PodInfo, node *model.NodeInfo) (drawn []*model.PodInfo) {
	for _, pod := range pods {
		if s.getStorageInput(ctx, pod).IsDrawnTo(node) {
			drawn = append(drawn, pod)
		}
	}
	return drawn
}

func (s *Simulator) getStorageInput(ctx context.Context, pod *model.PodInfo) *cluster.Input {
	if s.storageInputs[pod.Key] == nil {
		s.storageInputs[pod.Key] = s.tracker.Cache.GetStorageInput(ctx, pod)
	}
	return s.storageInputs[pod.Key]
}
