package diagnosis

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/stork-lite/stork-lite/internal/inspect/printer"
	"github.com/stork-lite/stork-lite/internal/model"
)

// adviseRegistration compares the node of f, on which its driver is not registered, with the others. It returns nil if no node plugin is found.
func (c *Cluster) adviseRegistration(f failure) *Cause {
	f.operation = mount
	node, plugin := c.Cache.GetNode(f.node), c.findDriverPod(f)
	switch {
	case node == nil || len(c.indexDriverPods(f)) == 0 || !c.isRegistered(f.driver):
		return nil
	case plugin != nil && !hasContainer(plugin, "registrar") && c.adviseKubeletDirectory(f.node) == "":
		return advise("The node plugin of {driver} runs on {node} without the sidecar that registers it with the kubelet.").
			destructiveFix(keepMounts, "Then add the container node-driver-registrar to its DaemonSet, as the driver's manifests have it. If the driver registers itself, restart pod %s/%s.", plugin.Namespace, plugin.Name)
	case plugin != nil:
		return advise("The node plugin of {driver} runs on {node}, and the kubelet there does not have its registration.").
			destructiveFix(keepMounts, "Then restart pod %s/%s, which registers when it starts. If that does not help, set the driver's kubelet directory to that kubelet's --root-dir.%s", plugin.Namespace, plugin.Name, c.adviseKubeletDirectory(f.node))
	}
	advice := advise("The node plugin of {driver} has no pod on {node}, though it has on other nodes.")
	if index := slices.IndexFunc(node.Taints, func(taint corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule && !strings.HasPrefix(taint.Key, "node.kubernetes.io/")
	}); index >= 0 {
		return advice.fix("Let its DaemonSet tolerate %s, a taint of that node. Or keep this workload off that node.", node.Taints[index].Key)
	}
	return advice.fix("Widen the nodeSelector or affinity of its DaemonSet to that node. If the driver does not support such a node, keep this workload off it.")
}

// diagnoseMissingDriver is for a CSI driver that is registered on no node.
func (c *Cluster) diagnoseMissingDriver(subject, driver string) *Cause {
	cause := newCause("driver_not_installed", "csidriver/"+driver, "%s needs the CSI driver %s, which is registered on no node.", subject, driver)
	registered, plugin := sets.New[string](), (*corev1.Pod)(nil)
	for _, node := range c.ListNodes()[:min(len(c.ListNodes()), sampleSize)] {
		plugin = cmp.Or(plugin, c.findDriverPod(failure{operation: mount, driver: driver, node: node.Name}))
		for _, other := range cmp.Or(node.CSI, &model.CSINodeInfo{}).Drivers {
			registered.Insert(other.Name)
		}
	}
	rename := ""
	for _, name := range sets.List(registered) {
		if words := slices.DeleteFunc(listDriverWords(driver), func(word string) bool { return !isDistinctive(word) }); len(words) > 0 && slices.Contains(listDriverWords(name), words[0]) {
			cause.Message += " The nodes have " + name + ", which may be the same driver under another name."
			rename = "If it is, use a class of " + name + " for a new claim, or install the release that has the name " + driver + ". Otherwise: "
			break
		}
	}
	switch platform := c.findForeignPlatform(driver); {
	case platform != "":
		cause.Message += " That driver works only on its own cloud's machines, and the nodes run on " + platform + "."
		return cause.fix("Use a class of the storage that this cluster has%s, in a new claim.", formatIfAny(" (it has %s)", printer.FormatTruncatedList(c.listClasses())))
	case c.describePodFault(plugin) != "":
		return c.blamePod(cause, failure{operation: mount, claim: &Claim{}, driver: driver}, plugin, "is its node plugin")
	case plugin != nil && c.adviseKubeletDirectory(plugin.Spec.NodeName) != "":
		cause.Message += " Its node plugin runs, but the kubelet of this distribution does not use the default directory."
		return cause.fix("%s%s", rename, strings.TrimSpace(c.adviseKubeletDirectory(plugin.Spec.NodeName)))
	case plugin != nil:
		return cause.fix("%sIts node plugin runs, so check that its kubelet directory is the kubelet's --root-dir, which k0s, MicroK8s and some others change, and that it registers under that very name, which it does only when its pod starts. See: %s",
			rename, formatLogCommand(plugin))
	}
	if fault := c.daemonSetFault(); fault != "" {
		cause.Message += fault
		return cause.fix("If that is its node plugin, remove what rejects the pods: mostly the namespace's pod security level, a quota on their priority class, or a missing service account. Otherwise install the driver.")
	}
	if controller := c.findDriverPod(failure{operation: provision, driver: driver}); controller != nil && rename == "" && c.HasAllPods() {
		cause.Message += " Its controller is installed, as pod " + controller.Namespace + "/" + controller.Name + ", but its node plugin has no pod."
		return cause.fix("Deploy the driver's DaemonSet, or remove what keeps that from creating pods: its nodeSelector, the namespace's pod security level, or a quota on its priority class. See: `kubectl describe -n %s daemonsets`", controller.Namespace)
	}
	setup := ""
	if c.isProviderDriver(driver) {
		setup = c.adviseStorageSetup()
	}
	return cause.fix("%sInstall that driver.%s If it is installed, see why the pods of its node plugin do not run, and that it has the kubelet's real root directory.%s", rename, setup,
		formatIfAny(" If its name is wrong, the nodes have: %s.", printer.FormatTruncatedList(sets.List(registered))))
}

// describeDaemonSetFault returns a sentence about a CSI DaemonSet that cannot create its pods, or "".
func (c *Cluster) describeDaemonSetFault() string {
	var faults []string
	for key, events := range c.events() {
		if key.kind == "DaemonSet" && strings.Contains(key.Name, "csi") && events[0].Reason == "FailedCreate" {
			faults = append(faults, " DaemonSet "+key.String()+" cannot create its pods"+c.formatEvidence(events[0].Message)+".")
		}
	}
	slices.Sort(faults)
	return cmp.Or(faults...)
}
