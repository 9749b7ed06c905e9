// Package cluster holds the observed state of a cluster in memory, in the types of package model, and builds
// the scheduling input of a pod from it. It decides nothing.
package cluster

import (
	"slices"
	"time"

	"github.com/sirupsen/logrus"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/lru"

	"github.com/stork-lite/stork-lite/internal/drivers"
	"github.com/stork-lite/stork-lite/internal/model"
	"github.com/stork-lite/stork-lite/internal/watch"
	"github.com/stork-lite/stork-lite/pkg/placement"
)

// Options are the settings that an operator can change.
type Options struct {
	RackLabel string
	// OptOutKey is the annotation by which a pod or a workload keeps its scheduler.
	OptOutKey string
	// ForeignResources need someone else's extender, even though nodes advertise them.
	ForeignResources []string
	// DefaultSchedulerNames are the profiles of the cluster's own scheduler. Their pods are routed.
	DefaultSchedulerNames []string
}

// IsDefaultScheduler reports whether name is one of DefaultSchedulerNames.
func (o *Options) IsDefaultScheduler(name string) bool {
	return slices.Contains(o.DefaultSchedulerNames, name)
}

// Cache implements model.Snapshot. It is safe for concurrent use, and each call reads the latest state.
type Cache struct {
	*watch.Store
	Options Options
	drivers *drivers.Roster
	log     logrus.FieldLogger

	pods             *watch.Table[*corev1.Pod, model.PodInfo]
	claims           *watch.Table[*corev1.PersistentVolumeClaim, model.ClaimInfo]
	volumes          *watch.Table[*corev1.PersistentVolume, model.VolumeInfo]
	classes          *watch.Table[*storagev1.StorageClass, model.ClassInfo]
	nodes            *watch.Table[*corev1.Node, nodeRow]
	csiNodes         *watch.Table[*storagev1.CSINode, csiNodeRow]
	csiDrivers       *watch.Table[*storagev1.CSIDriver, model.CSIDriverInfo]
	attachmentTable  *watch.Table[*storagev1.VolumeAttachment, attachment]
	snapshots        *watch.Table[*unstructured.Unstructured, string]
	snapshotContents *watch.Table[*unstructured.Unstructured, model.VolumeID]
	deviceClasses    *watch.Table[*resourcev1.DeviceClass, corev1.ResourceName]
	workloads        map[string]*watch.Table[watch.Object, model.Workload]
	// namespaces is nil unless WatchNamespaces has been called.
	namespaces *watch.Table[*corev1.Namespace, labels.Set]

	// These are derived from the tables, under the store's lock.
	podIndex      *model.PodIndex
	unboundPods   map[model.Key]*model.PodInfo
	attachments   attachmentIndex
	static        staticIndex
	pinnedByID    model.Index[model.VolumeID, *model.VolumeInfo]
	topology      topology
	kubeletCounts map[model.Version]int
	// driverChanges has each node's NodeInfo.DriverChanges.
	driverChanges map[string]map[string]time.Time

	servicesByNamespace model.Index[string, *service]
	singletonsByOwner   model.Index[model.ControllerKey, *model.Workload]

	// templates holds the *model.Template of each controller's latest pod, by the controller's UID.
	templates *lru.Cache
	states    stateTables
	tallies   tallyCache
}

// New returns an empty cache, to be filled through its Store.
func New(options Options, registry *drivers.Roster, log logrus.FieldLogger) *Cache {
	c := &Cache{
		Store:         watch.NewStore(log),
		Options:       options,
		drivers:       registry,
		log:           log,
		workloads:     map[string]*watch.Table[watch.Object, model.Workload]{},
		podIndex:      model.NewPodIndex(),
		unboundPods:   map[model.Key]*model.PodInfo{},
		attachments:   newAttachmentIndex(),
		static:        newStaticIndex(),
		pinnedByID:    model.Index[model.VolumeID, *model.VolumeInfo]{},
		topology:      newTopology(),
		kubeletCounts: map[model.Version]int{},
		driverChanges: map[string]map[string]time.Time{},
		templates:     lru.New(maxSharedTemplates),
		states:        stateTables{byKey: map[placement.StorageKey]placement.Storage{}},

		servicesByNamespace: model.Index[string, *service]{},
		singletonsByOwner:   model.Index[model.ControllerKey, *model.Workload]{},
	}
	c.addKinds()
	c.pods.Observe(c.tallies.recordPodChange)
	c.nodes.Observe(dropTallies[nodeRow](&c.tallies))
	registry.Watch(c.Store)
	return c
}

