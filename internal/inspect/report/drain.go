package report

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/stork-lite/stork-lite/internal/fit"
	"github.com/stork-lite/stork-lite/internal/inspect/diagnosis"
	"github.com/stork-lite/stork-lite/internal/inspect/printer"
	"github.com/stork-lite/stork-lite/internal/inspect/safety"
	"github.com/stork-lite/stork-lite/internal/model"
	"github.com/stork-lite/stork-lite/pkg/placement"
)

// Drain is what draining a node would do to its pods with claims.
type Drain struct {
	Node string `json:"node"`
	// Pods are sorted by outcome, the most severe first.
	Pods []DrainedPod `json:"pods"`
	// SoleReplicas names the claims, as NAMESPACE/NAME, and the unbound volumes that have a replica on the node, and no usable one elsewhere.
	SoleReplicas []string `json:"soleReplicas"`
	// Reboot is the answer of can-i reboot, from the same simulation.
	Reboot *safety.Answer `json:"reboot"`
}

// DrainOutcome is the result of scheduling the replacement of a drained pod.
type DrainOutcome string

// The outcomes.
const (
	Stranded DrainOutcome = "stranded"
	OffData  DrainOutcome = "off_data"
	Moves    DrainOutcome = "moves"
)

// DrainedPod is a pod with the best node that its replacement can get.
type DrainedPod struct {
	Namespace string       `json:"namespace"`
	Name      string       `json:"name"`
	Outcome   DrainOutcome `json:"fate"`
	// To is empty if the pod is stranded, or needs a node from an autoscaler. Cause is set if it is stranded, or would lose its hostPath.
	To       string             `json:"to,omitempty"`
	Locality placement.Locality `json:"locality,omitempty"`
	Cause    *diagnosis.Cause   `json:"cause,omitempty"`
	// Reason is why it cannot go to the replicas that would serve it better than To.
	Reason string `json:"reason,omitempty"`
	// UnknownFit is set if only kube-scheduler can tell whether it fits on To.
	UnknownFit string `json:"unknownFit,omitempty"`
}

// Stuck implements ExplainResult.
func (d *Drain) Stuck() bool { return d.count(Stranded) > 0 || d.Reboot.Verdict == safety.No }

// IsUndetermined implements ExplainResult.
func (d *Drain) IsUndetermined() bool { return d.Reboot.Verdict == safety.Unknown }

func (d *Drain) count(outcome DrainOutcome) int {
	return len(slices.DeleteFunc(slices.Clone(d.Pods), func(pod DrainedPod) bool { return pod.Outcome != outcome }))
}

