// Package view holds the parts that the built-in drivers make their in-memory views from.
package view

import (
	"maps"
	"sync"

	"github.com/stork-lite/stork-lite/pkg/driver"
)

// States is a table of node states that hands out snapshots. A burst of changes costs one copy, made
// when the next snapshot is asked for. The zero value is empty and safe for concurrent use.
type States struct {
	mu       sync.Mutex
	current  map[string]driver.State
	snapshot map[string]driver.State // nil when out of date
}

// Set records a node's state, and reports whether that is news. Absent removes the node.
func (s *States) Set(node string, state driver.State) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	old, listed := s.current[node]
	if !listed {
		old = driver.Absent
	}
	if old == state {
		return false
	}
	if s.current == nil {
		s.current = map[string]driver.State{}
	}
	if state == driver.Absent {
		delete(s.current, node)
	} else {
		s.current[node] = state
	}
	s.snapshot = nil
	return true
}

// Snapshot returns a map that is never nil and never changes.
func (s *States) Snapshot() map[string]driver.State {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.snapshot == nil {
		s.snapshot = make(map[string]driver.State, len(s.current))
		maps.Copy(s.snapshot, s.current)
	}
	return s.snapshot
}
