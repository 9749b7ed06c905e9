package planner

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/stork-lite/stork-lite/internal/cluster"
	"github.com/stork-lite/stork-lite/internal/keys"
	"github.com/stork-lite/stork-lite/internal/model"
	"github.com/stork-lite/stork-lite/internal/routing"
)

// evictionChecker finds what forbids evicting a pod of one workload, wherever it might go. Each check returns "" if it finds nothing.
type evictionChecker struct {
	*Planner
	scope Scope
	now   time.Time
	group *cluster.WorkloadGroup
	// podAtRisk is a member whose storage has failed, or nil.
	podAtRisk *model.PodInfo
	// unavailablePods are in the order in which a StatefulSet creates them.
	unavailablePods []*model.PodInfo
	// outdatedSets are the StatefulSets that have a pod of another revision than their template's.
	outdatedSets map[*model.Workload]bool
}

// member is a candidate with its storage and its node.
type member struct {
	*Candidate
	input *cluster.Input
	node  *model.NodeInfo
}

// checkCandidates returns the candidate of each member, with its Group, Downtime and BlockReason set.
func (c evictionChecker) checkCandidates(ctx context.Context, members []member) (candidates []*Candidate) {
	if len(members) == 0 {
		return nil
	}
	c.unavailablePods, c.outdatedSets = c.listUnavailablePods(), c.findOutdatedSets()
	for _, m := range members {
		pod := m.PodInfo
		m.Group, m.Downtime = c.group, c.findDowntime(pod)
		m.BlockReason = cmp.Or(
			c.checkClaims(pod), checkAnnotations(pod, c.now), checkSpec(pod), c.checkController(pod), c.checkRevision(pod),
			c.checkNode(m), c.checkRouting(ctx, pod), c.checkPostgres(m.Candidate), c.checkDowntime(m.Candidate), c.checkMembers(m.Candidate))
		if m.BlockReason == "" {
			m.BlockReason = c.checkSettled(m.Candidate)
			m.Transient = m.BlockReason != ""
		}
		candidates = append(candidates, m.Candidate)
	}
	return candidates
}

func (c evictionChecker) checkController(pod *model.PodInfo) string {
	owner, controller := pod.Owners.GetController(), c.Cache.GetController(pod)
	isKnownKind := owner.IsBuiltIn() && slices.Contains(cluster.ListReplicatingKinds(), owner.Kind)
	switch {
	case !owner.IsController:
		return "it has no controller to create it again"
	case pod.Launcher && !c.machines.CanMigrate(pod):
		return "its KubeVirt machine would not migrate when it is evicted"
	case pod.Launcher, !isKnownKind && (hasOptedIn(pod) || cluster.IsPostgresInstance(pod)):
		return ""
	case !isKnownKind:
		return fmt.Sprintf("a %s is not known to create its pods again; if it does, give the pod %s: \"true\"", owner.Kind, keys.Move)
	case controller == nil:
		return fmt.Sprintf("its %s %s was not found", owner.Kind, owner.Name)
	case controller.Terminating:
		return fmt.Sprintf("its %s is being deleted", owner.Kind)
	case controller.SetsNodeName:
		return "its template names its node"
	}
	return ""
}

func (c evictionChecker) findOutdatedSets() map[*model.Workload]bool {
	sets := map[*model.Workload]bool{}
	for _, pod := range c.group.Pods {
		if set := c.Cache.GetController(pod); set != nil && set.UpdateRevision != "" && set.UpdateRevision != pod.Labels.Get(appsv1.StatefulSetRevisionLabel) {
			sets[set] = true
		}
	}
	return sets
}

// checkRevision goes by what the controllers report. Package replacement compares the pod with the template itself.
func (c evictionChecker) checkRevision(pod *model.PodInfo) string {
	controller := c.Cache.GetController(pod)
	deployment := c.Cache.GetWorkload(model.Deployment, model.Key{Namespace: pod.Namespace, Name: c.Cache.FindControllerName(pod, model.Deployment)})
	switch {
	case controller == nil:
	case controller.RollingOut || c.outdatedSets[controller]:
		return "its StatefulSet has an unfinished rollout, so it could return as another revision"
	case deployment != nil && deployment.RollingOut:
		return "its Deployment has an unfinished rollout, so it could return as another revision"
	case controller.OnDelete && !hasOptedIn(pod):
		return fmt.Sprintf("its StatefulSet has the update strategy OnDelete, so its owner restarts it by hand; if it starts unattended, give the pod %s: \"true\"", keys.Move)
	}
	return ""
}

// checkPostgres keeps the primary of a CloudNativePG Cluster, whose eviction is a failover, with or without a budget.
func (c evictionChecker) checkPostgres(candidate *Candidate) string {
	pod := candidate.PodInfo
	switch postgres := c.Postgres.GetByInstance(pod); {
	case postgres != nil && postgres.Suspended:
		return "CloudNativePG would not create it again, since its Cluster is terminating, hibernating or not reconciled"
	case c.isPostgresPrimary(pod) && candidate.Cause != FailedStorage && !hasOptedIn(pod):
		return "it is the primary of its CloudNativePG Cluster; promote another instance first"
	}
	return ""
}

// checkClaims covers the claims that no driver owns too. An eviction cannot be undone, so an invalid keys.Move counts as false.
func (c evictionChecker) checkClaims(pod *model.PodInfo) string {
	claims := c.Cache.ResolveClaims(pod)
	for _, claim := range claims {
		if claim.Volume != nil && (claim.Claim.Terminating || claim.Volume.Terminating) {
			return fmt.Sprintf("its claim %s or that claim's volume is being deleted. To keep the data, first set Retain: kubectl patch pv %s -p '%s'",
				claim.Name, claim.Volume.Name, `{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}`)
		}
	}
	for _, claim := range claims {
		if !claim.IsResolved() {
			continue
		}
		if movable, err := keys.Bool(keys.Move, true, claim.ListOptionSources(pod)...); !movable || err != nil {
			return fmt.Sprintf("it, its claim %s or that claim's class has %s: \"false\"", claim.Name, keys.Move)
		}
	}
	return ""
}

func (c evictionChecker) checkNode(m member) string {
	input, node := m.input, m.node
	switch staleDriver := c.Cache.FindStaleDriver(input); {
	case staleDriver != "":
		return fmt.Sprintf("what the %s driver knows may be out of date", staleDriver)
	case node.NotReady:
		return "its node is not Ready, so an eviction could not finish"
	case input.Pod.Running && input.FindUnregisteredDriver(node) != "":
		return "its node has no driver to unmount it, so an eviction could not finish"
	}
	for i := range input.Volumes {
		// Failed storage builds nothing, whatever its driver last reported.
		if volume := &input.Volumes[i]; m.Cause != FailedStorage && slices.Contains(volume.Info.RebuildingReplicas, node.Name) {
			return fmt.Sprintf("a replica of claim %s is being built on its node", volume.Claim)
		}
	}
	return ""
}

func (c evictionChecker) checkRouting(ctx context.Context, pod *model.PodInfo) string {
	if !c.scope.NeedsRouting(pod) {
		return ""
	}
	if namespaceLabels, _ := c.Cache.GetNamespaceLabels(pod.Namespace); !c.scope.RoutedNamespaces.Matches(namespaceLabels) {
		return "pods are not routed in its namespace"
	}
	if decision := routing.Decide(ctx, c.Cache, cluster.CacheOnly, routing.Subject{Pod: pod.NewReplacement()}); decision.Outcome != routing.Routed {
		return "its replacement would not be routed, as " + decision.Reason
	}
	return ""
}
