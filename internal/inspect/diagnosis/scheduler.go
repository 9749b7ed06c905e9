package diagnosis

import (
	"cmp"
	"slices"
	"strings"

	"github.com/stork-lite/stork-lite/internal/controller/registrar"
	"github.com/stork-lite/stork-lite/internal/keys"
)

// diagnoseMissingScheduler finds a routed pod that an uninstall has left behind. The scheduler's last message is then out of date.
func diagnoseMissingScheduler(c *Cluster, s *PodContext) *Cause {
	if s.Object.Annotations[keys.Routed] == "" || c.Cache.Options.IsDefaultScheduler(s.Pod.SchedulerName) || !c.isUninstalled() {
		return nil
	}
	return newCause("scheduler_missing", "pod/"+s.Object.Name, "It was routed to the scheduler %s, and stork-lite is no longer installed.", s.Pod.SchedulerName).
		fix(`Install stork-lite again, or follow "Replace pods that still wait" in docs/install.md, which keeps each pod and its claims.`)
}

// diagnoseFargate is for a pod that the scheduler of AWS Fargate has rejected for its volumes. That scheduler does not retry.
func diagnoseFargate(c *Cluster, s *PodContext) *Cause {
	message := cmp.Or(c.findWarning("Pod", s.Object, "FailedScheduling"), s.Pod.SchedulingFailure)
	if !strings.Contains(message, "not supported on Fargate: volumes not supported") {
		return nil
	}
	cause := newCause(NotScheduled, "pod/"+s.Object.Name, "Fargate mounts only EFS volumes that are bound when the pod is created, and does not try a pod again%s.", c.formatEvidence(message))
	if slices.ContainsFunc(s.Claims, func(claim Claim) bool { return claim.getDriver() != "efs.csi.aws.com" }) || len(s.Claims) == 0 {
		return cause.fix("Run the pod on a node group of EC2 instances, or give it a claim of a static EFS volume.")
	}
	return cause.destructiveFix(c.keepPod(s.Object), "Then, once its claims are bound, delete the pod, so that it is created anew.")
}

// checkUninstalled reports whether both the webhook configurations and the Deployments were read, and have nothing of stork-lite.
func (c *Cluster) checkUninstalled() bool {
	if c.Webhooks.GetMissingDataWarning()+c.Deployments.GetMissingDataWarning() != "" || c.Webhooks.Get("", registrar.ConfigurationName) != nil {
		return false
	}
	for deployment := range c.Deployments.ListInNamespace("") {
		if deployment.Labels["app.kubernetes.io/name"] == registrar.ConfigurationName {
			return false
		}
	}
	return true
}
