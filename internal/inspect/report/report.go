// Package report tells why a pod goes where it does, and how close pods are to their data. Every
// verdict comes from the code that the daemon runs. A report is data, which can also print itself.
package report

import (
	"context"
	"slices"

	"github.com/stork-lite/stork-lite/internal/cluster"
	"github.com/stork-lite/stork-lite/internal/inspect/diagnosis"
	"github.com/stork-lite/stork-lite/internal/inspect/load"
	"github.com/stork-lite/stork-lite/internal/inspect/printer"
	"github.com/stork-lite/stork-lite/internal/inspect/safety"
	"github.com/stork-lite/stork-lite/internal/model"
	"github.com/stork-lite/stork-lite/internal/routing"
	"github.com/stork-lite/stork-lite/pkg/admission"
	"github.com/stork-lite/stork-lite/pkg/driver"
)

// Reporter reports on one snapshot.
type Reporter struct {
	*load.Snapshot
	SchedulerName string
	// OwnNamespace is where stork-lite is taken to run, and route nothing, if its webhook does not show.
	OwnNamespace string
	// Offered are the drivers that --driver can name.
	Offered []driver.Driver
	// Safety is needed only to explain a node.
	Safety *safety.Checker
}

// Routing is whether a pod goes to our scheduler, and why.
type Routing struct {
	Outcome routing.Outcome `json:"outcome"`
	Reason  string          `json:"reason"`
}

// The outcomes that the webhook itself never returns.
const (
	// WouldRoute is for a manifest of a pod that is yet to be created.
	WouldRoute routing.Outcome = "would_route"
	// Escaped is for a pod that would be routed if it were created now, but was not.
	Escaped           routing.Outcome = "escaped"
	ExcludedNamespace routing.Outcome = "excluded_namespace"
)

func (r Reporter) routing(ctx context.Context, pod *model.PodInfo) Routing {
	if pod.SchedulerName == r.SchedulerName {
		return Routing{routing.Routed, "it names the scheduler " + r.SchedulerName}
	}
	if routes, known := r.RoutesIn(pod.Namespace); known && !routes || !known && slices.Contains(admission.SystemNamespaces(r.OwnNamespace), pod.Namespace) {
		return Routing{ExcludedNamespace, "nothing is routed in the namespace " + pod.Namespace}
	}
	// The webhook sees a pod before it has a node.
	unplaced := *pod
	unplaced.NodeName = ""
	decision := routing.Decide(ctx, r.Cache, cluster.CacheOnly, routing.Subject{Pod: &unplaced})
	switch {
	case decision.Outcome != routing.Routed:
		return Routing{decision.Outcome, decision.Reason}
	case pod.UID == "" && pod.NodeName == "":
		return Routing{WouldRoute, decision.Reason}
	}
	return Routing{Escaped, decision.Reason}
}

// printCause writes the lines that follow a verdict.
func printCause(page *printer.Page, cause *diagnosis.Cause) {
	if cause == nil {
		return
	}
	style := printer.Yellow
	if cause.Blocks || cause.AtRisk {
		style = printer.Red
	}
	page.Line(style.Of("Cause: "), printer.Plain.Of("%s", cause.Message))
	page.Line(printer.Green.Of("Fix:   "), printer.Plain.Of("%s", cause.Fix))
	if cause.Log != "" {
		page.Line(printer.Faint.Of("Log:   "), printer.Plain.Of("%s", cause.Log))
	}
	if cause.Doubt != "" {
		page.Line(printer.Yellow.Of("Doubt: "), printer.Plain.Of("%s", cause.Doubt))
	}
}