// addKinds is the table of kinds. A row says how to list a kind, how to convert an object, and what to update when it changes.
// The conversion must be deterministic, because the mover compares live objects with the cache.
//
// The daemon watches each kind, the commands read it from files, and doctor checks it. A new kind also needs
// rules in specs/base/daemon-rbac.yaml and reader-rbac.yaml, and its fields in dump.listFieldsByKind.
func (c *Cache) addKinds() {
	const core, storage, apps, batch = "v1", "storage.k8s.io/v1", "apps/v1", "batch/v1"
	namespaced := func(apiVersion, name, plural string) watch.Kind {
		return watch.Kind{APIVersion: apiVersion, Name: name, Plural: plural}
	}
	clusterScoped := func(apiVersion, name, plural string) watch.Kind {
		return watch.Kind{APIVersion: apiVersion, Name: name, Plural: plural, ClusterScoped: true}
	}
	snapshotKind := func(name, plural string, clusterScoped bool) watch.Kind {
		return watch.Kind{APIVersion: model.SnapshotGroup + "/v1", Name: name, Plural: plural, ClusterScoped: clusterScoped, Custom: true}
	}
	addWorkload := func(kind watch.Kind) {
		convert := func(object watch.Object) *model.Workload { return model.NewWorkload(object, c.Options.OptOutKey) }
		c.workloads[kind.Name] = watch.NewTable(c.Store, kind, convert, c.onWorkloadChanged)
	}

	c.pods = watch.NewTable(c.Store, namespaced(core, "Pod", "pods"), c.convertPod, c.onPodChanged)
	c.claims = watch.NewTable(c.Store, namespaced(core, "PersistentVolumeClaim", "persistentvolumeclaims"), model.NewClaimInfo, nil)
	c.volumes = watch.NewTable(c.Store, clusterScoped(core, "PersistentVolume", "persistentvolumes"), c.convertVolume, c.onVolumeChanged)
	c.nodes = watch.NewTable(c.Store, clusterScoped(core, "Node", "nodes"), c.convertNode, c.onNodeChanged)
	c.classes = watch.NewTable(c.Store, clusterScoped(storage, "StorageClass", "storageclasses"), model.NewClassInfo, nil)
	c.csiDrivers = watch.NewTable(c.Store, clusterScoped(storage, "CSIDriver", "csidrivers"), model.NewCSIDriverInfo, c.onCSIDriverChanged)
	c.csiNodes = watch.NewTable(c.Store, clusterScoped(storage, "CSINode", "csinodes"), convertCSINode, c.onCSINodeChanged)
	c.attachmentTable = watch.NewTable(c.Store, clusterScoped(storage, "VolumeAttachment", "volumeattachments"), convertAttachment, c.attachments.onChanged)
	watch.NewTable(c.Store, namespaced(storage, "CSIStorageCapacity", "csistoragecapacities"), convertCapacity, c.topology.onCapacityChanged)
	c.snapshots = watch.NewTable(c.Store, snapshotKind("VolumeSnapshot", "volumesnapshots", false), convertSnapshot, nil)
	c.snapshotContents = watch.NewTable(c.Store, snapshotKind("VolumeSnapshotContent", "volumesnapshotcontents", true), convertSnapshotContent, nil)
	// Kubernetes serves this version from 1.34 on.
	c.deviceClasses = watch.NewTable(c.Store,
		watch.Kind{APIVersion: "resource.k8s.io/v1", Name: "DeviceClass", Plural: "deviceclasses", ClusterScoped: true, Optional: true}, convertDeviceClass, nil)
	watch.NewTable(c.Store, watch.Kind{APIVersion: core, Name: "Service", Plural: "services", Optional: true}, convertService, c.onServiceChanged)
	addWorkload(namespaced(apps, model.ReplicaSet, "replicasets"))
	addWorkload(namespaced(apps, model.Deployment, "deployments"))
	addWorkload(namespaced(apps, model.StatefulSet, "statefulsets"))
	addWorkload(watch.Kind{APIVersion: core, Name: model.ReplicationController, Plural: "replicationcontrollers", Optional: true})
	addWorkload(namespaced(batch, model.Job, "jobs"))
}

// ObservePods reports each change to a pod, once the cache shows it. Call it before the cache is filled.
func (c *Cache) ObservePods(observer watch.Change[model.PodInfo]) { c.pods.Observe(observer) }

// ObserveClaims is ObservePods for claims.
func (c *Cache) ObserveClaims(observer watch.Change[model.ClaimInfo]) { c.claims.Observe(observer) }
