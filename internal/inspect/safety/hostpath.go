package safety

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/stork-lite/stork-lite/internal/model"
)

// findDataHostPath returns an inline hostPath directory in which pod may keep data, or nil.
func findDataHostPath(pod *corev1.Pod) *string {
	directoryTypes := []corev1.HostPathType{corev1.HostPathUnset, corev1.HostPathDirectory, corev1.HostPathDirectoryOrCreate}
	for _, volume := range pod.Spec.Volumes {
		source := volume.HostPath
		if source == nil || !slices.Contains(directoryTypes, ptr.Deref(source.Type, "")) || isSystemPath(source.Path) {
			continue
		}
		for _, container := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
			if slices.ContainsFunc(container.VolumeMounts, func(mount corev1.VolumeMount) bool { return mount.Name == volume.Name && !mount.ReadOnly }) {
				return &source.Path
			}
		}
	}
	return nil
}

// isSystemPath reports whether every node has its own content at hostPath, which a pod does not expect to follow it.
func isSystemPath(hostPath string) bool {
	directory := strings.TrimSuffix(path.Clean(hostPath), "/") + "/"
	prefixes := []string{
		"/bin/", "/boot/", "/dev/", "/etc/", "/lib/", "/lib64/", "/proc/", "/run/", "/sbin/", "/sys/", "/tmp/", "/usr/bin/", "/usr/lib/", "/usr/libexec/", "/usr/sbin/",
		"/usr/share/", "/usr/src/", "/opt/cni/", "/var/cache/", "/var/log/", "/var/run/", "/var/tmp/",
		"/var/lib/containerd/", "/var/lib/containers/", "/var/lib/docker/", "/var/lib/kubelet/", "/var/lib/rook/",
	}
	return directory == "/" || strings.HasSuffix(hostPath, ".sock") || slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(directory, prefix) })
}

// checkHostPaths returns a finding for each hostPath whose data pod would leave behind on its node.
func (s *state) checkHostPaths(pod *model.PodInfo) (findings []Finding) {
	addFinding := func(hostPath string) {
		findings = append(findings, newFinding(EmptyHostPath, pod.Key, "The data of pod %s is in the directory %s of %s, and does not follow it: on another node it would start on an empty one.", pod.Name, hostPath, pod.NodeName).
			withFix("Tie the pod to %s with a nodeSelector. If every node mounts the same data there, waive this reason.", pod.NodeName))
	}
	// A pod that runs to completion keeps no data in an inline directory.
	if hostPath := s.hostPaths.GetCached(pod.Key); hostPath != nil && !pod.RunsToCompletion {
		addFinding(*hostPath)
	}
	for _, use := range pod.Claims {
		if volumes := s.volumes.byClaim[pod.GetClaimKey(use.Name)]; len(volumes) > 0 && volumes[0].isUnpinned {
			addFinding(volumes[0].hostPath)
		}
	}
	return findings
}

// checkUnlocated returns a finding for each unused hostPath volume whose data may be on one of nodes.
func (s *state) checkUnlocated(nodes nodeSet) (findings []Finding) {
	for v, reachable := range s.volumes.unlocated {
		if hasAnyNode(reachable, nodes) {
			findings = append(findings, newFinding(ReplicasUnknown, v.getKey(), "The data of %s is in the directory %s of some node, and no pod shows which.", v.describe(), v.hostPath).
				withFix("Look for that directory on the nodes, and copy it."))
		}
	}
	return findings
}
