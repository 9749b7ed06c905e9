package stork

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/stork-lite/stork-lite/integration/process"
)

const (
	// tick is how often a container is looked at. One that is not ready is probed this often, so that tests wait less.
	tick = 100 * time.Millisecond
	// The pause before a restart doubles, as a kubelet's does, but from less.
	firstBackoff, maxBackoff = time.Second, 10 * time.Second
)

// Container is a process in a kubelet's care: it is probed, and restarted when it exits or fails its liveness probe.
// Stop and Kill keep it down until Start. For a crash that the kubelet mends, use Signal.
type Container struct {
	*process.Process
	spec        corev1.Container
	network     network
	client      *http.Client
	startedOnce chan struct{}
	markStarted func()

	mu       sync.Mutex
	held     bool
	restarts int
	offset   int // of the latest run, in the log
	unready  error
}

func newContainer(child *process.Process, spec corev1.Container, network network) *Container {
	c := &Container{Process: child, spec: spec, network: network, startedOnce: make(chan struct{}), unready: errors.New("not started")}
	c.markStarted = sync.OnceFunc(func() { close(c.startedOnce) })
	// A kubelet checks no certificate either.
	c.client = &http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	return c
}

// Stop sends SIGTERM, and returns nil if the exit status is 0.
func (c *Container) Stop() error {
	c.hold()
	return c.Process.Stop()
}

// Kill is kill -9.
func (c *Container) Kill() {
	c.hold()
	c.Process.Kill()
}

func (c *Container) hold() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.held = true
}

// Start starts it again after Stop or Kill. It does not wait: see Pod.AwaitReady.
func (c *Container) Start() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.held = false
	return c.launch()
}

// launch needs the lock.
func (c *Container) launch() error {
	if c.held || c.Running() {
		return nil
	}
	c.offset, c.unready = len(c.Log()), errors.New("not probed yet")
	return c.Process.Start()
}

// Restarts counts the times that it exited unasked, or failed its liveness probe.
func (c *Container) Restarts() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.restarts
}

func (c *Container) logOffset() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.offset
}

// Ready says why it is not ready, as of its last probe.
func (c *Container) Ready() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case !c.Running():
		return fmt.Errorf("%s is not running", c.Name)
	case c.unready != nil:
		return fmt.Errorf("%s is not ready: %w", c.Name, c.unready)
	}
	return nil
}

func (c *Container) setUnready(reason error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unready = reason
}

func (c *Container) supervise(ctx context.Context) {
	for backoff := firstBackoff; ctx.Err() == nil; {
		c.mu.Lock()
		err := c.launch()
		c.mu.Unlock()
		if err != nil {
			c.setUnready(err)
		}
		pid := c.PID()
		c.probeWhileRunning(ctx, pid)

		c.mu.Lock()
		pause := tick
		if !c.held && !c.Running() {
			c.restarts++
			pause, backoff = backoff, min(2*backoff, maxBackoff)
		}
		c.mu.Unlock()
		sleep(ctx, pause)
	}
}

func (c *Container) probeWhileRunning(ctx context.Context, pid int) {
	startup, readiness, liveness := &prober{Probe: c.spec.StartupProbe}, &prober{Probe: c.spec.ReadinessProbe}, &prober{Probe: c.spec.LivenessProbe}
	for ; pid != 0 && c.PID() == pid && ctx.Err() == nil; sleep(ctx, tick) {
		if !startup.passed {
			if c.probe(ctx, startup); !startup.passed {
				c.setUnready(startup.err)
				continue
			}
			c.markStarted()
		}
		c.probe(ctx, readiness)
		if readiness.passed && !readiness.failed() {
			c.setUnready(nil)
		} else {
			c.setUnready(readiness.err)
		}
		if c.probe(ctx, liveness); liveness.failed() && ctx.Err() == nil {
			c.setUnready(fmt.Errorf("failed its liveness probe: %w", liveness.err))
			_ = c.Process.Stop() // restarted whatever its exit status
		}
	}
}

// prober is the state of one probe during one run.
type prober struct {
	*corev1.Probe
	passed   bool // at least once
	failures int32
	err      error
	due      time.Time
}

func (p *prober) failed() bool { return p.Probe != nil && p.failures >= p.FailureThreshold }

// probe counts one result in each period. Until the first success it also tries in between.
func (c *Container) probe(ctx context.Context, p *prober) {
	if p.Probe == nil {
		p.passed = true
		return
	}
	due := !time.Now().Before(p.due)
	if !due && p.passed {
		return
	}
	if due {
		p.due = time.Now().Add(time.Duration(p.PeriodSeconds) * time.Second)
	}
	if p.err = c.get(ctx, p.Probe); p.err == nil {
		p.passed, p.failures = true, 0
	} else if due {
		p.failures++
	}
}

func (c *Container) get(ctx context.Context, probe *corev1.Probe) error {
	target := probe.HTTPGet
	listener, found := c.network[target.Port.String()]
	if !found || listener.private {
		return fmt.Errorf("no flag opens port %s to a kubelet", target.Port.String())
	}
	ctx, cancel := context.WithTimeout(ctx, time.Duration(probe.TimeoutSeconds)*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.ToLower(string(target.Scheme))+"://"+listener.address+target.Path, nil)
	if err != nil {
		return err
	}
	response, err := c.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if body, _ := io.ReadAll(response.Body); response.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("%s: %s: %s", target.Path, response.Status, strings.TrimSpace(string(body)))
	}
	return nil
}

func sleep(ctx context.Context, duration time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
}
