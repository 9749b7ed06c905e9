package report_test

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stork-lite/stork-lite/integration/build"
)

// newPlatformCases returns stuck pods whose cause or fix depends on the node's distribution, image or cloud.
func newPlatformCases() map[string]testCase {
	old := withAge(starting("n1"), time.Hour)
	withImage := func(image string) *build.NodeBuilder {
		return with(build.Node("n1"), func(n *build.NodeBuilder) { n.Status.NodeInfo.OSImage = image })
	}
	withProvider := func(id string) *build.NodeBuilder {
		return with(build.Node("n1"), func(n *build.NodeBuilder) { n.Spec.ProviderID = id })
	}
	mounting := func(node *build.NodeBuilder, volume *build.VolumeBuilder, message string, parts ...string) testCase {
		objects := newBaseFixture().withVolume(volume).and(node, newMountError(message, 1))
		if volume.Spec.CSI != nil {
			objects = objects.and(build.CSINode("n1", volume.Spec.CSI.Driver))
		}
		return testCase{objects, old, "mount_failed", parts}
	}
	local := func() *build.VolumeBuilder {
		return with(pinned("data", "n1"), func(v *build.VolumeBuilder) {
			v.Spec.CSI, v.Spec.Local, v.CreationTimestamp = nil, &corev1.LocalVolumeSource{Path: "/a"}, metav1.Unix(1000, 0)
		})
	}
	inline := func(path string, kind corev1.HostPathType, message string, parts ...string) testCase {
		pod := with(withAge(starting("n1"), time.Hour), func(p *build.PodBuilder) {
			p.Spec.Volumes = []corev1.Volume{{Name: "a", HostPath: &corev1.HostPathVolumeSource{Path: path, Type: &kind}}}
		})
		return testCase{newBaseFixture().and(withImage("Container-Optimized OS from Google"), newMountError(message, 1)), pod, "mount_failed", parts}
	}
	const missingPath, typeCheck = `NewMounter initialization failed: path "/a" does not exist`, `for volume "a" : hostPath type check failed`
	silent := inline("/run/a.sock", corev1.HostPathSocket, "Unable to attach or mount volumes: unmounted volumes=[a]: timed out waiting for the condition", "has no socket")
	silent.code = "mount_stalled"
	fargate := with(db(), func(p *build.PodBuilder) {
		p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Message: "Pod not supported on Fargate: volumes not supported: a"}}
	})
	return map[string]testCase{
		"iSCSI on Talos":                                mounting(withImage("Talos (v1.9.0)"), build.Volume("data"), "iscsid is not running", "On Talos, add the system extensions iscsi-tools"),
		"a local path on Talos":                         mounting(withImage("Talos (v1.9.0)"), local(), missingPath, "runs in a container", "machine.kubelet.extraMounts"),
		"a local path of a new node":                    mounting(withAge(withImage("Talos (v1.9.0)"), time.Hour), local(), missingPath, "has been replaced", "first look for that disk"),
		"a device on kind":                              mounting(withProvider("kind://docker/a"), build.Volume("data"), "failed to find device path", "itself a container"),
		"SMB under FIPS":                                mounting(build.Node("n1").Label("kubernetes.azure.com/fips_enabled", "true"), build.Volume("data"), "mount error(2)", "FIPS mode"),
		"a disk on NVMe":                                mounting(build.Node("n1").Label(corev1.LabelInstanceTypeStable, "Standard_D4s_v6"), build.Volume("data").Driver("disk.csi.azure.com"), "failed to find disk on lun 0", "by NVMe"),
		"a disk without a serial":                       mounting(build.Node("n1"), build.Volume("data").Driver("csi.vsphere.vmware.com"), "failed to find device path", "disk.EnableUUID", "can-i remove n1"),
		"an NVMe target":                                mounting(build.Node("n1"), build.Volume("data"), "unable to attach any nvme devices", "nvme discover"),
		"an iSCSI target":                               mounting(build.Node("n1"), build.Volume("data"), "unable to attach any iscsi devices", "iscsiadm -m discovery"),
		"BusyBox's mount":                               mounting(build.Node("n1"), build.Volume("data"), "mount: mounting 192.0.2.1:/a on /b failed: Connection refused", "BusyBox"),
		"a missing mkfs":                                mounting(build.Node("n1"), build.Volume("data"), "[xfs] executable file not found in $PATH", "Install xfsprogs"),
		"a service on the node":                         mounting(build.Node("n1"), build.Volume("data"), "dial tcp 127.0.0.1:9001: connection refused", "own service does not run on n1"),
		"a type that is disabled":                       mounting(build.Node("n1"), build.Volume("data"), "failed to get Plugin from volumeSpec: no volume plugin matched", "does not support this type"),
		"an unknown error in another kubelet directory": mounting(build.Node("n1"), build.Volume("data"), "FailedPrecondition: target /data/kubelet/pods/1/mount not pre-created", "kubelet directory to /data/kubelet"),
		"a read-only root":                              inline("/a", corev1.HostPathDirectoryOrCreate, `for volume "a" : mkdir /a: read-only file system`, "On Container-Optimized OS, the writable paths are"),
		"a file on a read-only root":                    inline("/etc/a", corev1.HostPathFileOrCreate, `for volume "a" : open /etc/a: read-only file system`, "The file /etc/a does not exist"),
		"a directory in a socket's way":                 inline("/run/a.sock", corev1.HostPathSocket, typeCheck, "first rename it"),
		"the default kubelet directory":                 inline("/var/lib/kubelet/plugins_registry", corev1.HostPathDirectory, typeCheck, "Otherwise create the directory"),
		"a foreign kubelet directory":                   inline("/snap/kubelet/plugins_registry", corev1.HostPathDirectory, typeCheck, "assumes another kubelet directory"),
		"a silent hostPath":                             silent,
		"no class on MicroK8s":                          {fixture{build.Node("n1").Label("microk8s.io/cluster", "true"), build.Claim("data").In(namespace)}, db(), "no_default_class", []string{"microk8s enable hostpath-storage"}},
		"no disk driver on AWS":                         {fixture{withProvider("aws:///a"), build.CSINode("n1")}.withVolume(build.Volume("data").Driver("ebs.csi.aws.com")), old, "driver_not_installed", []string{"the add-on aws-ebs-csi-driver"}},
		"a disk on Fargate":                             {newBaseFixture(), fargate, "not_scheduled", []string{"node group of EC2"}},
		"a share that Fargate saw unbound":              {newBaseFixture().withVolume(build.Volume("data").Driver("efs.csi.aws.com")), fargate, "not_scheduled", []string{"delete the pod"}},
		"a missing path on k0s":                         mounting(build.Node("n1").Label("node.k0sproject.io/role", "a"), build.Volume("data"), "bind mount: no such file or directory", "Fix: On k0s, set"),
		"a path of a workstation":                       mounting(withImage("Docker Desktop"), local(), "stat /a: operation not permitted", "under file sharing"),
		"a virtual node":                                {newBaseFixture().and(warning(old, "Pod", "ProviderCreateFailed", "Pod db requires volume data which is of an unsupported type", 1)), old, "mount_failed", []string{"is a virtual node"}},
	}
}
