package safety

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/stork-lite/stork-lite/internal/cluster"
	"github.com/stork-lite/stork-lite/internal/inspect/printer"
	"github.com/stork-lite/stork-lite/internal/model"
)

// quorum is pods of which a majority must stay up.
type quorum struct {
	// Key is that of its first controller.
	model.Key
	controllers  []string
	members      []*model.PodInfo
	desiredCount int
}

// getRequiredCount returns a majority, except that one of two is enough.
func (q *quorum) getRequiredCount() int {
	if q.desiredCount <= 2 {
		return 1
	}
	return q.desiredCount/2 + 1
}

// memberSet is the quorum of one controller.
type memberSet struct {
	quorum
	labels      labels.Labels
	serviceName string
	// command is what runs on the first claim.
	command                  string
	hasClaims, isStatefulSet bool
}

// indexQuorums finds the quorums within each workload. A workload can be a whole Helm release, in which other pods would hide
// the loss of a database's majority. So each controller is a quorum, and so are the controllers that run the same application.
func (s *state) indexQuorums() model.Index[model.Key, *quorum] {
	byPod := model.Index[model.Key, *quorum]{}
	for _, group := range s.groups.All {
		if !slices.ContainsFunc(group.Pods, (*model.PodInfo).HasPersistentClaim) {
			continue
		}
		partitions := model.Index[string, *memberSet]{}
		for i, set := range s.listMemberSets(group) {
			name := set.labels.Get("app.kubernetes.io/name")
			for _, key := range []string{
				fmt.Sprint("controller ", i), "name " + name, "component " + name + " " + set.labels.Get("app.kubernetes.io/component"),
				"service " + cmp.Or(set.serviceName, fmt.Sprint(" ", i)), "command " + cmp.Or(set.command, fmt.Sprint(" ", i)),
			} {
				partitions.Add(key, set)
			}
		}
		seen := sets.Set[string]{}
		for _, memberSets := range partitions {
			q := &quorum{Key: memberSets[0].Key}
			for _, set := range memberSets {
				q.controllers, q.members, q.desiredCount = append(q.controllers, set.controllers...), append(q.members, set.members...), q.desiredCount+set.desiredCount
			}
			if id := strings.Join(q.controllers, ","); q.desiredCount > 1 && !seen.Has(id) && slices.ContainsFunc(q.members, (*model.PodInfo).HasPersistentClaim) {
				seen.Insert(id)
				for _, member := range q.members {
					byPod.Add(member.Key, q)
				}
			}
		}
	}
	return byPod
}

// listMemberSets returns the controllers that have claims, and the other StatefulSets, such as an arbiter's. They are sorted by name.
func (s *state) listMemberSets(group *cluster.WorkloadGroup) (memberSets []*memberSet) {
	byController := map[string]*memberSet{}
	getMemberSet := func(kind string, key model.Key, podLabels labels.Labels) *memberSet {
		controller := kind + " " + key.Name
		if byController[controller] == nil {
			byController[controller] = &memberSet{Key: key, controllers: []string{controller}, labels: podLabels, isStatefulSet: kind == model.StatefulSet}
			if workload := s.Cache.GetWorkload(kind, key); workload != nil {
				byController[controller].desiredCount, byController[controller].serviceName = workload.DesiredReplicas, workload.ServiceName
			}
			memberSets = append(memberSets, byController[controller])
		}
		return byController[controller]
	}
	for _, pod := range group.Pods {
		owner := cmp.Or(pod.Owners.GetController(), model.Owner{Kind: "Pod", Name: pod.Name})
		if pod.RunsToCompletion || owner.Kind == model.Job || isNodeAgent(pod) {
			continue
		}
		if deployment := s.Cache.FindControllerName(pod, model.Deployment); deployment != "" {
			owner = model.Owner{Kind: model.Deployment, Name: deployment}
		}
		set := getMemberSet(owner.Kind, model.Key{Namespace: pod.Namespace, Name: owner.Name}, pod.Labels)
		if postgres := s.postgresClusters.GetByInstance(pod); postgres != nil {
			set.desiredCount = postgres.DesiredCount
		}
		if set.members = append(set.members, pod); pod.HasPersistentClaim() {
			if set.hasClaims = true; len(pod.Claims[0].Commands) > 0 {
				set.command = fmt.Sprint(pod.Claims[0].Commands)
			}
		}
	}
	for _, controller := range group.Controllers {
		if controller.Kind == model.StatefulSet && controller.DesiredReplicas > 0 && byController[controller.Kind+" "+controller.Name] == nil {
			getMemberSet(controller.Kind, controller.Key, labels.Set(s.StatefulSets.Get(controller.Namespace, controller.Name).Spec.Template.Labels))
		}
	}
	for _, set := range memberSets {
		set.desiredCount = cmp.Or(set.desiredCount, len(set.members))
	}
	slices.SortFunc(memberSets, func(a, b *memberSet) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), slices.Compare(a.controllers, b.controllers))
	})
	return slices.DeleteFunc(memberSets, func(set *memberSet) bool { return !set.hasClaims && !set.isStatefulSet })
}

