package planner

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/stork-lite/stork-lite/internal/cluster"
	"github.com/stork-lite/stork-lite/internal/keys"
	"github.com/stork-lite/stork-lite/internal/model"
)

// listUnavailablePods includes the pods without claims, such as an arbiter.
func (c evictionChecker) listUnavailablePods() []*model.PodInfo {
	pods := slices.DeleteFunc(slices.Clone(c.group.Pods), func(pod *model.PodInfo) bool { return c.Cache.IsAvailable(pod, c.now) })
	slices.SortFunc(pods, compareOrdinals)
	return pods
}

func compareOrdinals(a, b *model.PodInfo) int {
	return cmp.Or(cmp.Compare(len(a.Name), len(b.Name)), strings.Compare(a.Name, b.Name))
}

// isStopped reports whether failed storage has stopped the pod, so that its eviction takes nothing from its workload.
func (c *Candidate) isStopped() bool { return !c.Ready && c.Cause == FailedStorage }

// checkMembers takes no working pod from a workload that lacks one, or is about to. A stopped pod
// stays only if its StatefulSet would wait for an earlier pod before replacing it.
func (c evictionChecker) checkMembers(candidate *Candidate) string {
	pod, controller := candidate.PodInfo, c.Cache.GetController(candidate.PodInfo)
	for _, other := range c.unavailablePods {
		blocksReplacement := controller != nil && controller.Ordered && other.Owners.GetController().Name == controller.Name && compareOrdinals(other, pod) < 0
		switch {
		case other == pod, candidate.isStopped() && !blocksReplacement:
		case other.Ready:
			return fmt.Sprintf("pod %s of its workload is not Available", other.Name)
		default:
			return fmt.Sprintf("pod %s of its workload is not Ready", other.Name)
		}
	}
	switch {
	case candidate.isStopped():
	case !pod.Ready:
		return "it is not Ready, and its storage is not the known cause"
	case c.group.MissingPodCount > 0:
		return "its workload is short of a pod"
	case c.podAtRisk != nil && candidate.Cause != FailedStorage:
		return fmt.Sprintf("storage has failed under pod %s of its workload", c.podAtRisk.Name)
	}
	return ""
}

// checkSettled waits for CloudNativePG, whose status follows that of its pods by a moment.
func (c evictionChecker) checkSettled(candidate *Candidate) string {
	if postgres := c.Postgres.GetByInstance(candidate.PodInfo); postgres != nil && !postgres.Healthy && !candidate.isStopped() {
		return fmt.Sprintf("its CloudNativePG Cluster has not settled, and is in the phase %.100q", postgres.Phase)
	}
	return ""
}

func (c evictionChecker) checkDowntime(candidate *Candidate) string {
	switch {
	case candidate.Downtime == "":
	case c.scope.NoDowntime:
		return "its move would mean downtime, as " + candidate.Downtime
	case c.scope.Unattended && candidate.Cause != FailedStorage && !hasOptedIn(candidate.PodInfo):
		return fmt.Sprintf("its move would mean downtime, as %s; to accept that, give the pod %s: \"true\"", candidate.Downtime, keys.Move)
	}
	return ""
}

// findDowntime returns why nothing would serve in place of pod, or "". A KubeVirt machine keeps running while it migrates.
func (c evictionChecker) findDowntime(pod *model.PodInfo) string {
	switch {
	case pod.Launcher || !pod.Ready:
		return ""
	case c.isPostgresPrimary(pod) || c.isPrimary(pod):
		return "it is its database's primary"
	case !slices.ContainsFunc(c.group.Pods, func(other *model.PodInfo) bool { return c.arePeers(pod, other) }):
		return "it is its workload's only pod"
	}
	return ""
}

// arePeers tells the members of one quorum from the other applications and components of the same Helm release.
func (c evictionChecker) arePeers(pod, other *model.PodInfo) bool {
	if other == pod || len(other.Claims) == 0 {
		return false
	}
	hasSameLabel := func(key string) bool { return pod.Labels.Get(key) == other.Labels.Get(key) }
	if hasSameLabel("app.kubernetes.io/name") && hasSameLabel("app.kubernetes.io/component") {
		return true
	}
	set, otherSet := c.Cache.GetController(pod), c.Cache.GetController(other)
	return set != nil && otherSet != nil && set.ServiceName != "" && set.ServiceName == otherSet.ServiceName
}

func (c evictionChecker) isPostgresPrimary(pod *model.PodInfo) bool {
	postgres := c.Postgres.GetByInstance(pod)
	return cluster.IsPostgresPrimary(pod) || postgres != nil && slices.Contains(postgres.Primaries[:], pod.Name)
}

// isPrimary goes by a label such as spilo-role=master. If another pod of the same controller has it too, it names a tier, not an elected role.
func (c evictionChecker) isPrimary(pod *model.PodInfo) bool {
	for label := range pod.Labels.All() {
		isRole := strings.HasSuffix(strings.ToLower(label.Key), "role") && slices.Contains([]string{"primary", "master", "leader"}, strings.ToLower(label.Value))
		if isRole && !slices.ContainsFunc(c.group.Pods, func(other *model.PodInfo) bool {
			return other != pod && other.Owners.GetController() == pod.Owners.GetController() && other.Labels.Get(label.Key) == label.Value
		}) {
			return true
		}
	}
	return false
}
