package safety

import (
	"slices"
	"strings"

	"github.com/stork-lite/stork-lite/internal/cluster"
	"github.com/stork-lite/stork-lite/internal/model"
)

// applyOperatorRules returns the budgets that count for pod once its operator has reacted to the cordon, and the operator's own denials.
func (d *drain) applyOperatorRules(pod *model.PodInfo, budgets []*model.Budget) (_ []*model.Budget, denials []Finding) {
	switch {
	case d.machines.DeniesEviction(pod):
		return nil, []Finding{newFinding(DrainBlocked, pod.Key, "The machine of pod %s has the eviction strategy LiveMigrate, and is not migratable.", pod.Name).
			withFix("Shut the machine down first, or see its condition LiveMigratable for what to change.")}
	case d.machines.CanMigrate(pod):
		if eviction := d.byPod[pod.Key]; eviction.Obstacle != "" {
			denials = append(denials, newFinding(DrainBlocked, pod.Key, "The machine of pod %s cannot migrate: %s.", pod.Name, eviction.Obstacle).
				withFix("Free capacity on another node, or shut the machine down first.").withTransient(eviction.isTransient))
		}
		return nil, denials
	case len(budgets) != 1:
	case isInstanceManager(pod):
		return nil, d.checkLonghornBudget(pod.NodeName, budgets[0])
	case cluster.IsPostgresPrimary(pod) && budgets[0].DisruptionsAllowed == 0:
		return d.switchPrimaryOver(pod, budgets[0])
	}
	return budgets, nil
}

// switchPrimaryOver follows CloudNativePG, which promotes a standby when the primary's node is cordoned. The old primary then
// falls under the standbys' budget. The operator waits while another running instance is not Ready or is on a cordoned node.
func (d *drain) switchPrimaryOver(primary *model.PodInfo, budget *model.Budget) ([]*model.Budget, []Finding) {
	standbys := slices.DeleteFunc(slices.Clone(d.groups.GetByPod(primary.Key).Pods), func(pod *model.PodInfo) bool {
		return pod == primary || pod.Owners.GetController() != primary.Owners.GetController()
	})
	isCandidate := func(pod *model.PodInfo) bool {
		return pod.Ready && !pod.Terminating && isAvailable(d.Cache.GetNode(pod.NodeName), d.down)
	}
	isElsewhere := func(pod *model.PodInfo) bool { return !d.down.Has(pod.NodeName) }
	delaysSwitchover := func(pod *model.PodInfo) bool { return pod.Running && isElsewhere(pod) && !isCandidate(pod) }
	if index := slices.IndexFunc(standbys, isCandidate); index >= 0 && !slices.ContainsFunc(standbys, delaysSwitchover) {
		return d.budgetIndex.ListBudgets(standbys[index]), nil
	}
	postgres := d.postgresClusters.GetByInstance(primary)
	finding := newFinding(DrainBlocked, budget.Key, "The PodDisruptionBudget %s blocks the eviction of the primary %s, and CloudNativePG cannot switch it over to another node.", budget.Name, primary.Name)
	if slices.ContainsFunc(standbys, isElsewhere) || postgres != nil && postgres.DesiredCount > len(standbys)+1 {
		return nil, []Finding{finding.withFix("Wait until its standbys are Ready, on nodes that are not cordoned.").withTransient(true)}
	}
	return nil, []Finding{finding.withFix("Add an instance on another node. Or accept the downtime, and set enablePDB: false on the Cluster.")}
}

// isKafkaNode reports whether Strimzi's Drain Cleaner answers an eviction of pod by having the operator restart it.
func isKafkaNode(pod *model.PodInfo) bool {
	name := pod.Labels.Get("strimzi.io/name")
	return pod.Labels.Get("strimzi.io/kind") == "Kafka" && (strings.HasSuffix(name, "-kafka") || strings.HasSuffix(name, "-zookeeper"))
}

const cephOSDName = "rook-ceph-osd"

func isCephOSD(pod *model.PodInfo) bool { return pod.Labels.Get("app") == cephOSDName }

// checkCeph returns a finding for each of pods that is an OSD, since Ceph's placement cannot be read. For a reboot, Rook's
// budgets stand in for it: an OSD has one, or else is in the failure domain that Rook has released.
func (s *state) checkCeph(pods []*model.PodInfo, trustsBudgets bool) (findings []Finding) {
	for _, pod := range pods {
		isRookBudget := func(budget *model.Budget) bool {
			return budget.Namespace == pod.Namespace && strings.HasPrefix(budget.Name, cephOSDName)
		}
		if isCephOSD(pod) && (!trustsBudgets || !slices.ContainsFunc(s.budgets.List(), isRookBudget)) {
			findings = append(findings, newFinding(ReplicasUnknown, pod.Key, "Pod %s on %s is a Ceph OSD, and only Ceph knows whether its data has other copies.", pod.Name, pod.NodeName).
				withFix("Ask Ceph, with `ceph osd ok-to-stop` or `ceph osd safe-to-destroy`."))
		}
	}
	return findings
}
