package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"

	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stork-lite/stork-lite/integration/disks"
)

// syncAttachments answers the attach-detach controller, as external-attacher would. An attachment holds nothing
// but its object, so detaching needs no finalizer.
func (c *Controller) syncAttachments(ctx context.Context) error {
	client := c.client.StorageV1().VolumeAttachments()
	list, err := client.List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	var failures []error
	for i := range list.Items {
		attachment := &list.Items[i]
		if attachment.Spec.Attacher != disks.Shared || attachment.Status.Attached {
			continue
		}
		before := attachment.Status.AttachError
		attachment.Status = c.attach(ctx, attachment.Spec, list.Items)
		if before == nil || attachment.Status.Attached {
			_, err := client.UpdateStatus(ctx, attachment, metav1.UpdateOptions{})
			failures = append(failures, err)
		}
	}
	return errors.Join(failures...)
}

func (c *Controller) attach(ctx context.Context, wanted storagev1.VolumeAttachmentSpec, all []storagev1.VolumeAttachment) storagev1.VolumeAttachmentStatus {
	if err := c.canAttach(ctx, wanted, all); err != nil {
		return storagev1.VolumeAttachmentStatus{AttachError: &storagev1.VolumeError{Time: metav1.Now(), Message: err.Error()}}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return storagev1.VolumeAttachmentStatus{Attached: true, AttachmentMetadata: c.volumes[*wanted.Source.PersistentVolumeName].attributes()}
}

func (c *Controller) canAttach(ctx context.Context, wanted storagev1.VolumeAttachmentSpec, all []storagev1.VolumeAttachment) error {
	node, err := c.client.StorageV1().CSINodes().Get(ctx, wanted.NodeName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(node.Spec.Drivers, func(driver storagev1.CSINodeDriver) bool { return driver.Name == disks.Shared }) {
		return fmt.Errorf("node %s has no ID, since the driver is not registered there", wanted.NodeName)
	}
	for _, other := range all {
		if other.Spec.Attacher == disks.Shared && other.Status.Attached && *other.Spec.Source.PersistentVolumeName == *wanted.Source.PersistentVolumeName {
			return fmt.Errorf("the volume is attached to %s", other.Spec.NodeName)
		}
	}
	return nil
}
