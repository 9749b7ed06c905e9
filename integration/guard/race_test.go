package guard_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/stork-lite/stork-lite/integration/build"
	"github.com/stork-lite/stork-lite/integration/kube"
	"github.com/stork-lite/stork-lite/integration/simulator"
	"github.com/stork-lite/stork-lite/integration/stork"
)

// fillNodes puts a pod on each node that releaseVictims ends, which wakes both schedulers at once.
func (f fixture) fillNodes() {
	f.T.Helper()
	f.createForEach(func(c contest) kube.Object { return newVictim(c) })
	f.CreateAndSync(build.Node("after-victims"))
}

func (f fixture) setCordons(cordoned bool) {
	f.T.Helper()
	for _, c := range f.contests {
		f.Patch(build.Node(c.node), fmt.Sprintf(`{"spec":{"unschedulable":%t}}`, cordoned))
	}
}

// queueRivals leaves a pod of each scheduler waiting for all of each node.
func (f fixture) queueRivals() {
	f.T.Helper()
	f.createForEach(func(c contest) kube.Object { return c.newPod("first", c.reserver, "4") })
	f.createForEach(func(c contest) kube.Object { return c.newPod("second", c.other, "4") })
	f.delayBindings()
	f.waitForRole("first", kube.CheckUnschedulable)
	f.waitForRole("second", kube.CheckUnschedulable)
	f.changeLeaderIfEnabled()
}

// waitForPodCaches waits until each replica's cache has every change to a pod that was made before the call.
func (f fixture) waitForPodCaches() {
	f.T.Helper()
	startTime := time.Now()
	for _, replica := range f.Stork().Pods() {
		f.WaitUntil(func() error {
			maxAge := time.Since(startTime).Seconds()
			age, err := replica.Metric(f.T.Context(), `stork_lite_cache_age_seconds{resource="pods"}`)
			if err == nil && age > maxAge {
				return fmt.Errorf("the pod cache of %s is %.1f s old, expected at most %.1f s", replica.Name, age, maxAge)
			}
			return err
		})
	}
}

// expectOneRivalOnEachNode waits until each node has a pod, and the other pod's scheduler has seen that.
func (f fixture) expectOneRivalOnEachNode() {
	f.T.Helper()
	f.WaitUntil(func() error {
		pods := f.WaitForPods("role in (first, second)", 2*len(f.contests), checkBoundOrUnschedulable)
		if count := countPlaced(pods); count < len(f.contests) {
			return fmt.Errorf("%d pods are placed, expected one on each node", count)
		}
		return nil
	})
	// A pod's condition is still the old one while its binding is on the way, and a later binding takes at least as long.
	for _, scheduler := range []string{kube.StorkScheduler, kube.DefaultScheduler} {
		f.Create(build.Pod(scheduler).Scheduler(scheduler).Requires("spare"))
		f.WaitForNodeName(scheduler)
	}
	f.expectNoneOvercommitted()
}

func TestTwoSchedulersThatWakeAtOnceDoNotShareANode(t *testing.T) {
	t.Run("a pod ends", func(t *testing.T) {
		f := startRace(t, 20)
		f.fillNodes()
		f.queueRivals()

		f.releaseVictims()

		f.expectOneRivalOnEachNode()
	})
	t.Run("a node is uncordoned", func(t *testing.T) {
		f := startRace(t, 20)
		f.setCordons(true)
		f.CreateAndSync(build.Node("after-cordons"))
		f.queueRivals()

		f.setCordons(false)

		f.expectOneRivalOnEachNode()
	})
}

// The daemons' caches still show each node full when both bindings arrive.
func TestTwoSchedulersDoNotShareANodeWhileWatchEventsAreLate(t *testing.T) {
	s := suite.StartFresh(t, stork.Spec{Replicas: 2, Severable: true})
	proxy := s.InsertWatchProxy()
	f := newFixture(s, getTrialCount(5), kube.StorkScheduler, kube.DefaultScheduler)
	f.fillNodes()
	f.queueRivals()
	f.waitForPodCaches()

	proxy.Hold.Store(true)
	f.releaseVictims()

	f.expectOneRivalOnEachNode()
}

func TestTwoSchedulersDoNotShareANodeAcrossAChangeOfLeader(t *testing.T) {
	f := newFixture(suite.StartFresh(t, suite.Stork), getTrialCount(20), kube.StorkScheduler, kube.DefaultScheduler)
	f.changesLeader = true
	f.fillNodes()
	f.queueRivals()

	f.releaseVictims()

	f.expectOneRivalOnEachNode()
}

// A node-local volume would pin its pod to a node that the other pod has taken.
func TestNoVolumeIsOrderedForANodeThatTheOtherSchedulerGets(t *testing.T) {
	f := startRace(t, 20)
	f.SetSimulatorBehavior(simulator.Behavior{Provision: simulator.Always(simulator.Paused)})
	f.fillNodes()
	f.createForEach(func(c contest) kube.Object { return build.Claim(c.node).Class("fast") })
	f.createForEach(func(c contest) kube.Object { return c.newWaiter("4") })
	f.createForEach(func(c contest) kube.Object { return c.newPod("rival", c.other, "4") })
	f.waitForRole("waiter", kube.CheckUnschedulable)
	f.waitForRole("rival", kube.CheckUnschedulable)
	f.changeLeaderIfEnabled()

	f.releaseVictims()

	var rivals []corev1.Pod
	f.WaitUntil(func() error {
		rivals = f.waitForRole("rival")
		if count := countPlaced(slices.Clone(rivals)) + len(f.listSelectedClaims()); count < len(f.contests) {
			return fmt.Errorf("%d of %d nodes are taken", count, len(f.contests))
		}
		return nil
	})
	f.SetSimulatorBehavior(simulator.Behavior{})
	f.WaitUntil(func() error {
		rivals = f.waitForRole("rival", checkBoundOrUnschedulable)
		if count := countPlaced(slices.Clone(rivals)) + countPlaced(f.waitForRole("waiter", checkBoundOrUnschedulable)); count < len(f.contests) {
			return fmt.Errorf("%d of %d nodes have a pod", count, len(f.contests))
		}
		return nil
	})
	claims := f.listSelectedClaims()
	for _, rival := range rivals {
		if slices.Contains(claims, rival.Spec.NodeName) {
			t.Errorf("node %s has both the rival and the other pod's volume", rival.Spec.NodeName)
		}
	}
	f.expectNoneOvercommitted()
}
