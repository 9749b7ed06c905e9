package safety

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/stork-lite/stork-lite/internal/fit"
	"github.com/stork-lite/stork-lite/internal/inspect/diagnosis"
	"github.com/stork-lite/stork-lite/internal/model"
	"github.com/stork-lite/stork-lite/internal/watch"
)

func (a *applier) addClass(class *storagev1.StorageClass) error {
	getImmutableFields := func(class *storagev1.StorageClass) [3]string {
		return [3]string{
			class.Provisioner, string(ptr.Deref(class.ReclaimPolicy, corev1.PersistentVolumeReclaimDelete)), string(ptr.Deref(class.VolumeBindingMode, storagev1.VolumeBindingImmediate)),
		}
	}
	live := a.Classes.Get("", class.Name)
	if live != nil && (getImmutableFields(class) != getImmutableFields(live) || !a.mayEqual(class.Parameters, live.Parameters)) {
		a.add(newFinding(ImmutableField, watch.GetKey(class), "The provisioner, parameters, reclaimPolicy and volumeBindingMode of StorageClass %s cannot be changed.", class.Name).
			withFix("Create a class with another name."))
		return nil
	}
	// Of several default classes, the newest counts.
	if class = class.DeepCopy(); live != nil {
		class.CreationTimestamp = live.CreationTimestamp
	} else {
		class.CreationTimestamp.Time = a.Time
	}
	return a.Add(class)
}

func getVolumeMode(claim *corev1.PersistentVolumeClaim) corev1.PersistentVolumeMode {
	return ptr.Deref(claim.Spec.VolumeMode, corev1.PersistentVolumeFilesystem)
}

// resolveClaim follows a claim of the snapshot to its volume and class.
func (a *applier) resolveClaim(key model.Key) *fit.Claim {
	return &fit.ResolveClaims(a.Cache, a.Cache.NewPodInfo(diagnosis.NewPodWithClaim(key)))[0]
}

// updateClaim checks a manifest of a claim that exists.
func (a *applier) updateClaim(claim, live *corev1.PersistentVolumeClaim) {
	changesClass := claim.Spec.StorageClassName != nil && live.Spec.StorageClassName != nil && *claim.Spec.StorageClassName != *live.Spec.StorageClassName
	changesVolume := claim.Spec.VolumeName != "" && live.Spec.VolumeName != "" && claim.Spec.VolumeName != live.Spec.VolumeName
	if changesClass || changesVolume || !slices.Equal(claim.Spec.AccessModes, live.Spec.AccessModes) || claim.Spec.VolumeMode != nil && getVolumeMode(claim) != getVolumeMode(live) {
		a.add(newFinding(ImmutableField, watch.GetKey(claim), "The class, volume, access modes and volume mode of claim %s cannot be changed.", claim.Name).
			withFix("Keep this claim, which has the data. Create one with another name, and copy the data to it."))
	}
	a.checkResize(claim, live)
}

func (a *applier) checkResize(claim, live *corev1.PersistentVolumeClaim) {
	key, size, liveSize := watch.GetKey(claim), model.NewBytes(*claim.Spec.Resources.Requests.Storage()), model.NewBytes(*live.Spec.Resources.Requests.Storage())
	resolved := a.resolveClaim(key)
	class := cmp.Or(a.Classes.Get("", resolved.GetClassName()), &storagev1.StorageClass{})
	reject := func(cause, fix string) {
		a.add(newFinding(ResizeRejected, key, "Claim %s cannot go from %s to %s: %s.", claim.Name, liveSize, size, cause).withFix("%s", fix))
	}
	const keepSize = "Keep its size. For another, create a claim with another name, and copy the data to it."
	switch node := a.Cache.FindPinnedNode(resolved.Volume); {
	case size == liveSize:
	case resolved.Volume == nil:
		reject("it is not bound yet", "Keep its size until it is bound.")
	case size < liveSize:
		// A request can be lowered to recover from an expansion that has failed.
		if capacity := live.Status.Capacity.Storage(); capacity.IsZero() || size <= model.NewBytes(*capacity) {
			reject("a volume cannot shrink", keepSize)
		}
	case !resolved.IsProvisionable():
		reject("no provisioner can expand its volume", keepSize)
	case !ptr.Deref(class.AllowVolumeExpansion, false):
		reject("its class "+class.Name+" does not allow volume expansion", "Set allowVolumeExpansion on the class, if its driver supports that.")
	case node != nil && !a.takeCapacity(node, class.Name, size-liveSize):
		reject("its pool on "+node.Name+" has too little free capacity", "Free or add space there, or ask for less.")
	default:
		a.addQuotaUsage(key.Namespace, class.Name, 0, size-liveSize)
	}
}

