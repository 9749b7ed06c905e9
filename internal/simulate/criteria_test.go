package simulate

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/stork-lite/stork-lite/integration/build"
	"github.com/stork-lite/stork-lite/internal/cluster/clustertest"
	"github.com/stork-lite/stork-lite/internal/fit"
	"github.com/stork-lite/stork-lite/internal/model"
)

// newClaim returns the claim of a StatefulSet's pod, with its volume.
func newClaim(pod string, replicas ...string) []runtime.Object {
	volume := build.Volume(pod).Replicas(replicas...)
	return []runtime.Object{volume, build.Claim("data-" + pod).BoundTo(volume)}
}

func TestLocalityRanksLast(t *testing.T) {
	type objects = []runtime.Object
	newPod := func() *build.PodBuilder { return newMember("db-0").Claims("data-db-0").CPU("1") }
	newTainted := func(name string) runtime.Object {
		return build.Node(name).Zone(name[:1]).Taint("spot", corev1.TaintEffectPreferNoSchedule)
	}
	newLoad := func(node, cpu string) runtime.Object { return build.Pod("load-" + node).CPU(cpu).On(node) }
	withPeer := func(node string, more ...runtime.Object) objects {
		return append(more, newStatefulSet(3), newMember("db-1").On(node))
	}
	newBarePod := func(name string) *build.PodBuilder { return build.Pod(name).Label("app", "db") }
	withBarePeers := func(more ...runtime.Object) objects {
		service := &corev1.Service{Name: "db", Spec: corev1.ServiceSpec{Selector: map[string]string{"app": "db"}}}
		return append(more, service, newBarePod("x").On("a1"), newBarePod("y").On("c1"))
	}
	newAttracted := func(pod *build.PodBuilder) *build.PodBuilder {
		terms := pod.Avoids("app", "cache").Spec.Affinity.PodAntiAffinity
		pod.Spec.Affinity = &corev1.Affinity{PodAffinity: (*corev1.PodAffinity)(terms)}
		return pod
	}
	newCachePod := func(name, node string) runtime.Object { return build.Pod(name).Label("app", "cache").On(node) }
	caches := objects{newCachePod("x", "a1"), newCachePod("y", "a1"), newCachePod("z", "b1")}
	// Zones b and c have one node each, so 8 members exceed the share of a node, or that of zone a. 5 members need not.
	withPeers := func(size int32, nodes ...string) objects {
		all := objects{newStatefulSet(size)}
		for i, node := range nodes {
			all = append(all, newMember(fmt.Sprint("db-", i+1)).On(node))
		}
		return all
	}
	startsAtFive := build.StatefulSet(3, build.Pod("db"))
	startsAtFive.Spec.Ordinals = &appsv1.StatefulSetOrdinals{Start: 5}
	// The pod's replicas are on a1 and b1. expected has the scores of a1, a2, b1 and c1, and penalty a part of a1's.
	for name, c := range map[string]struct {
		pod      *build.PodBuilder
		objects  objects
		expected []int
		penalty  string
	}{
		"all nodes are as good":       {newPod(), nil, []int{10, 2, 10, 0}, ""},
		"a member on the node":        {newPod(), withPeer("a1"), []int{0, 0, 10, 0}, "this node would hold 2 of the 3 members of StatefulSet/db"},
		"a member in the zone":        {newPod(), withPeer("a2"), []int{0, 0, 10, 0}, "this zone would hold 2 of the 3"},
		"a member elsewhere":          {newPod(), withPeer("c1"), []int{10, 2, 10, 0}, ""},
		"members on both":             {newPod(), withPeer("a1", newMember("db-2").On("b1")), []int{0, 0, 0, 10}, "this node"},
		"no lift onto a taint":        {newPod(), withPeer("a1", newMember("db-2").On("b1"), newTainted("c1")), []int{0, 0, 0, 0}, "this node"},
		"own preferences come first":  {newPod().Prefers("a1"), withPeer("a1"), []int{10, 0, 0, 0}, ""},
		"spread outranks a taint":     {newPod(), withPeer("a1", newMember("db-2").On("c1"), newTainted("b1")), []int{0, 0, 10, 0}, "this node"},
		"a taint":                     {newPod(), objects{newTainted("a1")}, []int{0, 2, 10, 0}, "PreferNoSchedule"},
		"a tolerated taint":           {newPod().ToleratesAll(), objects{newTainted("a1")}, []int{10, 2, 10, 0}, ""},
		"all nodes are tainted":       {newPod(), objects{newTainted("a1"), newTainted("a2"), newTainted("b1"), newTainted("c1")}, []int{10, 2, 10, 0}, ""},
		"a running pod's term":        {newPod(), objects{build.Pod("x").Avoids(build.AppLabel, "db").On("a1")}, []int{0, 2, 10, 0}, "preferred anti-affinity"},
		"in another namespace":        {newPod(), objects{build.Pod("x").In("other").Avoids(build.AppLabel, "db").On("a1")}, []int{10, 2, 10, 0}, ""},
		"just under 90%":              {newPod(), objects{newLoad("a1", "2599m")}, []int{10, 2, 10, 0}, ""},
		"90%":                         {newPod(), objects{newLoad("a1", "2600m")}, []int{0, 2, 10, 0}, "90% requested"},
		"all nodes are over 90%":      {newPod(), objects{newLoad("a1", "3"), newLoad("a2", "3"), newLoad("b1", "3"), newLoad("c1", "3")}, []int{10, 2, 10, 0}, ""},
		"a taint outranks headroom":   {newPod(), objects{newLoad("a1", "3"), newTainted("a2"), newTainted("b1"), newTainted("c1")}, []int{10, 0, 0, 0}, ""},
		"an unknown size":             {newBarePod("db-0").Claims("data-db-0"), withBarePeers(), []int{0, 0, 10, 0}, "this node"},
		"then a taint is a conflict":  {newBarePod("db-0").Claims("data-db-0"), withBarePeers(newTainted("b1")), []int{0, 0, 0, 0}, "this node"},
		"affinity counts the pods":    {newAttracted(build.Pod("db-0").Claims("data-db-0")), caches, []int{10, 0, 0, 0}, ""},
		"for a member, one will do":   {newAttracted(newPod()), withPeer("a1", caches...), []int{0, 0, 10, 0}, "this node"},
		"a preferred node is tainted": {newPod().Prefers("a1"), objects{newStatefulSet(3), newTainted("a1")}, []int{0, 0, 0, 0}, "PreferNoSchedule"},
		"for a pod of no workload":    {build.Pod("db-0").Claims("data-db-0").Prefers("a1"), objects{newTainted("a1")}, []int{10, 0, 0, 0}, ""},
		"attainable shares":           {newPod(), withPeers(5, "c1"), []int{10, 2, 10, 0}, ""},
		"conflicting shares":          {newPod(), withPeers(8, "c1"), []int{0, 0, 0, 0}, "cannot be spread evenly"},
		"but for the last member":     {newPod(), withPeers(8, "a1", "a1", "a2", "a2", "c1", "c1", "b1"), []int{0, 0, 10, 0}, "this node"},
		"a later member needs a1":     {newPod(), append(newClaim("db-1", "a1"), newStatefulSet(3)), []int{6, 2, 10, 0}, "other members need"},
		"a later member needs zone a": {newPod(), append(newClaim("db-2", "a2", "c1"), newStatefulSet(3)), []int{6, 2, 10, 0}, "other members need"},
		"ordinals start at 5":         {newMember("db-5").Claims("data-db-5"), slices.Concat(newClaim("db-5", "a1", "b1"), newClaim("db-7", "a1"), objects{startsAtFive}), []int{6, 2, 10, 0}, "other members need"},
		"a pending member needs b1":   {newPod(), append(newClaim("x", "b1"), newMember("x").Claims("data-x")), []int{10, 2, 6, 0}, ""},
		"the share allows both":       {newPod(), append(newClaim("db-1", "a1"), newStatefulSet(8)), []int{10, 2, 10, 0}, ""},
	} {
		cache := newCache(append(newClaim("db-0", "a1", "b1"), c.objects...)...)
		simulator := New(cache.Tracker)
		cycle := simulator.NewCachedCycle(t.Context(), cache.NewPodInfo(c.pod.Pod))
		evaluation := cycle.Evaluate(fit.AllFilters, simulator.ListNodes())
		if actual := evaluation.ComputeScores(); !slices.Equal(actual, c.expected) {
			t.Errorf("%s: got the scores %v, expected %v", name, actual, c.expected)
		}
		// The mover and the nominator evaluate only the replicas' nodes.
		for _, node := range cycle.Evaluate(fit.NoFilters, cache.ResolveNodes([]string{"a1", "b1"})).RankNodes() {
			if actual := node.FindPenalty(); node.Name == "a1" && (!strings.Contains(actual, c.penalty) || c.penalty == "" && actual != "") {
				t.Errorf("%s: got the penalty %q, expected %q", name, actual, c.penalty)
			}
		}
	}
}

