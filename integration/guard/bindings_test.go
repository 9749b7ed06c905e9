package guard_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stork-lite/stork-lite/integration/build"
	"github.com/stork-lite/stork-lite/integration/kube"
	"github.com/stork-lite/stork-lite/integration/scenario"
	"github.com/stork-lite/stork-lite/integration/stork"
)

// reserve nominates a pod for the whole of n1, under a name of the default scheduler that does not run here. It returns once
// the guard rejects the pod "rival" for it, which our scheduler finds no node for, so that only the test binds it.
func reserve(s *scenario.Scenario) {
	s.T.Helper()
	s.ProvideNodes(2)
	s.Create(build.Pod("nominee").Scheduler("bin-packing-scheduler").CPU("4"), build.Pod("rival").Scheduler(kube.StorkScheduler).CPU("1").Requires("absent"))
	s.Patch(build.Pod("nominee"), `{"status":{"nominatedNodeName":"n1"}}`, "status")
	s.WaitUntil(func() error {
		if err := bind(s, "n1", metav1.DryRunAll); !apierrors.IsConflict(err) {
			return fmt.Errorf("a dry run gave %w", err)
		}
		return nil
	})
}

func newBinding(node string) *corev1.Binding {
	return &corev1.Binding{Name: "rival", Target: corev1.ObjectReference{Kind: "Node", Name: node}}
}

func bind(s *scenario.Scenario, node string, dryRun ...string) error {
	return s.Cluster.Client.CoreV1().Pods(s.Namespace).Bind(s.T.Context(), newBinding(node), metav1.CreateOptions{DryRun: dryRun})
}

func TestTheOldBindingsResourceIsGuardedToo(t *testing.T) {
	s := suite.Start(t)
	reserve(s)
	post := func(node string) error {
		return s.Cluster.Client.CoreV1().RESTClient().Post().Namespace(s.Namespace).Resource("bindings").Body(newBinding(node)).Do(t.Context()).Error()
	}
	if err := post("n1"); !apierrors.IsConflict(err) || !strings.Contains(err.Error(), "too little cpu") || strings.Contains(err.Error(), "nominee") {
		t.Errorf("binding to the reserved node gave %v", err)
	}
	s.Must(post("n2"))
}

func TestPodsBindWhileTheDaemonHangsOrIsGone(t *testing.T) {
	s := suite.StartFresh(t, stork.Spec{})
	reserve(s)
	replica := s.Stork().Pods()[0]
	timeToPlace := func(pod *build.PodBuilder) time.Duration {
		started := time.Now()
		s.Create(pod)
		_, err := s.Cluster.In(pod.Namespace).WaitForPod(t.Context(), pod.Name, checkBoundOrRejected)
		s.Must(err)
		return time.Since(started)
	}

	replica.Daemon.Signal(syscall.SIGSTOP)
	// The guard's timeout lies between the two.
	const maxExemptDelay, maxHungDelay = 3 * time.Second, 9 * time.Second
	for _, namespace := range []string{metav1.NamespaceSystem, stork.Namespace} {
		if took := timeToPlace(build.Pod("exempt").Restricted().In(namespace)); took >= maxExemptDelay {
			t.Errorf("a pod in %s waited %s for the daemon", namespace, took)
		}
	}
	if took := timeToPlace(build.Pod("hung").In(s.Namespace).CPU("1").Requires("n1")); took > maxHungDelay {
		t.Errorf("a pod waited %s for a daemon that hangs", took)
	}
	s.WaitForNodeName("hung")

	replica.Kill()
	s.Must(bind(s, "n1"))
}

// A daemon that is short of CPU has been seen to take over 3 s for a burst of bindings.
func TestABindingIsCheckedAlthoughTheDaemonAnswersLate(t *testing.T) {
	s := suite.StartFresh(t, stork.Spec{})
	reserve(s)
	daemon := s.Stork().Pods()[0].Daemon
	daemon.Signal(syscall.SIGSTOP)
	time.AfterFunc(3500*time.Millisecond, func() { daemon.Signal(syscall.SIGCONT) })

	if err := bind(s, "n1"); !apierrors.IsConflict(err) {
		t.Errorf("binding to the reserved node gave %v, expected a conflict", err)
	}
}
