// Package guard makes the default scheduler and ours act as one. Neither sees the pods that the other has assumed,
// so it rejects the bindings that one scheduler alone would not have made.
package guard

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/time/rate"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stork-lite/stork-lite/internal/inflight"
	"github.com/stork-lite/stork-lite/pkg/admission"
)

const (
	// Path is where the handler is served.
	Path = "/guard"
	// EntryName is its entry in the validating webhook configuration.
	EntryName = "guard.stork-lite.io"
	// DryRunWarning begins the warning that an allowed dry run gets, which shows that the guard was asked.
	DryRunWarning = "stork-lite: the binding guard would allow this: "

	// timeout is what each binding in the cluster waits for a daemon that hangs. After it a binding goes through unchecked,
	// so it allows for a burst on a daemon that is short of CPU, where each binding costs up to two TLS handshakes.
	timeout = 6 * time.Second
)

// Outcome is what became of a binding. There are few, so it can label a metric.
type Outcome string

// The outcomes. All but Refused allow the binding.
const (
	Uncontested Outcome = "uncontested"
	Fits        Outcome = "fits"
	Refused     Outcome = "refused"
	// Overdue is a binding that does not fit, of a pod whose rejections have timed out.
	Overdue      Outcome = "overdue"
	LookupFailed Outcome = "lookup_failed"
)

// Outcomes lists them all.
func Outcomes() []Outcome { return []Outcome{Uncontested, Fits, Refused, Overdue, LookupFailed} }

// Config is the handler's dependencies.
type Config struct {
	Tracker       *inflight.Tracker
	SchedulerName string
	// Namespace is our own.
	Namespace string
	// Leader names the replica to which bindings are forwarded, over PeerTLS.
	Leader  *Leader
	PeerTLS *tls.Config
	Decided func(Outcome)
	// OnForwardFailure is called when that replica cannot be reached.
	OnForwardFailure func()
	Log              logrus.FieldLogger
}

type handler struct {
	Config
	forwarder   *forwarder
	failureLogs rate.Sometimes
}

// NewWebhooks returns the handler with its registration, and the handler for the bindings that other replicas forward.
func NewWebhooks(config Config) []admission.Webhook {
	h := &handler{Config: config, forwarder: newForwarder(config.PeerTLS), failureLogs: rate.Sometimes{First: 10, Interval: time.Minute}}
	rule := admission.Rule(metav1.GroupVersionResource{Version: "v1", Resource: "pods/binding"}, registrationv1.Create)
	rule.Resources = append(rule.Resources, "bindings")
	bindings := admission.Entry{
		Name: "guard", Rules: []registrationv1.RuleWithOperations{rule},
		FailurePolicy: new(registrationv1.Ignore), SideEffects: new(registrationv1.SideEffectClassNoneOnDryRun),
		NamespaceSelector: admission.OutsideSystem(nil, config.Namespace),
	}
	claims := bindings
	claims.Name, claims.MatchConditions = "claims.guard", []registrationv1.MatchCondition{{Name: "selects-node", Expression: selectsNode}}
	claims.Rules = []registrationv1.RuleWithOperations{admission.Rule(metav1.GroupVersionResource{Version: "v1", Resource: "persistentvolumeclaims"}, registrationv1.Update)}
	return []admission.Webhook{
		{Path: Path, Handler: h.handleOrForward, Timeout: timeout, AllowsOnPanic: true, Entries: []admission.Entry{bindings, claims}},
		{Path: forwardedPath, Handler: h.handle, Timeout: timeout, AllowsOnPanic: true},
	}
}

// handleOrForward decides from this replica's own cache if the one that should decide cannot be reached.
func (h *handler) handleOrForward(ctx context.Context, req *admission.Request) admission.Verdict {
	if address := h.Leader.getPeerAddress(); h.forwarder.isAvailable(address) {
		verdict, err := h.forwarder.forward(ctx, address, req)
		if err == nil {
			return verdict
		}
		h.OnForwardFailure()
		h.logFailure(err, "Checking bindings without the leading replica")
		// After a rollout the holder is gone, and each binding would wait for it until the next routed pod.
		if failure, ok := errors.AsType[*net.OpError](err); ok && failure.Op == "dial" {
			go h.Leader.Acquire(context.WithoutCancel(ctx))
		}
	}
	return h.handle(ctx, req)
}

func (h *handler) handle(ctx context.Context, req *admission.Request) admission.Verdict {
	var p proposal
	var err error
	switch {
	case isBindingCreation(req):
		p, err = h.readBinding(ctx, req)
	case isClaimUpdate(req):
		p = h.readSelectedNode(ctx, req)
	default:
		return admission.Allow()
	}
	result := decision{outcome: Uncontested}
	if err != nil {
		result.outcome = LookupFailed
		h.logFailure(err, "Allowing a binding unchecked")
	} else if p.pod != nil {
		result = h.decide(ctx, p, req.DryRun)
	}
	// A pod whose claim is approved is counted at its binding.
	if !req.DryRun && (isBindingCreation(req) || result.outcome == Refused) {
		h.Decided(result.outcome)
	}
	var message string
	if result.conflict != nil {
		// It names no pod, because the others may be in any namespace.
		message = "counting the pods that another scheduler is placing, node " + result.conflict.Describe(p.node)
		h.Log.WithFields(logrus.Fields{"pod": p.pod.Key, "outcome": result.outcome}).Debug(message)
	}
	switch {
	case result.outcome == Refused:
		return admission.Refuse(http.StatusConflict, metav1.StatusReasonConflict, message)
	case req.DryRun:
		return admission.Warn("%s%s", DryRunWarning, result.outcome)
	}
	return admission.Allow()
}

func (h *handler) logFailure(err error, message string) {
	h.failureLogs.Do(func() { h.Log.WithError(err).Warn(message) })
}
