package tools

import (
	"context"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/stork-lite/stork-lite/integration/process"
)

// Root returns the top folder of the checkout that holds the working directory.
func Root(ctx context.Context) (string, error) {
	folder, err := process.Output(exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/stork-lite/stork-lite"))
	return strings.TrimSpace(folder), err
}

// Daemon builds stork-lite under bin, with the race detector if this program has it, and returns its path.
// All the test packages of a run share one binary: go build leaves it alone when it is up to date.
func Daemon(ctx context.Context) (string, error) { return buildDaemon(ctx, HasRaceDetector()) }

// PlainDaemon is like Daemon, but never has the race detector, which multiplies the memory in use.
func PlainDaemon(ctx context.Context) (string, error) { return buildDaemon(ctx, false) }

func buildDaemon(ctx context.Context, withRaceDetector bool) (string, error) {
	root, err := Root(ctx)
	if err != nil {
		return "", err
	}
	variant, race := "plain", "-race=false"
	if withRaceDetector {
		variant, race = "race", "-race"
	}
	binary := filepath.Join(root, "bin", variant, "stork-lite")
	unlock, err := process.Lock(binary + ".lock")
	if err != nil {
		return "", err
	}
	defer unlock()
	_, err = process.Output(exec.CommandContext(ctx, "go", "build", "-C", root, race, "-o", binary, "./cmd/stork-lite"))
	return binary, err
}

// HasRaceDetector reports whether this program was built with -race. A build that agrees reuses its packages.
func HasRaceDetector() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
