package report_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stork-lite/stork-lite/integration/build"
	"github.com/stork-lite/stork-lite/internal/inspect/report"
	"github.com/stork-lite/stork-lite/internal/keys"
	"github.com/stork-lite/stork-lite/internal/model"
)

// with edits a builder's object where the builder has no method for it.
func with[B any](builder B, edit func(B)) B {
	edit(builder)
	return builder
}

// created makes it an object that an API server has seen, and no mere manifest.
func created[O metav1.Object](object O) O {
	object.SetUID(types.UID("uid-" + object.GetName()))
	return object
}

func deleted[O metav1.Object](object O) O {
	object.SetDeletionTimestamp(new(metav1.Unix(1, 0)))
	return object
}

func warning(about metav1.Object, kind, reason, message string, minute int) *corev1.Event {
	return &corev1.Event{
		Name:           about.GetName() + "." + strings.Repeat("a", minute+1),
		InvolvedObject: corev1.ObjectReference{Kind: kind, Name: about.GetName(), UID: about.GetUID()},
		Type:           corev1.EventTypeWarning, Reason: reason, Message: message, LastTimestamp: metav1.NewTime(time.Unix(int64(60*minute), 0)),
	}
}

// newUnrelatedEvent returns an Event whose presence shows that the files include Events.
func newUnrelatedEvent() *corev1.Event {
	return warning(build.Pod("unrelated"), "Pod", "BackOff", "restarting", 1)
}

func newClaim(class string) *build.ClaimBuilder {
	return created(build.Claim("data").Class(class).Size("10Gi"))
}
func starting(node string) *build.PodBuilder { return created(db().On(node).Phase(corev1.PodPending)) }

func running(name, claim, node string) *build.PodBuilder {
	return build.Pod(name).Claims(claim).On(node).Phase(corev1.PodRunning)
}

func pinned(name, node string) *build.VolumeBuilder {
	return build.Volume(name).Pinned(corev1.LabelHostname, node)
}

func gceDisk(volume *build.VolumeBuilder) *build.VolumeBuilder {
	volume.Spec.CSI, volume.Spec.GCEPersistentDisk = nil, &corev1.GCEPersistentDiskVolumeSource{PDName: volume.Name} //nolint:staticcheck // Clusters still have volumes of the deprecated in-tree types.
	return volume
}

func staticClass() *build.ClassBuilder {
	return build.Class("local").Driver("kubernetes.io/no-provisioner")
}

// story is a broken cluster, with what must be told of it in the first lines.
type testCase struct {
	fixture fixture
	pod     *build.PodBuilder
	code    model.Code
	parts   []string
}

