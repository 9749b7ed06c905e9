package simulate

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/stork-lite/stork-lite/internal/cluster"
	"github.com/stork-lite/stork-lite/internal/fit"
	"github.com/stork-lite/stork-lite/internal/model"
	"github.com/stork-lite/stork-lite/pkg/placement"
)

// maxRequestedPercent leaves capacity on a storage node for the storage system's own pods.
const maxRequestedPercent = 90

// addPreferences adds the pod's preferred terms, and what would keep it from a node: other pods' terms, and taints.
// If they cannot be evaluated, it leaves the choice to kube-scheduler by skipping all scores. isMember means that the pod has a spread group.
func (s *Simulator) addPreferences(input *cluster.Input, isMember bool) {
	pod, withAttempts := input.Pod, s.Overlay
	for _, other := range s.inflight.AssumedPods {
		switch {
		case other.Pod.Key == pod.Key || !fit.HasPreferenceAbout(pod, other.Pod) && !fit.PrefersToAvoid(other.Pod, pod):
		case other.Node == "":
			input.SkipScoring, input.AwaitsAttempt = true, input.CanScore()
		default:
			if withAttempts == s.Overlay {
				withAttempts = NewOverlay(s.Overlay)
			}
			withAttempts.AssumePod(other.Pod, other.Node)
		}
	}
	preferences, known := fit.NewPreferences(withAttempts, s.version, pod, isMember)
	input.Preferences, input.SkipScoring = preferences, input.SkipScoring || !known
	input.HasOnlyNegativeWeights = fit.HasOnlyNegativeWeights(pod)
	if keys := fit.ListPreferenceKeys(pod); len(keys) > 0 {
		input.GroupByPreferences = func() [][]*model.NodeInfo { return s.GroupNodes(keys...) }
	}
	input.Avoidances = []placement.Criterion{
		placement.NewCriterion("a running pod has a preferred anti-affinity to this one", fit.NewExistingAntiAffinity(withAttempts, pod)),
		placement.NewCriterion("the node has a PreferNoSchedule taint that the pod does not tolerate", func(node *model.NodeInfo) int64 {
			return -int64(fit.CountPreferNoScheduleTaints(pod, node))
		}),
	}
}

// addHeadroom counts a pod whose node is not known yet on each node that its storage draws it to.
// If that decides about one of this pod's replicas, the response waits for that pod's outcome.
func (s *Simulator) addHeadroom(ctx context.Context, input *cluster.Input) {
	getAssumedByNode := sync.OnceValue(func() model.Index[string, *model.PodInfo] {
		byNode := model.Index[string, *model.PodInfo]{}
		for _, other := range s.inflight.AssumedPods {
			byNode.Add(other.Node, other.Pod)
		}
		return byNode
	})
	hasHeadroomWith := func(node *model.NodeInfo, incoming []*model.PodInfo) bool {
		pods := s.ListPods(model.QueryByNode(node.Name))
		bound := pods
		for _, other := range slices.Concat(getAssumedByNode()[node.Name], incoming) {
			if !slices.ContainsFunc(bound, func(known *model.PodInfo) bool { return known.Key == other.Key }) {
				pods = append(pods, other)
			}
		}
		return fit.IsRequestedBelow(maxRequestedPercent, node, input.Pod, pods)
	}
	hasHeadroom := func(node *model.NodeInfo) bool {
		incoming := getAssumedByNode()[""]
		return hasHeadroomWith(node, incoming) || len(incoming) > 0 && hasHeadroomWith(node, s.listDrawnTo(ctx, incoming, node))
	}
	input.Headroom = []placement.Criterion{placement.NewCriterion(fmt.Sprintf("the node would be at least %d%% requested", maxRequestedPercent), func(node *model.NodeInfo) int64 {
		if hasHeadroom(node) {
			return 0
		}
		return -1
	})}
	if len(s.inflight.AssumedPods) > 0 && !input.SkipScoring {
		input.AwaitsAttempt = input.AwaitsAttempt || slices.ContainsFunc(input.ListReplicaNodes(), func(node *model.NodeInfo) bool {
			return !hasHeadroom(node) && hasHeadroomWith(node, nil)
		})
	}
}
