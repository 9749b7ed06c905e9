package model

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/component-helpers/nodedeclaredfeatures"
	resourcehelpers "k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"

	"github.com/stork-lite/stork-lite/internal/keys"
)

// podGroupLabel marks a gang for the coscheduling plugin, which some clusters run as their default scheduler.
const podGroupLabel = "scheduling.x-k8s.io/pod-group"

// Template is the part of a PodInfo that is usually equal for all pods of one controller.
type Template struct {
	Owners Owners
	// Annotations holds only the keys that stork-lite reads.
	Annotations map[string]string
	// SchedulerName is never empty: a manifest that omits it gets the API server's default.
	SchedulerName string
	// RoutedFrom is the SchedulerName that stork-lite has replaced, if Routed.
	RoutedFrom    string
	Priority      int32
	NeverPreempts bool

	// Requests include one unit of the resource "pods".
	Requests Resources
	// ExtendedResources are the names of those that any container requests or limits, sorted.
	ExtendedResources []corev1.ResourceName
	HostPorts         []corev1.ContainerPort
	// RequiredFeatures must be among a node's DeclaredFeatures.
	RequiredFeatures []string
	Constraints

	// InlineDrivers are the CSI drivers of the pod's inline volumes.
	InlineDrivers []string
	// ScratchVolumes names the emptyDir and hostPath volumes, whose data does not follow the pod to another node.
	ScratchVolumes []string

	// Routed means that stork-lite has set SchedulerName. Launcher marks the pod of a KubeVirt machine.
	Routed, Launcher                          bool
	InGang, HasDeviceClaims, RunsToCompletion bool
}

func newTemplate(pod *corev1.Pod, optOutKey string) *Template {
	spec := &pod.Spec
	template := &Template{
		Owners:            NewOwners(pod),
		Annotations:       keys.SelectPodAnnotations(pod.Annotations, optOutKey),
		SchedulerName:     cmp.Or(spec.SchedulerName, corev1.DefaultSchedulerName),
		RoutedFrom:        cmp.Or(pod.Annotations[keys.RoutedFrom], corev1.DefaultSchedulerName),
		Priority:          ptr.Deref(spec.Priority, 0),
		NeverPreempts:     ptr.Deref(spec.PreemptionPolicy, "") == corev1.PreemptNever,
		Requests:          computeRequests(pod),
		ExtendedResources: listExtendedResources(spec),
		HostPorts:         listHostPorts(spec),
		RequiredFeatures:  inferRequiredFeatures(spec),
		Constraints:       newConstraints(pod),
		Routed:            metav1.HasAnnotation(pod.ObjectMeta, keys.Routed),
		Launcher:          pod.Labels["kubevirt.io"] == "virt-launcher",
		InGang:            spec.SchedulingGroup != nil || pod.Labels[podGroupLabel] != "",
		HasDeviceClaims:   len(spec.ResourceClaims) > 0,
		RunsToCompletion:  runsToCompletion(spec),
	}
	for i := range spec.Volumes {
		switch volume := &spec.Volumes[i]; {
		case volume.CSI != nil:
			template.InlineDrivers = append(template.InlineDrivers, volume.CSI.Driver)
		case volume.EmptyDir != nil || volume.HostPath != nil:
			template.ScratchVolumes = append(template.ScratchVolumes, volume.Name)
		}
	}
	return template
}

func runsToCompletion(spec *corev1.PodSpec) bool {
	return spec.RestartPolicy == corev1.RestartPolicyNever || spec.RestartPolicy == corev1.RestartPolicyOnFailure
}

// computeRequests sums the pod's requests as kube-scheduler does, including resizes in progress, and adds the pod itself.
// Each option takes effect only through fields that an API server without the feature never sets.
func computeRequests(pod *corev1.Pod) Resources {
	list := resourcehelpers.PodRequests(pod, resourcehelpers.PodResourcesOptions{
		UseStatusResources: true,
		InPlacePodLevelResourcesVerticalScalingEnabled: true,
		UseExtraNodeAllocatableResources:               pod.Spec.NodeName != "",
	})
	return append(NewResources(list), Resource{corev1.ResourcePods, 1000})
}

// listExtendedResources reads the limits too, because a template's requests have not been defaulted from them yet.
func listExtendedResources(spec *corev1.PodSpec) (names []corev1.ResourceName) {
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			for _, list := range []corev1.ResourceList{containers[i].Resources.Requests, containers[i].Resources.Limits} {
				for name, quantity := range list {
					if IsExtendedResource(name) && !quantity.IsZero() {
						names = append(names, name)
					}
				}
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// listHostPorts skips init containers other than sidecars, as kube-scheduler does.
func listHostPorts(spec *corev1.PodSpec) (ports []corev1.ContainerPort) {
	addPorts := func(container *corev1.Container) {
		for _, port := range container.Ports {
			if port.HostPort > 0 {
				ports = append(ports, port)
			}
		}
	}
	for i := range spec.InitContainers {
		if ptr.Deref(spec.InitContainers[i].RestartPolicy, "") == corev1.ContainerRestartPolicyAlways {
			addPorts(&spec.InitContainers[i])
		}
	}
	for i := range spec.Containers {
		addPorts(&spec.Containers[i])
	}
	return ports
}

func inferRequiredFeatures(spec *corev1.PodSpec) []string {
	// The version only excludes features that every supported kubelet has, and no feature has reached that stage.
	framework := nodedeclaredfeatures.DefaultFramework
	features, _ := framework.InferForPodScheduling(&nodedeclaredfeatures.PodInfo{Spec: spec}, version.MajorMinor(1, 0)) // It fails only for a nil version.
	names, _ := framework.Unmap(features)                                                                               // It fails only for another framework's set.
	return names
}
