package safety

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/stork-lite/stork-lite/internal/fit"
	"github.com/stork-lite/stork-lite/internal/model"
	"github.com/stork-lite/stork-lite/internal/simulate"
)

// maxExhaustiveChecks is the number of pods times the number of nodes above which a drain's scheduler samples.
const maxExhaustiveChecks = 250_000

// Eviction is a pod that a drain stops, with the Attempt of its replacement.
type Eviction struct {
	Evicted *model.PodInfo
	*Attempt
	// preemptor is set if the pod, or its replacement, is the victim of another replacement.
	preemptor *model.PodInfo
	// mayReturn means that the replacement may run on a node under maintenance, since it ignores the cordon.
	mayReturn bool
	// predecessor is a pod that must be Ready before a StatefulSet creates the replacement, and is not.
	predecessor *model.PodInfo
}

func (e *Eviction) hasController() bool { return e.Evicted.Owners.GetController().IsController }

// isReplaced reports whether a replacement becomes Ready while the drained nodes are still up.
func (e *Eviction) isReplaced() bool {
	return e.Evicted.Ready && e.hasController() && e.predecessor == nil && (e.Obstacle == "" || e.mayReturn && e.IsStranded())
}

// isNodeAgent reports whether pod exists for its node's sake, and so is not replaced on another.
func isNodeAgent(pod *model.PodInfo) bool {
	return staysDuringDrain(pod) || isInstanceManager(pod) || pod.Labels.Get("kubevirt.io") == "hotplug-disk" ||
		slices.Contains([]string{"rook-ceph-crashcollector", "rook-ceph-exporter"}, pod.Labels.Get("app"))
}

// staysDuringDrain is true for the pod of a DaemonSet, a static pod, and system-upgrade-controller's own Job.
func staysDuringDrain(pod *model.PodInfo) bool {
	kind := pod.Owners.GetController().Kind
	return kind == "DaemonSet" || kind == "Node" || pod.Labels.Has("upgrade.cattle.io/controller")
}

// drain is the simulation of one drain.
type drain struct {
	scheduler
	// pods are all on the drained nodes.
	pods      []*model.PodInfo
	evictions []*Eviction
	byPod     map[model.Key]*Eviction
	// observe, if set, is called after each attempt, while the overlay is as the attempt found it. A pod's last call counts.
	observe func(*Eviction)
}

func (s *state) newDrain(down nodeSet) *drain {
	d := &drain{state: s, down: down, pods: s.listPodsOn(down)}
	d.isSampling = len(d.pods)*len(s.nodes) > maxExhaustiveChecks
	return d
}

// run evicts the pods, and schedules their replacements in a cluster without the deleted nodes.
func (d *drain) run(ctx context.Context, deleted nodeSet) {
	d.resetOverlay(deleted)
	d.evictions, d.byPod = nil, map[model.Key]*Eviction{}
	for _, pod := range d.pods {
		if !staysDuringDrain(pod) {
			d.evict(pod, nil)
		}
	}
	d.sortByFlexibility(ctx)
	// A further pass is for the victims of a preemption, and for a pod that waited for another one, by its affinity or its spread.
	for hasProgress := true; hasProgress; {
		hasProgress = false
		for _, eviction := range d.evictions {
			if eviction.Attempt == nil || eviction.IsStranded() && len(eviction.Evicted.Affinity)+len(eviction.Evicted.Spread) > 0 {
				d.scheduleReplacement(ctx, eviction)
				hasProgress = hasProgress || !eviction.IsStranded()
			}
		}
	}
	for _, eviction := range d.evictions {
		eviction.predecessor = d.findPredecessor(eviction.Evicted)
	}
}

func (d *drain) evict(pod, preemptor *model.PodInfo) {
	d.RemovePod(pod)
	// A ReplicaSet has replaced a terminating pod already.
	isReplacedAlready := pod.Terminating && pod.Owners.GetController().Kind == model.ReplicaSet
	if earlier := d.byPod[pod.Key]; earlier != nil {
		earlier.Attempt, earlier.preemptor = nil, preemptor // Its replacement has been preempted.
	} else if !isNodeAgent(pod) && !isReplacedAlready {
		d.byPod[pod.Key] = &Eviction{Evicted: pod, preemptor: preemptor}
		d.evictions = append(d.evictions, d.byPod[pod.Key])
	}
}

