package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/stork-lite/stork-lite/integration/build"
	"github.com/stork-lite/stork-lite/integration/cmd/bench/world"
	"github.com/stork-lite/stork-lite/integration/kube"
)

const (
	webhookConnections = 4
	// largeSettings bring a pod to 100 KB: half of it fields, and half the escaped copy that kubectl apply leaves.
	largeSettings = 780
)

func enlarge(pod *corev1.Pod) error {
	pod.Spec.Containers[0].Env = world.Settings(largeSettings)
	applied, err := json.Marshal(pod)
	pod.Annotations[corev1.LastAppliedConfigAnnotation] = string(applied)
	return err
}

// admissions rehearses the creation of each app's pod at the daemon, which must route it.
func (l *lab) admissions(c *caller, at server, apps []*world.App, large bool) ([]exchange, error) {
	var exchanges []exchange
	for _, app := range apps {
		pod, url := l.ownedPod(app), at.webhook+"/mutate"
		if large {
			if err := enlarge(pod); err != nil {
				return nil, err
			}
		}
		body, reply, err := rehearse[admissionv1.AdmissionReview](c, url, build.CreationOf(pod))
		if err != nil {
			return nil, err
		}
		if reply.Response == nil || !bytes.Contains(reply.Response.Patch, []byte(kube.StorkScheduler)) {
			return nil, fmt.Errorf("pod %s was not routed: %v", pod.Name, reply.Response)
		}
		exchanges = append(exchanges, exchange{{url, body}})
	}
	return exchanges, nil
}

// admissionRate sends the same bodies to any server, as fast as it takes them.
func (l *lab) admissionRate(c *caller, at server, exchanges []exchange) func() (float64, error) {
	return func() (float64, error) {
		var connections errgroup.Group
		var sent atomic.Int64
		started := time.Now()
		for range webhookConnections {
			connections.Go(func() (err error) {
				for err == nil && time.Since(started) < l.roundTime {
					err = c.play(exchange{{at.webhook + "/mutate", exchanges[int(sent.Add(1))%len(exchanges)][0].body}})
				}
				return err
			})
		}
		err := connections.Wait()
		return float64(sent.Load()) / time.Since(started).Seconds(), err
	}
}

func (l *lab) mutate(ctx context.Context) (figures []figure, err error) {
	apps, err := l.store(ctx, variety, l.mixedApp)
	if err != nil {
		return nil, err
	}
	c := newCaller(ctx)
	defer c.close()
	err = l.sideBySide(ctx, func(ours, floor server) error {
		for _, large := range []bool{false, true} {
			exchanges, err := l.admissions(c, ours, apps, large)
			if err != nil {
				return err
			}
			rates, err := alternate(l.rounds,
				contender{"stork-lite", l.admissionRate(c, ours, exchanges)}, contender{"floor", l.admissionRate(c, floor, exchanges)})
			if err != nil {
				return err
			}
			measure := text("`/mutate` over TLS, %d connections, reviews of %d KB", webhookConnections, (len(exchanges[0][0].body)+500)/1000)
			figures = append(figures, figure{measure, "a second", rates[0], rates[1], "the floor", atLeast(0.6)})
		}
		return nil
	})
	return figures, err
}
