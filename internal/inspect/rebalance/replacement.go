package rebalance

import (
	"cmp"
	"slices"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/stork-lite/stork-lite/internal/cluster"
	"github.com/stork-lite/stork-lite/internal/controller/move/planner"
	"github.com/stork-lite/stork-lite/internal/inspect/load"
	"github.com/stork-lite/stork-lite/internal/model"
	"github.com/stork-lite/stork-lite/internal/watch"
)

// NewReplacementCheck adds quotas and whole controllers to a snapshot that is still empty. Once that is filled,
// the result returns why a pod's replacement would differ or be rejected, or "".
func NewReplacementCheck(snapshot *load.Snapshot, movePlanner *planner.Planner) func(*model.PodInfo) string {
	cache, controllers := snapshot.Cache, map[string]*watch.Table[watch.Object, metav1.Object]{}
	for _, kind := range cluster.ListReplicatingKinds() {
		controllers[kind] = watch.NewTable(cache.Store, cache.Kind(kind), trimController, nil)
	}
	quotas := cache.WatchQuotas()
	getQuotasByNamespace := sync.OnceValue(func() map[string][]corev1.ResourceQuota {
		if !quotas.Listed() {
			snapshot.Log.Warn("The plan ignores quotas, since no ResourceQuota could be read. That needs the right to list resourcequotas in all namespaces.")
		}
		byNamespace := map[string][]corev1.ResourceQuota{}
		for _, quota := range slices.SortedFunc(slices.Values(quotas.List()), func(a, b *corev1.ResourceQuota) int { return cmp.Compare(a.Name, b.Name) }) {
			byNamespace[quota.Namespace] = append(byNamespace[quota.Namespace], *quota)
		}
		return byNamespace
	})
	return func(pod *model.PodInfo) string {
		input := movePlanner.NewReplacementInput(pod, snapshot.Pods.Get(pod.Namespace, pod.Name))
		input.Namespace, input.Quotas = snapshot.Namespaces.Get("", pod.Namespace), getQuotasByNamespace()[pod.Namespace]
		if controller := cache.GetController(pod); controller != nil && controllers[controller.Kind] != nil {
			input.Controller = ptr.Deref(controllers[controller.Kind].GetCached(controller.Key), nil)
		}
		return input.Check()
	}
}

// trimController drops the old ReplicaSets that a Deployment keeps.
func trimController(object watch.Object) *metav1.Object {
	if set, isReplicaSet := object.(*appsv1.ReplicaSet); isReplicaSet && ptr.Deref(set.Spec.Replicas, 1) == 0 {
		return nil
	}
	object.SetManagedFields(nil)
	return new(metav1.Object(object))
}
