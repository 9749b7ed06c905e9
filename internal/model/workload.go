package model

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/stork-lite/stork-lite/internal/keys"
)

// The kinds of Workload.
const (
	Deployment            = "Deployment"
	ReplicaSet            = "ReplicaSet"
	ReplicationController = "ReplicationController"
	StatefulSet           = "StatefulSet"
	Job                   = "Job"
)

// InstanceLabel has the same value on all pods of one installation of an application.
const InstanceLabel = "app.kubernetes.io/instance"

// Owner is an owner reference.
type Owner struct {
	APIVersion, Kind, Name string
	UID                    types.UID
	IsController           bool
}

// IsBuiltIn tells Kubernetes' own workload kinds from custom resources of the same name.
func (o Owner) IsBuiltIn() bool {
	return o.APIVersion == "v1" || o.APIVersion == "apps/v1" || o.APIVersion == "batch/v1"
}

// Owners is an object's owner references.
type Owners []Owner

// NewOwners converts the owner references of object.
func NewOwners(object metav1.Object) (owners Owners) {
	for _, reference := range object.GetOwnerReferences() {
		owners = append(owners, Owner{reference.APIVersion, reference.Kind, reference.Name, reference.UID, ptr.Deref(reference.Controller, false)})
	}
	return owners
}

// GetController returns the zero Owner if there is no controller.
func (o Owners) GetController() Owner {
	index := slices.IndexFunc(o, func(owner Owner) bool { return owner.IsController })
	if index < 0 {
		return Owner{}
	}
	return o[index]
}

// Workload is an object of a built-in kind that creates pods, directly or through another Workload.
type Workload struct {
	Key
	Kind   string
	UID    types.UID
	Owners Owners
	// Annotations holds only the opt-out key.
	Annotations map[string]string
	// DesiredReplicas is the parallelism of a Job.
	DesiredReplicas int
	// FirstOrdinal is that of a StatefulSet's first pod.
	FirstOrdinal int
	// ServiceName is a StatefulSet's governing Service, and Instance the template's InstanceLabel.
	ServiceName, Instance string
	// MinReady is how long a pod must have been Ready to be Available.
	MinReady time.Duration
	// UpdateRevision is the revision of a StatefulSet's template.
	UpdateRevision string
	// RollingOut means that the controller has yet to observe its spec, that a Deployment has pods of an
	// older template, or that a StatefulSet's partition holds an update back.
	RollingOut bool
	// OnDelete is the update strategy of a StatefulSet whose owner restarts its pods by hand.
	OnDelete bool

	Terminating bool
	// SetsNodeName means that the template bypasses the scheduler.
	SetsNodeName bool
	// Ordered means that it creates no pod while an earlier one is not Ready.
	Ordered bool
	// Surges means that a rollout keeps an old pod until a new one is Ready.
	Surges bool
}

// NewWorkload converts an object of one of the kinds of Workload.
func NewWorkload(object metav1.Object, optOutKey string) *Workload {
	workload := &Workload{
		Key:         Key{Namespace: object.GetNamespace(), Name: object.GetName()},
		UID:         object.GetUID(),
		Owners:      NewOwners(object),
		Annotations: keys.SelectByPrefix(object.GetAnnotations(), optOutKey),
		Terminating: object.GetDeletionTimestamp() != nil,
	}
	setSpec := func(kind string, replicas *int32, minReadySeconds int32, template *corev1.PodTemplateSpec) {
		workload.Kind, workload.DesiredReplicas = kind, int(ptr.Deref(replicas, 1))
		workload.MinReady = time.Duration(minReadySeconds) * time.Second
		if template != nil {
			workload.SetsNodeName, workload.Instance = template.Spec.NodeName != "", template.Labels[InstanceLabel]
		}
	}
	switch typed := object.(type) {
	case *appsv1.Deployment:
		setSpec(Deployment, typed.Spec.Replicas, typed.Spec.MinReadySeconds, &typed.Spec.Template)
		workload.Surges = hasSurge(typed.Spec.Strategy, workload.DesiredReplicas)
		workload.RollingOut = typed.Status.ObservedGeneration < typed.Generation || typed.Status.UpdatedReplicas < typed.Status.Replicas
	case *appsv1.ReplicaSet:
		setSpec(ReplicaSet, typed.Spec.Replicas, typed.Spec.MinReadySeconds, &typed.Spec.Template)
	case *corev1.ReplicationController:
		setSpec(ReplicationController, typed.Spec.Replicas, typed.Spec.MinReadySeconds, typed.Spec.Template)
	case *batchv1.Job:
		setSpec(Job, typed.Spec.Parallelism, 0, &typed.Spec.Template)
	case *appsv1.StatefulSet:
		setSpec(StatefulSet, typed.Spec.Replicas, typed.Spec.MinReadySeconds, &typed.Spec.Template)
		workload.ServiceName, workload.FirstOrdinal = typed.Spec.ServiceName, int(ptr.Deref(typed.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start)
		workload.Ordered = typed.Spec.PodManagementPolicy != appsv1.ParallelPodManagement
		strategy, status := typed.Spec.UpdateStrategy, typed.Status
		workload.UpdateRevision, workload.OnDelete = status.UpdateRevision, strategy.Type == appsv1.OnDeleteStatefulSetStrategyType
		hasPartition := strategy.RollingUpdate != nil && ptr.Deref(strategy.RollingUpdate.Partition, 0) > 0
		workload.RollingOut = status.ObservedGeneration < typed.Generation || hasPartition && status.CurrentRevision != status.UpdateRevision
	}
	return workload
}

// hasSurge follows the Deployment controller, which rounds maxSurge up and maxUnavailable down.
func hasSurge(strategy appsv1.DeploymentStrategy, replicas int) bool {
	rolling, defaultValue := ptr.Deref(strategy.RollingUpdate, appsv1.RollingUpdateDeployment{}), intstr.FromString("25%")
	// The API server rejects an invalid value.
	surge, _ := intstr.GetScaledValueFromIntOrPercent(intstr.ValueOrDefault(rolling.MaxSurge, defaultValue), replicas, true)
	unavailable, _ := intstr.GetScaledValueFromIntOrPercent(intstr.ValueOrDefault(rolling.MaxUnavailable, defaultValue), replicas, false)
	return strategy.Type != appsv1.RecreateDeploymentStrategyType && surge > 0 && unavailable < replicas
}