// sortByFlexibility puts last the pods that fit the fewest nodes, and the largest. The scheduler gets the replacements in any
// order, and this is the one in which others are most likely to take the capacity that a pod needs.
func (d *drain) sortByFlexibility(ctx context.Context) {
	ranks := map[*Eviction][]int64{}
	for _, eviction := range d.evictions {
		pod, feasibleCount := eviction.Evicted, 0
		if !d.isSampling && len(d.evictions) > 1 {
			cycle := d.NewCachedCycle(ctx, pod.NewReplacement())
			feasibleCount = len(cycle.EvaluateRequired(fit.KnownFilters, excludeNodes(d.listCandidates(cycle), d.down)...).FeasibleNodes)
		}
		cpu, _ := pod.Requests.Get(corev1.ResourceCPU)
		memory, _ := pod.Requests.Get(corev1.ResourceMemory)
		ranks[eviction] = []int64{-int64(feasibleCount), cpu, memory}
	}
	slices.SortStableFunc(d.evictions, func(a, b *Eviction) int { return slices.Compare(ranks[a], ranks[b]) })
}

func (d *drain) scheduleReplacement(ctx context.Context, eviction *Eviction) {
	pod, controller := eviction.Evicted, d.Cache.GetController(eviction.Evicted)
	cycle, node := d.NewCachedCycle(ctx, pod.NewReplacement()), d.Cache.ResolveNode(pod.NodeName)
	switch claims := d.listDeletedClaims(pod); {
	case len(claims) > 0:
		eviction.Attempt = &Attempt{Cycle: cycle, Obstacle: "its claim " + claims[0].Name + " or that claim's volume is being deleted", Fix: "Run explain on the pod for the steps that keep its data."}
	case controller != nil && controller.SetsNodeName:
		eviction.Attempt, eviction.mayReturn = &Attempt{Cycle: cycle, Obstacle: "its template names its node", Fix: "Remove nodeName from the template."}, true
	default:
		eviction.Attempt = d.schedule(ctx, cycle, []*model.NodeInfo{node})
		eviction.mayReturn = d.fitsCordonedNode(cycle)
	}
	if d.observe != nil {
		d.observe(eviction)
	}
	for _, victim := range eviction.victims {
		d.evict(victim, pod)
	}
	if eviction.Target != nil {
		d.AssumePod(cycle.Pod, eviction.Target.Name)
	}
}

// fitsCordonedNode reports whether the pod tolerates a cordon, and fits a node that is drained now or was cordoned before.
func (d *drain) fitsCordonedNode(cycle *simulate.Cycle) bool {
	return fit.ToleratesCordon(cycle.Pod) && slices.ContainsFunc(d.listCandidates(cycle), func(node *model.NodeInfo) bool {
		return (isDraining(node) || d.down.Has(node.Name)) && cycle.CheckFit(fit.KnownFilters, node) == nil
	})
}

// listDeletedClaims returns the pod's bound claims that are Terminating, or whose namespace or volume is.
func (s *state) listDeletedClaims(pod *model.PodInfo) []model.PodClaim {
	return slices.DeleteFunc(s.Cache.ResolveClaims(pod), func(claim model.PodClaim) bool {
		return claim.Template != nil || claim.Volume == nil || !claim.Claim.Terminating && !claim.Volume.Terminating && !s.IsNamespaceTerminating(pod.Namespace)
	})
}

// findPredecessor returns a pod of a lower ordinal that is absent or not Ready after the drain, if the pod's StatefulSet is OrderedReady.
func (d *drain) findPredecessor(pod *model.PodInfo) *model.PodInfo {
	controller := d.Cache.GetController(pod)
	if controller == nil || !controller.Ordered {
		return nil
	}
	ordinal, _ := strconv.Atoi(strings.TrimPrefix(pod.Name, controller.Name+"-")) // With 0, the pod has no predecessor.
	for ordinal--; ordinal >= controller.FirstOrdinal; ordinal-- {
		key := model.Key{Namespace: pod.Namespace, Name: fmt.Sprint(controller.Name, "-", ordinal)}
		other, eviction := d.Cache.GetPod(key), d.byPod[key]
		switch {
		case other == nil:
			return &model.PodInfo{Key: key}
		case !other.Ready, eviction == nil && d.Cache.ResolveNode(other.NodeName).NotReady, eviction != nil && eviction.Obstacle != "" && !eviction.mayReturn:
			return other
		}
	}
	return nil
}
