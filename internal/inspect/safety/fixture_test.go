package safety_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sirupsen/logrus"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"

	"github.com/stork-lite/stork-lite/integration/build"
	"github.com/stork-lite/stork-lite/internal/cluster"
	"github.com/stork-lite/stork-lite/internal/drivers"
	"github.com/stork-lite/stork-lite/internal/inspect/load"
	"github.com/stork-lite/stork-lite/internal/inspect/manifest"
	"github.com/stork-lite/stork-lite/internal/inspect/printer"
	"github.com/stork-lite/stork-lite/internal/inspect/safety"
	"github.com/stork-lite/stork-lite/internal/keys"
	"github.com/stork-lite/stork-lite/pkg/driver"
	"github.com/stork-lite/stork-lite/pkg/driver/csi"
	"github.com/stork-lite/stork-lite/pkg/driver/longhorn"
)

const namespace = "shop"

// testingT is what testing and rapid have in common.
type testingT interface {
	Helper()
	Fatal(...any)
	Context() context.Context
}

func requireNoError(t testingT, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fixture is a dump. A later object replaces one of the same name.
type fixture []runtime.Object

func (f fixture) with(objects ...runtime.Object) fixture { return append(slices.Clip(f), objects...) }

// newFixture has the nodes n1 to nN, in the zones z1 to zN.
func newFixture(nodeCount int) (f fixture) {
	for i := 1; i <= nodeCount; i++ {
		name := fmt.Sprint("n", i)
		f = f.with(build.Node(name).Zone(fmt.Sprint("z", i)), build.CSINode(name, build.Driver, longhorn.Provisioner))
	}
	return f
}

// withVolume adds volume, and a bound claim of the same name.
func (f fixture) withVolume(volume *build.VolumeBuilder) fixture {
	return f.with(volume, build.Claim(volume.Name).BoundTo(volume))
}

func newPinnedVolume(name, node string) *build.VolumeBuilder {
	return build.Volume(name).Pinned(corev1.LabelHostname, node)
}

// newNetworkVolume has a class of its own, so that no other volume's replicas make it one that should have some.
func newNetworkVolume(name, _ string) *build.VolumeBuilder {
	return build.Volume(name).Class("network")
}

// newMember returns a Ready pod of the StatefulSet set.
func newMember(set string, ordinal int, node string) *build.PodBuilder {
	name := fmt.Sprint(set, "-", ordinal)
	return build.Pod(name).Image(set).Label(build.AppLabel, set).ControlledBy("apps/v1", "StatefulSet", set).Claims("data-" + name).On(node).Ready()
}

// withSet adds a Parallel StatefulSet with one member on each of nodes.
func (f fixture) withSet(name string, newVolume func(name, node string) *build.VolumeBuilder, nodes ...string) fixture {
	f = f.with(build.StatefulSet(int32(len(nodes)), build.Pod(name)).Parallel())
	for i, node := range nodes {
		f = f.withVolume(newVolume(fmt.Sprint("data-", name, "-", i), node)).with(newMember(name, i, node))
	}
	return f
}

// newReplica returns a Ready pod of a ReplicaSet.
func newReplica(set, name, node string) *build.PodBuilder {
	return build.Pod(name).Image(set).Label(build.AppLabel, set).ControlledBy("apps/v1", "ReplicaSet", set).On(node).Ready()
}

// newBudget selects the pods of app, and has the status that its controller would give it.
func newBudget(app string, expectedCount, healthyCount, desiredCount int32) *policyv1.PodDisruptionBudget {
	budget := build.Budget(app, expectedCount-desiredCount)
	budget.Status = policyv1.PodDisruptionBudgetStatus{
		ExpectedPods: expectedCount, CurrentHealthy: healthyCount, DesiredHealthy: desiredCount, DisruptionsAllowed: max(0, healthyCount-desiredCount),
	}
	return budget
}

func withSelector(budget *policyv1.PodDisruptionBudget, key, value string) *policyv1.PodDisruptionBudget {
	budget.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{key: value}}
	return budget
}

func setUnready(pod *build.PodBuilder) *build.PodBuilder {
	pod.Status.Conditions = nil
	return pod
}

