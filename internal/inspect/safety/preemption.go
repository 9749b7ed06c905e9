package safety

import (
	"cmp"
	"slices"

	"github.com/stork-lite/stork-lite/internal/fit"
	"github.com/stork-lite/stork-lite/internal/model"
	"github.com/stork-lite/stork-lite/internal/simulate"
)

// preempt returns the node on which the pod would preempt others, or nil. Like kube-scheduler, it spares the most important
// pods that it can. Where kube-scheduler's choice is open, it takes the victims that have claims.
func (s *scheduler) preempt(attempt *Attempt) (best *model.NodeInfo, bestVictims []*model.PodInfo) {
	var bestRank []int
	triedCount := 0
	for i, node := range attempt.Evaluation.Candidates {
		if attempt.Pod.NeverPreempts || triedCount == sampleSize || attempt.Evaluation.Rejections[i].Enforcer != model.Scheduler {
			continue
		}
		lower := slices.DeleteFunc(s.ListPods(model.QueryByNode(node.Name)), func(pod *model.PodInfo) bool { return pod.Priority >= attempt.Pod.Priority })
		if len(lower) == 0 || len(attempt.EvaluateRequired(fit.VolumeFilters|fit.NodeFilters, node).FeasibleNodes) == 0 {
			continue
		}
		if victims := s.selectVictims(attempt.Pod, node, lower); len(victims) > 0 {
			statelessCount := len(slices.DeleteFunc(slices.Clone(victims), (*model.PodInfo).HasPersistentClaim))
			if rank := []int{int(victims[0].Priority), len(victims), statelessCount}; best == nil || slices.Compare(rank, bestRank) < 0 {
				best, bestVictims, bestRank = node, victims, rank
			}
			triedCount++
		}
	}
	return best, bestVictims
}

// selectVictims returns those of lower that must go for pod to fit node, the highest priority first, or nil if that does not help.
func (s *scheduler) selectVictims(pod *model.PodInfo, node *model.NodeInfo, lower []*model.PodInfo) (victims []*model.PodInfo) {
	overlay := simulate.NewOverlay(s.Overlay)
	doesFit := func() bool {
		return fit.NewFilter(overlay, s.Cache.GetVersion(), pod, fit.PodFilters).Check(node) == nil
	}
	for _, other := range lower {
		overlay.RemovePod(other)
	}
	if !doesFit() {
		return nil
	}
	slices.SortFunc(lower, func(a, b *model.PodInfo) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), a.Started.Compare(b.Started), len(a.Claims)-len(b.Claims), model.ComparePodNames(a, b))
	})
	for _, other := range lower {
		if spared := overlay.AssumePod(other, node.Name); !doesFit() {
			overlay.RemovePod(spared)
			victims = append(victims, other)
		}
	}
	return victims
}
