package realcluster

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/stork-lite/stork-lite/integration/disks"
	"github.com/stork-lite/stork-lite/integration/process"
)

// A kind node's /dev is a copy, in which new loop devices would not appear.
const kindWorker = `
  - role: worker
    extraMounts: [{hostPath: /dev, containerPath: /dev}, {hostPath: %q, containerPath: %q}]`

// Kind is the Provider whose nodes are Docker containers.
type Kind struct{ name, kubeconfig string }

// Start needs docker and kind on PATH.
func (k *Kind) Start(ctx context.Context, files Files) (string, error) {
	for _, program := range []string{"docker", "kind"} {
		if _, err := exec.LookPath(program); err != nil {
			return "", fmt.Errorf("this needs %s on PATH", program)
		}
	}
	k.name, k.kubeconfig = fmt.Sprint("stork-lite-", os.Getpid()), filepath.Join(files.Folder, "kubeconfig")
	create := k.kind(ctx, "create", "cluster", "--config", "-", "--kubeconfig", k.kubeconfig)
	create.Stdin = strings.NewReader("apiVersion: kind.x-k8s.io/v1alpha4\nkind: Cluster\nnodes:\n  - role: control-plane" +
		strings.Repeat(fmt.Sprintf(kindWorker, files.SharedDisk, disks.SharedDisk), Workers))
	_, err := process.Output(create)
	return k.kubeconfig, err
}

// Load imports an image archive on every node.
func (k *Kind) Load(ctx context.Context, archive string) error {
	_, err := process.Output(k.kind(ctx, "load", "image-archive", archive))
	return err
}

// Power kills or starts the node's container, which has the node's name.
func (k *Kind) Power(ctx context.Context, node string, on bool) error {
	verb := "kill"
	if on {
		verb = "start"
	}
	_, err := process.Output(exec.CommandContext(ctx, "docker", verb, node))
	return err
}

// Logs returns the end of each worker's journal.
func (k *Kind) Logs(ctx context.Context) string {
	var logs strings.Builder
	nodes, _ := process.Output(k.kind(ctx, "get", "nodes")) // with no nodes there are no logs
	for node := range strings.FieldsSeq(nodes) {
		journal, _ := exec.CommandContext(ctx, "docker", "exec", node, "journalctl", "--lines=25").CombinedOutput() // an error is in the output
		fmt.Fprintf(&logs, "--- end of the log of %s\n%s", node, journal)
	}
	return logs.String()
}

// Stop removes the cluster, if Start began one.
func (k *Kind) Stop(ctx context.Context) error {
	if k.name == "" {
		return nil
	}
	_, err := process.Output(k.kind(ctx, "delete", "cluster", "--kubeconfig", k.kubeconfig))
	return err
}

func (k *Kind) kind(ctx context.Context, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, "kind", append(args, "--name", k.name)...)
}
