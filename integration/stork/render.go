package stork

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/stork-lite/stork-lite/integration/process"
	"github.com/stork-lite/stork-lite/integration/tools"
)

// Kustomize writes, in an empty folder, the kustomization that a user would: one of the folders of specs
// ("base" if empty) and some of specs/components.
func Kustomize(ctx context.Context, folder, overlay string, components ...string) error {
	root, err := tools.Root(ctx)
	if err != nil {
		return err
	}
	if folder, err = filepath.EvalSymlinks(folder); err != nil {
		return err
	}
	specs, err := filepath.Rel(folder, filepath.Join(root, "specs")) // kustomize refuses absolute paths
	if err != nil {
		return err
	}
	kustomization := map[string][]string{"resources": {filepath.Join(specs, cmp.Or(overlay, "base"))}}
	for _, component := range components {
		kustomization["components"] = append(kustomization["components"], filepath.Join(specs, "components", component))
	}
	content, err := yaml.Marshal(kustomization)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(folder, "kustomization.yaml"), content, 0o600)
}

// Render returns the manifests of what Kustomize writes.
func Render(ctx context.Context, overlay string, components ...string) (string, error) {
	kubectl, err := tools.Kubectl(ctx)
	if err != nil {
		return "", err
	}
	folder, err := os.MkdirTemp("", "stork-lite-specs-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(folder)
	if err := Kustomize(ctx, folder, overlay, components...); err != nil {
		return "", err
	}
	manifests, err := process.Output(exec.CommandContext(ctx, kubectl, "kustomize", folder))
	if err != nil {
		return "", fmt.Errorf("rendering specs with [%s]: %w", strings.Join(components, ", "), err)
	}
	return manifests, nil
}
