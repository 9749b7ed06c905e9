package nominate

import (
	"testing"

	"github.com/stork-lite/stork-lite/internal/cluster/clustertest"
	"github.com/stork-lite/stork-lite/internal/keys"
	"github.com/stork-lite/stork-lite/internal/simulate"
)

// The scheduler took the first member from its queue before the nomination was written, and may choose any node for it.
func TestANominationThatTheSchedulerHasNotSeenDoesNotLocateAMember(t *testing.T) {
	cache := clustertest.New(clustertest.Nodes(3)...)
	first, second := clustertest.NewDatabase("db", 0, "", "n1", "n2"), clustertest.NewDatabase("db", 1, "", "n1", "n2")
	cache.Put(append(first.Objects(), second.Objects()...)...)
	cache.Tracker.RecordAttempt(cache.GetStorageInput(t.Context(), cache.NewPodInfo(first.Pod.Pod)), cache.ListNodes(), nil)
	cache.Put(first.Pod.Nominated("n1").Annotate(keys.Nominated, "n1"))

	cycle := simulate.New(cache.Tracker).NewCachedCycle(t.Context(), cache.NewPodInfo(second.Pod.Pod))

	if !cycle.AwaitsMember {
		t.Error("AwaitsMember is false, expected the second member to wait until the first one's node is known")
	}
}
