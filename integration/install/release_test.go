//go:build release

package install_test

import (
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stork-lite/stork-lite/integration/process"
	"github.com/stork-lite/stork-lite/integration/stork"
)

const (
	module  = "github.com/stork-lite/stork-lite"
	version = "v0.0.999"
)

func TestReleasedArchiveServesAndExplains(t *testing.T) {
	folder := t.TempDir()
	must(run(t, nil, "make", "dist", "DIST="+folder, "VERSION="+version, "PLATFORMS="+runtime.GOOS+"/"+runtime.GOARCH))(t)
	must(run(t, nil, "sh", "-c", `cd "$0" && shasum -a 256 --check SHA256SUMS && tar -xzf stork-lite_*.tar.gz && test -f LICENSE`, folder))(t)
	wantServesAndExplains(t, filepath.Join(folder, "stork-lite"))
}

// What is installed is the last commit. Git may read only files, and the other modules come from the local cache.
func TestReleasedModuleServesAndExplains(t *testing.T) {
	folder := t.TempDir()
	origin := filepath.Join(folder, "origin")
	must(run(t, nil, "git", "clone", "--quiet", "--bare", ".", origin))(t)
	must(run(t, nil, "git", "-C", origin, "tag", version))(t)
	modules := strings.TrimSpace(must(run(t, nil, "go", "env", "GOMODCACHE"))(t))
	env := []string{
		"GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" + origin + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
		"GOPRIVATE=" + module, "GOPROXY=file://" + modules + "/cache/download", "GOSUMDB=off",
		"GOMODCACHE=" + filepath.Join(folder, "modules"), "GOBIN=" + folder, "CGO_ENABLED=0",
	}
	must(run(t, env, "go", "install", "-C", folder, "-trimpath", "-modcacherw", module+"/cmd/stork-lite@"+version))(t)
	wantServesAndExplains(t, filepath.Join(folder, "stork-lite"))
}

func wantServesAndExplains(t *testing.T, binary string) {
	s := suite.StartFresh(t, stork.Spec{Binary: binary})
	wantPlacedOnReplica(s)
	for want, cmd := range map[string]*exec.Cmd{
		version: s.Cluster.Command(t.Context(), binary, "version"),
		"n2":    s.Cluster.Command(t.Context(), binary, "explain", "--namespace", s.Namespace, "db"),
	} {
		cmd.Dir = filepath.Dir(binary)
		if output := must(process.Output(cmd))(t); !strings.Contains(output, want) {
			t.Errorf("%s printed no %s:\n%s", cmd.Args[1], want, output)
		}
	}
}
