// Package scheduling answers the scheduler's requests. It runs a scheduling cycle for each, waits briefly for outcomes
// that are about to be known, records the attempt, reports to the pod's owner, and has rejected pods requeued.
package scheduling

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"

	"github.com/stork-lite/stork-lite/internal/cluster"
	"github.com/stork-lite/stork-lite/internal/controller/nominate"
	"github.com/stork-lite/stork-lite/internal/controller/requeue"
	"github.com/stork-lite/stork-lite/internal/fit"
	"github.com/stork-lite/stork-lite/internal/inflight"
	"github.com/stork-lite/stork-lite/internal/model"
	"github.com/stork-lite/stork-lite/internal/simulate"
	"github.com/stork-lite/stork-lite/pkg/placement"
)

// Config is a Service's dependencies.
type Config struct {
	Tracker       *inflight.Tracker
	Requeuer      *requeue.Requeuer
	SchedulerName string
	// MaxCandidates is the most nodes that Filter returns, or 0 for all.
	MaxCandidates int
	// OnFilter and Nominator, if set, may block the scheduler before a pod's candidates are filtered.
	OnFilter  func(ctx context.Context)
	Nominator *nominate.Nominator
	// Ready returns an error until the cache has synced.
	Ready  func() error
	Events record.EventRecorder
	// OnRejected is called with the number of nodes that a response has rejected for one reason.
	OnRejected func(code model.Code, nodeCount int)
	Log        logrus.FieldLogger
}

// Service implements extender.Advisor.
type Service struct {
	Config
	cache           *cluster.Cache
	history         *logHistory
	lastRequestTime atomic.Pointer[time.Time]
	lastScores      atomic.Pointer[podScores]
}

// podScores are the scores of the nodes that Filter has returned for a pod, about which the scheduler asks next.
type podScores struct {
	key    model.Key
	uid    types.UID
	names  []string
	scores []int
}

// New returns a Service. Call it before the cache is filled.
func New(config Config) *Service {
	s := &Service{Config: config, cache: config.Tracker.Cache, history: newLogHistory()}
	s.cache.ObservePods(s.history.handlePodChange)
	return s
}

// HasRecentRequest reports whether a scheduler has called in the last minute, as only the leading one does.
func (s *Service) HasRecentRequest() bool {
	last := s.lastRequestTime.Load()
	return last != nil && time.Since(*last) < time.Minute
}

// result is an evaluation with the cycle that it belongs to.
type result struct {
	*placement.Evaluation
	cycle *simulate.Cycle
	// outdated is closed once the cycle's input may have changed.
	outdated <-chan struct{}
}

// evaluator is placement.Evaluate, or a variant of it. kube-scheduler has applied its own filters to the candidates.
type evaluator func(*placement.SchedulingInput, []*model.NodeInfo) *placement.Evaluation

// Filter implements extender.Advisor.
func (s *Service) Filter(ctx context.Context, pod *corev1.Pod, names []string) ([]*model.Reason, []int, error) {
	if s.OnFilter != nil {
		s.OnFilter(ctx)
	}
	if s.Nominator != nil {
		s.Nominator.WaitForNominations(ctx, pod, len(names))
	}
	r, err := s.evaluateWithRetry(ctx, pod, names, placement.Evaluate)
	if err != nil {
		return nil, nil, err
	}
	s.Tracker.DecisionLock.Lock()
	defer s.Tracker.DecisionLock.Unlock()
	r.Evaluation = r.cycle.ExcludeConflicts(r.Evaluation, s.SchedulerName)
	var shortlist []int
	if s.Nominator != nil {
		var stale *model.Reason
		if shortlist, stale = s.Nominator.CheckNomination(r.cycle, r.Evaluation); stale != nil {
			// The scheduler now filters all nodes, and asks again.
			return []*model.Reason{stale}, nil, nil
		}
	}
	s.recordRejections(r, filterRejections)
	s.Tracker.RecordWait(r.cycle.Pod, r.FindWaitReason())
	if shortlist == nil || s.MaxCandidates == 0 {
		shortlist = r.SelectShortlist(s.MaxCandidates, fit.CountSampledNodes(s.cache.CountNodes()), rand.IntN, r.cycle.IsAvoided)
	}
	// The Event is recorded after the binding, when other pods may have changed the reasons.
	r.HasOutrankedReplica()
	returned := r.listReturnedIndexes(shortlist)
	s.lastScores.Store(r.scoreNodes(returned))
	s.Tracker.RecordAttempt(r.cycle.Input, r.SelectCandidates(returned), func(chosen *model.NodeInfo) {
		if notice, missed := r.ExplainMiss(chosen); missed {
			s.recordEvent(r.cycle.Pod, notice, logrus.InfoLevel)
		}
	})
	s.recordNotices(r)
	return r.Rejections, shortlist, nil
}

