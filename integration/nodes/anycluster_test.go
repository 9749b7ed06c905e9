//go:build nodes

package nodes_test

import (
	"encoding/json"
	"errors"
	"os/exec"
	"strings"
	"testing"
)

// These are the scenarios of `make test` that need no simulated node, those of the fake driver among them.
func TestTheScenariosThatAnyClusterCanRun(t *testing.T) {
	tests := exec.CommandContext(t.Context(), "go", "test", "-C", cluster.Checkout, "-json", "-count=1", "-p=1", "-vet=off", "-timeout=1h", "./integration/...")
	output, err := tests.StdoutPipe()
	if err = errors.Join(err, tests.Start()); err != nil {
		t.Fatal(err)
	}
	logs, passed, skipped := map[string]string{}, 0, 0
	for events := json.NewDecoder(output); events.More(); {
		var event struct{ Action, Package, Test, Output string }
		if err := events.Decode(&event); err != nil {
			t.Fatal(err)
		}
		name := event.Package + " " + event.Test
		logs[name] += event.Output
		switch {
		case event.Action == "fail":
			t.Errorf("%s\n%s", name, logs[name])
		case event.Action == "build-output":
			t.Log(event.Output)
		case event.Action == "skip" && event.Test != "":
			skipped++
		case event.Action == "pass" && strings.Contains(logs[name], "on the cluster of"):
			passed++
			t.Log("passed:", event.Test)
		}
	}
	t.Logf("%d scenarios passed on this cluster; %d need simulated nodes or local processes, and were skipped", passed, skipped)
	if err := tests.Wait(); err != nil || passed == 0 {
		t.Errorf("go test: %v", err)
	}
}
