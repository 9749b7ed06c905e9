package build

import (
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// NodeBuilder builds a Node.
type NodeBuilder struct {
	*corev1.Node
	meta[*NodeBuilder]
}

// Node is Ready, with 4 CPUs, 16Gi of memory and room for 110 pods.
func Node(name string) *NodeBuilder {
	b := &NodeBuilder{Node: &corev1.Node{}}
	b.meta = named(b, &b.ObjectMeta, name)
	b.Status.Capacity = corev1.ResourceList{
		corev1.ResourceCPU:    resource.MustParse("4"),
		corev1.ResourceMemory: resource.MustParse("16Gi"),
		corev1.ResourcePods:   resource.MustParse("110"),
	}
	b.Status.Allocatable = b.Status.Capacity.DeepCopy()
	b.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	return b.Label(corev1.LabelHostname, name).Label(corev1.LabelOSStable, "linux")
}

// Region sets the region label.
func (b *NodeBuilder) Region(region string) *NodeBuilder {
	return b.Label(corev1.LabelTopologyRegion, region)
}

// Zone sets the zone label.
func (b *NodeBuilder) Zone(zone string) *NodeBuilder { return b.Label(corev1.LabelTopologyZone, zone) }

// Rack sets the rack label.
func (b *NodeBuilder) Rack(rack string) *NodeBuilder { return b.Label(RackLabel, rack) }

// CPU sets how many CPUs the node has.
func (b *NodeBuilder) CPU(quantity string) *NodeBuilder {
	b.Status.Capacity[corev1.ResourceCPU] = resource.MustParse(quantity)
	b.Status.Allocatable[corev1.ResourceCPU] = resource.MustParse(quantity)
	return b
}

// Dead makes it a node whose kubelet has stopped reporting. It adds no taint.
func (b *NodeBuilder) Dead() *NodeBuilder {
	b.Status.Conditions[0].Status = corev1.ConditionUnknown
	return b
}

// Cordoned marks it unschedulable.
func (b *NodeBuilder) Cordoned() *NodeBuilder {
	b.Spec.Unschedulable = true
	return b
}

// Taint adds a taint with no value.
func (b *NodeBuilder) Taint(key string, effect corev1.TaintEffect) *NodeBuilder {
	b.Spec.Taints = append(b.Spec.Taints, corev1.Taint{Key: key, Effect: effect})
	return b
}

// CSINodeBuilder builds a CSINode.
type CSINodeBuilder struct {
	*storagev1.CSINode
	meta[*CSINodeBuilder]
}

// CSINode says that the drivers, and no others, are registered on the node.
func CSINode(node string, drivers ...string) *CSINodeBuilder {
	b := &CSINodeBuilder{CSINode: &storagev1.CSINode{}}
	b.meta = named(b, &b.ObjectMeta, node)
	for _, driver := range drivers {
		b.Spec.Drivers = append(b.Spec.Drivers, storagev1.CSINodeDriver{Name: driver, NodeID: node})
	}
	return b
}

// AttachLimit sets how many volumes each of its drivers can attach.
func (b *CSINodeBuilder) AttachLimit(count int32) *CSINodeBuilder {
	for i := range b.Spec.Drivers {
		b.Spec.Drivers[i].Allocatable = &storagev1.VolumeNodeResources{Count: &count}
	}
	return b
}
