package daemon

import (
	"crypto/x509"
	"slices"

	"github.com/stork-lite/stork-lite/internal/controller/canary"
	"github.com/stork-lite/stork-lite/internal/handlers/deletionguard"
	"github.com/stork-lite/stork-lite/internal/handlers/logexclusion"
	"github.com/stork-lite/stork-lite/internal/handlers/machinepool"
	"github.com/stork-lite/stork-lite/internal/handlers/tenant"
	"github.com/stork-lite/stork-lite/pkg/admission"
)

// The bundled handlers, as --handlers names them.
const (
	DeletionGuard = "deletion-guard"
	LogExclusion  = "log-exclusion"
	TenantObjects = "tenant-objects"
	CanaryRollout = "canary-rollout"
	MachinePools  = "machinepools"
)

// Handlers configures the bundled handlers.
type Handlers struct {
	Names          []string
	TenantBindings []tenant.Binding
	MonitoredID    string
	// ClientCAs, if set, must have signed the certificate of whoever calls any webhook. TenantObjects needs it.
	ClientCAs *x509.CertPool
}

// On reports whether the named handler is switched on.
func (h *Handlers) On(name string) bool {
	return slices.Contains(h.Names, name)
}

func (d *daemon) addHandlers() {
	add := func(name string, webhook admission.Webhook) {
		if d.Handlers.On(name) {
			d.webhooks = append(d.webhooks, webhook)
		}
	}
	add(DeletionGuard, deletionguard.New(d.clients.Metadata))
	add(LogExclusion, logexclusion.New(d.clients.Dynamic, d.Log))
	add(CanaryRollout, canary.New(d.Handlers.MonitoredID))
	add(MachinePools, machinepool.New())
	for _, binding := range d.Handlers.TenantBindings {
		add(TenantObjects, tenant.New(d.clients.Dynamic, binding))
	}
	if d.Handlers.On(CanaryRollout) {
		rollouts := canary.Controller{Client: d.clients.Typed, Metadata: d.clients.Metadata, Events: d.events, Log: d.Log, MonitoredID: d.Handlers.MonitoredID}
		d.loops = append(d.loops, rollouts.Loop())
	}
}
