package report_test

import (
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/stork-lite/stork-lite/integration/build"
	"github.com/stork-lite/stork-lite/internal/fit"
	"github.com/stork-lite/stork-lite/internal/inspect/diagnosis"
	"github.com/stork-lite/stork-lite/internal/inspect/report"
	"github.com/stork-lite/stork-lite/internal/model"
	"github.com/stork-lite/stork-lite/pkg/placement"
)

const retainCommand = `kubectl patch pv data -p '{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}'`

// destructiveAction matches advice to delete, recreate, force-detach or clear something. "Recreate" alone is a Deployment's strategy.
var destructiveAction = regexp.MustCompile(`\brecreate\b|Recreate (th|it)|(?i:\bdeletes?\b|\bcreate (it|the \w+) again|\bclear\b|\bstop (that|the( old)?) pod|\bstop pod|` +
	`\breplace claim|deletion finish|out-of-service|finalizers|claimRef|selected-node|\bdrain\b|\brestart\b)`)

// harmlessRestart matches the restart of a process that holds no data.
var harmlessRestart = regexp.MustCompile(`restart the (controller's pod|kubelet)`)

// encodedFix is the part of a cause's JSON form that describes its fix.
type encodedFix struct {
	Fix, KeepData string
	MayLoseData   bool
}

func decodeFix(t *testing.T, cause *diagnosis.Cause) (fix encodedFix) {
	t.Helper()
	encoded, err := json.Marshal(cause)
	requireNoError(t, err)
	requireNoError(t, json.Unmarshal(encoded, &fix))
	return fix
}

func expectRetainFirst(t *testing.T, source string, cause *diagnosis.Cause) {
	t.Helper()
	fix := decodeFix(t, cause)
	if firstStep, _, _ := strings.Cut(fix.Fix, ". "); !fix.MayLoseData || !strings.Contains(firstStep, retainCommand) || strings.Count(fix.Fix, retainCommand) != 1 {
		t.Errorf("%s: expected mayLoseData, and Retain once, as the first step; actual %+v", source, fix)
	}
}

func newDeletableVolume() *build.VolumeBuilder {
	volume := build.Volume("data")
	volume.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimDelete
	return volume
}

func TestEveryCommandAdvisesRetainFirstForAPendingDeletion(t *testing.T) {
	ofSet := func(pod *build.PodBuilder) *build.PodBuilder {
		return pod.ControlledBy("apps/v1", "StatefulSet", "db").Label(build.AppLabel, "db")
	}
	base := threeNodes().withVolume(newDeletableVolume()).withVolume(pinned("local", "n1")).and(
		build.StatefulSet(1, build.Pod("db").Claims("data")), build.Deployment(1, build.Pod("web").Claims("data")),
		ofSet(running("db-0", "data", "n1")), running("a-stranded", "local", "n1"))
	terminatingClaim := base.and(deleted(build.Claim("data").BoundTo(newDeletableVolume())))
	for name, fixture := range map[string]fixture{
		"claim":                  terminatingClaim,
		"claim, node not Ready":  terminatingClaim.and(build.Node("n1").Dead()),
		"claim, pod terminating": terminatingClaim.and(deleted(ofSet(running("db-0", "data", "n1")))),
		"claim, replica stuck":   terminatingClaim.and(ofSet(build.Pod("db-1").Claims("absent"))),
		"namespace":              base.and(deleted(build.Namespace(namespace))),
		"volume":                 base.and(deleted(newDeletableVolume())),
	} {
		t.Run(name, func(t *testing.T) {
			for _, request := range []report.ExplainRequest{
				{Kind: report.Pod, Name: "db-0"}, {Kind: report.Pod, Name: "db-0", Node: "n2"}, {Kind: report.Claim, Name: "data"},
				{Kind: model.StatefulSet, Name: "db"}, {Kind: model.Deployment, Name: "web"}, {Kind: report.Node, Name: "n1"},
			} {
				request.Namespace = namespace
				result, err := fixture.reporter(t).ExplainObject(t.Context(), request)
				requireNoError(t, err)
				switch source := fmt.Sprint(request); result := result.(type) {
				case *report.Explanation:
					expectRetainFirst(t, source, result.Cause)
					if result.Asked != nil && result.Asked.Cause != nil {
						expectRetainFirst(t, source, result.Asked.Cause)
					}
				case *report.Group:
					expectRetainFirst(t, source, result.Cause)
				case *report.Drain:
					expectRetainFirst(t, source, result.Pods[1].Cause)
				}
				expectText(t, printResult(result, false), retainCommand, "is being deleted")
			}
			status, err := fixture.reporter(t).StatusOf(t.Context(), namespace, labels.Set{build.AppLabel: "db"}.AsSelector())
			requireNoError(t, err)
			expectText(t, printResult(status, false), retainCommand)
		})
	}
}

