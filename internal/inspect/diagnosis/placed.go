package diagnosis

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/stork-lite/stork-lite/internal/fit"
	"github.com/stork-lite/stork-lite/internal/model"
	"github.com/stork-lite/stork-lite/pkg/placement"
)

// unfitNode finds what the kubelet or the driver refuses on the pod's own node. An owner's wishes do not stop a mount.
func unfitNode(c *Cluster, s *PodContext) *Cause {
	node := c.Cache.GetNode(s.Object.Spec.NodeName)
	if node == nil || node.NotReady {
		return nil
	}
	for i := range s.Claims {
		claim := &s.Claims[i]
		if claim.Volume != nil && !model.NewVolumeNodeMatcher(claim.Volume.NodeAffinity)(node) && !slices.Contains(c.listReachableNodes(claim), node) {
			return newCause(fit.OutsideVolumeAffinity, "pv/"+claim.Volume.Name, "%s, so %s will not mount it.", c.confinement(claim), node.Name).
				destructiveFix(c.keepPod(s.Object), "Then create the pod again without nodeName, so that a scheduler places it. If %s has only lost a label, put that back instead.", node.Name)
		}
	}
	for _, volume := range slices.Concat(s.Volumes, s.Inline) {
		if cause := c.unfitFor(s.Object, volume, *node); cause != nil && (cause.Code != "driver_not_installed" || !c.hasBackendError(s) && !predatesMigration(s, node)) {
			return cause
		}
	}
	return nil
}

// firstMigration is the first minor version of Kubernetes that hands a cloud's in-tree volumes to a CSI driver by default.
const firstMigration = 21

// predatesMigration reports whether the kubelet on node mounts all the pod's claims itself, with no CSI driver.
func predatesMigration(s *PodContext, node *model.NodeInfo) bool {
	return cmp.Or(node.KubeletVersion, oldestSupported) < firstMigration && len(s.Inline) == 0 &&
		!slices.ContainsFunc(s.Claims, func(claim Claim) bool { return claim.VolumeObject == nil || claim.VolumeObject.Spec.CSI != nil })
}

// hasBackendError reports whether the pod's latest error on a driver's volume shows that some driver has handled the call.
func (c *Cluster) hasBackendError(s *PodContext) bool {
	f := c.findPodFailure(s.Object, s.Claims)
	if f.operation == attach && f.getSource().CSI == nil && c.findOtherUser(f) != nil {
		// The in-tree volume works for that pod.
		return true
	}
	return f.errors != nil && f.driver != "" && !slices.Contains(
		[]string{"", "plugin not registered", "plugin socket", "attacher silent", "multi-attach", "machine unknown", "in-tree plugin", "kubelet cache", "timeout"},
		c.classifier.classify(f.operation, f.errors[0]).name)
}

func (c *Cluster) unfitFor(pod *corev1.Pod, volume placement.Volume, node model.NodeInfo) *Cause {
	volume.Options, volume.Consumers, node.Closed = placement.Options{}, nil, false
	reason := placement.Evaluate(&placement.SchedulingInput{Volumes: []placement.Volume{volume}, MinEnforcement: model.Required}, []*model.NodeInfo{&node}).Rejections[0]
	name, who, at := volume.Storage.Provisioner, "Claim "+volume.Claim, "node/"+node.Name
	if volume.Claim == "" {
		who = "An inline volume of the pod"
	}
	repairOrMove := func(cause *Cause, repair string) *Cause {
		if isAwaitingRestore(pod) {
			return cause.fix("%s", repair)
		}
		return cause.destructiveFix(c.keepPod(pod), "%s Or delete the pod, and keep its successor off %s.", repair, node.Name)
	}
	switch {
	case reason == nil && volume.IsUnknownNode(&node):
		return repairOrMove(newCause("node_unknown", at, "%s needs the driver %s, whose storage system does not know %s.", who, name, node.Name), "Add the node to the storage system.")
	case reason == nil:
		return nil
	case reason.Code != placement.DriverAbsent:
		return repairOrMove(newCause(reason.Code, at, "%s.", reason.Describe(node.Name)), reason.Fix)
	case !volume.Storage.Standalone && !c.isRegistered(name):
		return c.diagnoseMissingDriver(who, name)
	}
	// On a new node, a pod often arrives before the node plugin has registered.
	cause := newCause(reason.Code, at, "%s needs the driver %s, which is not registered on %s.", who, name, node.Name).setBlocks(!c.isStarting(pod))
	f := failure{operation: mount, claim: &Claim{}, driver: name, node: node.Name}
	if plugin := c.findDriverPod(f); c.describePodFault(plugin) != "" {
		return c.blamePod(cause, f, plugin, "is the node plugin of "+name)
	}
	if advice := c.adviseRegistration(f); advice != nil {
		advice = c.expand(f, advice)
		advice.Code, advice.Object, advice.Blocks, advice.Message = cause.Code, cause.Object, cause.Blocks, cause.Message+" "+advice.Message
		return advice
	}
	return repairOrMove(cause, registerPlugin)
}