func (r Reporter) explainDrain(ctx context.Context, name string) (*Drain, error) {
	pods := map[model.Key]DrainedPod{}
	answer, soleReplicas, err := r.Safety.ExplainDrain(ctx, name, func(c *diagnosis.Cluster, eviction *safety.Eviction) {
		if pod := eviction.Evicted; pod.NodeName == name && pod.HasPersistentClaim() {
			pods[pod.Key] = newDrainedPod(ctx, c, eviction)
		}
	})
	if err != nil {
		return nil, err
	}
	d := &Drain{Node: name, Pods: []DrainedPod{}, SoleReplicas: append([]string{}, soleReplicas...), Reboot: answer}
	for key, pod := range pods {
		isEmptied := func(reason safety.Finding) bool {
			return reason.Code == safety.EmptyHostPath && reason.Object == key.String()
		}
		if index := slices.IndexFunc(answer.Reasons, isEmptied); index >= 0 {
			reason := answer.Reasons[index]
			pod.Outcome, pod.Cause = OffData, &diagnosis.Cause{Code: reason.Code, Object: "pod/" + pod.Name, Message: reason.Message, Fix: reason.Fix}
		}
		d.Pods = append(d.Pods, pod)
	}
	order := []DrainOutcome{Stranded, OffData, Moves}
	slices.SortFunc(d.Pods, func(a, b DrainedPod) int {
		return cmp.Or(slices.Index(order, a.Outcome)-slices.Index(order, b.Outcome), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return d, nil
}

func newDrainedPod(ctx context.Context, c *diagnosis.Cluster, eviction *safety.Eviction) DrainedPod {
	evicted, target := eviction.Evicted, eviction.Target
	pod := DrainedPod{Namespace: evicted.Namespace, Name: evicted.Name, Outcome: Moves}
	if eviction.IsStranded() {
		s := c.NewReplacementContext(ctx, c.Pods.Get(pod.Namespace, pod.Name))
		pod.Outcome, pod.Cause = Stranded, cmp.Or(c.DiagnosePodDeletion(s), c.NoNode(s), &diagnosis.Cause{
			Code: "no_node", Object: "pod/" + pod.Name, Blocks: true, Message: "No other node can take the pod: " + eviction.Obstacle + ".", Fix: eviction.Fix,
		})
		return pod
	}
	if eviction.LeavesData(c.GetNode(evicted.NodeName)) {
		pod.Outcome = OffData
	}
	if eviction.NeedsNewNode {
		pod.Reason = "no node can take it today, and any new node of its zone will do"
		return pod
	}
	pod.To, pod.Locality = target.Name, eviction.GetLocality(target).Farthest
	var reasons []string
	for _, replica := range eviction.ListBetterReplicas(target) {
		if index := slices.IndexFunc(eviction.Evaluation.Candidates, replica.IsSameNode); index >= 0 && eviction.Evaluation.Rejections[index] != nil {
			reasons = append(reasons, eviction.Evaluation.Rejections[index].Describe(replica.Name))
		}
	}
	pod.Reason = strings.Join(reasons, "; ")
	if unknown := eviction.CheckFit(fit.UnknownFilters, target); unknown != nil {
		pod.UnknownFit = unknown.Describe(target.Name)
	}
	return pod
}

// Print implements ExplainResult.
func (d *Drain) Print(page *printer.Page) {
	style := printer.Green
	if d.Stuck() {
		style = printer.Red
	}
	page.Line(printer.Bold.Of("Draining node %s ", d.Node),
		style.Of("would strand %d of %s with claims, and take %d off their data.", d.count(Stranded), printer.Count(len(d.Pods), "pod"), d.count(OffData)))
	for i, pod := range d.Pods {
		if pod.Outcome == Stranded && (i == 0 || pod.Cause.MayLoseData) {
			printCause(page, pod.Cause)
		}
	}
	// The list of pods tells of each one's own fate.
	others := *d.Reboot
	others.Effects = slices.DeleteFunc(slices.Clone(others.Effects), func(effect safety.Finding) bool {
		return slices.ContainsFunc(d.Pods, func(pod DrainedPod) bool { return pod.Outcome != Moves && effect.Object == pod.Namespace+"/"+pod.Name })
	})
	if others.Verdict == safety.No && d.count(Stranded) == 0 {
		page.Line(printer.Red.Of("It is not safe, for the reasons below."))
	}
	page.List([]string{"POD", "AFTER A DRAIN"}, d.Pods, printer.NoLimit, func(pod DrainedPod) []printer.Cell {
		outcome := printer.Plain.Of("%s", remark("can go to "+cmp.Or(pod.To, "a node that the autoscaler adds"), pod.Locality != placement.UnknownLocality, pod.Locality.String())+
			when(pod.Reason != "", ", since "+pod.Reason)+when(pod.UnknownFit != "", ", though "+pod.UnknownFit))
		if pod.Outcome == Stranded {
			outcome = printer.Red.Of("stranded: %s", pod.Cause.Message)
		} else if pod.Cause != nil {
			outcome = printer.Red.Of("would start without its data")
		}
		return []printer.Cell{printer.Plain.Of("%s/%s", pod.Namespace, pod.Name), outcome}
	})
	if len(d.SoleReplicas) > 0 {
		page.Heading("OUT OF REACH WHILE THE NODE IS OFF")
		page.Line(printer.Yellow.Of("%s with no replica elsewhere: %s", printer.Count(len(d.SoleReplicas), "claim"), page.Names(d.SoleReplicas)))
		page.Line(printer.Plain.Of("Add a replica on another node first, to keep the data reachable."))
	}
	others.PrintFindings(page)
}
