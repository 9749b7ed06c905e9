package guard

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json/v2"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stork-lite/stork-lite/pkg/admission"
)

const (
	// forwardedPath is served like Path, but a request there is never forwarded again.
	forwardedPath = Path + "/forwarded"
	// forwardTimeout covers the peer's maxDelay and a burst, and leaves time to decide locally, without the peer's approvals.
	forwardTimeout, dialTimeout = 4 * time.Second, 500 * time.Millisecond
	// cooldownPeriod keeps a peer that hangs from delaying every binding.
	cooldownPeriod = 2 * time.Second
	// maxIdleConnections spares a burst of bindings their TLS handshakes.
	maxIdleConnections = 64
)

// forwarder sends bindings to another replica.
type forwarder struct {
	client      *http.Client
	lastFailure atomic.Pointer[forwardFailure]
}

type forwardFailure struct {
	address string
	time    time.Time
}

func newForwarder(config *tls.Config) *forwarder {
	return &forwarder{client: &http.Client{Timeout: forwardTimeout, Transport: &http.Transport{
		DialContext: (&net.Dialer{Timeout: dialTimeout}).DialContext, TLSClientConfig: config, MaxIdleConnsPerHost: maxIdleConnections, IdleConnTimeout: time.Minute,
	}}}
}

func (f *forwarder) isAvailable(address string) bool {
	failure := f.lastFailure.Load()
	return address != "" && (failure == nil || failure.address != address || time.Since(failure.time) > cooldownPeriod)
}

// forward returns the verdict of the replica at address.
func (f *forwarder) forward(ctx context.Context, address string, req *admission.Request) (admission.Verdict, error) {
	response, err := f.postReview(ctx, address, req)
	if err != nil {
		f.lastFailure.Store(&forwardFailure{address, time.Now()})
		return admission.Verdict{}, fmt.Errorf("forwarding a binding to the replica at %s: %w", address, err)
	}
	return admission.Verdict{Refusal: response.Result, Warnings: response.Warnings}, nil
}

func (f *forwarder) postReview(ctx context.Context, address string, req *admission.Request) (*admissionv1.AdmissionResponse, error) {
	body, err := json.Marshal(admissionv1.AdmissionReview{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview", Request: &admissionv1.AdmissionRequest{
		UID: types.UID(req.UID), Operation: req.Operation, Resource: req.Resource, SubResource: req.SubResource,
		Namespace: req.Namespace, DryRun: &req.DryRun, Object: runtime.RawExtension{Raw: req.Object},
	}})
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, (&url.URL{Scheme: "https", Host: address, Path: forwardedPath}).String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := f.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var review admissionv1.AdmissionReview
	if err := json.UnmarshalRead(response.Body, &review); err != nil || review.Response == nil {
		return nil, fmt.Errorf("the response, with the status %s, is no AdmissionReview", response.Status)
	}
	return review.Response, nil
}