// listReturnedIndexes returns the candidates that the scheduler will choose from.
func (r *result) listReturnedIndexes(shortlist []int) (indexes []int) {
	if shortlist != nil {
		return shortlist
	}
	for i, reason := range r.Rejections {
		if reason == nil {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

// scoreNodes returns nil for a single node, which the scheduler does not have scored.
func (r *result) scoreNodes(indexes []int) *podScores {
	if len(indexes) < 2 {
		return nil
	}
	scored := &podScores{r.cycle.Pod.Key, r.cycle.Pod.UID, make([]string, len(indexes)), make([]int, len(indexes))}
	for i, index := range indexes {
		scored.names[i], scored.scores[i] = r.Candidates[index].Name, r.ComputeScore(index)
	}
	return scored
}

// Preempt implements extender.Advisor.
func (s *Service) Preempt(ctx context.Context, pod *corev1.Pod, names []string, victims [][]types.UID) ([]*model.Reason, error) {
	if waitReason := s.Tracker.TakeWaitReason(pod.UID); waitReason != nil {
		// The pod will have a feasible node once its wait ends.
		return slices.Repeat([]*model.Reason{waitReason}, len(names)), nil
	}
	r, err := s.evaluateWithRetry(ctx, pod, names, func(input *placement.SchedulingInput, nodes []*model.NodeInfo) *placement.Evaluation {
		return placement.EvaluatePreemption(input, nodes, victims)
	})
	if err != nil {
		return nil, err
	}
	rejected := s.recordRejections(r, preemptRejections)
	if len(r.FeasibleNodes) > 0 {
		s.Requeuer.AddPreemptor(r.cycle.Pod)
	} else if len(rejected) > 0 {
		// The scheduler reports no reason from this verb, so an Event must.
		level := s.history.chooseLevel(logrus.InfoLevel, r.cycle.Pod, preemptNotice, listPredicates(rejected)...)
		s.recordEvent(r.cycle.Pod, placement.NewPreemptionNotice(rejected), level)
	}
	return r.Rejections, nil
}

// Prioritize implements extender.Advisor.
func (s *Service) Prioritize(ctx context.Context, pod *corev1.Pod, names []string) ([]int, error) {
	key := model.Key{Namespace: pod.Namespace, Name: pod.Name}
	if last := s.lastScores.Swap(nil); last != nil && last.key == key && last.uid == pod.UID && slices.Equal(last.names, names) {
		return last.scores, nil
	}
	r, err := s.evaluateOnce(ctx, s.cache.NewPodInfo(pod), names, placement.Evaluate)
	if err != nil {
		return nil, err
	}
	return r.ComputeScores(), nil
}

func (s *Service) evaluateOnce(ctx context.Context, pod *model.PodInfo, names []string, evaluate evaluator) (*result, error) {
	if err := s.Ready(); err != nil {
		return nil, err
	}
	outdated := s.cache.Changed()
	cycle, err := simulate.New(s.Tracker).NewCycle(ctx, cluster.ConfirmBindings, pod)
	if err != nil {
		level := s.history.chooseLevel(logrus.WarnLevel, pod, evaluationError, err.Error())
		s.Log.WithField("pod", pod.Key).WithError(err).Log(level, "Cannot evaluate the pod; the scheduler will retry")
		return nil, err
	}
	// The nodes are read after the input, so their capacities include each reservation that the input has released.
	return &result{evaluate(&cycle.SchedulingInput, s.cache.ResolveNodes(names)), cycle, outdated}, nil
}

// evaluateWithRetry evaluates again after each change, for up to inflight.MaxResponseDelay in total, while the result
// depends on an outcome that is about to be known.
func (s *Service) evaluateWithRetry(ctx context.Context, object *corev1.Pod, names []string, evaluate evaluator) (*result, error) {
	startTime, pod := time.Now(), s.cache.NewPodInfo(object)
	s.lastRequestTime.Store(&startTime)
	for {
		r, err := s.evaluateOnce(ctx, pod, names, evaluate)
		if err != nil {
			return nil, err
		}
		delay := min(time.Until(s.Tracker.GetResponseDeadline(r.cycle.Input, r.awaitsAttempt())), inflight.MaxResponseDelay-time.Since(startTime))
		if delay <= 0 {
			return r, nil
		}
		select {
		case <-r.outdated:
		case <-time.After(delay):
			return r, nil
		case <-ctx.Done():
			return r, nil
		}
	}
}

func (r *result) awaitsAttempt() bool {
	isAwaiting := func(reason *model.Reason) bool { return reason != nil && reason.Code == placement.AwaitingOutcome }
	return r.cycle.AwaitsAttempt || slices.ContainsFunc(r.Rejections, isAwaiting)
}

// recordRejections counts and logs the rejections, and passes a pod with no feasible node to the Requeuer.
func (s *Service) recordRejections(r *result, topic logTopic) []model.RejectionGroup {
	pod, rejected, nodeCounts := r.cycle.Pod, r.GroupRejections(), map[string]int{}
	for _, group := range rejected {
		s.OnRejected(group.Code, len(group.Nodes))
		nodeCounts[group.String()] = len(group.Nodes)
	}
	log := s.Log.WithFields(logrus.Fields{"pod": pod.Key, "passed": len(r.FeasibleNodes), "refused": nodeCounts})
	if len(r.FeasibleNodes) == 0 && len(rejected) > 0 {
		s.Requeuer.Add(r.cycle, rejected, r.outdated)
		log.Log(s.history.chooseLevel(logrus.InfoLevel, pod, topic, listPredicates(rejected)...), "No candidate can take the pod's volumes")
	} else {
		s.Requeuer.Remove(pod)
		log.Debug("Evaluated the candidates")
	}
	return rejected
}

func listPredicates(groups []model.RejectionGroup) (predicates []string) {
	for _, group := range groups {
		predicates = append(predicates, group.Predicate)
	}
	return predicates
}

func (s *Service) recordNotices(r *result) {
	var messages []string
	for _, notice := range r.Notices {
		messages = append(messages, notice.Message)
	}
	level := s.history.chooseLevel(logrus.InfoLevel, r.cycle.Pod, filterNotices, messages...)
	for _, notice := range r.Notices {
		s.recordEvent(r.cycle.Pod, notice, level)
	}
}

// recordEvent logs notice at level. It always records the Event, since the recorder merges and rate-limits repeats.
func (s *Service) recordEvent(pod *model.PodInfo, notice placement.Notice, level logrus.Level) {
	s.Log.WithFields(logrus.Fields{"pod": pod.Key, "reason": notice.Reason}).Log(level, notice.Message)
	s.Events.Event(pod.NewReference(), corev1.EventTypeWarning, notice.Reason, notice.Message)
}
