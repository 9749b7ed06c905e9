//go:build faults

package moving_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stork-lite/stork-lite/integration/build"
	"github.com/stork-lite/stork-lite/integration/controlplane"
	"github.com/stork-lite/stork-lite/integration/kube"
	"github.com/stork-lite/stork-lite/integration/scenario"
	"github.com/stork-lite/stork-lite/integration/stork"
	"github.com/stork-lite/stork-lite/internal/keys"
	"github.com/stork-lite/stork-lite/pkg/driver/linstor"
	"github.com/stork-lite/stork-lite/pkg/driver/linstor/linstortest"
)

func TestNothingIsEvictedForAShortFaultWhileWatchEventsAreLate(t *testing.T) {
	for name, selectFault := range map[string]func(*controlplane.WatchProxy) *atomic.Bool{
		"the stream is delayed":            func(proxy *controlplane.WatchProxy) *atomic.Bool { return &proxy.Hold },
		"only a live read shows the delay": func(proxy *controlplane.WatchProxy) *atomic.Bool { return &proxy.Discard },
	} {
		t.Run(name, func(t *testing.T) {
			w := startOnFailingNode(t)
			proxy := w.InsertWatchProxy()
			// The daemons reconnect, and so no longer have a reason of their own to wait.
			time.Sleep(doubtLasts)

			w.SetDriverState("offline", "n1")
			w.waitForMetric(fmt.Sprintf(`stork_lite_pods_at_risk{namespace=%q,reason="driver_offline"}`, w.Namespace), 1)
			selectFault(proxy).Store(true)
			time.Sleep(2 * time.Second)
			w.SetDriverState("online", "n1")
			w.Annotate(w.WaitForPod("db-0"), keys.Move, "false")

			w.wantNoEvictionUntil(func() {
				selectFault(proxy).Store(false)
				w.Annotate(w.WaitForPod("db-0"), keys.Move, "true")
				w.SetDriverState("offline", "n1")
			}, "n2")
		})
	}
}

func TestAfterAnEtcdRestoreTheCacheIsRelistedAndNoPodLeavesItsData(t *testing.T) {
	const moveAfter = 10 * time.Second
	for name, hideOutage := range map[string]bool{"the daemon sees the outage": false, "only the resourceVersion shows it": true} {
		t.Run(name, func(t *testing.T) {
			ownSuite := &scenario.Suite{ControlPlane: suite.ControlPlane}
			t.Cleanup(func() { ownSuite.Stop() })
			w := world{ownSuite.StartWith(t, stork.Spec{Components: []string{"mover"}, Severable: hideOutage, Flags: []string{"--move=off-data", "--move-after=" + moveAfter.String()}})}
			daemon := w.Stork().Pods()[0].Daemon
			restore := w.ControlPlane().RestoreSnapshot
			if hideOutage {
				proxy := w.InsertWatchProxy()
				// The daemon makes no request during the outage, and its watches end without an error.
				restore = func(ctx context.Context) error {
					daemon.Signal(syscall.SIGSTOP)
					defer daemon.Signal(syscall.SIGCONT)
					proxy.Discard.Store(true)
					defer proxy.Discard.Store(false)
					return w.ControlPlane().RestoreSnapshot(ctx)
				}
			}
			w.ProvideNodes(3, build.Driver)
			w.Create(w.database(build.Pod("db").Annotate(keys.Move, "true"), []string{"n1"}))
			pod := w.WaitForPod("db-0", on("n1"))
			w.Must(w.ControlPlane().SaveSnapshot(t.Context()))

			// The restored etcd must not reach the cache's resourceVersion during the test.
			for i := range 1000 {
				w.Annotate(build.Node("n3"), "example.com/write", strconv.Itoa(i))
			}
			w.Annotate(pod, "example.com/write", "after the snapshot")
			w.moveData("data-db-0", "n2")
			offData := fmt.Sprintf("stork_non_hyperconverged_pods_total{namespace=%q}", w.Namespace)
			w.waitForMetric(offData, 1)
			w.Must(restore(t.Context()))

			w.WaitUntil(func() error {
				if w.evictions() > 0 {
					return kube.NewTerminalError(errors.New("the pod was evicted from its only replica's node"))
				}
				return checkMetric(t.Context(), w.Stork().Pods()[0], offData, 0)
			})
			// The scheduler may have to restart, and the daemon to acquire its Lease again, before the delay starts.
			time.Sleep(4 * moveAfter)
			w.waitForMetric("stork_lite_moves_paused", 0)
			if count := w.evictions(); count > 0 || w.WaitForPod("db-0").UID != pod.UID {
				t.Errorf("%d evictions were requested after the relist", count)
			}
			if restarts := daemon.Restarts(); restarts > 0 {
				t.Errorf("the daemon was restarted %d times, so its old cache was not tested", restarts)
			}
			if hideOutage {
				w.Must(w.Stork().Pods()[0].WaitForLog(t.Context(), "resourceVersion went back"))
			}
		})
	}
}

func TestTheDriverIsPolledAgainBeforeAnEviction(t *testing.T) {
	controller := linstortest.Start(t)
	controller.SetResource("data-db-0", linstortest.UpToDate("n1")...)
	nodes := []string{"n1", "n2", "n3", "n4", "n5", "n6"}
	for _, node := range nodes {
		controller.SetNode(node, "ONLINE")
	}
	spec := mover("off-data", "--driver=linstor", "--linstor-endpoint="+controller.URL, "--linstor-poll-interval=1h", "--linstor-max-age=2h")
	w := world{suite.StartFresh(t, spec)}
	w.ProvideNodes(len(nodes), linstor.Provisioner)
	// The daemons' one regular poll has the replica on n1. It has since moved to the pod's node.
	controller.SetResource("data-db-0", linstortest.UpToDate("n2")...)
	w.Kubectl("cordon", "n1", "n3", "n4", "n5", "n6")
	w.CreateAndSync(build.Node("seen-after-the-cordon").Cordoned())
	volume := build.Volume("data-db-0").Driver(linstor.Provisioner)
	w.Create(volume, build.Claim(volume.Name).BoundTo(volume), build.StatefulSet(1, build.Pod("db").Annotate(keys.Move, "true")).ClaimTemplate(build.Claim("data")))
	w.WaitForPod("db-0", on("n2"))
	requestCount := len(controller.Requests())

	w.Kubectl("uncordon", "n1")

	time.Sleep(2 * doubtLasts)
	if count := w.evictions(); count > 0 || len(controller.Requests()) == requestCount {
		t.Errorf("%d evictions were requested, after %d further requests to the driver", count, len(controller.Requests())-requestCount)
	}
}
