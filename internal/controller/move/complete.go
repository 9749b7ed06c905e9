package move

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/stork-lite/stork-lite/internal/cluster"
	"github.com/stork-lite/stork-lite/internal/model"
)

const (
	// evictionTimeout is how long an eviction whose response was lost has to appear in the cache. It exceeds watch.MaxAge.
	evictionTimeout = 30 * time.Second
	// schedulingTimeout is how long a replacement has to get a node, after the old pod's grace period.
	schedulingTimeout = time.Minute
	// replacementTimeout is how long a replacement has to become Ready.
	replacementTimeout = 10 * time.Minute
)

// stage is how far a move has come.
type stage int

const (
	waiting stage = iota
	// overdue means that the workload has lacked the pod for too long.
	overdue
	replaced
	// ignored means that the eviction was accepted, and that the pod runs on.
	ignored
	// obsolete means that the eviction never arrived, or that the workload no longer needs the pod.
	obsolete
)

// getStage returns the stage of move, whose workload is group, and its replacement if there is one.
func (m *Mover) getStage(move *InProgress, group *cluster.WorkloadGroup, now time.Time) (stage, *model.PodInfo) {
	old, replacement := move.findPods(group)
	age, isOldRunning := now.Sub(move.Started), old != nil && !old.Terminating
	switch {
	case old == nil && replacement != nil && m.Planner.Cache.IsAvailable(replacement, now):
		return replaced, replacement
	case age <= evictionTimeout:
	case isOldRunning && !move.Accepted, old == nil && replacement == nil && !m.isPodDesired(move, group):
		return obsolete, nil
	case isOldRunning && age > replacementTimeout && replacement == nil:
		return ignored, nil
	case isOldRunning:
	case replacement != nil && replacement.NodeName != "":
		if age > replacementTimeout+m.Planner.Cache.GetMinReady(replacement) {
			return overdue, replacement
		}
	case now.After(cmp.Or(move.ScheduleBy, move.Started.Add(replacementTimeout))):
		return overdue, replacement
	}
	return waiting, replacement
}

// isPodDesired is false once the workload has been deleted or scaled down. For an operator's pod, only the claim shows that.
func (m *Mover) isPodDesired(move *InProgress, group *cluster.WorkloadGroup) bool {
	if move.OperatorOwned {
		return m.Planner.Cache.GetClaim(model.Key{Namespace: move.Namespace, Name: move.Claim}) != nil
	}
	return group != nil && group.MissingPodCount > 0
}

// completeMoves ends the moves that are over, and marks those that have stalled. A command reports only its own.
func (m *Mover) completeMoves(ctx context.Context, journal *Journal, groups *cluster.WorkloadGroups, now time.Time) error {
	var reports []Progress
	ownMoves, isChanged := maps.Clone(m.ownMoves), false
	advance := func(journal *Journal, workload string, move *InProgress, isOwn bool) bool {
		progress, hasChanged := m.advanceMove(ctx, journal, workload, move.findGroup(groups, workload), now)
		if progress.Outcome != "" && (isOwn || m.Scope.Unattended) {
			reports = append(reports, progress)
		}
		if isOwn && journal.Moves[workload] == nil {
			delete(ownMoves, workload)
		} else if isOwn {
			ownMoves[workload] = move
		}
		return hasChanged
	}
	for workload, own := range m.ownMoves {
		if !own.isSameMove(journal.Moves[workload]) {
			// Another mover has recorded the outcome, which remains to be reported.
			discarded := newJournal()
			discarded.Moves[workload] = own
			discarded.BackOffs[workload] = BackOff{Failures: max(journal.BackOffs[workload].Failures-1, 0)}
			advance(discarded, workload, own, true)
		}
	}
	for workload, move := range journal.Moves {
		isChanged = advance(journal, workload, move, move.isSameMove(m.ownMoves[workload])) || isChanged
	}
	if isChanged {
		if err := m.Journals.Write(ctx, journal); err != nil {
			return err
		}
		m.rejections.allowRetries()
	}
	m.ownMoves = ownMoves
	for _, progress := range reports {
		m.Report(progress)
	}
	return nil
}

// advanceMove updates the journal's entry for workload. The progress is zero if there is nothing to report.
func (m *Mover) advanceMove(ctx context.Context, journal *Journal, workload string, group *cluster.WorkloadGroup, now time.Time) (_ Progress, isChanged bool) {
	move := journal.Moves[workload]
	progress := Progress{Outcome: NoBetter, Namespace: move.Namespace, Pod: move.Pod, UID: move.UID}
	stage, replacement := m.getStage(move, group, now)
	if replacement != nil {
		progress.Pod, progress.UID = replacement.Name, replacement.UID
	}
	switch {
	case stage == waiting, stage == overdue && move.Stalled:
		return Progress{}, false
	case stage == overdue:
		move.Stalled = true
		progress.Outcome, progress.Message = Stalled, fmt.Sprintf("has no Available replacement %v after its eviction, so %s", now.Sub(move.Started).Round(time.Second), journal.getStallReason())
		return progress, true
	case stage == obsolete:
		delete(journal.Moves, workload)
		return Progress{}, true
	case stage == ignored:
		progress.Message = fmt.Sprintf("got no replacement within %v of its eviction", replacementTimeout)
	default:
		isBetter, known := m.confirmImprovement(ctx, move, replacement, group)
		if !known {
			return Progress{}, false
		}
		if progress.Message = fmt.Sprintf("moved from %s to %s, and is Ready", move.From, replacement.NodeName); isBetter {
			progress.Outcome = Better
		}
		journal.recordMove(model.Key{Namespace: move.Namespace, Name: move.Pod}, replacement.Key, now)
	}
	if progress.Outcome == NoBetter {
		progress.Message += fmt.Sprintf(", which did no good; its workload is left alone for %.0f h", journal.extendBackOff(workload, now).Hours())
	}
	delete(journal.Moves, workload)
	return progress, true
}

func (p *InProgress) isSameMove(other *InProgress) bool { return other != nil && other.UID == p.UID }

// findPods returns the pods of the move among those of group, which may be nil.
func (p *InProgress) findPods(group *cluster.WorkloadGroup) (old, replacement *model.PodInfo) {
	if group == nil {
		return nil, nil
	}
	for _, pod := range group.Pods {
		if pod.UID == p.UID {
			old = pod
		} else if p.hasClaim(pod) && !pod.Terminating && !slices.Contains(p.Others, pod.UID) {
			replacement = pod
		}
	}
	return old, replacement
}

func (p *InProgress) hasClaim(pod *model.PodInfo) bool {
	return len(pod.Claims) > 0 && pod.Claims[0].Name == p.Claim
}

// isReserved reports whether a replacement that has no node yet might get one of options, where nil means any node.
// The scheduler does not know the plan, so one pod could take the capacity that the other needs. A stalled move reserves nothing.
func (j *Journal) isReserved(options []string, groups *cluster.WorkloadGroups) bool {
	for workload, move := range j.Moves {
		_, replacement := move.findPods(move.findGroup(groups, workload))
		overlaps := options == nil || move.Options == nil || slices.ContainsFunc(options, func(node string) bool { return slices.Contains(move.Options, node) })
		if overlaps && (replacement == nil || replacement.NodeName == "") && !move.Stalled {
			return true
		}
	}
	return false
}
