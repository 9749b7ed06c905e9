package safety_test

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/stork-lite/stork-lite/integration/build"
	"github.com/stork-lite/stork-lite/internal/inspect/manifest"
	"github.com/stork-lite/stork-lite/internal/inspect/safety"
)

func (f fixture) apply(t *testing.T, objects fixture) *safety.Answer {
	t.Helper()
	return checkApply(t, f.newChecker(t), objects)
}

func checkApply(t *testing.T, checker *safety.Checker, objects fixture) *safety.Answer {
	t.Helper()
	manifests, err := safety.ReadManifests(manifest.Reader{Namespace: namespace, Stdin: objects.encode(t), Warn: func(message string) { t.Error(message) }}, []string{"-"})
	requireNoError(t, err)
	answer, err := checker.CheckApply(t.Context(), manifests)
	requireNoError(t, err)
	return answer
}

const localDriver = "lvm.example.com"

// newStorageFixture has the class network, and the class local with a pool of 100Gi on each of two nodes.
func newStorageFixture() fixture {
	local := build.Class("local").Driver(localDriver)
	local.AllowVolumeExpansion = new(true)
	return newFixture(2).with(build.Class("network").Immediate().Default(), local, build.CSIDriver(localDriver).PublishesCapacity(),
		build.CSINode("n1", build.Driver, localDriver), build.CSINode("n2", build.Driver, localDriver), build.Capacity("local", "n1", "100Gi"), build.Capacity("local", "n2", "100Gi"))
}

func newSet(name string, replicas int32, class, size string) *build.StatefulSetBuilder {
	return build.StatefulSet(replicas, build.Pod(name)).ClaimTemplate(build.Claim("data").Class(class).Size(size))
}

