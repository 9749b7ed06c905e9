package report

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/stork-lite/stork-lite/internal/fit"
	"github.com/stork-lite/stork-lite/internal/inspect/diagnosis"
	"github.com/stork-lite/stork-lite/internal/model"
	"github.com/stork-lite/stork-lite/pkg/placement"
)

// Explanation is where a pod's storage lets it run, where it should, and why.
type Explanation struct {
	Namespace string          `json:"namespace"`
	Name      string          `json:"name"`
	Scheduler string          `json:"scheduler"`
	Stage     diagnosis.Stage `json:"stage"`
	// Cause is why the pod does not run, or may not soon.
	Cause *diagnosis.Cause `json:"cause,omitempty"`
	// Asked is the answer for one node.
	Asked *NodeAnswer `json:"asked,omitempty"`
	// Node and Locality are set once the pod is placed. The rest then tells how it would be placed today.
	Node     string             `json:"node,omitempty"`
	Locality placement.Locality `json:"locality,omitempty"`
	// LastAttempt is the scheduler's own word on a pod that it could not place.
	LastAttempt string `json:"lastAttempt,omitempty"`

	Routing Routing  `json:"routing"`
	Volumes []Volume `json:"volumes"`
	// Candidates come best first. Each node is either among them or in one of the Refusals.
	Candidates []Candidate `json:"candidates"`
	Refusals   []Refusal   `json:"refusals"`
	// Pools are those that the pod's new claims would take room from.
	Pools   []Pool             `json:"pools,omitempty"`
	Notices []placement.Notice `json:"notices,omitempty"`
	Advice  []string           `json:"advice,omitempty"`
	// Events are the Warnings on a pod that is not Ready, and on its claims and volumes.
	Events []string `json:"events,omitempty"`
	// Unread is set if the cluster was read in part. No node is evaluated then.
	Unread Unread `json:"unread,omitempty"`

	// rejectionSummary has the two most common reasons, in the format of kube-scheduler.
	rejectionSummary string
}

// Candidate is a node that the pod's storage allows.
type Candidate struct {
	Node string `json:"node"`
	// Score is the extender's reply, from 0 to 10.
	Score  int                        `json:"score"`
	Points int                        `json:"points"`
	Causes []placement.ScoreComponent `json:"causes,omitempty"`
	// NotReady is set on such a node if the pod tolerates it.
	NotReady bool `json:"notReady,omitempty"`
}

// Refusal is the nodes that are refused for one reason.
type Refusal struct {
	Code   model.Code     `json:"code"`
	Reason string         `json:"reason"`
	By     model.Enforcer `json:"by"`
	// Strength is cannot, steer or wait.
	Strength string   `json:"strength"`
	Nodes    []string `json:"nodes"`
	Fix      string   `json:"fix"`
}

// Stuck reports whether storage keeps the pod from running or from the node that was asked about, or has failed under it.
func (e *Explanation) Stuck() bool {
	return e.Cause.IsStuck() || e.Cause.IsAtRisk() || e.Asked != nil && e.Asked.Cause.IsStuck()
}

// IsUndetermined implements ExplainResult.
func (e *Explanation) IsUndetermined() bool { return e.Cause.IsUndetermined() }

// Explain evaluates every node for one pod.
func (r Reporter) Explain(ctx context.Context, key model.Key) (*Explanation, error) {
	return r.explainPod(ctx, diagnosis.New(r.Snapshot), ExplainRequest{Key: key})
}

func (r Reporter) explainPod(ctx context.Context, c *diagnosis.Cluster, q ExplainRequest) (*Explanation, error) {
	pod := r.Pods.Get(q.Namespace, q.Name)
	if pod == nil {
		return nil, noSuch("pod", q.Key, r.Pods.Keys())
	}
	return r.explain(ctx, c, pod, q.Node), nil
}

func (r Reporter) explain(ctx context.Context, c *diagnosis.Cluster, whole *corev1.Pod, askedNode string) *Explanation {
	s := c.NewPodContext(ctx, whole)
	pod := s.Pod
	e := &Explanation{
		Namespace: pod.Namespace, Name: pod.Name, Scheduler: pod.SchedulerName, Stage: diagnosis.StageOf(whole), Cause: c.Diagnose(s),
		Node: pod.NodeName, LastAttempt: pod.SchedulingFailure, Candidates: []Candidate{}, Refusals: []Refusal{},
	}
	if e.Cause != nil || !pod.Ready {
		e.Events = c.ListWarnings(s)
	}
	if r.IsPartial() {
		e.Routing, e.Volumes, e.Unread = Routing{UnknownRouting, "the cluster was read in part"}, describeClaims(s), r.Unread
		return e
	}

	evaluation, deferred := s.EvaluateAfterWait(fit.VolumeFilters, c.ListNodes())
	e.Routing, e.Volumes, e.Notices = r.routing(ctx, pod), describe(c, s), evaluation.Notices
	e.Pools = poolsOf(c, func(class string) bool {
		return slices.ContainsFunc(s.Claims, func(claim diagnosis.Claim) bool { return claim.IsDelayed() && claim.Class.Name == class })
	})
	if pod.NodeName != "" {
		e.Locality = s.GetLocality(r.Cache.ResolveNode(pod.NodeName)).Farthest
	}
	for _, node := range evaluation.RankNodes() {
		e.Candidates = append(e.Candidates, Candidate{Node: node.Name, Score: node.Score, Points: node.Points, Causes: node.Components, NotReady: node.NotReady})
	}
	if evaluation.HasOutrankedReplica() {
		if notice, missed := evaluation.ExplainMiss(r.Cache.ResolveNode(cmp.Or(pod.NodeName, e.Candidates[0].Node))); missed {
			e.Notices = append(e.Notices, notice)
		}
	}
	groups := evaluation.GroupRejections()
	e.rejectionSummary = model.FormatRejections(groups[:min(len(groups), 2)], "; ")
	for _, group := range groups {
		e.Refusals = append(e.Refusals, Refusal{Code: group.Code, Reason: group.String(), By: group.Enforcer, Strength: group.Enforcement.String(), Nodes: group.Nodes, Fix: group.Fix})
	}
	if askedNode != "" {
		e.Asked = e.answer(c, s, c.Cache.GetNode(askedNode))
		c.AddDeletionSafeguards(e.Asked.Cause, whole)
	}
	e.Advice = r.advise(e, s, model.FormatRejections(deferred, "; "))
	return e
}
