// Package safety answers can-i: whether rebooting, removing or losing nodes, or applying manifests, would lose data or a
// quorum, or would hang. It reads one snapshot, and simulates the action on it.
package safety

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/stork-lite/stork-lite/internal/cluster"
	"github.com/stork-lite/stork-lite/internal/inspect/diagnosis"
	"github.com/stork-lite/stork-lite/internal/inspect/load"
	"github.com/stork-lite/stork-lite/internal/model"
	"github.com/stork-lite/stork-lite/internal/simulate"
	"github.com/stork-lite/stork-lite/internal/watch"
)

// Checker has the kinds that only its questions need. It can answer again after the snapshot's cache has been reloaded.
type Checker struct {
	Options
	snapshot      *load.Snapshot
	schedulerName string

	machines         *cluster.Machines
	budgets          *watch.Table[*policyv1.PodDisruptionBudget, model.Budget]
	quotas           *watch.Table[*corev1.ResourceQuota, corev1.ResourceQuota]
	volumeSources    *watch.Table[*corev1.PersistentVolume, volumeSource]
	hostPaths        *watch.Table[*corev1.Pod, string]
	autoscalerStatus *watch.Table[*corev1.ConfigMap, struct{}]
	postgresClusters *cluster.PostgresClusters
	longhornReplicas *watch.Table[*unstructured.Unstructured, longhornReplica]
	longhornManagers *watch.Table[*unstructured.Unstructured, longhornManager]
	longhornSettings *watch.Table[*unstructured.Unstructured, string]
}

const autoscalerStatusName = "cluster-autoscaler-status"

// NewChecker adds its kinds to snapshot, which must not have been read yet. schedulerName is that of stork-lite's scheduler.
func NewChecker(snapshot *load.Snapshot, schedulerName string) *Checker {
	store := snapshot.Cache.Store
	newLonghornKind := func(name, plural string) watch.Kind {
		return watch.Kind{APIVersion: "longhorn.io/v1beta2", Name: name, Plural: plural, Custom: true}
	}
	configMaps := watch.Kind{APIVersion: "v1", Name: "ConfigMap", Plural: "configmaps", Optional: true}
	configMaps.FieldSelector = "metadata.namespace=kube-system,metadata.name=" + autoscalerStatusName
	return &Checker{
		snapshot: snapshot, schedulerName: schedulerName,
		machines:         snapshot.Cache.WatchMachines(),
		budgets:          snapshot.Cache.WatchBudgets(true),
		quotas:           snapshot.Cache.WatchQuotas(),
		volumeSources:    watch.NewTable(store, store.Kind("PersistentVolume"), newVolumeSource, nil),
		hostPaths:        watch.NewTable(store, store.Kind("Pod"), findDataHostPath, nil),
		autoscalerStatus: watch.NewTable(store, configMaps, func(*corev1.ConfigMap) *struct{} { return &struct{}{} }, nil),
		postgresClusters: snapshot.Cache.WatchPostgresClusters(),
		longhornReplicas: watch.NewTable(store, newLonghornKind("Replica", "replicas"), newLonghornReplica, nil),
		longhornManagers: watch.NewTable(store, newLonghornKind("InstanceManager", "instancemanagers"), newLonghornManager, nil),
		longhornSettings: watch.NewTable(store, newLonghornKind("Setting", "settings"), func(setting *unstructured.Unstructured) *string {
			return new(watch.GetNestedString(setting, "value"))
		}, nil),
	}
}

// state is the indexes of one answer. It is for one goroutine.
type state struct {
	*Checker
	*diagnosis.Cluster
	// nodes are sorted by name.
	nodes  []*model.NodeInfo
	groups *cluster.WorkloadGroups

	volumes       volumeIndex
	quorumsByPod  model.Index[model.Key, *quorum]
	servingCounts map[*quorum]int
	budgetIndex   model.BudgetIndex
	healthyCounts map[*model.Budget]int
	longhorn      longhornIndex
	// overlayWithAllNodes is reused, because it keeps the counts of large workloads.
	overlayWithAllNodes *simulate.Overlay
	// reachableNodes caches listReachableNodes.
	reachableNodes map[string][]*model.NodeInfo
	// nextSampleIndex is where a scheduler's next sample of nodes starts.
	nextSampleIndex int

	hasAutoscaler, hasDrainCleaner bool
}

func (c *Checker) newState() *state {
	s := &state{
		Checker: c, Cluster: diagnosis.New(c.snapshot), groups: c.snapshot.Cache.GroupWorkloads(),
		budgetIndex: model.NewBudgetIndex(c.budgets.List()), servingCounts: map[*quorum]int{}, healthyCounts: map[*model.Budget]int{}, reachableNodes: map[string][]*model.NodeInfo{},
		hasAutoscaler: c.autoscalerStatus.GetCached(model.Key{Namespace: "kube-system", Name: autoscalerStatusName}) != nil,
	}
	s.nodes, s.overlayWithAllNodes = s.ListNodes(), s.Overlay
	for _, pod := range s.Cache.ListAllPods() {
		s.hasAutoscaler = s.hasAutoscaler || pod.Ready && strings.Contains(pod.Name, "cluster-autoscaler")
		s.hasDrainCleaner = s.hasDrainCleaner || pod.Ready && strings.Contains(pod.Name, "strimzi-drain-cleaner")
	}
	return s
}