func TestEveryDestructiveFixFirstKeepsTheData(t *testing.T) {
	plain := threeNodes().withVolume(build.Volume("data"))
	clone := newClaim("fast")
	clone.Spec.DataSource = &corev1.TypedLocalObjectReference{Kind: "PersistentVolumeClaim", Name: "absent"}
	testCases := map[string]testCase{
		"a missing source":   {fixture: threeNodes().and(build.Class("fast"), clone), pod: db()},
		"a deleted node":     {fixture: plain, pod: running("db", "data", "n9")},
		"a holder's is gone": {fixture: plain.and(running("old", "data", "n9")), pod: starting("n1")},
		"a rival":            {fixture: plain.and(running("old", "data", "n2").Image("db")), pod: db().Image("db")},
		"a selected node":    {fixture: threeNodes().withVolume(pinned("logs", "n2")).and(build.Class("fast"), newClaim("fast").SelectedNode("n1")), pod: db().Claims("logs")},
	}
	for _, more := range []map[string]testCase{claimStories(), placingStories(), startingStories(), newEvidenceCases(), newLogCases(), newStateCases(), newPlatformCases(), newDataCases(), newSilentDriverCases()} {
		maps.Copy(testCases, more)
	}
	for name, testCase := range testCases {
		fix := decodeFix(t, testCase.fixture.explain(t, testCase.pod).Cause)
		switch {
		case fix.Fix == "":
			t.Errorf("%s: there is no fix", name)
		case fix.MayLoseData && (!strings.HasPrefix(fix.KeepData, "To keep ") || !strings.HasPrefix(fix.Fix, fix.KeepData)):
			t.Errorf("%s: the fix does not start with keepData: %+v", name, fix)
		case !fix.MayLoseData && destructiveAction.MatchString(harmlessRestart.ReplaceAllString(fix.Fix, "")):
			t.Errorf("%s: a destructive fix lacks mayLoseData: %s", name, fix.Fix)
		}
	}
}

// The source is checked, since that covers every cause code and every branch of its fix.
func TestOnlyDestructiveFixAdvisesADestructiveAction(t *testing.T) {
	for _, rule := range slices.Concat(fit.ListRules(fit.VolumeFilters|fit.NodeFilters|fit.PodFilters), placement.ListRules()) {
		if destructiveAction.MatchString(rule.Fix) {
			t.Errorf("rule %s has a destructive fix: %s", rule.Code, rule.Fix)
		}
	}
	// These state a fact, or are passed to destructiveFix by way of a variable.
	exempt := regexp.MustCompile(`as in a restart or a drain|^"AFTER A DRAIN"$|^.\{"spec":\{"claimRef"|^.kubectl (patch|delete) volumeattachment |^"Create the claim again with a storageClassName|` +
		`^"kubectl delete mutatingwebhookconfiguration "$|^"rollout restart"$|^"delete"$|^"` + harmlessRestart.String())
	paths, err := filepath.Glob("../*/*.go")
	requireNoError(t, err)
	guardedCount := 0
	for _, path := range paths {
		if !regexp.MustCompile(`/(diagnosis|report|doctor|rebalance)/`).MatchString(path) || strings.HasSuffix(path, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
		requireNoError(t, err)
		ast.Inspect(file, func(node ast.Node) bool {
			switch node := node.(type) {
			case *ast.CallExpr:
				if method, isMethod := node.Fun.(*ast.SelectorExpr); isMethod && (method.Sel.Name == "destructiveFix" || method.Sel.Name == "recreateClaim") {
					guardedCount++
					return false
				}
			case *ast.BasicLit:
				if destructiveAction.MatchString(node.Value) && !exempt.MatchString(node.Value) {
					t.Errorf("%s advises a destructive action outside destructiveFix: %s", path, node.Value)
				}
			}
			return true
		})
	}
	if guardedCount == 0 {
		t.Error("no call of destructiveFix was found")
	}
}

func TestARestartOfTheNodePluginFirstKeepsItsOtherMounts(t *testing.T) {
	for _, event := range []*corev1.Event{
		newMountError(deadlineError, 1), newMountError(abortedError, 1), newMountError("NoCredentialProviders", 1), newMountError("iscsid is not running", 1),
		warning(starting(""), "Pod", "FailedAttachVolume", "instance not found", 1),
	} {
		fix := decodeFix(t, newBaseFixture().and(event).explain(t, starting("n1")).Cause)
		if !fix.MayLoseData || !strings.HasPrefix(fix.Fix, fix.KeepData) || !strings.Contains(fix.KeepData, "off n1") || !strings.Contains(fix.Fix, "restart the node plugin") {
			t.Errorf("%s: expected a fix that first moves the other pods off n1, actual %+v", event.Message, fix)
		}
	}
}

func TestAForcedDeletionIsAdvisedOnlyOnceTheContainersHaveStopped(t *testing.T) {
	for isRunning, state := range map[bool]corev1.ContainerState{true: {Running: &corev1.ContainerStateRunning{}}, false: {Terminated: &corev1.ContainerStateTerminated{}}} {
		pod := deleted(running("db", "data", "n1"))
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{State: state}}
		if fix := newBaseFixture().explain(t, pod).Cause.Fix; strings.Contains(fix, "--force") == isRunning {
			t.Errorf("isRunning=%v: %s", isRunning, fix)
		}
	}
}

