package guard

import (
	"context"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/stork-lite/stork-lite/pkg/admission"
)

// A scheduler records a failure and can retry immediately, so the watch may show that failure after the next binding.
func TestAnApprovalOutlastsTheFailureOfAnEarlierAttempt(t *testing.T) {
	for _, reason := range []string{corev1.PodReasonUnschedulable, corev1.PodReasonSchedulerError} {
		runWithFixture(t, reason, func(f *fixture) {
			f.expectBinding(newOwnPod("first"), Uncontested)
			f.Put(withFailure(newOwnPod("first"), reason))
			f.expectBinding(newStockPod("second"), Refused)
		})
	}
	runWithFixture(t, "while the watch is stalled", func(f *fixture) {
		f.stallWatches()
		f.expectBinding(newOwnPod("first"), Uncontested)
		time.Sleep(10 * time.Second)
		f.Put(withFailure(newOwnPod("first"), corev1.PodReasonUnschedulable))
		time.Sleep(10 * time.Second)
		f.expectBinding(newStockPod("second"), Refused)
	})
	runWithFixture(t, "only until the cache has caught up", func(f *fixture) {
		f.expectBinding(newOwnPod("first"), Uncontested)
		f.Put(withFailure(newOwnPod("first"), corev1.PodReasonSchedulerError))
		time.Sleep(6 * time.Second)
		f.expectBinding(newStockPod("second"), Uncontested)
	})
	runWithFixture(t, "and then its nomination counts", func(f *fixture) {
		f.expectBindingTo("n2", newOwnPod("first"), Uncontested)
		f.Put(newOwnPod("first").Preempting("n1"))
		time.Sleep(6 * time.Second)
		f.expectBinding(newStockPod("second"), Refused)
	})
}

func TestAnApprovedSelectedNodeOutlastsEarlierEvents(t *testing.T) {
	for name, c := range map[string]struct {
		change   func(*fixture)
		expected Outcome
	}{
		"a failure of the pod": {func(f *fixture) {
			f.Put(withFailure(newOwnPod("waiter").Claims("data"), corev1.PodReasonUnschedulable))
		}, Refused},
		"a label of the pod": {func(f *fixture) { f.Put(newOwnPod("waiter").Claims("data").Label("a", "b")) }, Refused},
		"the claim is never written": {func(f *fixture) {
			f.Put(withFailure(newOwnPod("waiter").Claims("data"), corev1.PodReasonSchedulerError))
			time.Sleep(6 * time.Second)
		}, Uncontested},
		"provisioning fails": {func(f *fixture) { f.Put(newClaim("data").SelectedNode("n1"), newClaim("data")) }, Uncontested},
	} {
		runWithFixture(t, name, func(f *fixture) {
			f.Put(newClaim("data"), newOwnPod("waiter").Claims("data"))
			if !f.selectNode("data") {
				f.tb.Fatal("an uncontested claim was rejected")
			}
			c.change(f)
			f.expectBinding(newStockPod("rival"), c.expected)
		})
	}
}

// Both schedulers have seen the pod "ended" end, or package fit is wrong about the node.
func TestAContestedBindingThatTheCacheCannotExplainIsRejectedUntilThatHasCaughtUp(t *testing.T) {
	prepare := func(f *fixture) {
		f.Put(newStockPod("ended").On("n1"))
		f.expectBinding(newOwnPod("first"), Uncontested)
		f.expectBinding(newStockPod("rival"), Refused)
		time.Sleep(time.Second)
	}
	runWithFixture(t, "the watch is stalled", func(f *fixture) {
		f.stallWatches()
		prepare(f)
		f.expectBinding(newStockPod("rival"), Refused)
	})
	runWithFixture(t, "the cache is current", func(f *fixture) {
		prepare(f)
		f.expectBinding(newStockPod("rival"), Fits)
	})
	runWithFixture(t, "after a rejection for a known conflict", func(f *fixture) {
		f.expectBinding(newOwnPod("first"), Uncontested)
		f.expectBinding(newStockPod("rival"), Refused)
		time.Sleep(10 * time.Second)
		f.Put(newStockPod("ended").On("n1"))
		f.expectBinding(newStockPod("rival"), Refused)
	})
	runWithFixture(t, "the cache lacks the node", func(f *fixture) {
		f.expectBindingTo("new", newOwnPod("first"), Uncontested)
		f.expectBindingTo("new", newStockPod("rival"), Refused)
	})
}

// The API server lets a binding through once its call has timed out, whatever the verdict would have been.
func TestARejectionThatComesTooLateCountsAsAnApproval(t *testing.T) {
	runWithFixture(t, "cancelled", func(f *fixture) {
		preemptor, handler := newOwnPod("preemptor").Preempting("n1"), f.webhooks[0].Handler
		f.Put(preemptor)
		f.webhooks[0].Handler = func(ctx context.Context, req *admission.Request) admission.Verdict {
			ctx, cancel := context.WithCancel(ctx)
			cancel()
			return handler(ctx, req)
		}
		f.expectBinding(newStockPod("rival"), Refused)
		f.webhooks[0].Handler = handler

		f.expectBinding(preemptor, Refused)
	})
}

func TestASelectedNodeWaitsForTheCacheToShowItsPod(t *testing.T) {
	for name, c := range map[string]struct {
		podDelay, expectedDelay time.Duration
		expectedAllowed         bool
	}{
		"the pod shows in time": {99 * time.Millisecond, 100 * time.Millisecond, false},
		"the claim has no pod":  {time.Hour, 250 * time.Millisecond, true},
	} {
		runWithFixture(t, name, func(f *fixture) {
			f.Put(newClaim("theirs"), newClaim("ours").SelectedNode("n1"), newOwnPod("waiter").Claims("ours"))
			defer time.AfterFunc(c.podDelay, func() { f.Put(newStockPod("rival").Claims("theirs")) }).Stop()
			startTime := time.Now()

			allowed := f.selectNode("theirs")

			if delay := time.Since(startTime); allowed != c.expectedAllowed || delay != c.expectedDelay {
				f.tb.Errorf("allowed is %t after %v, expected %t after %v", allowed, delay, c.expectedAllowed, c.expectedDelay)
			}
		})
	}
}