// notAttached follows the attach controller, which makes no VolumeAttachment while the volume has one on another node.
func notAttached(c *Cluster, s *PodContext, claim *Claim) *Cause {
	node, owned := s.Object.Spec.NodeName, s.GetVolume(claim.Name)
	// Every attachment of a busy volume fails until the operation ends.
	if claim.Volume == nil || owned.Info.BusyWith != "" {
		return nil
	}
	attachments := c.attachments()[claim.Volume.Name]
	if own := c.findAttachment(claim, node); own != nil {
		if cause := c.diagnoseForeignAttachment(owned, attachments); cause != nil && !own.Status.Attached {
			return cause
		}
		return c.diagnoseAttachment(s, claim, own)
	}
	if !owned.Exclusive {
		return nil
	}
	if len(attachments) > 0 {
		return cmp.Or(c.stuckAttachment(s, claim, attachments[0]), c.heldOn(s, claim, attachments[0].Spec.NodeName))
	}
	if holder := c.findInTreeHolder(claim); holder != "" && holder != node {
		return c.heldOn(s, claim, holder)
	}
	// An in-tree volume has no VolumeAttachment, and a dump may lack them.
	for _, user := range c.placedUsers(s, claim) {
		if user.NodeName != node && c.hasMounted(user) {
			cause := c.heldOn(s, claim, user.NodeName)
			if claim.Volume.CSI {
				// The driver may be one that attaches nothing.
				cause.unless(c.CSIDrivers.GetMissingDataWarning())
			}
			return cause
		}
	}
	return nil
}

// indexInTreeHolders maps the name of each volume in the status of a node that is not Ready to that node.
func (c *Cluster) indexInTreeHolders() map[string]string {
	holders := map[string]string{}
	for node := range c.Nodes.ListInNamespace("") {
		for _, volume := range node.Status.VolumesAttached {
			holders[string(volume.Name)] = node.Name
		}
	}
	return holders
}

// findInTreeHolder returns a node that is not Ready, and whose status lists the in-tree volume of claim, or "".
//
//nolint:staticcheck // Clusters still have volumes of the deprecated in-tree types.
func (c *Cluster) findInTreeHolder(claim *Claim) (holder string) {
	suffix := "/" + claim.Volume.Name
	switch source := claim.VolumeObject.Spec; {
	case source.ISCSI != nil:
		suffix = fmt.Sprintf(":%s:%d", source.ISCSI.IQN, source.ISCSI.Lun)
	case source.RBD != nil:
		suffix = "/" + source.RBD.RBDPool + ":" + source.RBD.RBDImage
	case claim.Volume.InTree != nil:
		suffix = "/" + path.Base(claim.Volume.InTree.AttachID.Handle)
	}
	for name, node := range c.inTreeHolders() {
		if strings.HasSuffix(name, suffix) {
			holder = max(holder, node)
		}
	}
	return holder
}

// stuckAttachment returns nil for one that ends by itself once no pod needs it.
func (c *Cluster) stuckAttachment(s *PodContext, claim *Claim, attachment *storagev1.VolumeAttachment) *Cause {
	name, failure := attachment.Spec.NodeName, ""
	if attachment.Status.DetachError != nil {
		failure = " Detaching fails: " + quoted(attachment.Status.DetachError.Message)
	}
	switch node := c.Cache.GetNode(name); {
	case node == nil:
		release := fmt.Sprintf(`kubectl patch volumeattachment %s --type=merge -p '{"metadata":{"finalizers":null}}'`, attachment.Name)
		if attachment.DeletionTimestamp == nil {
			release = "kubectl delete volumeattachment " + attachment.Name
		}
		return newCause("attached_to_gone_node", "volumeattachment/"+attachment.Name, "Claim %s is still attached to %s, which no longer exists, by the VolumeAttachment %s.%s",
			claim.Name, name, attachment.Name, failure).
			destructiveFix(newSafeguard("the data", "make sure in the storage system that the disk of the volume %s is attached to no machine", claim.Object.Spec.VolumeName), "Then: %s", release)
	case failure != "":
		return c.diagnoseDetachError(s.Object, claim, attachment, fmt.Sprintf("Claim %s is still attached to %s, by the VolumeAttachment %s, and detaching fails", claim.Name, name, attachment.Name))
	case node.NotReady:
		return c.heldOn(s, claim, name)
	}
	return nil
}

