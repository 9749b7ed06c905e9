package view

import (
	"sync/atomic"

	"github.com/stork-lite/stork-lite/pkg/driver"
)

// Announcer passes on changes that happen outside a driver's Run. The zero value drops them.
type Announcer struct {
	host atomic.Pointer[driver.Host]
}

// Start announces the first view, which covers all changes so far, and lets later ones through.
func (a *Announcer) Start(host driver.Host) {
	a.host.Store(&host)
	host.Changed()
}

// Changed announces a change, if anyone is listening.
func (a *Announcer) Changed() {
	if host := a.host.Load(); host != nil {
		host.Changed()
	}
}
