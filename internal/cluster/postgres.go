package cluster

import (
	"cmp"
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stork-lite/stork-lite/internal/model"
	"github.com/stork-lite/stork-lite/internal/watch"
)

const postgresGroup = "postgresql.cnpg.io"

// PostgresCluster is a Cluster of CloudNativePG.
type PostgresCluster struct {
	Phase string
	// DesiredCount is spec.instances.
	DesiredCount int
	// Image is that of a new instance's container "postgres".
	Image string
	// Primaries are the current primary and the target of a switchover.
	Primaries [2]string
	// Healthy means that all desired instances are Ready, and that the operator has nothing left to do.
	Healthy bool
	// Suspended means that the operator creates no pod: the Cluster is terminating, hibernating or not reconciled.
	Suspended bool
}

// PostgresClusters is the cached Clusters. It is empty while their CRD is absent.
type PostgresClusters struct {
	table *watch.Table[*unstructured.Unstructured, PostgresCluster]
}

// NewPostgresKind returns the kind of the Clusters.
func NewPostgresKind() watch.Kind {
	return watch.Kind{APIVersion: postgresGroup + "/v1", Name: "Cluster", Plural: "clusters", Custom: true}
}

// WatchPostgresClusters adds their kind to a cache that is still empty.
func (c *Cache) WatchPostgresClusters() *PostgresClusters {
	return &PostgresClusters{watch.NewTable(c.Store, NewPostgresKind(), convertPostgresCluster, nil)}
}

// IsPostgresInstance reports whether a Cluster of CloudNativePG controls pod.
func IsPostgresInstance(pod *model.PodInfo) bool {
	controller := pod.Owners.GetController()
	return controller.Kind == "Cluster" && strings.HasPrefix(controller.APIVersion, postgresGroup+"/")
}

// IsPostgresPrimary reports whether pod is an instance with the label of a primary.
func IsPostgresPrimary(pod *model.PodInfo) bool {
	return IsPostgresInstance(pod) && pod.Labels.Get("cnpg.io/instanceRole") == "primary"
}

// GetByInstance returns the cached Cluster that controls pod, or nil.
func (p *PostgresClusters) GetByInstance(pod *model.PodInfo) *PostgresCluster {
	if !IsPostgresInstance(pod) {
		return nil
	}
	return p.table.GetCached(model.Key{Namespace: pod.Namespace, Name: pod.Owners.GetController().Name})
}

// FetchByInstance reads the Cluster of an instance from the API server. It returns nil if there is none.
func (p *PostgresClusters) FetchByInstance(ctx context.Context, instance *model.PodInfo) (*PostgresCluster, error) {
	return p.table.GetLive(ctx, model.Key{Namespace: instance.Namespace, Name: instance.Owners.GetController().Name})
}

// convertPostgresCluster takes a field of the wrong type as absent, which makes the Cluster unhealthy at worst.
func convertPostgresCluster(object *unstructured.Unstructured) *PostgresCluster {
	getText := func(path ...string) string { return watch.GetNestedString(object, path...) }
	desiredCount, _, _ := unstructured.NestedInt64(object.Object, "spec", "instances")
	readyCount, _, _ := unstructured.NestedInt64(object.Object, "status", "readyInstances")
	phase, annotations := getText("status", "phase"), object.GetAnnotations()
	return &PostgresCluster{
		Phase:        phase,
		DesiredCount: int(desiredCount),
		Image:        cmp.Or(getText("spec", "imageName"), getText("status", "image")),
		Primaries:    [2]string{getText("status", "currentPrimary"), getText("status", "targetPrimary")},
		Healthy:      phase == "Cluster in healthy state" && readyCount == desiredCount,
		Suspended:    object.GetDeletionTimestamp() != nil || annotations["cnpg.io/hibernation"] == "on" || annotations["cnpg.io/reconciliationLoop"] == "disabled",
	}
}