// newNodeState adds the indexes that a question about nodes needs.
func (c *Checker) newNodeState(ctx context.Context) *state {
	s := c.newState()
	s.longhorn = s.indexLonghorn()
	s.volumes = s.indexVolumes(ctx)
	s.quorumsByPod = s.indexQuorums()
	s.volumes.notChecked = append(s.volumes.notChecked, s.listMissingKinds(map[string]int{"pods": len(s.Cache.ListAllPods()), "pv": len(s.volumeSources.Keys())})...)
	return s
}

// nodeSet names the nodes that an action takes down.
type nodeSet = sets.Set[string]

// newNodeSet returns an error for a name that is no node's.
func (s *state) newNodeSet(names []string) (nodeSet, error) {
	for _, name := range names {
		if s.Cache.GetNode(name) == nil {
			return nil, fmt.Errorf("there is no node %q", name)
		}
	}
	return sets.New(names...), nil
}

// isAvailable reports whether node stays up: it exists, is not among down, and is not under maintenance already.
func isAvailable(node *model.NodeInfo, down nodeSet) bool {
	return node != nil && !node.NotReady && !isDraining(node) && !down.Has(node.Name)
}

// isDraining reports whether node is cordoned, or has the taint that Karpenter or cluster-autoscaler sets in place of a cordon.
func isDraining(node *model.NodeInfo) bool {
	return node.Cordoned || slices.ContainsFunc(node.Taints, func(taint corev1.Taint) bool {
		return taint.Key == "karpenter.sh/disrupted" || taint.Key == "ToBeDeletedByClusterAutoscaler"
	})
}

// checkReadable returns a finding for each of resources, spelled as for kubectl, that the API server did not list.
func (s *state) checkReadable(resources ...string) (findings []Finding) {
	for _, status := range s.Cache.GetStatuses() {
		if status.Err != nil && slices.Contains(resources, status.Resource) {
			findings = append(findings, newFinding(InputUnreadable, model.Key{Name: status.Resource}, "%s could not be read: %v.", status.Resource, status.Err).
				withFix("Ask with the right to list them in all namespaces.").withTransient(!apierrors.IsForbidden(status.Err)))
		}
	}
	// A running pod keeps its claims and their volumes, so only a partial dump or a race between two lists can lack them.
	for _, pod := range s.Cache.ListAllPods() {
		if !pod.Running || pod.Terminating {
			continue
		}
		for _, claim := range s.Cache.ResolveClaims(pod) {
			if !claim.IsResolved() {
				findings = append(findings, newFinding(InputUnreadable, pod.GetClaimKey(claim.Name), "Pod %s runs on claim %s, but that claim or its volume was not found.", pod.Name, claim.Name).
					withFix("If these are files, add the output of: kubectl get pv,pvc -A -o json").withTransient(true))
			}
		}
	}
	// A support bundle has the volumes of all namespaces, and the pods and claims of only some.
	for _, source := range s.volumeSources.List() {
		if !s.IsExhaustive() && source.claim != (model.Key{}) && s.Cache.GetClaim(source.claim) == nil && s.Cache.GetVolume(source.name).Available == nil {
			return append(findings, newFinding(InputUnreadable, model.Key{Name: "persistentvolumeclaims"}, "The files lack the claims of some bound volumes, and so may lack their pods.").
				withFix("Add the output of: kubectl get pvc,pods,statefulsets -A -o json"))
		}
	}
	return findings
}

// listMissingKinds returns a sentence for each kind of which files hold no object. The cluster may have none, so that decides nothing.
func (s *state) listMissingKinds(countsByResource map[string]int) (sentences []string) {
	for _, resource := range slices.Sorted(maps.Keys(countsByResource)) {
		if !s.IsExhaustive() && countsByResource[resource] == 0 {
			sentences = append(sentences, fmt.Sprintf("The files hold no %s. If the cluster has any, add the output of: kubectl get %[1]s -A -o json", resource))
		}
	}
	return sentences
}

// listPodsOn returns the unfinished pods that are bound to nodes, sorted by node and name.
func (s *state) listPodsOn(nodes nodeSet) (pods []*model.PodInfo) {
	for _, node := range sets.List(nodes) {
		pods = append(pods, s.ListBoundPods(node)...)
	}
	return pods
}

// listConsumers returns the bound pods that use claim, as the cluster is now.
func (s *state) listConsumers(claim model.Key) []*model.PodInfo {
	return slices.DeleteFunc(s.Cache.ListPods(model.QueryByClaim(claim)), func(pod *model.PodInfo) bool { return pod.NodeName == "" })
}
