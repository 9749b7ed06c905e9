package watch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
)

// MaxAge is the age above which a kind is stale. A healthy kind is at most watchDuration old.
const MaxAge = 15 * time.Second

type syncState struct {
	// listed and watched stay set after the first list and the first watch.
	listed, watched bool
	// crdAbsent is set from a NotFound until the next successful list.
	crdAbsent bool
	// namespace is set if only that one was listed.
	namespace string
	// syncTime is the time up to which the sinks are known to have every change.
	syncTime time.Time
	// resourceVersion is where the next watch starts.
	resourceVersion string
	// err is why the kind is not watched now, and errTime when that cause first occurred.
	err     error
	errTime time.Time
}

func (s syncState) getAge() time.Duration {
	if s.crdAbsent && s.err == nil {
		return 0
	}
	return max(0, time.Since(s.syncTime))
}

func (r *Reflector) getState() syncState {
	r.stateMu.Lock()
	defer r.stateMu.Unlock()
	return r.state
}

func (r *Reflector) updateState(update func(*syncState)) {
	r.stateMu.Lock()
	defer r.stateMu.Unlock()
	update(&r.state)
}

// recordResult stores err, and reports whether its cause is new. The cached objects are kept unless
// the CRD, or the permission to read a custom kind, is gone.
func (r *Reflector) recordResult(err error) (isNew bool) {
	if !r.kind.IsRequired() && apierrors.IsNotFound(err) {
		if state := r.getState(); state.listed && !state.crdAbsent {
			r.log.Info("The CRD is gone; waiting for it to come back")
		}
		r.deleteAllExcept(nil)
		r.updateState(func(state *syncState) { *state = syncState{listed: true, crdAbsent: true, syncTime: time.Now()} })
		return false
	}
	if apierrors.IsForbidden(err) {
		err = fmt.Errorf("RBAC must allow list and watch on %s in all namespaces: %w", r.resource, err)
	}
	r.updateState(func(state *syncState) {
		isNew = err != nil && (state.err == nil || apierrors.ReasonForError(state.err) != apierrors.ReasonForError(err))
		if state.err = err; isNew {
			state.errTime = time.Now()
		}
	})
	if r.kind.Custom && apierrors.IsForbidden(err) && time.Since(r.getState().errTime) > forbiddenGracePeriod {
		r.deleteAllExcept(nil)
	}
	return isNew
}

// Listed reports whether the kind has been listed, is optional and not served, or comes from files that record no failure.
func (r *Reflector) Listed() bool {
	state := r.getState()
	return state.listed || r.source == nil && state.err == nil
}

// Failure returns why the kind is not watched now, or nil.
func (r *Reflector) Failure() error { return r.getState().err }

// IsExhaustive reports whether the sinks had the result of a list, so that an object which they lack does not exist.
func (r *Reflector) IsExhaustive() bool { return r.getState().listed }

// WaitListed waits until Listed is true, or listing has failed.
func (r *Reflector) WaitListed(ctx context.Context) error {
	return r.waitUntil(ctx, r.Listed)
}

// WaitSynced waits until the sinks have every change made before since, or watching has failed.
func (r *Reflector) WaitSynced(ctx context.Context, since time.Time) error {
	return r.waitUntil(ctx, func() bool { return time.Since(since) >= r.getState().getAge() })
}

func (r *Reflector) waitUntil(ctx context.Context, condition func() bool) error {
	return wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, func(context.Context) (bool, error) {
		if condition() {
			return true, nil
		}
		return false, r.Failure()
	})
}

// Status is the freshness of one resource in a store.
type Status struct {
	// Resource is spelled as for kubectl, such as "jobs.batch".
	Resource string
	// Age bounds how far the cache is behind the API server. Before the first list it is the store's age.
	Age time.Duration
	// Err is why the resource is not watched now, or nil.
	Err  error
	Kind Kind
	// Listed is Reflector.IsExhaustive. Namespace is set if only that one was listed.
	Listed    bool
	Namespace string
}

func (r *Reflector) getStatus() Status {
	state := r.getState()
	return Status{r.resource, state.getAge(), state.err, r.kind, state.listed, state.namespace}
}

// GetStatuses returns the status of every kind, optional and custom ones included.
func (s *Store) GetStatuses() (statuses []Status) {
	for _, reflector := range s.reflectors {
		statuses = append(statuses, reflector.getStatus())
	}
	return statuses
}

// selectReflectors returns the store's built-in kinds whose Kind.Name is among kinds.
func (s *Store) selectReflectors(kinds ...string) (selected []*Reflector) {
	for _, reflector := range s.reflectors {
		if !reflector.kind.Custom && slices.Contains(kinds, reflector.kind.Name) {
			selected = append(selected, reflector)
		}
	}
	return selected
}

// IsSettled reports whether every required kind is either watched or has failed.
func (s *Store) IsSettled() bool {
	return !slices.ContainsFunc(s.reflectors, func(reflector *Reflector) bool {
		state := reflector.getState()
		return reflector.kind.IsRequired() && !state.watched && state.err == nil
	})
}

// Ready returns nil once each of the named kinds has been listed and watched. It stays nil during an
// API server outage, because the last cached state is then the best available.
func (s *Store) Ready(kinds ...string) (err error) {
	for _, reflector := range s.selectReflectors(kinds...) {
		switch state := reflector.getState(); {
		case state.watched:
		case state.err != nil:
			err = errors.Join(err, fmt.Errorf("%s: %w", reflector.resource, state.err))
		default:
			err = errors.Join(err, fmt.Errorf("%s: not listed yet", reflector.resource))
		}
	}
	return err
}

// Age returns the highest Status.Age of the named kinds.
func (s *Store) Age(kinds ...string) (age time.Duration) {
	for _, reflector := range s.selectReflectors(kinds...) {
		age = max(age, reflector.getState().getAge())
	}
	return age
}

// HasChangesUntil reports whether the named kinds are known to have every change made until then. A store of files always has.
func (s *Store) HasChangesUntil(until time.Time, kinds ...string) bool {
	return !slices.ContainsFunc(s.selectReflectors(kinds...), func(reflector *Reflector) bool {
		syncTime := time.Now()
		if reflector.source != nil {
			syncTime = reflector.getState().syncTime
		}
		return syncTime.Before(until)
	})
}

// CheckFresh returns an error if one of the named kinds is not Ready, or is older than MaxAge.
func (s *Store) CheckFresh(kinds ...string) error {
	err := s.Ready(kinds...)
	for _, reflector := range s.selectReflectors(kinds...) {
		if state := reflector.getState(); err == nil && state.getAge() > MaxAge {
			return errors.Join(fmt.Errorf("%s: not synced for over %v", reflector.resource, MaxAge), state.err)
		}
	}
	return err
}