func claimStories() map[string]testCase {
	three, plain := threeNodes(), threeNodes().withVolume(build.Volume("data"))
	released := with(build.Volume("pv").Size("10Gi").Class("local"), func(v *build.VolumeBuilder) {
		v.Spec.ClaimRef, v.Status.Phase = &corev1.ObjectReference{Namespace: namespace, Name: "data", UID: "earlier"}, corev1.VolumeReleased
	})
	naming := func(volume string) *build.ClaimBuilder {
		return with(newClaim("local"), func(c *build.ClaimBuilder) { c.Spec.VolumeName = volume })
	}
	ephemeral := func() *build.PodBuilder { return created(build.Pod("db").Ephemeral(build.Claim("tmp"))) }
	pools := three.and(build.Class("fast"), build.CSIDriver(build.Driver).PublishesCapacity())
	set, ofSet := build.StatefulSet(1, build.Pod("db")).ClaimTemplate(build.Claim("data")), build.Pod("db-0").Claims("data-db-0").ControlledBy("apps/v1", "StatefulSet", "db")
	oldCloud := build.Class("gp2").Driver("kubernetes.io/aws-ebs")
	return map[string]testCase{
		"no claim":            {three, db(), "claim_missing", []string{"Claim data does not exist", "Doubt: The files hold no PersistentVolumeClaim", "kubectl get persistentvolumeclaims"}},
		"a claim elsewhere":   {three.and(build.Claim("data").In("other")), db(), "claim_missing", []string{"The namespace other has one"}},
		"no volume":           {three.and(naming("gone"), build.Volume("other")), db(), "volume_missing", []string{"the volume gone, which does not exist"}},
		"a claim that goes":   {plain.and(deleted(build.Claim("data").BoundTo(build.Volume("data"))), running("old", "data", "n1")), db(), "claim_deleted", []string{"Retain on the volume data", "until its pods stop (old)"}},
		"a quota":             {three.and(warning(ephemeral(), "Pod", "FailedBinding", "exceeded quota", 1)), ephemeral(), "claim_missing", []string{"db-tmp", `"exceeded quota"`}},
		"another's ephemeral": {three.and(build.Claim("db-tmp")), ephemeral(), "claim_not_owned", []string{"db-tmp", "not made for this pod"}},
		"one pod at a time": {three.withVolume(build.Volume("data").Modes(corev1.ReadWriteOncePod)).and(running("old", "data", "n1")), db(),
			"single_pod_claim", []string{"pod old uses it on n1"}},
		"a released volume": {three.and(released, naming("pv")), db(), "volume_released", []string{"pv is Released", `{"claimRef":{"uid":null}}`}},
		"a small volume":    {three.and(build.Volume("pv").Class("local"), naming("pv")), db(), "volume_mismatch", []string{"its volume pv has only 1Gi"}},
		"no such class":     {three.and(build.Class("block"), newClaim("standard")), db(), "class_missing", []string{"StorageClass standard, which does not exist", "(block)"}},
		"a StatefulSet's template names no class that exists": {three.and(build.Class("block"), created(build.Claim("data-db-0").Class("standard")), set), ofSet,
			"class_missing", []string{"StatefulSet db makes that claim from its volumeClaimTemplates", "kubectl delete -n shop statefulset db --cascade=orphan"}},
		"a StatefulSet's template asks for too much": {pools.and(build.Capacity("fast", "n1", "5Gi"), created(build.Claim("data-db-0").Class("fast").Size("10Gi")), set), ofSet,
			"claim_too_large", []string{"--cascade=orphan"}},
		"an ephemeral volume names no class that exists": {three.and(build.Class("block")), build.Pod("db").Ephemeral(build.Claim("tmp").Class("standard")),
			"class_missing", []string{"correct its volumeClaimTemplate"}},
		"no default class": {three.and(build.Class("block"), created(build.Claim("data"))), db(), "no_default_class", []string{"no default one", "annotate storageclass block"}},
		"no static volume": {three.and(staticClass(), newClaim("local"), build.Volume("small").Class("local"), released), db(),
			"no_static_volume", []string{"Class local has no provisioner", "small has only 1Gi, pv is Released", "at least 10Gi"}},
		"a static volume beside another": {three.withVolume(pinned("logs", "n2")).and(staticClass(), newClaim("local")), db().Claims("logs"), "no_static_volume", []string{"reachable from n2"}},
		"a class that is only a name": {three.and(newClaim("manual"), build.Volume("pv").Size("10Gi").Class("manual").Modes(corev1.ReadOnlyMany)), db(),
			"no_static_volume", []string{"pv has the accessModes [ReadOnlyMany]"}},
		"a selected node that is gone": {three.and(build.Class("fast"), newClaim("fast").SelectedNode("n7")), db(),
			"selected_node_gone", []string{"n7, which no longer exists", "pvc data volume.kubernetes.io/selected-node-"}},
		"a migrated class with no driver": {three.and(oldCloud, newClaim("gp2").SelectedNode("n1")), db(), "driver_not_installed", []string{"ebs.csi.aws.com, which is registered on no node"}},
		"a volume with no driver":         {three.withVolume(build.Volume("data").Driver("gone.example.com")), db(), "driver_not_installed", []string{"gone.example.com"}},
		"a silent provisioner": {three.and(build.Class("now").Immediate(), newClaim("now")), db(),
			"claim_unbound", []string{"neither made its volume nor reported an error", "kubectl get events"}},
		"a failing provisioner": {three.and(build.Class("fast"), newClaim("fast"),
			warning(newClaim(""), "PersistentVolumeClaim", "ProvisioningFailed", "out of quota", 2), warning(newClaim(""), "PersistentVolumeClaim", "ProvisioningFailed", "earlier", 1)),
			db(), "provisioning_failed", []string{`has failed: "out of quota"`}},
		"a claim too large": {pools.and(build.Capacity("fast", "n1", "5Gi"), build.Capacity("fast", "n2", "8Gi"), build.Capacity("fast", "gone", "1Ti"), newClaim("fast")), db(),
			"claim_too_large", []string{"asks for 10Gi", "takes 8Gi, on n2"}},
		"no figures": {pools.and(newClaim("fast")), db(), "no_capacity_data", []string{"published none", "storageCapacity: false", "kubectl get csistoragecapacities"}},
		"a block volume as files": {plain.and(with(build.Claim("data").BoundTo(build.Volume("data")), func(c *build.ClaimBuilder) { c.Spec.VolumeMode = new(corev1.PersistentVolumeBlock) })),
			starting("n1"), "volume_mode", []string{"is a block volume", "volumeDevices"}},
		"a removed plugin": {three.and(with(build.Node("n1"), func(n *build.NodeBuilder) { n.Status.NodeInfo.KubeletVersion = "v1.31.4-eks" })).
			withVolume(with(build.Volume("data"), func(v *build.VolumeBuilder) { v.Spec.CSI, v.Spec.RBD = nil, &corev1.RBDPersistentVolumeSource{} })), //nolint:staticcheck // Clusters still have volumes of the deprecated in-tree types.
			starting("n1"), "plugin_removed", []string{"type rbd", "1.31"}},
	}
}

