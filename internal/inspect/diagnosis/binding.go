package diagnosis

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/stork-lite/stork-lite/internal/fit"
	"github.com/stork-lite/stork-lite/internal/inspect/printer"
	"github.com/stork-lite/stork-lite/internal/model"
)

// unbound tells why a claim has no volume, unless it only waits for its pod to be placed.
func unbound(c *Cluster, s *PodContext, claim *Claim) *Cause {
	switch {
	case !claim.IsUnbound() && claim.IsOverdue():
		return c.refusedByVolume(s, claim)
	case !claim.IsUnbound():
		return nil
	case claim.IsDelayed() && claim.GetSelectedNode() == "" && s.Object.Spec.NodeName != "":
		return c.bypassed(s, claim)
	case claim.GetSelectedNode() != "" && c.Cache.GetNode(claim.GetSelectedNode()) == nil:
		return newCause("selected_node_gone", pvc(claim), "Claim %s is being provisioned for %s, which no longer exists.", claim.Name, claim.GetSelectedNode()).
			destructiveFix(keepUnboundClaim(claim), "Then remove its selected-node annotation, and the pod is placed afresh: kubectl annotate -n %s pvc %s %s-", s.Object.Namespace, claim.Name, storagehelpers.AnnSelectedNode)
	case claim.Static == nil && !claim.IsProvisionable():
		return c.nothingMakesIt(s, claim)
	case claim.IsProvisionable() && (claim.Static == nil || claim.GetSelectedNode() != ""):
		return c.notProvisioned(s, claim)
	case claim.IsOverdue():
		return newCause("claim_unbound", pvc(claim), "Claim %s is not bound yet, though an Available volume matches it.", claim.Name).
			fix("If this lasts, see the claim's Events, and whether kube-controller-manager is running.").setBlocks(!c.isRecent(claim.Object.CreationTimestamp.Time))
	}
	return nil
}

func (c *Cluster) bypassed(s *PodContext, claim *Claim) *Cause {
	node := s.Object.Spec.NodeName
	cause := newCause("scheduler_bypassed", "pod/"+s.Object.Name, "Claim %s will never be provisioned or bound: its class waits for a scheduler to choose a node, "+
		"and the pod bypassed the scheduler by setting nodeName.", claim.Name)
	if unfit := unfitNode(c, s); unfit != nil {
		return cause.destructiveFix(c.keepPod(s.Object), "Then create the pod again without nodeName. It could not start on %s anyway: %s", node, unfit.Message)
	}
	return cause.destructiveFix(c.keepPod(s.Object), "Then create the pod again with nodeSelector: {%s: %s} in place of nodeName.", corev1.LabelHostname, cmp.Or(c.Cache.ResolveNode(node).Labels[corev1.LabelHostname], node))
}

// refusedByVolume is for a claim that names its volume.
func (c *Cluster) refusedByVolume(s *PodContext, claim *Claim) *Cause {
	volume, why := claim.VolumeObject, mismatch(claim.Object, claim.VolumeObject)
	switch holder := volume.Spec.ClaimRef; {
	case holder != nil && volume.Status.Phase == corev1.VolumeReleased:
		patch := formatClaimRefPatch(claim)
		if holder.Namespace == claim.Object.Namespace && holder.Name == claim.Name {
			patch = `{"spec":{"claimRef":{"uid":null}}}`
		}
		return newCause("volume_released", "pv/"+volume.Name, "Claim %s cannot bind, because its volume %s is Released, and still reserved for a deleted claim, %s/%s.", claim.Name, volume.Name, holder.Namespace, holder.Name).
			destructiveFix(keepVolume(claim), "Then, if its data is meant for this claim, clear the uid in its claimRef. The volume binds, and the pod can write to it: kubectl patch pv %s -p '%s'", volume.Name, patch)
	case why != "":
		cause := newCause("volume_mismatch", "pv/"+volume.Name, "Claim %s cannot bind, because its volume %s %s.", claim.Name, volume.Name, why)
		return c.recreateClaim(cause, s, claim, "Create the claim again so that it matches that volume, or names another.")
	}
	return newCause("claim_unbound", pvc(claim), "Claim %s names the volume %s, but is not bound to it yet.", claim.Name, volume.Name).
		fix("If this lasts, see the claim's Events, and whether kube-controller-manager is running.").setBlocks(!c.isRecent(claim.Object.CreationTimestamp.Time))
}

