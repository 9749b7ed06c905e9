package controller

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metav1ac "k8s.io/client-go/applyconfigurations/meta/v1"
	storagev1ac "k8s.io/client-go/applyconfigurations/storage/v1"
	"k8s.io/client-go/util/workqueue"
	provisioning "sigs.k8s.io/sig-storage-lib-external-provisioner/v13/controller"

	"github.com/stork-lite/stork-lite/integration/build"
	"github.com/stork-lite/stork-lite/integration/disks"
)

// retries are external-provisioner's defaults.
func retries() workqueue.TypedRateLimiter[string] {
	return workqueue.NewTypedItemExponentialFailureRateLimiter[string](time.Second, 5*time.Minute)
}

// Provision gives the claim a stretch that has never been used. A full pool sends the claim back to the scheduler.
func (c *Controller) Provision(_ context.Context, options provisioning.ProvisionOptions) (*corev1.PersistentVolume, provisioning.ProvisioningState, error) {
	request := options.PVC.Spec.Resources.Requests.Storage()
	volume := build.Volume(options.PVName).Driver(options.StorageClass.Provisioner).Size(request.String())
	volume.Spec.PersistentVolumeReclaimPolicy = *options.StorageClass.ReclaimPolicy
	taken, err := c.take(options.PVName, options.SelectedNodeName, request.Value())
	if err != nil {
		return nil, provisioning.ProvisioningReschedule, err
	}
	if taken.node != "" {
		volume.Pinned(disks.TopologyKey, taken.node).Spec.CSI.VolumeAttributes = taken.attributes()
	}
	return volume.PersistentVolume, provisioning.ProvisioningFinished, nil
}

func (c *Controller) take(volume, node string, size int64) (stretch, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if taken, again := c.volumes[volume]; again {
		return taken, nil
	}
	if node != "" && c.free(node) < size {
		return stretch{}, fmt.Errorf("the pool of %s has %d bytes left", node, c.free(node))
	}
	c.volumes[volume] = stretch{node, c.nextOffset, size}
	c.nextOffset += size
	return c.volumes[volume], nil
}

func (s stretch) attributes() map[string]string {
	return map[string]string{disks.OffsetKey: strconv.FormatInt(s.offset, 10), disks.SizeKey: strconv.FormatInt(s.size, 10)}
}

// Delete gives the volume's room back.
func (c *Controller) Delete(_ context.Context, volume *corev1.PersistentVolume) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.volumes, volume.Name)
	return nil
}

func (c *Controller) free(node string) int64 {
	free := c.pools[node]
	for _, taken := range c.volumes {
		if taken.node == node {
			free -= taken.size
		}
	}
	return free
}

// Resize sets the size of a node's pool.
func (c *Controller) Resize(node, size string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	quantity := resource.MustParse(size)
	c.pools[node] = quantity.Value()
}

// Publish writes the room in each pool now.
func (c *Controller) Publish(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	var failures []error
	for node := range c.pools {
		pool := storagev1ac.CSIStorageCapacity("disks-"+node, metav1.NamespaceSystem).WithStorageClassName(disks.Local).
			WithNodeTopology(metav1ac.LabelSelector().WithMatchLabels(map[string]string{disks.TopologyKey: node})).
			WithCapacity(*resource.NewQuantity(max(0, c.free(node)), resource.BinarySI))
		_, err := c.client.StorageV1().CSIStorageCapacities(metav1.NamespaceSystem).Apply(ctx, pool, metav1.ApplyOptions{FieldManager: "disks"})
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}