func placingStories() map[string]testCase {
	three, onN1 := threeNodes(), threeNodes().withVolume(pinned("data", "n1"))
	full := fixture{build.Node("n1"), build.CSINode("n1", build.Driver).AttachLimit(1), build.Node("gpu"), build.CSINode("gpu")}.
		withVolume(build.Volume("data")).withVolume(build.Volume("first")).and(running("first", "first", "n1"))
	return map[string]testCase{
		"a node that is gone":  {three.withVolume(pinned("data", "n9").HostPath()), db(), "volume_node_gone", []string{"pinned to n9, and no such node exists"}},
		"a zone that is gone":  {three.withVolume(build.Volume("data").Pinned(corev1.LabelTopologyZone, "c")), db(), "volume_node_gone", []string{"topology.kubernetes.io/zone in (c)"}},
		"a zone label":         {three.withVolume(build.Volume("data").Label(corev1.LabelFailureDomainBetaZone, "c")), db(), "volume_zone", []string{"claim data", "zone=c"}},
		"volumes on two nodes": {onN1.withVolume(pinned("logs", "n2")), db().Claims("logs"), "volumes_apart", []string{"claim data is on n1, and claim logs on n2", "WaitForFirstConsumer"}},
		"an old disk in another zone": {onN1.and(build.CSINode("n1", build.Driver).Annotate(corev1.MigratedPluginsAnnotationKey, "kubernetes.io/gce-pd")).
			withVolume(gceDisk(build.Volume("logs").Label(corev1.LabelTopologyZone, "b"))), db().Claims("logs"), "volumes_apart", []string{"claim logs on nodes with topology.gke.io/zone in (b)"}},
		"the volume's node is off": {onN1.and(build.Node("n1").Dead()), db(), "node_not_ready", []string{"pinned to n1, which is not Ready"}},
		"it is cordoned":           {onN1.and(build.Node("n1").Cordoned()), db(), "node_cordoned", []string{"pinned to n1, and n1 is cordoned", "`kubectl uncordon n1`."}},
		"it has disk pressure":     {onN1.and(build.Node("n1").Taint(corev1.TaintNodeDiskPressure, corev1.TaintEffectNoSchedule)), db(), "node_tainted", []string{"Free disk space"}},
		"it is tainted":            {onN1.and(build.Node("n1").Taint("gpu", corev1.TaintEffectNoSchedule)), db(), "node_tainted", []string{"taint gpu:NoSchedule"}},
		"the pod wants another":    {onN1, db().Requires("n2"), "node_not_selected", []string{"n1 does not match"}},
		"the pod wants a node with no driver": {three.withVolume(build.Volume("data")).and(build.CSINode("n3")), db().Requires("n3"), "node_not_selected",
			[]string{"The pod can run only on n3, which is among the nodes that do not run the storage driver", "Run the driver's node plugin there", "nodeSelector"}},
		"the attach limit":      {full, db(), "attach_limit", []string{"are at their attach limit for " + build.Driver + ": n1."}},
		"every replica is down": {dataOn("n1").and(build.Node("n1").Annotate(stateKey, "offline")), db(), "replicas_down", []string{"replica of claim data: n1"}},
		"the holder's node is closed": {dataOn("n1").and(build.Node("n2").Annotate(keys.NodeUnschedulable, "true"), running("old", "data", "n2")), db(),
			"node_closed", []string{"pod old uses it on n2, which is among the nodes that are closed", "Wait until pod old has ended"}},
	}
}