func TestApply(t *testing.T) {
	base := newStorageFixture()
	newWeb := func(replicas int32, image string) *build.DeploymentBuilder {
		return build.Deployment(replicas, build.Pod("web").Image(image).Claims("v"))
	}
	liveWeb := newWeb(1, "web:1")
	liveWeb.Spec.Template.Spec.DNSPolicy, liveWeb.Spec.Template.Spec.SecurityContext = corev1.DNSClusterFirst, &corev1.PodSecurityContext{}
	withWeb := func(volume *build.VolumeBuilder) fixture {
		return base.withVolume(volume).with(liveWeb, build.ReplicaSet("web-1", "web"), newReplica("web-1", "web-1-a", "n1").Claims("v"))
	}
	recreated := newWeb(1, "web:2")
	recreated.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
	localVolume := func() *build.VolumeBuilder {
		return newPinnedVolume("v", "n1").Driver(localDriver).Class("local").Size("10Gi")
	}
	withPolicy := func(replicas int32, policy appsv1.PersistentVolumeClaimRetentionPolicyType) *build.StatefulSetBuilder {
		set := newSet("db", replicas, "network", "1Gi")
		if policy != "" {
			set.Spec.PersistentVolumeClaimRetentionPolicy = &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{WhenScaled: policy}
		}
		return set
	}
	liveSet := base.withSet("db", newNetworkVolume, "n1", "n2").with(withPolicy(2, "Delete"))
	static := base.with(build.Class("static").Driver("kubernetes.io/no-provisioner"), newPinnedVolume("a", "n1").HostPath().Class("static"), newPinnedVolume("b", "n2").HostPath().Class("static"))
	quota := &corev1.ResourceQuota{Name: "storage"}
	quota.Spec.Hard, quota.Status.Used = corev1.ResourceList{"requests.storage": resource.MustParse("10Gi")}, corev1.ResourceList{"requests.storage": resource.MustParse("4Gi")}
	newPostgres := func(spec string) fixture {
		return fixture{parseObject("{apiVersion: postgresql.cnpg.io/v1, kind: Cluster, metadata: {name: pg}, spec: {" + spec + "}}")}
	}
	livePostgres := base.withVolume(newNetworkVolume("pg-1", "")).withVolume(newNetworkVolume("pg-2", "")).
		with(build.Pod("pg-1").PostgresInstance("pg").Claims("pg-1").On("n1").Ready(), build.Pod("pg-2").PostgresInstance("pg").Claims("pg-2").On("n2").Ready())
	twoClaims := func(scheduler string) fixture {
		return fixture{build.StatefulSet(1, build.Pod("db").Scheduler(scheduler)).ClaimTemplate(build.Claim("a").Class("local").Size("40Gi")).ClaimTemplate(build.Claim("b").Class("local").Size("40Gi"))}
	}
	backup := fixture{build.CronJob(build.Pod("backup").Reads("v"))}

	for _, c := range []struct {
		name               string
		cluster, manifests fixture
		expected, text     string
	}{
		{"a new StatefulSet", base, fixture{newSet("db", 3, "network", "1Gi")}, "yes", "free capacity of class network"},
		{"a class that does not exist", base, fixture{newSet("db", 3, "absent", "1Gi")}, "no claim_unusable:db", "absent, which does not exist"},
		{"a class in the same files", base, fixture{newSet("db", 3, "new", "1Gi"), build.Class("new")}, "yes", ""},
		{"a provisioner that does not run", base, fixture{build.Class("new").Driver("absent.example.com"), newSet("db", 1, "new", "1Gi")}, "unknown provisioner_unknown:new", ""},
		{"a changed class", base, fixture{build.Class("network")}, "no immutable_field:network", ""},
		{"the pools take all", base, fixture{newSet("db", 4, "local", "50Gi")}, "yes", ""},
		{"the pools take some", base, fixture{newSet("db", 6, "local", "40Gi")}, "no unschedulable:db", "4 of 6 fit"},
		{"two workloads share the pools", base, fixture{newSet("a", 2, "local", "60Gi"), newSet("b", 1, "local", "50Gi")}, "no unschedulable:a", "1 of 2 fit"},
		{"two claims that one pool takes only singly", base.with(build.Capacity("local", "n2", "50Gi")), twoClaims(""), "no unschedulable:db", "may pick n2"},
		{"the same, under stork-lite", base.with(build.Capacity("local", "n2", "50Gi")), twoClaims("stork"), "yes", ""},
		{"enough static volumes", static, fixture{newSet("db", 2, "static", "1Gi")}, "yes", ""},
		{"too few static volumes", static, fixture{newSet("db", 3, "static", "1Gi")}, "no claim_unusable:db", "2 of 3 fit"},
		{"replicas on one network disk", base, fixture{build.Claim("v"), newWeb(3, "web")}, "no unschedulable:web", "1 of 3 fit"},
		{"replicas on one local volume", base, fixture{build.Claim("v").Class("local").Size("60Gi"), newWeb(3, "web")}, "yes", ""},
		{"replicas on a shared volume", base, fixture{build.Claim("v").Modes(corev1.ReadWriteMany), newWeb(3, "web")}, "yes", ""},
		{"ReadWriteMany on a local class", base, fixture{build.Claim("v").Class("local").Modes(corev1.ReadWriteMany), newWeb(1, "web")}, "no claim_unusable:v", "ReadWriteMany"},
		{"an unused claim with no class", base, fixture{build.Claim("v").Class("absent")}, "no claim_unusable:v", ""},
		{"a clone of nothing", base, fixture{build.Claim("v").CloneOf("absent")}, "no claim_unusable:v", "absent"},
		{"a CronJob's claim is missing", base, backup, "no claim_unusable:backup", ""},
		{"a Job may miss the node of its volume", withWeb(newNetworkVolume("v", "")), backup, "no unschedulable:backup", "may pick n2"},
		{"a first rollout", base, fixture{build.Claim("v"), newWeb(1, "web")}, "yes +next_rollout_at_risk:web", ""},
		{"an unchanged Deployment", withWeb(newNetworkVolume("v", "")), fixture{newWeb(1, "web:1")}, "yes", ""},
		{"a rolling update on a network disk", withWeb(newNetworkVolume("v", "")), fixture{newWeb(1, "web:2")}, "no rollout_blocked:web", "Recreate"},
		{"a rolling update on a local volume", withWeb(localVolume()), fixture{newWeb(1, "web:2")}, "yes", ""},
		{"a rolling update with ReadWriteOncePod", withWeb(localVolume().Modes(corev1.ReadWriteOncePod)), fixture{newWeb(1, "web:2")}, "no rollout_blocked:web", ""},
		{"the strategy Recreate", withWeb(newNetworkVolume("v", "").Modes(corev1.ReadWriteOncePod)), fixture{recreated}, "yes", ""},
		{"a claim grows", base.withVolume(localVolume()), fixture{build.Claim("v").Class("local").Size("110Gi")}, "yes", ""},
		{"a claim outgrows its pool", base.withVolume(localVolume()), fixture{build.Claim("v").Class("local").Size("111Gi")}, "no resize_rejected:v", "pool on n1"},
		{"a claim shrinks", base.withVolume(localVolume()), fixture{build.Claim("v").Class("local").Size("5Gi")}, "no resize_rejected:v", "shrink"},
		{"a class allows no expansion", base.withVolume(newNetworkVolume("v", "")), fixture{build.Claim("v").Size("2Gi")}, "no resize_rejected:v", "expansion"},
		{"a claim changes its class", base.withVolume(newNetworkVolume("v", "")), fixture{build.Claim("v").Class("local")}, "no immutable_field:v", ""},
		{"a claim template grows", liveSet, fixture{newSet("db", 2, "network", "2Gi")}, "no immutable_field:db", ""},
		{"a scale-up", liveSet, fixture{withPolicy(3, "Delete")}, "yes", ""},
		{"a scale-down deletes claims", liveSet, fixture{withPolicy(1, "Delete")}, "no scale_down_deletes:db", "data-db-1"},
		{"a scale-down under the live policy", liveSet, fixture{withPolicy(0, "")}, "no scale_down_deletes:db", "2 claims"},
		{"a scale-down retains claims", liveSet, fixture{withPolicy(1, "Retain")}, "yes", ""},
		{"within a quota", base.with(quota), fixture{newSet("db", 3, "network", "2Gi")}, "yes", ""},
		{"beyond a quota", base.with(quota), fixture{newSet("db", 4, "network", "2Gi")}, "no quota_exceeded:storage", "12Gi"},
		{"a new Cluster", base, newPostgres("instances: 2, storage: {size: 60Gi, storageClass: local}"), "yes", ""},
		{"a Cluster's WAL counts", base, newPostgres("instances: 3, storage: {size: 40Gi, storageClass: local}, walStorage: {size: 15Gi, storageClass: local}, schedulerName: stork"), "no unschedulable:pg", "2 of 3 fit"},
		{"a Cluster's anti-affinity", base, newPostgres("instances: 3, storage: {size: 1Gi}, affinity: {podAntiAffinityType: required}"), "no unschedulable:pg", "2 of 3 fit"},
		{"a Cluster shrinks", livePostgres, newPostgres("instances: 1, storage: {size: 1Gi}"), "no scale_down_deletes:pg", ""},
		{"a Cluster's claims grow", livePostgres, newPostgres("instances: 2, storage: {size: 2Gi}"), "no resize_rejected:pg-1 resize_rejected:pg-2", ""},
		{"replicas without claims decide nothing", base, fixture{build.Deployment(2_000_000_000, build.Pod("web"))}, "yes", "kubectl get resourcequotas"},
		{"other kinds", base, fixture{&corev1.Service{Name: "web"}, parseObject("{apiVersion: example.com/v1, kind: Cluster, metadata: {name: x}}")}, "yes", "these kinds: Cluster, Service"},
	} {
		t.Run(c.name, func(t *testing.T) {
			answer := c.cluster.apply(t, c.manifests)
			if expectAnswer(t, answer, c.expected); !strings.Contains(formatAnswer(answer), c.text) {
				t.Errorf("expected %q in:\n%s", c.text, formatAnswer(answer))
			}
		})
	}
}

// With the extender in the default scheduler, stork-lite's rules apply to a pod whether or not its manifest names that scheduler.
func TestApplyWithExtenderInDefaultScheduler(t *testing.T) {
	cluster := newStorageFixture().with(build.Capacity("local", "n2", "50Gi"))
	for _, schedulerName := range []string{corev1.DefaultSchedulerName, ""} {
		set := build.StatefulSet(1, build.Pod("db").Scheduler(schedulerName)).
			ClaimTemplate(build.Claim("a").Class("local").Size("40Gi")).ClaimTemplate(build.Claim("b").Class("local").Size("40Gi"))
		expectAnswer(t, checkApply(t, cluster.newCheckerFor(t, corev1.DefaultSchedulerName), fixture{set}), "yes")
	}
}
