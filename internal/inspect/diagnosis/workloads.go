package diagnosis

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stork-lite/stork-lite/internal/cluster"
	"github.com/stork-lite/stork-lite/internal/inspect/printer"
	"github.com/stork-lite/stork-lite/internal/model"
)

// indexAutoscalers is keyed by the workload that each one scales.
func (c *Cluster) indexAutoscalers() map[eventKey]*autoscalingv2.HorizontalPodAutoscaler {
	index := map[eventKey]*autoscalingv2.HorizontalPodAutoscaler{}
	for autoscaler := range c.Autoscalers.ListInNamespace("") {
		target := autoscaler.Spec.ScaleTargetRef
		index[eventKey{target.Kind, model.Key{Namespace: autoscaler.Namespace, Name: target.Name}}] = autoscaler
	}
	return index
}

// DiagnoseMissingMember is for a workload whose controller cannot create a pod or a claim. member is that pod's name, or else the workload's.
func (c *Cluster) DiagnoseMissingMember(w *WorkloadTemplate) (cause *Cause, member string) {
	message, member := c.findWarning(w.Kind, &metav1.ObjectMeta{Namespace: w.Namespace, Name: w.Name, UID: w.UID}, "FailedCreate"), w.Name
	switch {
	case w.Kind == model.Deployment:
		// Its Events are on its ReplicaSets, and the condition ends with the failure.
		message = cmp.Or(getReplicaFailure(c.Deployments.Get(w.Namespace, w.Name)), message)
	case w.Kind == model.Job && message != "":
		if status := c.Jobs.Get(w.Namespace, w.Name).Status; status.Active+status.Succeeded+status.Failed > 0 {
			return nil, ""
		}
	case message != "":
		// An Event outlasts the failure that it reports.
		ordinal := 0
		for ; ordinal < w.DesiredReplicas; ordinal++ {
			if member = fmt.Sprint(w.Name, "-", int(w.firstOrdinal)+ordinal); c.Pods.Get(w.Namespace, member) == nil {
				break
			}
		}
		if ordinal == w.DesiredReplicas {
			return nil, ""
		}
	}
	if message == "" {
		return nil, ""
	}
	subject := "its pods"
	if member != w.Name {
		subject = "pod " + member
	}
	cause = newCause("member_missing", strings.ToLower(w.Kind)+"/"+w.Name, "%s %s cannot create %s: %s", w.Kind, w.Name, subject, c.quoteError(message)).
		fix("Correct what the error names in its template, or in the policy that rejects it. The controller then creates the pod.")
	if strings.Contains(message, "quota") {
		cause.Category = Quota
		cause.fix("Raise that quota, or ask for less. `kubectl describe -n %s resourcequota` shows its use, and `stork-lite volumes -n %[1]s` the claims that count against it.", w.Namespace)
	}
	return cause.setBlocks(c.classifier.compile(`(?i)claim|pvc|volume|requests\.storage`).MatchString(message)), member
}

// getReplicaFailure returns why deployment cannot create a pod, or "".
func getReplicaFailure(deployment *appsv1.Deployment) string {
	for _, condition := range deployment.Status.Conditions {
		if condition.Type == appsv1.DeploymentReplicaFailure {
			return condition.Message
		}
	}
	return ""
}

// Spread collects where the members of stateful workloads and their only copies are.
type Spread map[spreadKey][]member

type spreadKey struct{ namespace, kind, name string }

type member struct {
	pod  string
	node *model.NodeInfo
	// soleCopy is the node of a volume's only replica, or nil.
	soleCopy *model.NodeInfo
	// canMove means that each of its volumes has a replica on another node.
	canMove bool
}

// Add counts a pod that has a node and a claim, if a StatefulSet or an operator controls it.
func (s Spread) Add(c *Cluster, input *cluster.Input) {
	pod := input.Pod
	owner := pod.Owners.GetController()
	if pod.NodeName == "" || pod.Terminating || len(pod.Claims) == 0 || owner.Kind != model.StatefulSet && (owner.Kind == "" || owner.IsBuiltIn()) {
		return
	}
	added := member{pod: pod.Name, node: c.Cache.ResolveNode(pod.NodeName), canMove: len(input.Volumes) > 0}
	for _, volume := range slices.Concat(input.Volumes, input.NodeLocal) {
		added.canMove = added.canMove && slices.ContainsFunc(volume.Replicas, func(node *model.NodeInfo) bool { return node.Name != pod.NodeName })
		if len(volume.Replicas) == 1 {
			added.soleCopy = volume.Replicas[0]
		}
	}
	key := spreadKey{pod.Namespace, owner.Kind, owner.Name}
	s[key] = append(s[key], added)
}

// Diagnose calls warn for each workload that would lose its majority, or both of two members, with one node or zone.
func (s Spread) Diagnose(c *Cluster, warn func(namespace string, causes ...*Cause)) {
	nodes := c.ListNodes()
	hasZones := slices.ContainsFunc(nodes, func(node *model.NodeInfo) bool { return node.Topology.Zone != nodes[0].Topology.Zone })
	for key, members := range s {
		if len(members) < 2 || len(nodes) < 2 {
			continue
		}
		object, workload := strings.ToLower(key.kind)+"/"+key.name, key.kind+" "+key.name
		if node, majority := findMajority(members, func(m member) string { return m.node.Name }); majority != nil {
			movableCount := min(len(majority)-1, len(slices.DeleteFunc(slices.Clone(majority), func(m member) bool { return !m.canMove })))
			cause := newCause("members_share_node", object, "%d of the %d members of %s run on %s: %s.", len(majority), len(members), workload, node, formatMembers(majority)).
				fix("Give the pods an anti-affinity or a topology spread.")
			if movableCount > 0 {
				cause.Fix += fmt.Sprintf(" %d can move to their other replicas: see `stork-lite rebalance -n %s`", movableCount, key.namespace)
			}
			warn(key.namespace, cause.setBlocks(false))
		} else if node, majority := findMajority(members, func(m member) string { return cmp.Or(m.soleCopy, &model.NodeInfo{}).Name }); majority != nil {
			warn(key.namespace, newCause("copies_share_node", object, "%d of the %d members of %s have the only copy of their data on %s: %s.", len(majority), len(members), workload, node, formatMembers(majority)).
				fix("Add replicas on other nodes, or move them there, in the storage system.").setBlocks(false))
		} else if zone, majority := findMajority(members, func(m member) string { return m.node.Labels[corev1.LabelTopologyZone] }); hasZones && len(majority) == len(members) {
			warn(key.namespace, newCause("members_share_zone", object, "All %d members of %s run in the zone %s, though the cluster has others.", len(members), workload, zone).
				fix("Give the pods a topology spread over zones. A member whose volume is bound to the zone needs a new claim to leave it.").setBlocks(false))
		}
	}
}

// findMajority returns the domain that has more than half of members, and those members. The empty domain does not count.
func findMajority(members []member, getDomain func(member) string) (string, []member) {
	byDomain := model.Index[string, member]{}
	for _, m := range members {
		byDomain.Add(getDomain(m), m)
	}
	for domain, majority := range byDomain {
		if domain != "" && 2*len(majority) > len(members) {
			return domain, majority
		}
	}
	return "", nil
}

func formatMembers(members []member) string {
	var names []string
	for _, m := range members {
		names = append(names, m.pod)
	}
	return printer.FormatTruncatedList(names)
}
