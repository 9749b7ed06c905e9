package placement

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/stork-lite/stork-lite/internal/model"
)

// Evaluation is the result of the filters for one pod's candidates. Scores are computed on request.
type Evaluation struct {
	Candidates []*model.NodeInfo
	// Rejections[i] is nil if Candidates[i] is feasible.
	Rejections    []*model.Reason
	FeasibleNodes []*model.NodeInfo
	// Notices are those of the input, and those that the rules have added.
	Notices []Notice
	// WriteConflict means that another pod conflicts over a volume, so only Required rules applied, and no node scores.
	WriteConflict bool
	// PreferenceIgnored means that a Preferred rule was skipped, because it would have rejected every candidate.
	PreferenceIgnored bool

	input *SchedulingInput
	// scoring is nil until getScoring is called.
	scoring *scoring
}

// FindWaitReason returns a rejection that will end by itself and leave its node feasible, so that no pod should be preempted.
// It returns nil if there is none, or if a node is feasible already.
func (e *Evaluation) FindWaitReason() *model.Reason {
	if len(e.FeasibleNodes) > 0 {
		return nil
	}
	lasting := slices.DeleteFunc(listRules(), func(r rule) bool { return r.Transient || r.Enforcement != model.Required })
	later := applyRules(lasting, e.input, e.Candidates, make([]*model.Reason, len(e.Candidates)))
	for i, reason := range e.Rejections {
		if reason.Enforcement == model.Deferred || reason.Transient && later.Rejections[i] == nil {
			return reason
		}
	}
	return nil
}

// Evaluate applies every rule to candidates.
func Evaluate(input *SchedulingInput, candidates []*model.NodeInfo) *Evaluation {
	return EvaluateRemaining(input, candidates, make([]*model.Reason, len(candidates)))
}

// EvaluateRemaining applies every rule to each candidates[i] for which rejections[i] is nil. It takes ownership of rejections.
func EvaluateRemaining(input *SchedulingInput, candidates []*model.NodeInfo, rejections []*model.Reason) *Evaluation {
	return applyRules(listRules(), input, candidates, rejections)
}

// WithRejections evaluates the same input again, for the candidates that rejections leaves.
func (e *Evaluation) WithRejections(rejections []*model.Reason) *Evaluation {
	return EvaluateRemaining(e.input, e.Candidates, rejections)
}

func applyRules(rules []rule, input *SchedulingInput, candidates []*model.NodeInfo, rejections []*model.Reason) *Evaluation {
	if input.MinEnforcement == model.Required || !input.hasConsumer((*Volume).HasWriteConflict) {
		return runRules(rules, input, candidates, rejections, false)
	}
	return evaluateBesideWriter(func(skipDriverRules bool) *Evaluation {
		return runRules(rules, input, candidates, slices.Clone(rejections), skipDriverRules)
	})
}

// runRules applies rules in order. skipDriverRules has an effect only in a write conflict.
func runRules(rules []rule, input *SchedulingInput, candidates []*model.NodeInfo, rejections []*model.Reason, skipDriverRules bool) *Evaluation {
	e := &Evaluation{Candidates: candidates, Rejections: rejections, Notices: slices.Clip(input.Notices), input: input}
	minEnforcement := input.MinEnforcement
	if e.WriteConflict = e.detectWriteConflict(); e.WriteConflict {
		minEnforcement = model.Required
	}
	for i := range rules {
		c := ruleContext{input, e, &rules[i].Rule, rules[i].Enforcement}
		if c.enforcement == model.Deferred && input.WaitTimedOut {
			c.enforcement = model.Preferred
		}
		if isSkipped := e.WriteConflict && skipDriverRules && rules[i].isAboutDriver; c.enforcement >= minEnforcement && !isSkipped {
			rules[i].apply(c)
		}
	}
	e.FeasibleNodes = e.listRemainingNodes()
	return e
}

func (e *Evaluation) listRemainingNodes() []*model.NodeInfo {
	nodes := make([]*model.NodeInfo, 0, len(e.Candidates))
	for i, node := range e.Candidates {
		if e.Rejections[i] == nil {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// SelectCandidates returns Candidates[index] for each of indexes.
func (e *Evaluation) SelectCandidates(indexes []int) []*model.NodeInfo {
	nodes := make([]*model.NodeInfo, len(indexes))
	for i, index := range indexes {
		nodes[i] = e.Candidates[index]
	}
	return nodes
}

// EvaluatePreemption evaluates each candidates[i] as the filter will, once the pod has preempted victims[i] there.
// Only Required rules apply, so an estimate never changes which pods are preempted.
func EvaluatePreemption(input *SchedulingInput, candidates []*model.NodeInfo, victims [][]types.UID) *Evaluation {
	if len(candidates) == 0 {
		return &Evaluation{input: input}
	}
	rules := listRules()
	return evaluateBesideWriter(func(skipDriverRules bool) *Evaluation {
		evaluate := func(nodes []*model.NodeInfo, removed []types.UID) *Evaluation {
			afterPreemption := input.withoutConsumers(removed)
			afterPreemption.MinEnforcement = model.Required
			afterPreemption.PreemptionNode = nodes[0].Name // The rules read only whether there is one.
			return runRules(rules, afterPreemption, nodes, make([]*model.Reason, len(nodes)), skipDriverRules)
		}
		e := evaluate(candidates, nil)
		for i := range candidates {
			if input.hasConsumer(func(_ *Volume, consumer Consumer) bool { return slices.Contains(victims[i], consumer.UID) }) {
				e.Rejections[i] = evaluate(candidates[i:i+1], victims[i]).Rejections[0]
			}
		}
		e.FeasibleNodes, e.Notices, e.input = e.listRemainingNodes(), nil, input
		return e
	})
}

// GroupRejections groups the rejected candidates by reason, the largest group first.
func (e *Evaluation) GroupRejections() []model.RejectionGroup {
	return model.GroupRejections(e.Candidates, e.Rejections)
}

func (e *Evaluation) addNotice(reason, format string, args ...any) {
	e.Notices = append(e.Notices, Notice{reason, fmt.Sprintf(format, args...)})
}

// ruleContext is one rule being applied to one pod.
type ruleContext struct {
	*SchedulingInput
	evaluation *Evaluation
	rule       *model.Rule
	// enforcement is the rule's own, unless the pod's wait has timed out.
	enforcement model.Enforcement
}

// nodePredicate selects nodes.
type nodePredicate = func(*model.NodeInfo) bool

func matchAllNodes(*model.NodeInfo) bool { return true }

// rejectNodes rejects the remaining candidates for which applies is true. args fill the rule's format.
// A Preferred rule that would reject all of them rejects none, and returns ignored=true.
func (c ruleContext) rejectNodes(applies nodePredicate, args ...any) (ignored bool) {
	var reason *model.Reason
	rejections, anyRemaining := c.evaluation.Rejections, false
	for i, node := range c.evaluation.Candidates {
		switch {
		case rejections[i] != nil:
		case !applies(node):
			anyRemaining = true
		case reason == nil:
			reason = c.rule.NewReason(args...)
			fallthrough
		default:
			rejections[i] = reason
		}
	}
	if reason == nil || anyRemaining || c.enforcement != model.Preferred {
		return false
	}
	for i := range rejections {
		if rejections[i] == reason {
			rejections[i] = nil
		}
	}
	c.evaluation.PreferenceIgnored = true
	return true
}
