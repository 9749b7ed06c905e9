package machines

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/stork-lite/stork-lite/integration/process"
	"github.com/stork-lite/stork-lite/integration/tools"
)

//go:embed init.sh
var initScript string

const (
	qemu          = "qemu-system-x86_64"
	guestPackages = "containerd,runc,containernetworking-plugins,iptables,iproute2,kmod,mount,e2fsprogs,busybox-static,linux-image-cloud-amd64,tiny-initramfs"
	guestRelease  = "bookworm"
	// makeInitrd runs in the guest's root. It would otherwise take the modules that this machine's disk needs.
	makeInitrd = "mktirfs -m no -M no --include-modules=virtio_pci,virtio_blk -o /initrd $(ls /lib/modules)"
	initrdFile = "initrd"
	kernelFile = "vmlinuz"
	rootFile   = "root.img"
)

// checkHost says why machines cannot run here, before anything is installed.
func checkHost() error {
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" {
		return fmt.Errorf("the machines need linux/amd64, and this is %s/%s: try `make test-kind`", runtime.GOOS, runtime.GOARCH)
	}
	if os.Geteuid() != 0 {
		return errors.New("the machines need root, for their network namespace and their root image: try `sudo --preserve-env=PATH make test-nodes`")
	}
	return nil
}

// installHostPrograms installs those that are missing, where there is apt.
func installHostPrograms(ctx context.Context) error {
	var missing []string
	for _, need := range []struct{ program, debian string }{
		{qemu, "qemu-system-x86"}, {"mmdebstrap", "mmdebstrap"}, {"ip", "iproute2"}, {"mkfs.ext4", "e2fsprogs"}, {"unshare", "util-linux"},
	} {
		if _, err := exec.LookPath(need.program); err != nil {
			missing = append(missing, need.debian)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	fmt.Fprintln(os.Stderr, "Installing", strings.Join(missing, ", "))
	install := append([]string{"env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "install", "--yes", "--no-install-recommends", "debian-archive-keyring"}, missing...)
	if err := run(ctx, []string{"apt-get", "update"}, install); err != nil {
		return fmt.Errorf("the machines need %s, as Debian calls them, and they could not be installed: %w", strings.Join(missing, ", "), err)
	}
	return nil
}

// rootImage returns the folder of the cache that holds the kernel and the root disk. Its name changes with its recipe.
func rootImage(ctx context.Context, servers tools.Servers) (string, error) {
	recipe := sha256.Sum256([]byte(guestRelease + guestPackages + makeInitrd + initScript))
	return tools.Cached(fmt.Sprintf("machine-%s-%x", servers.Version, recipe[:4]), func(home string) error {
		kubelet, err := tools.Kubelet(ctx, servers.Version)
		if err != nil {
			return err
		}
		root := filepath.Join(home, "root")
		defer os.RemoveAll(root)
		// In a mount namespace of its own, an interrupted mmdebstrap leaves no mount behind.
		err = run(ctx, []string{"mkdir", home},
			[]string{"unshare", "--mount", "mmdebstrap", "--variant=essential", "--include=" + guestPackages, guestRelease, root},
			[]string{"chroot", root, "sh", "-c", makeInitrd},
			[]string{"cp", filepath.Join(root, kernelFile), filepath.Join(root, initrdFile), home},
			[]string{"cp", kubelet, filepath.Join(root, "usr/bin")})
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(root, "init"), []byte(initScript), 0o755); err != nil {
			return err
		}
		return run(ctx, []string{"mkfs.ext4", "-q", "-E", "lazy_itable_init=0", "-d", root, filepath.Join(home, rootFile), "16G"})
	})
}

// run runs commands until one fails.
func run(ctx context.Context, commands ...[]string) error {
	for _, command := range commands {
		if _, err := process.Output(exec.CommandContext(ctx, command[0], command[1:]...)); err != nil {
			return err
		}
	}
	return nil
}
