//go:build nodes

// Package nodes_test runs stork-lite's image under real kubelets, with a real CSI driver. Pods are judged by what they read.
package nodes_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stork-lite/stork-lite/integration/disks/controller"
	"github.com/stork-lite/stork-lite/integration/kube"
	"github.com/stork-lite/stork-lite/integration/machines"
	"github.com/stork-lite/stork-lite/integration/process"
	"github.com/stork-lite/stork-lite/integration/realcluster"
	"github.com/stork-lite/stork-lite/integration/scenario"
	"github.com/stork-lite/stork-lite/integration/stork"
	"github.com/stork-lite/stork-lite/integration/tools"
	"github.com/stork-lite/stork-lite/internal/image"
)

const workloadImage = "workload:test"

var (
	onKind   = flag.Bool("kind", false, "run on kind, not on virtual machines")
	released = flag.String("released", "", "the commit to upgrade from")

	suite   scenario.Suite
	cluster *realcluster.Cluster
	storage *controller.Controller
)

func TestMain(m *testing.M) {
	flag.Parse()
	stork.Main(func(ctx context.Context) error {
		if *onKind {
			return runOn(ctx, &realcluster.Kind{}, m)
		}
		return machines.Isolated(ctx, fetch, func(ctx context.Context) error { return runOn(ctx, &machines.Cluster{}, m) })
	})
}

// fetch gets all that the tests would otherwise download.
func fetch(ctx context.Context) error {
	folder, err := os.MkdirTemp("", "stork-lite-released-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	if err := exportReleased(ctx, folder); err != nil {
		return err
	}
	_, modulesErr := process.Output(exec.CommandContext(ctx, "sh", "-c", `go mod download && go -C "$0" mod download`, folder))
	_, kubectlErr := tools.Kubectl(ctx)
	_, helmErr := tools.Helm(ctx)
	return errors.Join(modulesErr, kubectlErr, helmErr)
}

func exportReleased(ctx context.Context, folder string) error {
	_, err := process.Output(exec.CommandContext(ctx, "bash", "-c", `set -o pipefail; git -C ../.. archive "$0" | tar -xC "$1"`, *released, folder))
	if err != nil {
		return fmt.Errorf("the upgrade needs the commit -released=%q, which a shallow clone lacks: %w", *released, err)
	}
	return nil
}

func runOn(ctx context.Context, provider realcluster.Provider, m *testing.M) error {
	return realcluster.With(ctx, provider, func(c *realcluster.Cluster) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		cluster, storage = c, controller.New(c.Client)
		go storage.Run(ctx)
		if err := errors.Join(installDisks(ctx), os.Setenv(kube.KubeconfigVariable, c.Kubeconfig)); err != nil {
			return errors.Join(err, errors.New(c.Report(ctx)))
		}
		exit := make(chan int, 1)
		go func() { exit <- m.Run() }()
		select {
		case <-ctx.Done():
			return ctx.Err()
		case code := <-exit:
			if code != 0 {
				return errors.New("the scenarios failed")
			}
			return nil
		}
	})
}

func installDisks(ctx context.Context) error {
	plugin, err := cluster.Build(ctx, "integration/disks/plugin")
	if err != nil {
		return err
	}
	manifests, err := kube.Parse(controller.Manifests)
	if err != nil {
		return err
	}
	return errors.Join(
		load(ctx, workloadImage, image.Program{Name: "workload", Binary: cluster.Workload}),
		load(ctx, controller.Image, image.Program{Name: "plugin", Binary: plugin}),
		cluster.Create(ctx, kube.Objects(manifests)...))
}

func load(ctx context.Context, reference string, program image.Program) error {
	archive := filepath.Join(cluster.Folder, program.Name+".tar")
	if err := program.Save(archive, reference); err != nil {
		return err
	}
	return cluster.Load(ctx, archive)
}