// heldOn tells who keeps a volume on another node.
func (c *Cluster) heldOn(s *PodContext, claim *Claim, node string) *Cause {
	// A pod that stays counts before one that is leaving.
	var holder placement.Consumer
	for _, user := range s.GetVolume(claim.Name).Consumers {
		if user.Node == node && (holder.Pod == "" || holder.Terminating) {
			holder = user
		}
	}
	forPod := ""
	if holder.Pod != "" {
		forPod = ", for pod " + holder.Pod
	}
	switch there := c.Cache.GetNode(node); {
	case there == nil:
		return newCause("attached_to_gone_node", "node/"+node, "Claim %s is still held on %s, which no longer exists%s.", claim.Name, node, forPod).
			destructiveFix(c.keepPods(s.Object.Namespace, holder.Pod), "Kubernetes deletes that pod within minutes, and then detaches the volume.")
	case there.NotReady:
		return c.forceDetach(newCause("attached_to_dead_node", "node/"+node, "Claim %s is still attached to %s, which is not Ready%s.", claim.Name, node, forPod), node)
	case holder.Pod == "" || holder.Terminating:
		return c.diagnoseDetachWait(s, claim, node, holder.Pod)
	}
	return c.diagnoseInUse(s, claim, holder)
}

// diagnoseInUse is for a volume that holder uses on another node.
func (c *Cluster) diagnoseInUse(s *PodContext, claim *Claim, holder placement.Consumer) *Cause {
	cause := newCause(placement.VolumeInUse, "pod/"+holder.Pod, "Claim %s attaches to one node only, and pod %s is using it on %s.", claim.Name, holder.Pod, holder.Node)
	if holder.Duplicate {
		return c.stopRivalFirst(cause, s, holder.Pod)
	}
	return cause.fix("Run this pod on %s too, as by a pod affinity. Or wait until that pod has ended, or use a ReadWriteMany volume.", holder.Node)
}

// diagnoseDetachWait is for a volume that is still on node, where holder, if not empty, is terminating.
func (c *Cluster) diagnoseDetachWait(s *PodContext, claim *Claim, node, holder string) *Cause {
	cause := newCause("detaching", "node/"+node, "Claim %s has yet to be detached from %s%s.", claim.Name, node, formatIfAny(", where this pod is terminating: %s", holder))
	if old := c.Pods.Get(s.Object.Namespace, holder); old != nil {
		if stuck := diagnoseTermination(c, c.newBoundContext(s.ctx, old)); stuck.IsStuck() {
			stuck.Code, stuck.Message = cause.Code, cause.Message+" "+stuck.Message
			return stuck
		}
	}
	if holder != "" || c.isStarting(s.Object) {
		return cause.fix("Wait: the volume is detached once that node has unmounted it.").setBlocks(false)
	}
	f := failure{operation: mount, claim: claim, driver: claim.getDriver(), node: node}
	if attachment := c.findAttachment(claim, node); attachment != nil && attachment.DeletionTimestamp != nil {
		f.operation, cause.Message = detach, cause.Message+" No pod there uses it, and the driver's attacher does not answer the request to detach."
		cause.destructiveFix(keepSingleWriter+keepNodeData(node), "Then check that the controller of %s runs and reaches its backend, and %s. If the disk stays attached, detach it in the storage system, or drain and reboot %s.", f.driver, restartController, node)
		return c.followReferences(cause, f, "", true)
	}
	cause.Message += " No pod there uses it, so that node's kubelet has not reported it unmounted."
	cause.destructiveFix(keepSingleWriter+keepNodeData(node), "Then see `journalctl -u kubelet` on %s for UnmountDevice errors, and unmount the leftover mount or reboot that node. "+
		"If the volume is not mounted there, delete its VolumeAttachment for that node, and if the disk stays attached, detach it in the storage system.", node)
	return c.followReferences(cause, f, "", true)
}