// Each member takes a random one of the nodes with the best score.
func TestNoNodeOrZoneExceedsItsShareWhereverTheReplicasAre(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		size, cache := 2+random.IntN(11), newCache(build.Node("b2").Zone("b"), build.CSINode("b2", build.Driver), build.Node("c2").Zone("c"), build.CSINode("c2", build.Driver))
		simulator, counts := New(cache.Tracker), map[string]int{}
		names := model.GetNodeNames(simulator.ListNodes())
		cache.Put(newStatefulSet(int32(size)))
		for i := range size {
			cache.Put(newClaim(fmt.Sprint("db-", i), names[random.IntN(3)], names[random.IntN(len(names))])...)
		}
		for i := range size {
			name := fmt.Sprint("db-", i)
			pod := cache.NewPodInfo(newMember(name).Claims("data-" + name).Pod)
			ranked := simulator.NewCachedCycle(t.Context(), pod).Evaluate(fit.AllFilters, simulator.ListNodes()).RankNodes()
			tiedCount := 1
			for tiedCount < len(ranked) && ranked[tiedCount].Score == ranked[0].Score {
				tiedCount++
			}
			node := simulator.AssumePod(pod, ranked[random.IntN(tiedCount)].Name).NodeName
			counts[node]++
			counts[node[:1]]++
			if counts[node] > (size+5)/6 || counts[node[:1]] > (size+2)/3 {
				t.Fatalf("seed %d: %d members have the counts %v", seed, size, counts)
			}
		}
	}
}

