package build

import (
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// CSIDriverBuilder builds a CSIDriver.
type CSIDriverBuilder struct {
	*storagev1.CSIDriver
	meta[*CSIDriverBuilder]
}

// CSIDriver attaches its volumes and publishes no capacity.
func CSIDriver(name string) *CSIDriverBuilder {
	b := &CSIDriverBuilder{CSIDriver: &storagev1.CSIDriver{}}
	b.meta = named(b, &b.ObjectMeta, name)
	return b
}

// NoAttach makes it a driver whose volumes need no attaching.
func (b *CSIDriverBuilder) NoAttach() *CSIDriverBuilder {
	b.Spec.AttachRequired = new(false)
	return b
}

// PublishesCapacity makes the scheduler heed its CSIStorageCapacity objects.
func (b *CSIDriverBuilder) PublishesCapacity() *CSIDriverBuilder {
	b.Spec.StorageCapacity = new(true)
	return b
}

// ClassBuilder builds a StorageClass.
type ClassBuilder struct {
	*storagev1.StorageClass
	meta[*ClassBuilder]
}

// Class belongs to Driver, and waits for the first consumer.
func Class(name string) *ClassBuilder {
	b := &ClassBuilder{StorageClass: &storagev1.StorageClass{
		Provisioner:       Driver,
		VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
		Parameters:        map[string]string{},
	}}
	b.meta = named(b, &b.ObjectMeta, name)
	return b
}

// Driver sets the provisioner.
func (b *ClassBuilder) Driver(name string) *ClassBuilder {
	b.Provisioner = name
	return b
}

// Immediate provisions without waiting for a pod.
func (b *ClassBuilder) Immediate() *ClassBuilder {
	b.VolumeBindingMode = new(storagev1.VolumeBindingImmediate)
	return b
}

// Default makes it the cluster's default class.
func (b *ClassBuilder) Default() *ClassBuilder {
	return b.Annotate("storageclass.kubernetes.io/is-default-class", "true")
}

// Parameter sets a parameter.
func (b *ClassBuilder) Parameter(key, value string) *ClassBuilder {
	b.Parameters[key] = value
	return b
}

// CapacityBuilder builds a CSIStorageCapacity.
type CapacityBuilder struct {
	*storagev1.CSIStorageCapacity
	meta[*CapacityBuilder]
}

// Capacity is a pool of a class, named "class-place". The place is a node, unless Across says otherwise.
func Capacity(class, place, size string) *CapacityBuilder {
	b := &CapacityBuilder{CSIStorageCapacity: &storagev1.CSIStorageCapacity{
		StorageClassName: class,
		Capacity:         new(resource.MustParse(size)),
	}}
	b.meta = named(b, &b.ObjectMeta, class+"-"+place)
	return b.Across(corev1.LabelHostname, place)
}

// Across makes the pool serve the nodes with this label.
func (b *CapacityBuilder) Across(key, value string) *CapacityBuilder {
	b.NodeTopology = &metav1.LabelSelector{MatchLabels: map[string]string{key: value}}
	return b
}

// MaxVolume caps the size of one volume.
func (b *CapacityBuilder) MaxVolume(size string) *CapacityBuilder {
	b.MaximumVolumeSize = new(resource.MustParse(size))
	return b
}