func setDeleted[T metav1.Object](object T) T {
	object.SetDeletionTimestamp(new(metav1.Unix(1, 0)))
	return object
}

func parseObject(text string) *unstructured.Unstructured {
	var object unstructured.Unstructured
	if err := yaml.Unmarshal([]byte(text), &object); err != nil {
		panic(err)
	}
	return &object
}

func (f fixture) encode(t testingT) *bytes.Buffer {
	t.Helper()
	var file bytes.Buffer
	for _, built := range f {
		object := built.DeepCopyObject()
		kinds, _, err := scheme.Scheme.ObjectKinds(object)
		requireNoError(t, err)
		object.GetObjectKind().SetGroupVersionKind(kinds[0])
		requireNoError(t, json.NewEncoder(&file).Encode(object))
	}
	return &file
}

func (f fixture) newChecker(t testingT) *safety.Checker {
	t.Helper()
	return f.newCheckerFor(t, "stork")
}

// newCheckerFor takes the name of the scheduler that calls the extender.
func (f fixture) newCheckerFor(t testingT, schedulerName string) *safety.Checker {
	t.Helper()
	base, log := csi.New(), &logrus.Logger{Level: logrus.PanicLevel}
	snapshot := load.New(load.Config{
		Keys:    cluster.Options{RackLabel: build.RackLabel, OptOutKey: keys.DisableAdmission, DefaultSchedulerNames: []string{"default-scheduler"}},
		Drivers: drivers.New(base, []driver.Driver{longhorn.New(), base}, log), Log: log,
	})
	checker := safety.NewChecker(snapshot, schedulerName)
	requireNoError(t, snapshot.ReadFiles(t.Context(), manifest.Reader{Namespace: namespace, Stdin: f.encode(t)}, []string{"-"}))
	return checker
}

// ask takes a question as the command line does, such as "reboot n1 n2".
func ask(t testingT, checker *safety.Checker, question string) *safety.Answer {
	t.Helper()
	words := strings.Fields(question)
	check := map[string]func(context.Context, []string) (*safety.Answer, error){
		"reboot": checker.CheckReboot, "remove": checker.CheckRemoval, "plan": checker.PlanReboots,
		"lose": func(ctx context.Context, args []string) (*safety.Answer, error) {
			domain, err := safety.ParseFailureDomain(args[0])
			requireNoError(t, err)
			return checker.CheckLoss(ctx, domain)
		},
	}[words[0]]
	answer, err := check(t.Context(), words[1:])
	requireNoError(t, err)
	return answer
}

// summarize returns the verdict, and each reason as CODE:NAME with a ~ if it is transient. Effects follow a +.
func summarize(answer *safety.Answer, includesEffects bool) string {
	words := []string{string(answer.Verdict)}
	for _, reason := range answer.Reasons {
		words = append(words, fmt.Sprintf("%s:%s%s", reason.Code, strings.TrimPrefix(reason.Object, namespace+"/"), map[bool]string{true: "~"}[reason.Transient]))
	}
	for _, effect := range answer.Effects {
		if includesEffects {
			words = append(words, fmt.Sprintf("+%s:%s", effect.Code, strings.TrimPrefix(effect.Object, namespace+"/")))
		}
	}
	return strings.Join(slices.Compact(words), " ")
}

func formatAnswer(answer *safety.Answer) string {
	page := printer.Page{Wide: true}
	answer.Print(&page)
	return page.String()
}

// expectAnswer compares the effects too if expected has any.
func expectAnswer(t *testing.T, answer *safety.Answer, expected string) {
	t.Helper()
	if actual := summarize(answer, strings.Contains(expected, "+")); actual != expected {
		t.Errorf("expected %q, actual %q:\n%s", expected, actual, formatAnswer(answer))
	}
	if slices.ContainsFunc(answer.Reasons, func(reason safety.Finding) bool { return reason.Fix == "" }) {
		t.Errorf("a reason has no fix:\n%s", formatAnswer(answer))
	}
}

type nodeCase struct {
	name               string
	fixture            fixture
	question, expected string
}

func runNodeCases(t *testing.T, cases []nodeCase) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) { expectAnswer(t, ask(t, c.fixture.newChecker(t), c.question), c.expected) })
	}
}
