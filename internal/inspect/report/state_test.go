package report_test

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/stork-lite/stork-lite/integration/build"
)

// newStateCases returns stuck pods whose error has several possible causes, of which the cluster's state selects one.
func newStateCases() map[string]testCase {
	plain, old := newBaseFixture(), func() *build.PodBuilder { return withAge(starting("n1"), time.Hour) }
	inline := func(source corev1.VolumeSource) *build.PodBuilder {
		return with(old(), func(p *build.PodBuilder) { p.Spec.Volumes = []corev1.Volume{{Name: "a", VolumeSource: source}} })
	}
	hostPath := func(path string, kind corev1.HostPathType) *build.PodBuilder {
		return inline(corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: path, Type: &kind}})
	}
	failing := func(message string) fixture { return plain.and(newMountError(`for volume "a" : `+message, 1)) }
	mounting := func(volume *build.VolumeBuilder, message string, parts ...string) testCase {
		driver := volume.Spec.CSI.Driver
		return testCase{plain.withVolume(volume).and(build.CSINode("n1", driver), newMountError(message, 1)), old(), "mount_failed", parts}
	}
	withNode := func(name string, change func(*corev1.Node)) *build.NodeBuilder {
		return with(build.Node(name), func(n *build.NodeBuilder) { change(n.Node) })
	}
	silent := threeNodes().and(build.Class("now").Immediate(), withAge(newClaim("now"), time.Hour), newUnrelatedEvent())
	controller, unregistered := newController("csi-disk-controller", "n2").Ready(), plain.and(build.CSINode("n1"), newNodePlugin("n2"))
	crashing, crowd := newCrashingPod("db"), plain
	for i := range 30 {
		crowd = crowd.and(build.Pod(fmt.Sprint("web-", i)).Claims("data").On("n1"))
	}
	limited := fixture{build.Node("n1"), build.CSINode("n1", build.Driver).AttachLimit(1)}.withVolume(build.Volume("data")).withVolume(build.Volume("logs"))
	ceph := silent.and(build.Class("now").Immediate().Driver("rbd.csi.ceph.com"), newProvisioningError("data", deadlineError))
	rejected := func(source corev1.VolumeSource, phase corev1.PodPhase, message string) *build.PodBuilder {
		return with(inline(source).Phase(phase), func(p *build.PodBuilder) {
			p.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "a", MountPath: "/data", SubPath: "b"}}
			p.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: p.Spec.Containers[0].Name, State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CreateContainerError", Message: message}}}}
		})
	}
	manager := build.Pod("longhorn-manager-a").In("storage").On("n1").Phase(corev1.PodRunning).Ready()
	const subPathError = `failed to prepare subPath for volumeMount "a"`
	configMap, plugin := corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{}}, newNodePlugin("n1")
	unfit := with(db(), func(p *build.PodBuilder) {
		p.Spec.Containers[0].Resources.Requests = corev1.ResourceList{build.Driver + "/capacity": resource.MustParse("1")}
		p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Message: "3 Insufficient " + build.Driver + "/capacity."}}
	})
	return map[string]testCase{
		"a hostPath that the runtime misses": {plain, rejected(corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/opt/a"}}, corev1.PodPending, "bind source path does not exist: /opt/a"),
			"volume_unusable", []string{"create the path on n1"}},
		"a shared volume that is migratable": {plain.withVolume(with(build.Volume("data").Modes(corev1.ReadWriteMany), func(v *build.VolumeBuilder) {
			v.Spec.CSI.VolumeAttributes = map[string]string{"migratable": "true"}
		})).and(build.Attachment("data", "n1").Failing("bad moon"), running("web", "data", "n2")), old(), "attach_failed", []string{"only during a live migration"}},
		"a target that refuses an old volume": {plain.and(withAge(build.Claim("data").In(namespace).BoundTo(build.Volume("data")), 9*time.Hour), newMountError("iscsiadm: non-retryable iSCSI login failure", 1)),
			old(), "mount_failed", []string{"still has a session", "iscsiadm -m session"}},
		"no iscsid process to enter":            mounting(build.Volume("data"), "login with target iqn: nsenter: cannot open /proc//ns/mnt: No such file or directory", "iSCSI initiator"),
		"a disk that the plugin finds detached": mounting(build.Volume("data"), "disk: 1 not attached to node", "has not really attached it"),
		"a disk that vCenter has lost":          {plain.and(build.Attachment("data", "n1").Failing("CNS: Failed to retrieve datastore for vol 1")), old(), "attach_failed", []string{"lost track", "register"}},
		"a running driver under another name": {fixture{build.Node("n1"), build.CSINode("n1", "csi-disk"), newNodePlugin("n1")}.withVolume(build.Volume("data").Driver("disk.csi.example.com")),
			old(), "driver_not_installed", []string{"Fix: If it is, use a class of csi-disk"}},
		"a size that the storage rounds": {silent.and(newProvisioningError("data", "quota 2048 does not match with requested size 2000")), db(), "provisioning_failed", []string{"rounds the claim's size", "whole Gi"}},
		"a provisioned share that is hidden": mounting(with(build.Volume("data"), func(v *build.VolumeBuilder) {
			v.Annotations = map[string]string{"pv.kubernetes.io/provisioned-by": build.Driver}
		}),
			"mount error(2): No such file or directory", "The driver has created this share", "service endpoint"),
		"a managed driver under another name": {fixture{build.Node("n1"), build.CSINode("n1", "ebs.managed.example.com", "a.openebs.io")}.withVolume(build.Volume("data").Driver("ebs.example.com")),
			old(), "driver_not_installed", []string{"Fix: If it is, use a class of ebs.managed.example.com"}},
		"a Ceph user that is rejected": mounting(build.Volume("data").Driver("cephfs.example.com"), "mount error 13 = Permission denied", "capabilities", "ceph auth get"),
		"an attach that the node's manager explains": {plain.withVolume(build.Volume("data").Driver("driver.longhorn.io")).and(build.CSINode("n1", "driver.longhorn.io"), with(build.Attachment("data", "n1").Failing(deadlineError), func(a *build.AttachmentBuilder) { a.Spec.Attacher = "driver.longhorn.io" }), manager, newLog(manager, "error for data: could not connect to iscsid")),
			old(), "attach_failed", []string{"no working iSCSI initiator", "longhorn-manager-a"}},
		"a missing hostPath under a subPath": {plain, rejected(corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/opt/a"}}, corev1.PodPending, "stat /opt/a: no such file or directory"),
			"volume_unusable", []string{"type: DirectoryOrCreate"}},
		"a k0s worker":                       {unregistered.and(withNode("n1", func(n *corev1.Node) { n.Status.NodeInfo.KubeletVersion = "v1.30.0+k0s" }), newNodePlugin("n1")), old(), "driver_absent", []string{"/var/lib/k0s/kubelet"}},
		"a parameter that the sidecar adds":  {silent.and(newProvisioningError("data", `code = InvalidArgument desc = invalid parameter "csi.storage.k8s.io/pvc/name"`)), db(), "provisioning_failed", []string{"--extra-create-metadata"}},
		"an unknown error after a known one": {plain.and(newMountError("wrong fs type", 1), newMountError("bad moon", 2)), old(), "mount_failed", []string{"refuses the file system"}},
		"a denied write to an inline hostPath": {plain.and(newLog(crashing, deniedLine)), with(newCrashingPod("db"), func(p *build.PodBuilder) {
			p.Spec.Volumes[0].VolumeSource = corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/a"}}
		}), "volume_unusable", []string{"no effect on a hostPath", "on NFS"}},
		"another kubelet directory":         mounting(build.Volume("data"), "/var/lib/k0s/kubelet/pods/1/mount: no such file or directory", "kubelet directory to /var/lib/k0s/kubelet"),
		"a server in the cluster":           {plain.and(newMountError("mount.nfs: Connection timed out", 1), build.Pod("share-manager-data").In("storage").On("n2").Ready()), old(), "mount_failed", []string{"pod network", "share-manager-data"}},
		"an outage under an encryption key": {silent.and(build.Class("now").Immediate().Parameter("kms-key", "a"), newProvisioningError("data", "Error 503: Internal error")), db(), "provisioning_failed", []string{"the key in kms-key"}},
		"a lock or a permission":            {plain.and(newLog(crashing, "failed to obtain node locks in /data: not writable"), running("web", "data", "n1")), crashing, "volume_unusable", []string{"pod web"}},
		"a subPath after a restart":         {plain, rejected(corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}, corev1.PodRunning, subPathError), "volume_unusable", []string{"has run before", "delete the pod"}},
		"a subPath that is no key":          {plain, rejected(configMap, corev1.PodPending, "/kubelet/pods/1/volume-subpaths/a/db/0: mount a directory onto a file"), "volume_unusable", []string{"one of its keys"}},
		"a subPath on a share":              {plain, rejected(corev1.VolumeSource{NFS: &corev1.NFSVolumeSource{}}, corev1.PodPending, subPathError), "volume_unusable", []string{"no_root_squash"}},
		"an inline volume's labels":         {plain, rejected(configMap, corev1.PodPending, "lsetxattr /var/lib/kubelet/pods/1/volumes/kubernetes.io~configmap/a/b"), "volume_unusable", []string{"SELinux"}},
		"a driver's extended resource":      {plain, unfit, "extender_missing", []string{"no node has", "scheduler extender"}},
		"pools that all report nothing":     {threeNodes().and(build.CSIDriver(build.Driver).PublishesCapacity(), build.Class("fast"), newClaim("fast"), build.Capacity("fast", "n1", "0")), db(), "claim_too_large", []string{"no free space on any node", "storageCapacity: false"}},
		"a share that is mounted elsewhere": {plain.withVolume(build.Volume("data").Driver("nfs.example.com").Modes(corev1.ReadWriteMany)).and(build.CSINode("n1", "nfs.example.com"), running("web", "data", "n1")),
			old(), "mount_stalled", []string{"Pod web has mounted", "restart the kubelet"}},
		"an ambiguous error that a log decides": {plain.and(newMountError("rbd: map failed", 1), plugin, newLog(plugin, "E0101 kernel 4.1 does not support required features")), old(), "mount_failed", []string{"Upgrade the kernel"}},
		"a Secret of the pod's own":             {failing(`secret "b" not found`), inline(corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{}}), "mount_failed", []string{"Create it in the pod's namespace, shop"}},
		"a missing socket":                      {failing("hostPath type check failed"), hostPath("/run/a.sock", corev1.HostPathSocket), "mount_failed", []string{"has no socket or device at /run/a.sock"}},
		"Docker's path under containerd": {failing("hostPath type check failed").and(withNode("n1", func(n *corev1.Node) { n.Status.NodeInfo.ContainerRuntimeVersion = "containerd://2" })),
			hostPath("/var/run/docker.sock", corev1.HostPathSocket), "mount_failed", []string{"runs containerd"}},
		"a short name that no Service has": {failing("mount.nfs: Failed to resolve server files"), inline(corev1.VolumeSource{NFS: &corev1.NFSVolumeSource{Server: "files"}}), "mount_failed", []string{"name does not resolve"}},
		"a binding that has timed out": {plain, with(db(), func(p *build.PodBuilder) {
			p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Message: `running PreBind plugin "VolumeBinding": binding volumes: context deadline exceeded`}}
		}), "not_scheduled", []string{"chose a node", "kube-controller-manager"}},
		"a Service as the server": {failing("mount.nfs: Failed to resolve server files").and(&corev1.Service{Namespace: namespace, Name: "files", Spec: corev1.ServiceSpec{Selector: map[string]string{"app": "files"}}}),
			inline(corev1.VolumeSource{NFS: &corev1.NFSVolumeSource{Server: "files"}}), "mount_failed", []string{"Service's cluster IP"}},
		"inline iSCSI without its client": {failing("executable file not found in $PATH"), inline(corev1.VolumeSource{ISCSI: &corev1.ISCSIVolumeSource{}}), "mount_failed", []string{"iSCSI initiator"}},
		"a port that refuses":             mounting(build.Volume("data"), "mount.nfs: Connection refused", "Start the file service"),
		"a bare exit code of Longhorn":    mounting(build.Volume("data").Driver("driver.longhorn.io"), "desc = exit status 1", "most often multipathd"),
		"a lock without a user":           mounting(build.Volume("data"), "rbd image a/b is still being used", "No pod on another node", "rbd lock ls"),
		"a shared volume that is refused": {plain.withVolume(build.Volume("data").Modes(corev1.ReadWriteMany)).and(newMountError("rbd image a/b is still being used", 1), running("web", "data", "n2")),
			old(), "mount_failed", []string{"is for several nodes", "Upgrade the driver"}},
		"a refused file system with options": mounting(with(build.Volume("data"), func(v *build.VolumeBuilder) { v.Spec.MountOptions = []string{"nobarrier"} }), "wrong fs type", "most likely for one of its mountOptions", "nobarrier"),
		"a refused XFS clone": {plain.and(build.Claim("data").In(namespace).BoundTo(build.Volume("data")).From("", "PersistentVolumeClaim", "a"), newMountError("mount -t xfs: wrong fs type", 1)),
			old(), "mount_failed", []string{"Add nouuid"}},
		"a driver without an attacher": {plain.and(build.Attachment("data", "n1").Failing("Attach timeout for volume 1"), controller), old(), "attach_failed", []string{"has no attacher"}},
		"Ceph without an OSD":          {ceph.and(build.Pod("rook-ceph-mon-a-1").In("rook")), db(), "provisioning_failed", []string{"has no OSD pod", "osd-prepare"}},
		"a volume declared read-only": {plain.and(newLog(crashing, "open /data/a: read-only file system")),
			with(newCrashingPod("db"), func(p *build.PodBuilder) { p.Spec.Containers[0].VolumeMounts[0].ReadOnly = true }), "volume_unusable", []string{"Remove readOnly"}},
		"a lock of another pod": {plain.and(newLog(crashing, "lock /data/a: resource temporarily unavailable"), running("web", "data", "n1")), crashing, "volume_unusable", []string{"pod web", "Recreate"}},

		"a bare exit code with options": mounting(with(build.Volume("data").Driver("nfs.example.com"), func(v *build.VolumeBuilder) { v.Spec.MountOptions = []string{"vers=4"} }),
			"mount: exit status 32", "most likely for one of its mountOptions", "set vers"),
		"a bare exit code of a share": mounting(build.Volume("data"), "error mounting NFS volume a: exit status 255", "before it reaches the server", "Upgrade the driver"),
		"an attach that times out":    {plain.and(build.Attachment("data", "n1").Failing(deadlineError)), old(), "attach_failed", []string{"hangs in the controller", "Fix: First restart the controller's pod"}},
		"a lost disk of a class that works": {silent.withVolume(build.Volume("logs").Class("now")).and(newProvisioningError("data", "idempotent request")), db(), "provisioning_failed",
			[]string{"has made other volumes", "create the claim again"}},
		"a helper pod on a dead node": {plain.and(newMountError(deadlineError, 1), build.Node("n2").Dead(), build.Pod("share-manager-data").In("storage").On("n2").Phase(corev1.PodRunning)),
			old(), "mount_failed", []string{"not Ready. The kubelet on n1", "try to bring n2 back", "out-of-service"}},
		"a node plugin on a dead node": {fixture{build.Node("n1").Dead(), build.CSINode("n1"), build.Node("n2"), build.CSINode("n2"), newNodePlugin("n1")}.withVolume(build.Volume("data")),
			withAge(starting("n2"), time.Hour), "driver_not_installed", []string{"Fix: Bring n1 back."}},
		"a denied file without a path": {plain.and(newLog(crashing, `"wal/01": Permission denied`)), crashing, "volume_unusable", []string{"may not write"}},

		"a node plugin that a taint excludes":    {unregistered.and(build.Node("n1").Taint("gpu", corev1.TaintEffectNoSchedule)), old(), "driver_absent", []string{"tolerate gpu"}},
		"a node plugin that a selector excludes": {unregistered, old(), "driver_absent", []string{"no pod on n1", "nodeSelector or affinity"}},
		"a node plugin that has not registered":  {unregistered.and(newNodePlugin("n1")), old(), "driver_absent", []string{"restart pod storage/csi-disk-n1"}},
		"a cloud's driver on minikube": {fixture{build.Node("n1").Label("minikube.k8s.io/name", "a"), build.CSINode("n1")}.withVolume(build.Volume("data").Driver("ebs.csi.aws.com")),
			old(), "driver_not_installed", []string{"the nodes run on minikube"}},
		"another cloud's driver": {fixture{withNode("n1", func(n *corev1.Node) { n.Spec.ProviderID = "gce://a" }), build.CSINode("n1")}.withVolume(build.Volume("data").Driver("ebs.csi.aws.com")),
			old(), "driver_not_installed", []string{"the nodes run on Google Cloud"}},

		"a provisioner that has never worked": {silent.and(controller), db(), "claim_unbound", []string{"has made no volume yet", "RBAC", "Fix: First restart the controller's pod"}},
		"a provisioner that has stopped":      {silent.withVolume(build.Volume("logs")).and(controller), db(), "claim_unbound", []string{"has made volumes before", "Fix: First restart the controller's pod"}},
		"a StatefulSet's deleted claim":       {threeNodes(), build.Pod("db-0").Claims("data-db-0").ControlledBy("apps/v1", "StatefulSet", "db"), "claim_missing", []string{"kubectl delete -n shop pod db-0"}},
		"more claims than a node can attach":  {limited, db().Claims("logs"), "attach_limit", []string{"needs 2 volumes", "more than 1"}},
		"an in-tree volume on a dead node": {plain.withVolume(with(build.Volume("data").ISCSI(), func(v *build.VolumeBuilder) { v.Spec.ISCSI.IQN = "iqn.2020-01.com.example:a" })).
			and(with(build.Node("n2").Dead(), func(n *build.NodeBuilder) {
				n.Status.VolumesAttached = []corev1.AttachedVolume{{Name: "kubernetes.io/iscsi/192.0.2.1:iqn.2020-01.com.example:a:0"}}
			})), old(), "attached_to_dead_node", []string{"still attached to n2"}},
		"many pods that mount at once": {crowd, old(), "mount_stalled", []string{"31 pods", "fewer pods at once"}},
	}
}
