package safety

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stork-lite/stork-lite/internal/model"
	"github.com/stork-lite/stork-lite/internal/watch"
	"github.com/stork-lite/stork-lite/pkg/driver"
)

// longhornReplica has the fields of a Replica by which Longhorn decides on an instance manager's budget.
type longhornReplica struct {
	volume, node       string
	isHealthy, hasData bool
}

func newLonghornReplica(object *unstructured.Unstructured) *longhornReplica {
	getField := func(name string) string { return watch.GetNestedString(object, "spec", name) }
	return &longhornReplica{
		volume: getField("volumeName"), node: getField("nodeID"),
		isHealthy: getField("healthyAt") != "" && getField("failedAt") == "", hasData: getField("healthyAt")+getField("failedAt") != "",
	}
}

type longhornManager struct {
	node      string
	isRunning bool
}

func newLonghornManager(object *unstructured.Unstructured) *longhornManager {
	return &longhornManager{watch.GetNestedString(object, "spec", "nodeID"), watch.GetNestedString(object, "status", "currentState") == "running"}
}

type longhornIndex struct {
	// stoppedNodes have instance managers, and none of them runs. Their replicas cannot start, as just after a reboot.
	stoppedNodes                     nodeSet
	replicasByNode, replicasByVolume model.Index[string, *longhornReplica]
	settings                         map[string]string
}

func (s *state) indexLonghorn() longhornIndex {
	x := longhornIndex{nodeSet{}, model.Index[string, *longhornReplica]{}, model.Index[string, *longhornReplica]{}, map[string]string{}}
	for _, replica := range s.longhornReplicas.List() {
		x.replicasByNode.Add(replica.node, replica)
		x.replicasByVolume.Add(replica.volume, replica)
	}
	runningNodes := nodeSet{}
	for _, manager := range s.longhornManagers.List() {
		if x.stoppedNodes.Insert(manager.node); manager.isRunning {
			runningNodes.Insert(manager.node)
		}
	}
	x.stoppedNodes = x.stoppedNodes.Difference(runningNodes)
	for _, key := range s.longhornSettings.Keys() {
		x.settings[key.Name] = *s.longhornSettings.GetCached(key)
	}
	return x
}

// isBlank reports whether the volume has replicas, and none has a node yet.
func (x longhornIndex) isBlank(volume string) bool {
	replicas := x.replicasByVolume[volume]
	return len(replicas) > 0 && !slices.ContainsFunc(replicas, func(replica *longhornReplica) bool { return replica.node != "" })
}

func isInstanceManager(pod *model.PodInfo) bool {
	return pod.Labels.Get("longhorn.io/component") == "instance-manager"
}

// checkLonghornBudget returns why Longhorn would keep the budget of the instance manager on node after the cordon.
// It follows canDeleteInstanceManagerPDB of longhorn-manager 1.13.
func (d *drain) checkLonghornBudget(node string, budget *model.Budget) (findings []Finding) {
	policy := cmp.Or(d.longhorn.settings["node-drain-policy"], "block-if-contains-last-replica")
	for _, replica := range d.longhorn.replicasByNode[node] {
		v, replicas := d.volumes.byLonghornName[replica.volume], d.longhorn.replicasByVolume[replica.volume]
		isBlocking := replica.hasData && !slices.ContainsFunc(replicas, func(other *longhornReplica) bool {
			return other.isHealthy && !d.longhorn.stoppedNodes.Has(other.node) && isAvailable(d.Cache.GetNode(other.node), d.down)
		})
		switch policy {
		case "always-allow":
			isBlocking = false
		case "allow-if-replica-is-stopped":
			isBlocking = isBlocking && d.staysAttached(v)
		case "block-for-eviction":
			isBlocking = !d.canRelocateReplica(v)
		case "block-for-eviction-if-contains-last-replica":
			isBlocking = isBlocking && !d.canRelocateReplica(v)
		}
		if isBlocking {
			isDegraded := len(v.usable) < v.desiredCount || slices.ContainsFunc(v.usable, func(node *model.NodeInfo) bool { return isDraining(node) && !d.down.Has(node.Name) })
			findings = append(findings, newFinding(DrainBlocked, v.getKey(), "Longhorn keeps the PodDisruptionBudget %s for the replica of %s on %s, as its node-drain-policy is %s.", budget.Name, v.describe(), node, policy).
				withFix("First give the volume a healthy replica on another node, or a node to build one on.").withTransient(isDegraded))
		}
	}
	for _, v := range d.volumes.longhornByAttachedNode[node] {
		consumers := slices.DeleteFunc(d.listConsumers(v.claim), func(pod *model.PodInfo) bool { return pod.NodeName != node })
		if len(consumers) == 0 || slices.ContainsFunc(consumers, staysDuringDrain) {
			findings = append(findings, newFinding(DrainBlocked, v.getKey(), "Longhorn keeps the PodDisruptionBudget %s while %s is attached to %s, and no eviction detaches it.", budget.Name, v.describe(), node).
				withFix("Stop what uses the volume there, such as a DaemonSet or an attachment from Longhorn's UI.").withTransient(len(consumers) == 0))
		}
	}
	return findings
}

// staysAttached reports whether some pod uses v during the drain, which keeps its replicas running.
func (d *drain) staysAttached(v *volume) bool {
	return v.lookup.AttachedNode != "" && !d.down.Has(v.lookup.AttachedNode) || slices.ContainsFunc(d.listConsumers(v.claim), func(pod *model.PodInfo) bool {
		eviction := d.byPod[pod.Key]
		return eviction == nil || eviction.hasController() && (!eviction.IsStranded() || eviction.mayReturn)
	})
}

// canRelocateReplica reports whether some node could take a new replica of v. It does not know the free space of disks.
func (d *drain) canRelocateReplica(v *volume) bool {
	sharesNodes := d.longhorn.settings["replica-soft-anti-affinity"] == "true"
	return !v.lookup.LocalOnly && slices.ContainsFunc(d.nodes, func(node *model.NodeInfo) bool {
		return isAvailable(node, d.down) && v.lookup.Health[node.Name] == driver.Online && !v.lookup.NoNewReplicas[node.Name] &&
			(sharesNodes || !slices.Contains(v.lookup.Replicas, node.Name))
	})
}

// checkShareManagers returns the claims whose NFS server is among pods, and that have consumers on other nodes.
func (s *state) checkShareManagers(pods []*model.PodInfo, down nodeSet) (findings []Finding) {
	for _, pod := range pods {
		v := s.volumes.byLonghornName[pod.Labels.Get("longhorn.io/share-manager")]
		if v == nil {
			continue
		}
		if consumers := slices.DeleteFunc(s.listConsumers(v.claim), func(pod *model.PodInfo) bool { return down.Has(pod.NodeName) }); len(consumers) > 0 {
			findings = append(findings, newFinding(ShareInterrupted, v.claim, "The share manager of claim %s runs on %s. Its pods on other nodes lose the share while it moves: %s.", v.claim.Name, pod.NodeName, formatPods(consumers)))
		}
	}
	return findings
}