// lostPods are the pods that an action stops. A pod has the allowance that limits how many such pods are down at once,
// or nil if it may be down together with all others.
type lostPods map[*model.PodInfo]*allowance

// addUnlimited records that pod is down whatever its budget allows. isTransient means: only as the cluster is now.
func (l lostPods) addUnlimited(pod *model.PodInfo, isTransient bool) {
	if limit, isLost := l[pod]; isTransient && (!isLost || limit != nil) {
		l[pod] = &allowance{isTransient: true}
	} else {
		l[pod] = nil
	}
}

// isServing reports whether member is Available, and will stay so unless down stops it.
func (s *state) isServing(member *model.PodInfo, down nodeSet) bool {
	staysUp := func(node *model.NodeInfo) bool {
		return node != nil && !node.NotReady && (!isDraining(node) || down.Has(node.Name))
	}
	for _, use := range member.Claims {
		for _, v := range s.volumes.byClaim[member.GetClaimKey(use.Name)] {
			if !v.isUnpinned && !slices.ContainsFunc(v.usable, staysUp) {
				return false
			}
		}
	}
	return s.Cache.IsAvailable(member, s.Time) && staysUp(s.Cache.GetNode(member.NodeName))
}

// countServingMembers caches its result for an empty down, so that a large quorum is not counted again for each node.
func (s *state) countServingMembers(q *quorum, down nodeSet) int {
	count, found := s.servingCounts[q]
	if !found || len(down) > 0 {
		count = len(slices.DeleteFunc(slices.Clone(q.members), func(member *model.PodInfo) bool { return !s.isServing(member, down) }))
	}
	if len(down) == 0 {
		s.servingCounts[q] = count
	}
	return count
}

// checkQuorums returns a finding for each quorum that could have too few members at some instant.
func (s *state) checkQuorums(down nodeSet, lost lostPods) (findings []Finding) {
	// Of down, only the nodes that are being drained already change who counts as serving.
	draining, lostMembers := nodeSet{}, model.Index[*quorum, *model.PodInfo]{}
	for node := range down {
		if isDraining(s.Cache.GetNode(node)) {
			draining.Insert(node)
		}
	}
	for pod := range lost {
		for _, q := range s.quorumsByPod[pod.Key] {
			if s.isServing(pod, draining) {
				lostMembers.Add(q, pod)
			}
		}
	}
	for q, members := range lostMembers {
		servingCount, counts := s.countServingMembers(q, draining), map[*allowance]int{}
		for _, member := range members {
			counts[lost[member]]++
		}
		peakCount, recoveredPeakCount, hasUncounted := 0, 0, false
		for limit, count := range counts {
			now, recovered := limit.getPeakCounts(count)
			peakCount, recoveredPeakCount = peakCount+now, recoveredPeakCount+recovered
			hasUncounted = hasUncounted || limit != nil && limit.uncountedCount > 0 && count > limit.recovered
		}
		remainingCount := servingCount - peakCount
		if remainingCount >= q.getRequiredCount() {
			continue
		}
		finding := newFinding(QuorumLost, q.Key, "%s would be down to %d of %d members, without %s.",
			printer.FormatTruncatedList(q.controllers), remainingCount, q.desiredCount, formatPods(members))
		if missingCount := q.desiredCount - servingCount; missingCount > 0 {
			finding.Message += fmt.Sprintf(" Not Ready or under maintenance already: %d.", missingCount)
		}
		if hasUncounted {
			finding.Message += " Their budget does not count a StatefulSet while that has no pod, unless it has a number as its minAvailable."
		}
		if q.desiredCount-recoveredPeakCount >= q.getRequiredCount() {
			findings = append(findings, finding.withFix("Wait until its other members are Ready, on nodes that are not cordoned.").withTransient(true))
		} else {
			findings = append(findings, finding.withFix("First move members and their data elsewhere, one at a time, or take down fewer nodes at once."))
		}
	}
	return findings
}
