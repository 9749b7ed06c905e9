package doctor

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/sirupsen/logrus"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	schedulerv1 "k8s.io/kube-scheduler/config/v1"

	"github.com/stork-lite/stork-lite/integration/build"
	"github.com/stork-lite/stork-lite/internal/drivers"
	"github.com/stork-lite/stork-lite/internal/inspect/diagnosis"
	"github.com/stork-lite/stork-lite/internal/inspect/load"
	"github.com/stork-lite/stork-lite/internal/inspect/report"
	"github.com/stork-lite/stork-lite/internal/keys"
	"github.com/stork-lite/stork-lite/pkg/driver"
	"github.com/stork-lite/stork-lite/pkg/driver/csi"
)

func verdictsOf(findings []Finding) (verdicts []Verdict) {
	for _, finding := range findings {
		verdicts = append(verdicts, finding.Verdict)
	}
	return verdicts
}

func TestACheckPassesOnlyIfItCouldLookAndFoundNothing(t *testing.T) {
	for name, c := range map[string]struct {
		warnings int
		err      error
		want     []Verdict
	}{
		"well":           {0, nil, []Verdict{OK}},
		"said once":      {2, nil, []Verdict{Warning}},
		"could not look": {0, errors.New("forbidden"), []Verdict{Unchecked}},
		"looked at half": {1, errors.New("forbidden"), []Verdict{Warning, Unchecked}},
	} {
		run := func(_ context.Context, n *notes) (string, error) {
			for range c.warnings {
				n.warn("odd", "mend it")
			}
			return "well", c.err
		}
		if got := verdictsOf(check{"check", run}.findings(t.Context())); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestExtenderSettings(t *testing.T) {
	for setting, c := range map[string]struct {
		spoil func(*schedulerv1.Extender)
		want  Verdict
	}{
		"filterVerb: filter":         {func(e *schedulerv1.Extender) { e.FilterVerb = "" }, Failed},
		"prioritizeVerb: prioritize": {func(e *schedulerv1.Extender) { e.PrioritizeVerb = "score" }, Failed},
		"managedResources: []":       {func(e *schedulerv1.Extender) { e.ManagedResources = make([]schedulerv1.ExtenderManagedResource, 1) }, Failed},
		"preemptVerb: preempt":       {func(e *schedulerv1.Extender) { e.PreemptVerb = "" }, Warning},
		"nodeCacheCapable: true":     {func(e *schedulerv1.Extender) { e.NodeCacheCapable = false }, Warning},
		"ignorable: false":           {func(e *schedulerv1.Extender) { e.Ignorable = true }, Warning},
	} {
		extender, n := schedulerv1.Extender{FilterVerb: "filter", PrioritizeVerb: "prioritize", PreemptVerb: "preempt", NodeCacheCapable: true}, &notes{}
		c.spoil(&extender)
		new(installation).checkExtender(n, extender, func(setting string) string { return setting })
		if len(n.findings) != 1 || n.findings[0].Verdict != c.want || n.findings[0].Fix != setting {
			t.Errorf("%s: got %+v", setting, n.findings)
		}
	}
}

func TestTheDefaultSchedulersExtenderMustBeIgnorable(t *testing.T) {
	for ignorable, expected := range map[bool][]Verdict{true: nil, false: {Failed}} {
		in, n := &installation{SchedulerName: corev1.DefaultSchedulerName}, &notes{}
		extender := schedulerv1.Extender{FilterVerb: "filter", PrioritizeVerb: "prioritize", PreemptVerb: "preempt", NodeCacheCapable: true, Ignorable: ignorable}
		in.checkExtender(n, extender, func(setting string) string { return setting })
		if actual := verdictsOf(n.findings); !slices.Equal(actual, expected) {
			t.Errorf("ignorable=%t: the verdicts are %v, expected %v", ignorable, actual, expected)
		}
	}
}

func TestReadingAContainer(t *testing.T) {
	c := container{&corev1.Container{
		Image: "mirror:5000/k8s/kube-scheduler:v1.34.3@sha256:00", Command: []string{"tini", "--", "run", "-dhttp", "--v=1"}, Args: []string{"--config", "/etc/a/b/c.yaml", "--v", "2"},
		VolumeMounts: []corev1.VolumeMount{{Name: "inner", MountPath: "/etc/a/b/", SubPath: "sub"}, {Name: "outer", MountPath: "/etc/a"}},
	}, &appsv1.Deployment{}}
	c.deployment.Spec.Template.Spec.Volumes = []corev1.Volume{{Name: "outer"}, {Name: "inner"}}
	name, tag := c.image()
	volume, within := c.mounted(c.flag("config"))
	if got, want := []string{name, tag, c.flag("v"), volume.Name, within}, []string{"kube-scheduler", "v1.34.3", "2", "inner", "sub/c.yaml"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestWhatADriversNodesAmountTo(t *testing.T) {
	partly := map[driver.State][]string{driver.Online: {"store"}, driver.Absent: {"worker"}}
	for name, c := range map[string]struct {
		nodes    map[driver.State][]string
		missedOn []string
		want     []Verdict
	}{
		"nowhere":                {map[driver.State][]string{driver.Absent: {"worker"}}, nil, []Verdict{Failed}},
		"on some by design":      {partly, nil, nil},
		"not where it is needed": {partly, []string{"worker"}, []Verdict{Warning}},
		"offline on one":         {map[driver.State][]string{driver.Unknown: {"store"}, driver.Offline: {"worker"}}, nil, []Verdict{Warning}},
	} {
		n := &notes{}
		checkSystem(n, report.StorageNodes{Nodes: c.nodes}, c.missedOn)
		if got := verdictsOf(n.findings); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestWhereStrictWouldHelp(t *testing.T) {
	base, log := csi.New(), logrus.New()
	snapshot := load.New(load.Config{Drivers: drivers.New(base, []driver.Driver{base}, log), Log: log})
	status := &report.Status{Waiting: []report.WaitingPod{{
		Reason: "rpc error: code = ResourceExhausted", Cause: &diagnosis.Cause{Code: "provisioning_failed", Object: "pvc/data"},
	}}}
	errs := []error{snapshot.Add(build.Claim("data").Class("failing").PersistentVolumeClaim)}
	for class, promised := range map[*build.ClassBuilder]int64{
		build.Class("roomy"): 1, build.Class("failing"): 1, build.Class("overfilled"): 9,
		build.Class("decided").Annotate(keys.Capacity, "off"): 9, build.Class("immediate").Immediate(): 9,
	} {
		errs = append(errs, snapshot.Add(class.StorageClass))
		status.Pools = append(status.Pools, report.Pool{Class: class.Name, Free: new(int64(5)), Promised: promised})
	}
	n := &notes{}
	remark := checkCapacity(n, snapshot, status)
	if errors.Join(errs...) != nil || !strings.HasSuffix(remark, " in failing, overfilled, roomy") || len(n.findings) != 2 ||
		!strings.Contains(n.findings[0].Fix, "storageclass overfilled") || !strings.Contains(n.findings[1].Fix, "storageclass failing") {
		t.Errorf("got %q, %+v and %v", remark, n.findings, errs)
	}
}

func TestStrictWithoutFiguresIsNamed(t *testing.T) {
	base, log := csi.New(), logrus.New()
	snapshot := load.New(load.Config{Drivers: drivers.New(base, []driver.Driver{base}, log), Log: log})
	strict := func(name string) *build.ClassBuilder { return build.Class(name).Annotate(keys.Capacity, "strict") }
	err := errors.Join(snapshot.Add(strict("published").StorageClass), snapshot.Add(strict("silent").StorageClass),
		snapshot.Add(strict("immediate").Immediate().StorageClass), snapshot.Add(build.Class("plain").StorageClass),
		snapshot.Add(strict("disabled").Driver("untracked.example.com").StorageClass), snapshot.Add(build.CSIDriver("untracked.example.com").CSIDriver))
	n := &notes{}
	checkCapacity(n, snapshot, &report.Status{Pools: []report.Pool{{Class: "published"}, {Class: "immediate"}, {Class: "disabled"}}})
	if err != nil || len(n.findings) != 1 || !strings.HasSuffix(n.findings[0].Message, "no effect in disabled, immediate, silent") {
		t.Errorf("got %+v and %v", n.findings, err)
	}
}

func TestWhichExtenderFiltersAfterOurs(t *testing.T) {
	ours, firm := schedulerv1.Extender{FilterVerb: "filter"}, schedulerv1.Extender{URLPrefix: "firm", FilterVerb: "filter"}
	ignorable, scoring := schedulerv1.Extender{URLPrefix: "ignorable", FilterVerb: "filter", Ignorable: true}, schedulerv1.Extender{URLPrefix: "scoring"}
	for want, extenders := range map[string][]schedulerv1.Extender{"": {firm, ours, scoring}, "firm": {scoring, ours, firm}, "ignorable": {ignorable, ours}} {
		if got := filtersAfter(extenders, 1); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestTheDaemonsFlagsAreReadAsItReadsThem(t *testing.T) {
	log := logrus.New()
	snapshot := load.New(load.Config{Drivers: drivers.New(csi.New(), nil, log), Log: log})
	serving := func(args ...string) *installation {
		return &installation{Snapshot: snapshot, daemon: &container{Container: &corev1.Container{Args: args}}}
	}
	for value, want := range map[string]bool{"0": false, "False": false, "true": true} {
		if got := serving("--register-webhooks=" + value).registers(); got != want {
			t.Errorf("--register-webhooks=%s: got %t", value, got)
		}
	}
	for flag, want := range map[string]bool{"--move=off-data": true, "--handlers=canary-rollout": true, "--nominate": false} {
		leads := func(p permission) bool { return p.name == "stork-lite" && p.resource == leases }
		if got := slices.ContainsFunc(serving(flag, "--handlers=machinepools").listDaemonPermissions(), leads); got != want {
			t.Errorf("%s needs the Lease: got %t", flag, got)
		}
	}
	for flag, expected := range map[string]bool{"--move=off-data": true, "--nominate": false} {
		isNamespaces := func(p permission) bool { return p.resource == "namespaces" }
		if actual := slices.ContainsFunc(serving(flag).listDaemonPermissions(), isNamespaces); actual != expected {
			t.Errorf("%s requires namespaces: actual %t", flag, actual)
		}
	}
	if !serving("--register-webhooks=false", "--register-webhooks").registers() {
		t.Error("a later flag without a value did not override an earlier one")
	}
}