// takeCapacity subtracts size from the largest pool of class on node, and reports whether that had enough. With no pool it returns true.
func (a *applier) takeCapacity(node *model.NodeInfo, class string, size model.Bytes) bool {
	getRemaining := func(pool *model.Pool) model.Bytes {
		if remaining, found := a.remainingByPool[pool.ID]; found {
			return remaining
		}
		return pool.Free
	}
	pools := slices.DeleteFunc(slices.Clone(node.Pools), func(pool *model.Pool) bool { return pool.Class != class })
	if len(pools) == 0 {
		return true
	}
	pool := slices.MaxFunc(pools, func(a, b *model.Pool) int { return cmp.Compare(getRemaining(a), getRemaining(b)) })
	hasEnough := size <= getRemaining(pool)
	a.remainingByPool[pool.ID] = max(getRemaining(pool)-size, 0)
	return hasEnough
}

// createClaim adds a claim that does not exist. It is the claim of owner, which a finding names.
func (a *applier) createClaim(claim *corev1.PersistentVolumeClaim, owner model.Key) error {
	if err := a.Add(claim); err != nil {
		return err
	}
	resolved := a.resolveClaim(watch.GetKey(claim))
	a.addQuotaUsage(claim.Namespace, resolved.GetClassName(), 1, resolved.Claim.Size)
	switch {
	case resolved.Volume != nil && resolved.Volume.Available == nil:
		a.add(newFinding(ClaimUnusable, owner, "Claim %s names the volume %s, which is not Available.", claim.Name, resolved.Volume.Name).
			withFix("Name another volume. That one has the data of another claim."))
	case resolved.IsUnbound() && resolved.Static == nil && resolved.IsProvisionable():
		a.checkProvisioning(claim, resolved.Class, owner)
	case resolved.IsUnbound() && !resolved.IsDelayed():
		_, err := a.bindStaticVolume(claim.Namespace, resolved, a.nodes)
		return err
	}
	return nil
}

// bindStaticVolume binds claim to the smallest Available volume that one of nodes reaches, and reports whether there is one.
func (a *applier) bindStaticVolume(namespace string, claim *fit.Claim, nodes []*model.NodeInfo) (isBound bool, _ error) {
	var candidates []model.StaticVolume
	for _, node := range nodes {
		for _, group := range claim.Static.ListGroups(node) {
			candidates = append(candidates, group.Volumes[0])
		}
	}
	if len(candidates) == 0 {
		return false, nil
	}
	volume := a.Volumes.Get("", slices.MinFunc(candidates, func(a, b model.StaticVolume) int { return cmp.Compare(a.Size, b.Size) }).Name)
	volume.Status.Phase = corev1.VolumeBound
	object := a.Claims.Get(namespace, claim.Name)
	if object == nil { // The claim of an ephemeral volume.
		return true, a.Add(volume)
	}
	object.Spec.VolumeName, object.Status.Phase = volume.Name, corev1.ClaimBound
	return true, cmp.Or(a.Add(volume), a.Add(object))
}

// classFacts is what the cluster shows of a class's volumes.
type classFacts struct {
	// isNodeLocal means that each volume is on one node. hasSharedVolume means that a bound one is ReadWriteMany.
	isNodeLocal, hasSharedVolume bool
	// isProvisionerSeen means that the provisioner is registered, or has made a volume.
	isProvisionerSeen, hasPools bool
}

func (a *applier) getClassFacts(class *model.ClassInfo) classFacts {
	facts, found := a.classFacts[class.Name]
	if found {
		return facts
	}
	provisioner, pinnedCount, volumeCount := model.TranslateProvisioner(class.Provisioner, nil), 0, 0
	for _, source := range a.volumeSources.List() {
		volume := a.Cache.GetVolume(source.name)
		facts.isProvisionerSeen = facts.isProvisionerSeen || volume.Provisioner == provisioner
		if volume.Class == class.Name && volume.Available == nil {
			facts.hasSharedVolume = facts.hasSharedVolume || volume.MultiNode
			if volumeCount++; a.Cache.FindPinnedNode(volume) != nil {
				pinnedCount++
			}
		}
	}
	pools, poolNodeCount := sets.Set[int]{}, 0
	for _, node := range a.nodes {
		facts.isProvisionerSeen = facts.isProvisionerSeen || node.CSI.GetDriver(provisioner) != nil
		for _, pool := range node.Pools {
			if pool.Class == class.Name {
				pools.Insert(pool.ID)
				poolNodeCount++
			}
		}
	}
	facts.hasPools, facts.isProvisionerSeen = len(pools) > 0, facts.isProvisionerSeen || a.Cache.GetCSIDriver(provisioner) != nil
	isKnownLocal := slices.Contains([]string{"topolvm.io", "local.csi.openebs.io", "zfs.csi.openebs.io", "openebs.io/local", "rancher.io/local-path"}, provisioner)
	if volumeCount > 0 {
		facts.isNodeLocal = pinnedCount == volumeCount
	} else {
		facts.isNodeLocal = isKnownLocal || len(pools) > 1 && len(pools) == poolNodeCount && !isReplicatingProvisioner(provisioner)
	}
	a.classFacts[class.Name] = facts
	return facts
}