func TestAVirtualNodePassesIfTheSharesConflict(t *testing.T) {
	// Zone a has three nodes, so 10 members exceed the share of a node, or that zone's. 6 members need not.
	for size, expected := range map[int32]bool{6: false, 10: true} {
		cache := newCache(append(newClaim("db-0", "a1"), newStatefulSet(size), newMember("db-1").On("virtual"), build.Node("virtual").Zone("a"))...)
		cycle := New(cache.Tracker).NewCachedCycle(t.Context(), cache.NewPodInfo(newMember("db-0").Claims("data-db-0").Pod))
		if actual := slices.Contains(model.GetNodeNames(cycle.Evaluate(fit.AllFilters, cache.ListNodes()).FeasibleNodes), "virtual"); actual != expected {
			t.Errorf("%d members: passes=%t, expected %t", size, actual, expected)
		}
	}
}

func TestAVirtualNodePassesIfItIsBestForTheZonesThoughNotForTheNodes(t *testing.T) {
	cache := clustertest.New(append(newClaim("db-0", "a1"), newStatefulSet(6), build.Node("virtual").Zone("b"))...)
	for i, node := range []string{"a1", "a2", "a2", "virtual", "virtual"} {
		if cache.Put(newMember(fmt.Sprint("db-", i+1)).On(node)); node != "virtual" {
			cache.Put(build.Node(node).Zone("a"), build.CSINode(node, build.Driver))
		}
	}
	cycle := New(cache.Tracker).NewCachedCycle(t.Context(), cache.NewPodInfo(newMember("db-0").Claims("data-db-0").Pod))
	if actual := model.GetNodeNames(cycle.Evaluate(fit.AllFilters, cache.ListNodes()).FeasibleNodes); !slices.Contains(actual, "virtual") {
		t.Errorf("the feasible nodes are %v, expected the virtual one too", actual)
	}
}

func TestAVirtualNodePassesIfTheOthersThatSpreadTheWorkloadAreAvoided(t *testing.T) {
	cache := newCache(append(newClaim("db-0", "a1"), newStatefulSet(3), newMember("db-1").On("a1"), newMember("db-2").On("b1"),
		build.Node("c1").Zone("c").Taint("spot", corev1.TaintEffectPreferNoSchedule), build.Node("virtual").Zone("c"))...)
	cycle := New(cache.Tracker).NewCachedCycle(t.Context(), cache.NewPodInfo(newMember("db-0").Claims("data-db-0").Pod))
	if actual := model.GetNodeNames(cycle.Evaluate(fit.AllFilters, cache.ListNodes()).FeasibleNodes); !slices.Contains(actual, "virtual") {
		t.Errorf("the feasible nodes are %v, expected the virtual one too", actual)
	}
}

func TestAVirtualNodePassesOnlyIfTheSpreadNeedsIt(t *testing.T) {
	for size, expected := range map[int32]bool{4: false, 5: true} {
		cache := newCache(append(newClaim("db-0", "a1"), newStatefulSet(size), newMember("db-1").On("a1"), build.Node("virtual"))...)
		cycle := New(cache.Tracker).NewCachedCycle(t.Context(), cache.NewPodInfo(newMember("db-0").Claims("data-db-0").Pod))
		evaluation := cycle.Evaluate(fit.AllFilters, cache.ListNodes())
		if actual := slices.Contains(model.GetNodeNames(evaluation.FeasibleNodes), "virtual"); actual != expected {
			t.Errorf("%d members on 4 other nodes: passes=%t, expected %t", size, actual, expected)
		}
	}
}

// kube-scheduler goes by the requests on a node, and not by the number of its pods or their claims.
func TestTiedNodesRankByRequests(t *testing.T) {
	cache := newCache(append(newClaim("db-0", "a1", "b1"),
		build.Pod("large").CPU("2").On("a1"), build.Pod("small").CPU("100m").Claims("x").On("b1"), build.Pod("smaller").CPU("50m").On("b1"))...)
	pod := cache.NewPodInfo(build.Pod("db-0").Claims("data-db-0").Pod)
	if actual := New(cache.Tracker).FindOtherNode(t.Context(), pod, "c1"); actual != "b1" {
		t.Errorf("FindOtherNode returned %q, expected b1, the less requested of the replicas' nodes", actual)
	}
}
