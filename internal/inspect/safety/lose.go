package safety

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/stork-lite/stork-lite/internal/inspect/printer"
	"github.com/stork-lite/stork-lite/internal/model"
)

// FailureDomain is a node, a zone or a rack. An empty Name stands for each one of Kind in turn.
type FailureDomain struct{ Kind, Name string }

// ParseFailureDomain parses KIND/NAME or any-KIND.
func ParseFailureDomain(text string) (FailureDomain, error) {
	kind, name, _ := strings.Cut(text, "/")
	kind, isAny := strings.CutPrefix(strings.ToLower(kind), "any-")
	if !slices.Contains([]string{"node", "zone", "rack"}, kind) || isAny != (name == "") {
		return FailureDomain{}, fmt.Errorf("%q is not one of node/NAME, zone/NAME, rack/NAME, any-node, any-zone and any-rack", text)
	}
	return FailureDomain{kind, name}, nil
}

// getPath returns the names from a region down to the domain of kind that has node. The last is empty if node lacks the label.
func getPath(node *model.NodeInfo, kind string) (path [3]string) {
	switch topology := node.Topology; {
	case kind == "node":
		path[2] = node.Name
	case kind == "rack" && topology.Rack != model.Domain{}:
		path = topology.Rack.Value()
	case kind == "zone" && topology.Zone != model.Domain{}:
		path = [3]string{"", topology.Zone.Value()[0], topology.Zone.Value()[1]}
	}
	return path
}

// CheckLoss answers whether data and quorums survive if domain fails with no drain.
func (c *Checker) CheckLoss(ctx context.Context, domain FailureDomain) (*Answer, error) {
	s, nodesByPath := c.newNodeState(ctx), model.Index[[3]string, string]{}
	for _, node := range s.nodes {
		if path := getPath(node, domain.Kind); path[2] != "" && (domain.Name == "" || domain.Name == path[2]) {
			nodesByPath.Add(path, node.Name)
		}
	}
	switch {
	case len(nodesByPath) == 0 && domain.Name == "":
		return nil, fmt.Errorf("no node is labelled with a %s", domain.Kind)
	case len(nodesByPath) == 0:
		return nil, fmt.Errorf("there is no %s %q", domain.Kind, domain.Name)
	}
	findings := slices.Concat(s.volumes.unread, s.checkReadable())
	covered := nodeSet{}
	for path, nodes := range nodesByPath {
		covered.Insert(nodes...)
		for _, finding := range s.checkFailure(sets.New(nodes...), domain.Kind == "zone") {
			if domain.Name == "" {
				finding.Domain = domain.Kind + "/" + path[2]
			}
			findings = append(findings, finding)
		}
	}
	findings = append(findings, s.checkUnlocated(covered)...)
	if domain.Name == "" {
		answer := s.newAnswer("losing any one "+domain.Kind, findings, s.volumes.notChecked)
		answer.Effects = []Finding{} // Every pod is down with its own node.
		return answer, nil
	}
	return s.newAnswer("losing "+domain.Kind+" "+domain.Name, findings, s.volumes.notChecked), nil
}

func (s *state) checkFailure(down nodeSet, isZone bool) []Finding {
	pods, lost, cutOff := s.listPodsOn(down), lostPods{}, s.listCutOffVolumes(down)
	findings := slices.Concat(s.checkCopies(DataUnreachable, down), s.checkShareManagers(pods, down), s.checkCeph(pods, false))
	for _, group := range s.volumes.byTopology {
		// An autoscaler replaces a node, but not in a zone that has failed.
		if hasSurvivor(group.nodes, down) || !hasAnyNode(group.nodes, down) || !isZone && slices.ContainsFunc(group.nodes, s.isAutoscaled) {
			continue
		}
		for _, v := range group.volumes {
			cutOff = append(cutOff, v)
			findings = append(findings, newFinding(DataUnreachable, v.getKey(), "No node would be left that can attach %s, which only %s can.", v.describe(), printer.FormatTruncatedList(model.GetNodeNames(group.nodes))).
				withFix("Keep a copy of its data elsewhere, or add a node that can attach it.").withTransient(len(excludeNodes(group.nodes, down)) > 0))
		}
	}
	for _, pod := range pods {
		if lost[pod] = nil; pod.HasPersistentClaim() && !staysDuringDrain(pod) {
			findings = append(findings, newFinding(Downtime, pod.Key, "Pod %s is down until %s is back, or is declared out of service.", pod.Name, pod.NodeName))
		}
	}
	findings = append(findings, s.cutOffConsumers(cutOff, down, lost, func(pod *model.PodInfo) bool { return down.Has(pod.NodeName) })...)
	return append(findings, s.checkQuorums(down, lost)...)
}
