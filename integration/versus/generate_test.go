package versus

import (
	"reflect"
	"slices"
	"testing"
)

const generatedSeeds = 2000

func TestASeedGivesOneCluster(t *testing.T) {
	for seed := range uint64(generatedSeeds) {
		if !reflect.DeepEqual(Generate(seed), Generate(seed)) {
			t.Fatalf("seed %d gave two clusters", seed)
		}
	}
	if Generate(1).String() == Generate(2).String() {
		t.Error("two seeds gave one cluster")
	}
}

func TestNoTwoNodesCanBecomeEquallyLoaded(t *testing.T) {
	for seed := range uint64(generatedSeeds) {
		cluster, taken := Generate(seed), map[int]bool{}
		for _, node := range cluster.Nodes {
			load := cluster.load(node.Name)
			if load > nodeCPUs || taken[load%slotCPUs] {
				t.Fatalf("seed %d: %s has a load of %d\n%s", seed, node.Name, load, cluster)
			}
			taken[load%slotCPUs] = true
		}
	}
}

func TestEveryClusterCanBePlayed(t *testing.T) {
	for seed := range uint64(generatedSeeds) {
		cluster := Generate(seed)
		for i, pod := range cluster.Pods {
			if pod.Role == Resident && (cluster.lacksDriver(pod, pod.Node) || cluster.heldElsewhere(pod, pod.Node)) {
				t.Fatalf("seed %d: resident %s cannot run\n%s", seed, pod.Name, cluster)
			}
			if pod.Cue != (Cue{}) && !slices.ContainsFunc(cluster.Pods[:i], func(p Pod) bool { return p.Name == pod.Cue.Pod }) {
				t.Fatalf("seed %d: %s waits for a later pod\n%s", seed, pod.Name, cluster)
			}
		}
	}
}
