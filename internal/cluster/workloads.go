package cluster

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/stork-lite/stork-lite/internal/model"
)

// findWorkload returns nil for an owner that is gone, or of a kind that is not watched. A manifest has no UID to compare.
func (c *Cache) findWorkload(ctx context.Context, mode ReadMode, namespace string, owner model.Owner) (*model.Workload, error) {
	table := c.workloads[owner.Kind]
	if table == nil || !owner.IsBuiltIn() {
		return nil, nil
	}
	return getRow(ctx, mode, table, model.Key{Namespace: namespace, Name: owner.Name}, func(workload *model.Workload) bool {
		return workload.UID == owner.UID || workload.UID == "" || owner.UID == ""
	})
}

// ownerWalk is a traversal of the owner references above one object.
type ownerWalk struct {
	namespace string
	owners    model.Owners
	// templateHash identifies the Deployment of a ReplicaSet that is missing, as from a dump.
	templateHash string
	// controllersOnly follows only controller references, which form a chain.
	controllersOnly bool
}

func newOwnerWalk(pod *model.PodInfo, controllersOnly bool) ownerWalk {
	return ownerWalk{pod.Namespace, pod.Owners, pod.Labels.Get(appsv1.DefaultDeploymentUniqueLabelKey), controllersOnly}
}

// walkOwners yields each owner once, the nearest first. It looks an owner up only when the caller asks for the next,
// and ends with an error if that fails.
func (c *Cache) walkOwners(ctx context.Context, mode ReadMode, walk ownerWalk) iter.Seq2[model.Owner, error] {
	return func(yield func(model.Owner, error) bool) {
		queue := slices.Clone(walk.owners)
		for i := 0; i < len(queue); i++ {
			owner := queue[i]
			if walk.controllersOnly && !owner.IsController || slices.Contains(queue[:i], owner) {
				continue
			}
			if !yield(owner, nil) {
				return
			}
			workload, err := c.findWorkload(ctx, mode, walk.namespace, owner)
			deployment, hasHash := strings.CutSuffix(owner.Name, "-"+walk.templateHash)
			switch {
			case err != nil:
				yield(model.Owner{}, err)
				return
			case workload != nil:
				queue = append(queue, workload.Owners...)
			case owner.Kind == model.ReplicaSet && owner.IsBuiltIn() && hasHash:
				queue = append(queue, model.Owner{APIVersion: owner.APIVersion, Kind: model.Deployment, Name: deployment, IsController: true})
			}
		}
	}
}

// listAncestors returns all of the pod's direct and indirect owners, each as KIND/NAME.
func (c *Cache) listAncestors(ctx context.Context, mode ReadMode, pod *model.PodInfo) (ancestors []string, _ error) {
	for owner, err := range c.walkOwners(ctx, mode, newOwnerWalk(pod, false)) {
		if err != nil {
			return nil, err
		}
		ancestors = append(ancestors, owner.Kind+"/"+owner.Name)
	}
	return ancestors, nil
}

// FindControllerName returns the name of the pod's direct or indirect controller of a built-in kind, or "".
func (c *Cache) FindControllerName(pod *model.PodInfo, kind string) string {
	for owner, err := range c.walkOwners(context.Background(), CacheOnly, newOwnerWalk(pod, true)) {
		if err == nil && owner.Kind == kind && owner.IsBuiltIn() {
			return owner.Name
		}
	}
	return ""
}

// FindDeploymentOrStatefulSet returns the one that controls the pod, directly or through a ReplicaSet, or nil.
func (c *Cache) FindDeploymentOrStatefulSet(ctx context.Context, mode ReadMode, pod *model.PodInfo) (*model.Workload, error) {
	for owner, err := range c.walkOwners(ctx, mode, newOwnerWalk(pod, true)) {
		switch owner.Kind {
		case model.ReplicaSet:
		case model.Deployment, model.StatefulSet:
			return c.findWorkload(ctx, mode, pod.Namespace, owner)
		default:
			return nil, err
		}
	}
	return nil, nil
}

// GetController returns the pod's direct controller, or nil if that does not exist or is of a kind that is not watched.
func (c *Cache) GetController(pod *model.PodInfo) *model.Workload {
	workload, _ := c.findWorkload(context.Background(), CacheOnly, pod.Namespace, pod.Owners.GetController())
	return workload
}

// GetMinReady returns how long pod must have been Ready to be Available.
func (c *Cache) GetMinReady(pod *model.PodInfo) time.Duration {
	if controller := c.GetController(pod); controller != nil {
		return controller.MinReady
	}
	return 0
}

// IsAvailable reports whether pod serves at now. A pod can still be marked Ready on a node that is not.
func (c *Cache) IsAvailable(pod *model.PodInfo, now time.Time) bool {
	minReady := c.GetMinReady(pod)
	return pod.Ready && !pod.Terminating && !c.ResolveNode(pod.NodeName).NotReady && (minReady == 0 || now.Sub(pod.ReadySince) >= minReady)
}

// GetWorkload returns nil if there is no object of that kind and key.
func (c *Cache) GetWorkload(kind string, key model.Key) *model.Workload {
	if table := c.workloads[kind]; table != nil {
		return table.GetCached(key)
	}
	return nil
}

// ListWorkloads returns the objects of kind, in no order.
func (c *Cache) ListWorkloads(kind string) []*model.Workload { return c.workloads[kind].List() }

// GetPodRoot returns the controller of the pod's controller, else its controller, else the pod, as NAMESPACE/KIND/NAME.
// An operator's StatefulSets thus have one root, since they may form one quorum.
// The result is a key in the ConfigMap stork-lite-moves, so a different depth needs a migration.
func (c *Cache) GetPodRoot(pod *model.PodInfo) string {
	root := cmp.Or(pod.Owners.GetController(), model.Owner{Kind: "Pod", Name: pod.Name})
	if controller := c.GetController(pod); controller != nil {
		root = cmp.Or(controller.Owners.GetController(), root)
	}
	return pod.Namespace + "/" + root.Kind + "/" + root.Name
}
