package inflight

import (
	"context"
	"maps"
	"time"

	"github.com/stork-lite/stork-lite/internal/cluster"
	"github.com/stork-lite/stork-lite/internal/model"
	"github.com/stork-lite/stork-lite/pkg/placement"
)

// Reader adds the assumed state to scheduling inputs, for one request or one pass over many pods.
// It computes what pods share only once, and is for one goroutine.
type Reader struct {
	tracker *Tracker
	// AssumedPods are the pods with an open scheduling attempt.
	AssumedPods []cluster.AssumedPod

	remainingByClass map[string]map[int]model.Bytes
}

// NewReader must be called before the cache is read. The cache shows a binding before its attempt ends,
// so a pod is then in at least one of the two.
func (t *Tracker) NewReader() *Reader {
	r := &Reader{tracker: t, remainingByClass: map[string]map[int]model.Bytes{}}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, attempt := range t.attempts {
		if !attempt.bound {
			r.AssumedPods = append(r.AssumedPods, cluster.AssumedPod{Pod: t.getAttemptedPod(attempt), Node: attempt.chosenNode})
		}
	}
	return r
}

// getAttemptedPod returns the scheduler's copy of the pod, or the cached one if that has a nomination which came too late for the attempt.
// Such a nomination would otherwise pass for the node that the scheduler has chosen.
func (t *Tracker) getAttemptedPod(attempt *schedulingAttempt) *model.PodInfo {
	if attempt.chosenNode == "" {
		if cached := t.Cache.GetPod(attempt.pod.Key); cached != nil && cached.UID == attempt.pod.UID && cached.IsQueued() && cached.OwnNomination != "" {
			return cached
		}
	}
	return attempt.pod
}

// BuildSchedulingInput is Cache.BuildSchedulingInput, with the assumed state.
func (r *Reader) BuildSchedulingInput(ctx context.Context, mode cluster.ReadMode, pod *model.PodInfo, snapshot model.Snapshot) (*cluster.Input, error) {
	t := r.tracker
	input, err := t.Cache.BuildSchedulingInput(ctx, mode, pod, snapshot, r.AssumedPods)
	if err != nil {
		return nil, err
	}
	for i := range input.Volumes {
		storage := &input.Volumes[i].Storage
		storage.FailingToAttach = t.Cache.FindNodesFailingToAttach(storage.Provisioner, time.Now())
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	// A pod that has preempted others does not wait, because the freed resources would be idle.
	input.PreemptionNode = t.getPreemptionNode(pod)
	input.WaitTimedOut = input.PreemptionNode != "" || t.hasWaitTimedOut(pod)
	ownClaims := map[model.Key]bool{}
	for _, claim := range input.NewClaims {
		ownClaims[claim.Key] = true
		for _, node := range t.failedNodes[claim.Key] {
			input.FailedAttempts = append(input.FailedAttempts, placement.Attempt{Claim: claim.Name, Node: node})
		}
	}
	for i := range input.CapacityRequests {
		request := &input.CapacityRequests[i]
		if r.remainingByClass[request.Class] == nil {
			r.remainingByClass[request.Class] = t.computeRemainingCapacity(request, ownClaims)
		}
		request.Remaining, request.Pending = r.remainingByClass[request.Class], t.listPendingRequests(request.Class, pod, ownClaims)
	}
	return input, nil
}

// listPendingRequests returns the new claims of class in the other pods' attempts. A claim that pods share counts once.
func (t *Tracker) listPendingRequests(class string, pod *model.PodInfo, ownClaims map[model.Key]bool) (requests []placement.PendingCapacityRequest) {
	counted := maps.Clone(ownClaims)
	for podKey, attempt := range t.attempts {
		request := placement.PendingCapacityRequest{Nodes: attempt.nodes}
		for _, claim := range attempt.newClaims {
			if claim.Class == class && podKey != pod.Key && t.reservations[claim.Key] == nil && !counted[claim.Key] {
				counted[claim.Key] = true
				request.ClaimCount, request.Size = request.ClaimCount+1, request.Size.Add(claim.Size)
			}
		}
		if request.ClaimCount > 0 {
			requests = append(requests, request)
		}
	}
	return requests
}
