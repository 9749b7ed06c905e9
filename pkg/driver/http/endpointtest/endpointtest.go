// Package endpointtest is a stand-in for a vendor's endpoint, for tests.
package endpointtest

import (
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// Endpoint serves one document, with an ETag.
type Endpoint struct {
	URL string
	// CA is the certificate of one that speaks TLS, as PEM.
	CA []byte

	mu       sync.Mutex
	document string
	fault    http.HandlerFunc
	requests []http.Header
}

// Start serves the document on loopback until the test ends.
func Start(t testing.TB, document string) *Endpoint { return start(t, document, httptest.NewServer) }

// StartTLS is Start with HTTPS.
func StartTLS(t testing.TB, document string) *Endpoint {
	return start(t, document, httptest.NewTLSServer)
}

func start(t testing.TB, document string, serve func(http.Handler) *httptest.Server) *Endpoint {
	e := &Endpoint{document: document}
	server := serve(e)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	e.URL = server.URL
	if certificate := server.Certificate(); certificate != nil {
		e.CA = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw})
	}
	return e
}

// Set replaces the document.
func (e *Endpoint) Set(document string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.document = document
}

// SetFault hands the requests to another handler. Nil ends the fault.
func (e *Endpoint) SetFault(fault http.HandlerFunc) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.fault = fault
}

// Hang never answers.
func Hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

// Fail answers 503.
func Fail(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }

// Requests returns the headers of each request so far.
func (e *Endpoint) Requests() []http.Header {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.requests)
}

func (e *Endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	e.mu.Lock()
	document, fault := e.document, e.fault
	e.requests = append(e.requests, r.Header)
	e.mu.Unlock()
	if fault != nil {
		fault(w, r)
		return
	}
	w.Header().Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256([]byte(document))))
	http.ServeContent(w, r, "document.json", time.Time{}, strings.NewReader(document))
}
