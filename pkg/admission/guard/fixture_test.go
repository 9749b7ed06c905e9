package guard

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/stork-lite/stork-lite/integration/build"
	"github.com/stork-lite/stork-lite/internal/cluster/clustertest"
	"github.com/stork-lite/stork-lite/internal/model"
	"github.com/stork-lite/stork-lite/internal/watch"
	"github.com/stork-lite/stork-lite/pkg/admission"
	"github.com/stork-lite/stork-lite/pkg/admission/admissiontest"
)

const ownScheduler = "stork"

// fixture is one replica. Its cache has the node n1, of 4 CPUs.
type fixture struct {
	clustertest.Cache
	tb                  testing.TB
	config              Config
	webhooks            []admission.Webhook
	outcome             Outcome
	forwardFailureCount int
}

func newFixture(tb testing.TB, objects ...runtime.Object) *fixture {
	f := &fixture{tb: tb, Cache: clustertest.New(build.Node("n1"), build.CSINode("n1", build.Driver), build.Class("fast"))}
	f.config = Config{
		Tracker: f.Tracker, SchedulerName: ownScheduler, Namespace: "own", Leader: &Leader{},
		Decided: func(outcome Outcome) { f.outcome = outcome }, OnForwardFailure: func() { f.forwardFailureCount++ }, Log: admissiontest.Quiet(),
	}
	f.webhooks = NewWebhooks(f.config)
	f.Put(objects...)
	return f
}

// runWithFixture runs a test in fake time, in which assumptions expire.
func runWithFixture(t *testing.T, name string, run func(*fixture)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t)
			go f.Tracker.Run(t.Context())
			run(f)
		})
	})
}

// newStockPod requests all of a node.
func newStockPod(name string) *build.PodBuilder {
	pod := build.Pod(name).In("apps").CPU("4").Scheduler(corev1.DefaultSchedulerName)
	pod.UID, pod.CreationTimestamp = types.UID(name), metav1.Now()
	return pod
}

func newOwnPod(name string) *build.PodBuilder { return newStockPod(name).Scheduler(ownScheduler) }

func withPriority(pod *build.PodBuilder, priority int32) *build.PodBuilder {
	pod.Spec.Priority = &priority
	return pod
}

func withAntiAffinity(pod *build.PodBuilder) *build.PodBuilder {
	pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
		{TopologyKey: corev1.LabelTopologyZone, LabelSelector: admission.Labelled("app", "db")},
	}}}
	return pod
}

func withSpread(pod *build.PodBuilder) *build.PodBuilder {
	pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{
		{TopologyKey: corev1.LabelTopologyZone, MaxSkew: 1, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: admission.Labelled("app", "db")},
	}
	return pod.Label("app", "db")
}

func withCondition(pod *build.PodBuilder, kind corev1.PodConditionType, status corev1.ConditionStatus, reason string) *build.PodBuilder {
	pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: kind, Status: status, Reason: reason, LastTransitionTime: metav1.Now()})
	return pod
}

// bindNow returns the pod as its binding leaves it.
func bindNow(pod *build.PodBuilder, node string) *build.PodBuilder {
	return withCondition(pod.On(node), corev1.PodScheduled, corev1.ConditionTrue, "")
}

func withFailure(pod *build.PodBuilder, reason string) *build.PodBuilder {
	return withCondition(pod, corev1.PodScheduled, corev1.ConditionFalse, reason)
}

func newVictim() *build.PodBuilder {
	return withCondition(newStockPod("victim").On("n1"), corev1.DisruptionTarget, corev1.ConditionTrue, corev1.PodReasonPreemptionByScheduler)
}

func newClaim(name string) *build.ClaimBuilder { return build.Claim(name).In("apps").Class("fast") }

func newReview(pod, node string) admissiontest.Review {
	return admissiontest.Review{
		Operation: admissionv1.Create, Resource: metav1.GroupVersionResource{Version: "v1", Resource: "pods"}, SubResource: "binding",
		Namespace: "apps", Name: pod, Object: `{metadata: {name: ` + pod + `, uid: ` + pod + `}, target: {kind: Node, name: ` + node + `}}`,
	}
}

// expectBinding caches pod, binds it to n1, and returns how long the guard took.
func (f *fixture) expectBinding(pod *build.PodBuilder, expected Outcome) time.Duration {
	f.tb.Helper()
	return f.expectBindingTo("n1", pod, expected)
}

func (f *fixture) expectBindingTo(node string, pod *build.PodBuilder, expected Outcome) time.Duration {
	f.tb.Helper()
	f.Put(pod)
	startTime := time.Now()
	reply := admissiontest.Serve(f.webhooks[0]).AskOnce(f.tb, newReview(pod.Name, node), "v1")
	if f.outcome != expected || reply.Allowed != (expected != Refused) {
		f.tb.Errorf("pod %s: the outcome is %s (%v), expected %s", pod.Name, f.outcome, reply.Result, expected)
	}
	return time.Since(startTime)
}

// selectNode writes n1 to a claim as its selected node.
func (f *fixture) selectNode(claim string) (allowed bool) {
	return admissiontest.Serve(f.webhooks[0]).AskOnce(f.tb, admissiontest.Review{
		Operation: admissionv1.Update, Resource: metav1.GroupVersionResource{Version: "v1", Resource: "persistentvolumeclaims"}, Namespace: "apps", Name: claim,
		Object: `{metadata: {name: ` + claim + `, annotations: {` + build.SelectedNodeKey + `: n1}}}`,
	}, "v1").Allowed
}

// stallWatches keeps the cache from being known to have any change after this time. Put still delivers events.
func (f *fixture) stallWatches() {
	clients, err := watch.NewClients(&rest.Config{Host: "http://127.0.0.1:1"})
	admissiontest.Must(f.tb, err)
	f.Connect(clients)
}

// recordAttempt caches a pod of ours with a new claim of the same name, for which /filter has returned nodes.
func (f *fixture) recordAttempt(name string, nodes ...string) {
	f.Put(newClaim(name), newOwnPod(name).Claims(name))
	input := f.GetStorageInput(context.Background(), f.GetPod(model.Key{Namespace: "apps", Name: name}))
	f.Tracker.RecordAttempt(input, f.ResolveNodes(nodes), nil)
}