// isBlockProvisioner reports whether provisioner is known to make disks, whose file system only one node can mount.
func isBlockProvisioner(provisioner string) bool {
	return strings.HasSuffix(provisioner, "rbd.csi.ceph.com") || slices.Contains([]string{
		"ebs.csi.aws.com", "ebs.csi.eks.amazonaws.com", "pd.csi.storage.gke.io", "disk.csi.azure.com", "cinder.csi.openstack.org", "csi.hetzner.cloud", "dobs.csi.digitalocean.com",
	}, provisioner)
}

func (a *applier) checkProvisioning(claim *corev1.PersistentVolumeClaim, class *model.ClassInfo, owner model.Key) {
	facts, provisioner := a.getClassFacts(class), model.TranslateProvisioner(class.Provisioner, nil)
	isDisk := isBlockProvisioner(provisioner) && getVolumeMode(claim) == corev1.PersistentVolumeFilesystem
	if slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteMany) && !facts.hasSharedVolume && (facts.isNodeLocal || isDisk) {
		a.add(newFinding(ClaimUnusable, owner, "A ReadWriteMany claim is asked of class %s, whose volumes serve one node only.", class.Name).
			withFix("Use ReadWriteOnce, or the class of a shared file system."))
	}
	if source := model.GetDataSource(claim); source.Kind == model.ClaimSource && a.Cache.GetClaim(source.Key) == nil || source.Kind == model.SnapshotSource && a.Snapshots.GetCached(source.Key) == nil {
		a.add(newFinding(ClaimUnusable, owner, "The data source %s does not exist.", source.Name).withFix("Create it first, or correct the dataSource."))
	}
	switch {
	// The name of a CSI driver has no slash, and any other provisioner leaves no trace until it has made a volume.
	case !facts.isProvisionerSeen && !strings.Contains(provisioner, "/"):
		a.add(newFinding(ProvisionerUnknown, model.Key{Name: class.Name}, "Nothing shows that %s, the provisioner of class %s, runs in this cluster.", provisioner, class.Name).
			withFix("Install it first, or correct its name."))
	case !facts.hasPools || !a.Cache.CanUseCapacity(class):
		a.notChecked.Insert("The free capacity of class " + class.Name + ": kube-scheduler has no figures for it.")
	}
}

// addQuotaUsage counts new claims and bytes under each name by which a ResourceQuota can limit them.
func (a *applier) addQuotaUsage(namespace, class string, claimCount int64, size model.Bytes) {
	usage := a.quotaUsage[namespace]
	if usage == nil {
		usage = map[corev1.ResourceName]int64{}
		a.quotaUsage[namespace] = usage
	}
	usage["count/persistentvolumeclaims"] += claimCount
	for _, prefix := range []corev1.ResourceName{"", corev1.ResourceName(class) + ".storageclass.storage.k8s.io/"} {
		usage[prefix+corev1.ResourcePersistentVolumeClaims] += claimCount
		usage[prefix+corev1.ResourceRequestsStorage] = int64(size.Add(model.Bytes(usage[prefix+corev1.ResourceRequestsStorage])))
	}
}

func (a *applier) checkQuotas() {
	for _, quota := range a.quotas.List() {
		for name, hard := range quota.Spec.Hard {
			added := a.quotaUsage[quota.Namespace][name]
			total := resource.NewQuantity(added, hard.Format)
			if total.Add(quota.Status.Used[name]); added > 0 && total.Cmp(hard) > 0 && len(quota.Spec.Scopes) == 0 && quota.Spec.ScopeSelector == nil {
				a.add(newFinding(QuotaExceeded, watch.GetKey(quota), "The ResourceQuota %s allows %s of %s, and the claims would take %s.", quota.Name, &hard, name, total).
					withFix("Raise the quota, or ask for less."))
			}
		}
	}
}

// provision records that the new claims of attempt get their volumes on its node.
func (a *applier) provision(attempt *Attempt) error {
	for _, claim := range fit.ResolveClaims(a.Cache, attempt.Pod) {
		if !claim.IsDelayed() || claim.GetSelectedNode() != "" {
			continue
		}
		if isBound, err := a.bindStaticVolume(attempt.Pod.Namespace, &claim, []*model.NodeInfo{attempt.Target}); err != nil {
			return err
		} else if isBound {
			continue
		}
		a.takeCapacity(attempt.Target, claim.Class.Name, claim.Claim.Size)
		object := a.Claims.Get(attempt.Pod.Namespace, claim.Name)
		if object == nil || claim.Template != nil {
			continue
		}
		// Further pods of the claim need no capacity, and find a node-local volume on this node only.
		if object.Spec.Resources.Requests = nil; a.getClassFacts(claim.Class).isNodeLocal {
			metav1.SetMetaDataAnnotation(&object.ObjectMeta, storagehelpers.AnnSelectedNode, attempt.Target.Name)
		}
		if err := a.Add(object); err != nil {
			return err
		}
	}
	return nil
}
