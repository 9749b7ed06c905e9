// Package controller provisions and attaches the volumes of package disks, and publishes the room in its pools.
// Provisioning runs on the library beneath external-provisioner, so retries and rescheduling are the real ones.
package controller

import (
	"context"
	_ "embed"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"
	provisioning "sigs.k8s.io/sig-storage-lib-external-provisioner/v13/controller"

	"github.com/stork-lite/stork-lite/integration/disks"
)

// Manifests install the two drivers, with their classes, from Image.
//
//go:embed manifests.yaml
var Manifests string

// Names in Manifests.
const (
	Image = "disks:test"
	// WithoutLabel on a node keeps the plugin off it.
	WithoutLabel = "disks.example.com/without"
)

// The pauses between two passes. A figure thus lags its pool, as those of real drivers do.
const (
	attachEvery  = 250 * time.Millisecond
	publishEvery = 3 * time.Second
)

// Controller keeps its books in memory, so one serves a cluster from start to end.
type Controller struct {
	client kubernetes.Interface

	mu    sync.Mutex
	pools map[string]int64 // their sizes, by node
	// volumes are keyed by name.
	volumes    map[string]stretch
	nextOffset int64
}

// stretch is the part of a disk that a volume has. The node is empty on the shared disk.
type stretch struct {
	node         string
	offset, size int64
}

// New returns a controller with no pools.
func New(client kubernetes.Interface) *Controller {
	return &Controller{client: client, pools: map[string]int64{}, volumes: map[string]stretch{}}
}

// Run works until ctx ends. A pass that fails is made up for by the next.
func (c *Controller) Run(ctx context.Context) {
	ctx = klog.NewContext(ctx, klog.Logger{}) // what matters is in the Events
	var loops sync.WaitGroup
	loops.Go(func() {
		provisioning.NewProvisionController(ctx, c.client, disks.Local, c, provisioning.AdditionalProvisionerNames([]string{disks.Shared}),
			provisioning.LeaderElection(false), provisioning.RateLimiter(retries())).Run(ctx)
	})
	loops.Go(func() {
		wait.UntilWithContext(ctx, func(ctx context.Context) { _ = c.syncAttachments(ctx) }, attachEvery)
	})
	loops.Go(func() { wait.UntilWithContext(ctx, func(ctx context.Context) { _ = c.Publish(ctx) }, publishEvery) })
	loops.Wait()
}