func TestAFixNamesWhatItWouldLose(t *testing.T) {
	noDriver := threeNodes().withVolume(newDeletableVolume()).and(build.CSINode("n1"))
	singlePod := threeNodes().withVolume(build.Volume("single").Modes(corev1.ReadWriteOncePod))
	ephemeralClaim := build.Claim("old-tmp").BoundTo(newDeletableVolume())
	ephemeralClaim.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: "old", UID: "uid-old", Controller: new(true)}}
	set := build.StatefulSet(1, build.Pod("db")).ClaimTemplate(build.Claim("data"))
	set.Spec.PersistentVolumeClaimRetentionPolicy = &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{WhenDeleted: appsv1.DeletePersistentVolumeClaimRetentionPolicyType}
	for name, test := range map[string]struct {
		fixture  fixture
		pod      *build.PodBuilder
		expected string
	}{
		"bare pod": {noDriver, starting("n1"), "kubectl get -n shop pod db -o yaml"},
		"Job":      {noDriver, starting("n1").ControlledBy("batch/v1", "Job", "import"), "backoffLimit"},
		"emptyDir": {singlePod.and(running("old", "single", "n1").EmptyDirs("cache")), build.Pod("db").Claims("single"), "emptyDir cache"},
		"ephemeral volume": {singlePod.and(newDeletableVolume(), ephemeralClaim, created(running("old", "single", "n1").Ephemeral(build.Claim("tmp")))),
			build.Pod("db").Claims("single"), retainCommand},
		"another pod's Terminating claim on a dead node": {threeNodes().withVolume(build.Volume("logs")).and(newDeletableVolume(),
			deleted(build.Claim("data").BoundTo(newDeletableVolume())), running("other", "data", "n1"), build.Node("n1").Dead()), running("db", "logs", "n1"), retainCommand},
		"retention policy": {threeNodes().and(build.Class("block"), created(build.Claim("data-db-0").Class("absent")), set), build.Pod("db-0").Claims("data-db-0"), `"whenDeleted":"Retain"`},
	} {
		if fix := decodeFix(t, test.fixture.explain(t, test.pod).Cause); !strings.Contains(fix.KeepData, test.expected) {
			t.Errorf("%s: expected %q in keepData, actual %+v", name, test.expected, fix)
		}
	}
}

func TestAPodThatAwaitsAVeleroRestoreIsNotToBeRecreated(t *testing.T) {
	pod := starting("n1").Label("velero.io/restore-name", "nightly-1")
	pod.Spec.InitContainers = []corev1.Container{{Name: "restore-wait"}}
	fixture := threeNodes().withVolume(build.Volume("data"))
	if text := printResult(fixture.and(build.CSINode("n1")).explain(t, pod), false); destructiveAction.MatchString(text) {
		t.Errorf("destructive advice before the mount:\n%s", text)
	}

	pod.Status.InitContainerStatuses = []corev1.ContainerStatus{{Name: "restore-wait", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}}
	for _, text := range []string{printResult(fixture.explain(t, pod), false), printResult(fixture.and(pod).status(t, namespace), false)} {
		if destructiveAction.MatchString(text) {
			t.Errorf("destructive advice during the restore:\n%s", text)
		}
		expectText(t, text, "the restore nightly-1")
	}

	pod.Status.InitContainerStatuses[0].State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}
	if cause := fixture.explain(t, pod).Cause; cause != nil {
		t.Errorf("expected no cause after the restore, actual %+v", cause)
	}
}
