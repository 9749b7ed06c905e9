package schedulerhealth

import (
	"cmp"
	"os"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/leaderelection"
	schedulerv1 "k8s.io/kube-scheduler/config/v1"
	"sigs.k8s.io/yaml"
)

func TestTheShippedSchedulerFailsOverBeforeItCountsAsDown(t *testing.T) {
	var (
		configMap corev1.ConfigMap
		config    schedulerv1.KubeSchedulerConfiguration
	)
	manifest, err := os.ReadFile("../../specs/base/scheduler-config.yaml")
	if err = cmp.Or(err, yaml.Unmarshal(manifest, &configMap), yaml.Unmarshal([]byte(configMap.Data["config.yaml"]), &config)); err != nil {
		t.Fatal(err)
	}
	lease, retry := cmp.Or(config.LeaderElection.LeaseDuration.Duration, 15*time.Second), cmp.Or(config.LeaderElection.RetryPeriod.Duration, 2*time.Second)
	// A standby sees the last renewal one look late, and the Lease's end one look late too.
	look := time.Duration(float64(retry) * (1 + leaderelection.JitterFactor))
	if worst := lease + 2*look; worst >= staleAfter {
		t.Errorf("a failover can take %v, and pods go unrouted after %v", worst, staleAfter)
	}
}