func startingStories() map[string]testCase {
	three, plain := threeNodes(), threeNodes().withVolume(build.Volume("data"))
	failure := &storagev1.VolumeError{Message: "the server is locked"}
	unattached := with(build.Attachment("data", "n1"), func(a *build.AttachmentBuilder) { a.Status.Attached, a.Status.AttachError = false, failure })
	undetached := func(node string) *build.AttachmentBuilder {
		return deleted(with(build.Attachment("data", node), func(a *build.AttachmentBuilder) { a.Status.DetachError = failure }))
	}
	ofWeb := func(pod *build.PodBuilder) *build.PodBuilder { return pod.ControlledBy("apps/v1", "ReplicaSet", "web") }
	ofRevision := func(pod *build.PodBuilder, hash string) *build.PodBuilder {
		return pod.ControlledBy("apps/v1", "ReplicaSet", "web-"+hash).Label(appsv1.DefaultDeploymentUniqueLabelKey, hash)
	}
	return map[string]testCase{
		"a dead holder": {plain.and(build.Node("n2").Dead(), build.Attachment("data", "n2"), deleted(running("old", "data", "n2"))), starting("n1"),
			"attached_to_dead_node", []string{"cannot start on node n1", "attached to n2, which is not Ready, for pod old", "taint node n2 node.kubernetes.io/out-of-service"}},
		"a deleted node":   {plain.and(undetached("n0")), starting("n1"), "attached_to_gone_node", []string{"n0, which no longer exists", "data-n0", `"the server is locked"`}},
		"a failing detach": {plain.and(undetached("n2")), starting("n1"), "detach_failed", []string{"attached to n2", `"the server is locked"`}},
		"a failing attach": {plain.and(unattached), starting("n1"), "attach_failed", []string{`failed to attach to n1: "the server is locked"`}},
		"a rollout":        {plain.and(build.Attachment("data", "n2"), ofWeb(running("old", "data", "n2"))), ofWeb(starting("n1")), "volume_in_use", []string{"pod old is using it on n2", "Recreate", "pod affinity"}},
		"a Deployment's replicas": {plain.and(build.Deployment(2, build.Pod("web")), build.Attachment("data", "n2"), ofRevision(running("old", "data", "n2"), "a").Image("web")),
			ofRevision(starting("n1"), "b").Image("web"), "volume_in_use", []string{"give it one replica"}},
		"a Deployment's rollout": {plain.and(build.Deployment(1, build.Pod("web")), build.Attachment("data", "n2"), ofRevision(running("old", "data", "n2"), "a").Image("web")), ofRevision(starting("n1"), "b").Image("web"),
			"volume_in_use", []string{`kubectl patch -n shop deploy web -p '{"spec":{"strategy":{"type":"Recreate"`}},
		"no scheduler, and no driver": {three.and(build.CSINode("n1"), build.Class("fast"), newClaim("fast")), starting("n1"), "scheduler_bypassed",
			[]string{"without nodeName. It could not start on n1 anyway", "not registered on n1"}},
		"an in-tree disk":  {three.withVolume(build.Volume("data").ISCSI()).and(running("web", "data", "n2")), starting("n1"), "volume_in_use", []string{"Run this pod on n2"}},
		"a leaving holder": {plain.and(build.Attachment("data", "n2"), deleted(running("old", "data", "n2"))), starting("n1"), "detaching", []string{"n2", "terminating: old"}},
		"no driver there":  {plain.and(build.CSINode("n1")), starting("n1"), "driver_absent", []string{build.Driver + ", which is not registered on n1"}},
		"a driver offline": {dataOn("n2").and(build.Node("n1").Annotate(stateKey, "offline")), starting("n1"), "driver_offline", []string{"n1 is among the nodes that have the storage driver"}},
		"an inline volume": {three.and(build.CSINode("n1")), build.Pod("db").InlineCSI(build.Driver).On("n1"), "driver_absent", []string{"An inline volume"}},
		"the wrong node":   {three.withVolume(pinned("data", "n2")), starting("n1"), "volume_node_affinity", []string{"pinned to n2, so n1 will not mount it"}},
		"no scheduler":     {three.and(build.Class("fast"), newClaim("fast")), starting("n1"), "scheduler_bypassed", []string{"nodeSelector: {kubernetes.io/hostname: n1}"}},
		"a failing mount": {plain.and(build.Attachment("data", "n1"), warning(starting(""), "Pod", "FailedMount", "wrong fs type", 1),
			warning(starting(""), "Pod", "FailedMount", "Unable to attach or mount volumes: timed out", 2)), starting("n1"), "mount_failed", []string{`"wrong fs type"`}},
	}
}

