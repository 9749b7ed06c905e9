package cluster

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/stork-lite/stork-lite/internal/model"
	"github.com/stork-lite/stork-lite/internal/watch"
)

// WatchNamespaces adds the labels of namespaces to a cache that is still empty. A second call does nothing.
func (c *Cache) WatchNamespaces() {
	if c.namespaces == nil {
		kind := watch.Kind{APIVersion: "v1", Name: "Namespace", Plural: "namespaces", ClusterScoped: true, Optional: true}
		c.namespaces = watch.NewTable(c.Store, kind, func(namespace *corev1.Namespace) *labels.Set {
			return new(labels.Merge(namespace.Labels, labels.Set{corev1.LabelMetadataName: namespace.Name}))
		}, nil)
		c.namespaces.Observe(dropTallies[labels.Set](&c.tallies))
	}
}

// GetNamespaceLabels implements model.Snapshot. A namespace that the cache lacks has only the label with its name.
func (c *Cache) GetNamespaceLabels(name string) (_ labels.Set, known bool) {
	if c.namespaces != nil {
		if found := c.namespaces.GetCached(model.Key{Name: name}); found != nil {
			return *found, true
		}
	}
	return labels.Set{corev1.LabelMetadataName: name}, false
}

// WatchBudgets adds the PodDisruptionBudgets to a cache that is still empty. Unless isOptional, Load fails if they cannot be read.
func (c *Cache) WatchBudgets(isOptional bool) *watch.Table[*policyv1.PodDisruptionBudget, model.Budget] {
	kind := watch.Kind{APIVersion: "policy/v1", Name: "PodDisruptionBudget", Plural: "poddisruptionbudgets", Optional: isOptional}
	return watch.NewTable(c.Store, kind, model.NewBudget, nil)
}

// WatchQuotas adds the ResourceQuotas, as an optional kind, to a cache that is still empty.
func (c *Cache) WatchQuotas() *watch.Table[*corev1.ResourceQuota, corev1.ResourceQuota] {
	kind := watch.Kind{APIVersion: "v1", Name: "ResourceQuota", Plural: "resourcequotas", Optional: true}
	return watch.NewTable(c.Store, kind, (*corev1.ResourceQuota).DeepCopy, nil)
}

const machineKind = "VirtualMachineInstance"

// Machines has the KubeVirt machines that an eviction does not shut down. A row is true if the machine can migrate.
type Machines struct {
	machines *watch.Table[*unstructured.Unstructured, bool]
}

// WatchMachines adds their kind to a cache that is still empty.
func (c *Cache) WatchMachines() *Machines {
	kind := watch.Kind{APIVersion: "kubevirt.io/v1", Name: machineKind, Plural: "virtualmachineinstances", Custom: true}
	return &Machines{watch.NewTable(c.Store, kind, convertMachine, nil)}
}

// CanMigrate reports whether evicting the launcher pod starts a live migration of its machine.
func (m *Machines) CanMigrate(pod *model.PodInfo) bool { return ptr.Deref(m.findMachine(pod), false) }

// DeniesEviction reports whether the launcher pod's machine must migrate and cannot, so that KubeVirt denies every eviction.
func (m *Machines) DeniesEviction(pod *model.PodInfo) bool {
	return !ptr.Deref(m.findMachine(pod), true)
}

func (m *Machines) findMachine(pod *model.PodInfo) *bool {
	if owner := pod.Owners.GetController(); owner.Kind == machineKind {
		return m.machines.GetCached(model.Key{Namespace: pod.Namespace, Name: owner.Name})
	}
	return nil
}

func convertMachine(object *unstructured.Unstructured) *bool {
	var machine struct {
		Spec struct {
			EvictionStrategy string `json:"evictionStrategy"`
		} `json:"spec"`
		Status struct {
			Conditions []corev1.PodCondition `json:"conditions"`
		} `json:"status"`
	}
	if runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &machine) != nil {
		return nil
	}
	migratable := slices.ContainsFunc(machine.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == "LiveMigratable" && condition.Status == corev1.ConditionTrue
	})
	if strategy := machine.Spec.EvictionStrategy; strategy == "LiveMigrate" || migratable && strategy == "LiveMigrateIfPossible" {
		return &migratable
	}
	return nil
}