// nothingMakesIt is for a claim with neither a provisioner nor a volume that matches.
func (c *Cluster) nothingMakesIt(s *PodContext, claim *Claim) *Cause {
	class, classes, near := claim.GetClassName(), c.listClasses(), c.nearMissesOf(claim)
	choose := "Install a storage driver with a StorageClass, since the cluster has none"
	if len(classes) > 0 {
		choose = "Create the claim again with a storageClassName that exists (" + printer.FormatTruncatedList(classes) + ")"
	}
	var lacks string
	switch {
	case claim.Class != nil:
		lacks = "Class " + class + " has no provisioner"
	case class != "" && !near.ofClass:
		cause := newCause("class_missing", "storageclass/"+class, "Claim %s asks for the StorageClass %s, which does not exist.", claim.Name, class)
		return c.recreateClaim(cause, s, claim, choose+", or create a class named "+class+"."+c.describeSpareVolumes(claim)).unless(c.Classes.GetMissingDataWarning())
	case class != "":
		lacks = "No StorageClass " + class + " exists to make a volume"
	case claim.Claim.UsesDefaultClass && len(classes) > 0:
		cause := c.recreateClaim(newCause("no_default_class", pvc(claim), "Claim %s names no StorageClass, and there is no default one.", claim.Name), s, claim, choose+".")
		cause.Fix += c.describeSpareVolumes(claim)
		// A default class without a provisioner would leave the claim Pending.
		if index := slices.IndexFunc(classes, c.hasProvisioner); index >= 0 {
			cause.Fix += " Or make one the default of the whole cluster, which this claim then takes too: kubectl annotate storageclass " + classes[index] + " storageclass.kubernetes.io/is-default-class=true --overwrite"
		} else {
			cause.Fix += " No class has a provisioner, so the claim also needs a PersistentVolume of its class."
		}
		return cause
	case claim.Claim.UsesDefaultClass && !near.ofClass:
		return newCause("no_default_class", pvc(claim), "Claim %s names no StorageClass, and there is no default one.", claim.Name).
			fix("%s, and make that the default.%s Or create a PersistentVolume for the claim.%s", choose, c.adviseStorageSetup(), c.describeSpareVolumes(claim)).unless(c.Classes.GetMissingDataWarning())
	case !claim.Claim.UsesDefaultClass && len(classes) > 0 && len(near.reasons) == 0:
		cause := newCause(fit.NoStaticVolume, pvc(claim), "Claim %s has an empty storageClassName, which turns provisioning off, and no Available volume matches it.", claim.Name)
		return c.recreateClaim(cause, s, claim, choose+", or create a PersistentVolume for it.").unless(c.Volumes.GetMissingDataWarning())
	default:
		lacks = "No class is asked to make a volume"
	}
	misses, more := "", ""
	if len(near.reasons) > 0 {
		misses = ": " + strings.Join(near.reasons, ", ")
	}
	if tie := c.findNarrowestRestriction(s); tie.claim != nil && len(tie.nodes) > 0 {
		more = " It must be reachable from " + printer.FormatTruncatedList(model.GetNodeNames(tie.nodes)) + ", since the pod's other claim, " + tie.claim.Name + ", is there."
	}
	cause := newCause(fit.NoStaticVolume, pvc(claim), "%s, and no Available volume matches claim %s%s.", lacks, claim.Name, misses).
		fix("Create a PersistentVolume with the storageClassName %q, %s and at least %s.%s", class, accessModes(claim), claim.Claim.Size, more)
	if volume := near.released; volume != nil {
		cause.destructiveFix(keepVolume(&Claim{Name: claim.Name, Object: &corev1.PersistentVolumeClaim{Spec: corev1.PersistentVolumeClaimSpec{VolumeName: volume.Name}}, VolumeObject: volume}),
			"The claimRef of %s still names a deleted claim. If that claim's data is meant for this one, whose pod can then write to it: `kubectl patch pv %[1]s -p '%s'`. Otherwise: %s", volume.Name, formatClaimRefPatch(claim), cause.Fix)
	} else if misses != "" {
		cause.Fix += " Or correct what differs, in one of those volumes or in the claim's manifest."
	}
	return cause.unless(c.Volumes.GetMissingDataWarning())
}

// formatClaimRefPatch reserves a volume for claim. An empty claimRef would let any matching claim bind the volume.
func formatClaimRefPatch(claim *Claim) string {
	return fmt.Sprintf(`{"spec":{"claimRef":{"namespace":%q,"name":%q,"uid":null}}}`, claim.Object.Namespace, claim.Name)
}

// tooLarge needs no look at the nodes, which matters when every waiting claim has another size.
func tooLarge(c *Cluster, s *PodContext, claim *Claim) *Cause {
	if !claim.IsDelayed() || !claim.CapacityTracked || claim.Static != nil {
		return nil
	}
	switch class, pools := claim.Class.Name, c.listPoolLimits(claim.Class.Name); {
	case len(pools) == 0:
		return newCause(fit.NoCapacityData, "storageclass/"+class, "Claim %s needs room in class %s, whose driver promises capacity figures but has published none for any node.", claim.Name, class).
			fix("See the log of the provisioner of %s, and whether the class's parameters name a pool that exists. If it does not publish capacity, set storageCapacity: false in its CSIDriver, or use a class with Immediate binding.", claim.Class.Provisioner).unless(c.Capacities.GetMissingDataWarning())
	case pools[0].size == 0:
		return newCause("claim_too_large", "storageclass/"+class, "The driver of class %s reports no free space on any node, so the scheduler cannot place claim %s.", class, claim.Name).
			fix("If the pools are full, add space. If they have space, the driver misreports it: check the pool's name in the class and the driver's reserve, and upgrade a driver that does not count thin pools. " +
				"Meanwhile, storageCapacity: false in its CSIDriver turns the check off.")
	case claim.Claim.Size > pools[0].size:
		cause := newCause("claim_too_large", pvc(claim), "Claim %s asks for %s, and the largest pool of class %s takes %s, on %s.",
			claim.Name, claim.Claim.Size, class, printer.Size(int64(pools[0].size)), pools[0].node.Name)
		return c.recreateClaim(cause, s, claim, "Create the claim again with a smaller request, or add space to a pool.")
	}
	return nil
}