func TestAStuckPodsCauseIsInTheFirstLines(t *testing.T) {
	for _, testCases := range []map[string]testCase{claimStories(), placingStories(), startingStories(), newEvidenceCases(), newLogCases(), newStateCases(), newPlatformCases(), newDataCases(), newSilentDriverCases()} {
		for name, testCase := range testCases {
			t.Run(name, func(t *testing.T) {
				e := testCase.fixture.explain(t, testCase.pod)
				first, _, _ := strings.Cut(printResult(e, false), "\n\n")
				if !e.Stuck() || e.Cause.Code != testCase.code || !strings.Contains(first, "\nCause: "+e.Cause.Message+"\nFix:   ") {
					t.Fatalf("expected %s, got %+v in\n%s", testCase.code, e.Cause, first)
				}
				expectText(t, first, testCase.parts...)
				waiting := testCase.fixture.and(testCase.pod).status(t, namespace).Waiting
				if !slices.ContainsFunc(waiting, func(pod report.WaitingPod) bool { return pod.Name == e.Name && *pod.Cause == *e.Cause }) {
					t.Errorf("status has %+v", waiting)
				}
			})
		}
	}
}

func TestWhatOnlyLooksStuckIsNot(t *testing.T) {
	three, plain := threeNodes(), threeNodes().withVolume(build.Volume("data"))
	pulling := with(starting("n1"), func(p *build.PodBuilder) {
		p.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff"}}}}
	})
	earlier := with(starting(""), func(p *build.PodBuilder) { p.UID = "earlier" })
	oldDisk, stateless := gceDisk(build.Volume("data").Pinned(corev1.LabelFailureDomainBetaZone, "a")), created(build.Pod("db").On("n1"))
	untried := with(db().Scheduler("batch"), func(p *build.PodBuilder) { p.CreationTimestamp = metav1.Unix(1, 0) })
	migrated := build.CSINode("n1", "pd.csi.storage.gke.io").Annotate(corev1.MigratedPluginsAnnotationKey, "kubernetes.io/gce-pd")
	for name, testCase := range map[string]testCase{
		"an owner's wish":         {dataOn("n2").and(build.Node("n1").Annotate(keys.NodeUnschedulable, "true")), starting("n1").Annotate(keys.PreferLocalNodeOnly, "true"), "mounting", nil},
		"pulling its image":       {plain.and(warning(pulling, "Pod", "FailedMount", "long ago", 1)), pulling, "", []string{"storage is not what keeps it"}},
		"a namesake's Event":      {plain.and(warning(earlier, "Pod", "FailedMount", "long ago", 1)), starting("n1"), "mounting", []string{"has not started on node n1 yet", "No fault shows"}},
		"beside the holder":       {plain.and(build.Attachment("data", "n1"), running("web", "data", "n1")), starting("n1"), "mounting", nil},
		"a shared volume":         {three.withVolume(build.Volume("data").Shared()).and(build.Attachment("data", "n2")), starting("n1"), "mounting", nil},
		"a provisioner of no CSI": {three.and(build.Class("path").Driver("rancher.io/local-path"), newClaim("path").SelectedNode("n1")), db(), "provisioning", []string{"1 of 3 nodes: n1"}},
		"a static volume":         {three.and(staticClass(), newClaim("local"), pinned("pv", "n2").Class("local").Size("10Gi").HostPath()), db(), "", []string{"1 of 3 nodes: n2"}},
		"a migrated disk":         {three.and(build.Node("n1").Label("topology.gke.io/zone", "a"), migrated).withVolume(oldDisk), db(), "", []string{"1 of 3 nodes: n1"}},
		"a node with no zone":     {three.withNodes(build.Node("bare")).withVolume(build.Volume("data").Label(corev1.LabelTopologyZone, "c")), db(), "", []string{"1 of 4 nodes: bare"}},
		"a missing Secret":        {three.and(warning(stateless, "Pod", "FailedMount", "no such secret", 1)), stateless, "mount_failed", []string{`"no such secret"`}},
		"no scheduler runs":       {plain, untried, "", []string{"Its scheduler, batch, has not tried it yet"}},
		"taints alone":            {plain, db().Requires("none"), "", []string{"3 of 3 nodes"}},
		"a dead node holds it": {plain.and(build.Node("n1").Dead(), build.Attachment("data", "n1")), db(), "attached_to_dead_node",
			[]string{"2 of 3 nodes: n2, n3", "wait for a detach wherever it goes", "1 node(s) are not Ready"}},
		"a dead node is tolerated": {plain.and(build.Node("n1").Dead()), db().ToleratesAll(), "", []string{"n2, n3, n1 (not Ready)"}},
		"a rival holds it":         {plain.and(running("old", "data", "n2").Image("db")), db().Image("db"), "rival_holds_volume", []string{"only on n2, but may be placed on 3 of 3"}},
		"a rival is leaving":       {plain.and(deletedNow(running("old", "data", "n2").Image("db"))), db().Image("db"), "", []string{"It may first wait for up to 30 s"}},
		"terminating without its driver": {plain.and(build.CSINode("n1")), deletedNow(running("db", "data", "n1").Phase(corev1.PodSucceeded)), "cannot_unmount",
			[]string{"is terminating on node n1", build.Driver + " is not registered on n1"}},
	} {
		t.Run(name, func(t *testing.T) {
			testCase.fixture = testCase.fixture.and(newUnrelatedEvent())
			e := testCase.fixture.explain(t, testCase.pod)
			if e.Stuck() || (e.Cause == nil) != (testCase.code == "") || e.Cause != nil && e.Cause.Code != testCase.code {
				t.Fatalf("expected %q, got %+v", testCase.code, e.Cause)
			}
			expectText(t, printResult(e, false), testCase.parts...)
			if waiting := testCase.fixture.and(testCase.pod).status(t, namespace).Waiting; len(waiting) > 0 {
				t.Errorf("status has %+v", waiting)
			}
		})
	}
}
