//go:build release

package install_test

import (
	"archive/tar"
	"bytes"
	"debug/elf"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

func TestReleasedImageIsReproducibleAndServes(t *testing.T) {
	var archives [2]string
	for i := range archives {
		checkout := filepath.Join(t.TempDir(), "checkout")
		must(run(t, nil, "git", "clone", "--quiet", ".", checkout))(t)
		must(run(t, nil, "make", "-C", checkout, "image-archive", "VERSION="+version))(t)
		archives[i] = filepath.Join(checkout, "dist", "image.tar")
	}
	if !bytes.Equal(must(os.ReadFile(archives[0]))(t), must(os.ReadFile(archives[1]))(t)) {
		t.Error("two checkouts of one commit give different archives")
	}
	wantServesAndExplains(t, unpackBinary(t, must(tarball.ImageFromPath(archives[0], nil))(t)))
}

func TestReleasedImageIsPushedForBothArchitectures(t *testing.T) {
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	reference := server.Listener.Addr().String() + "/stork-lite:" + version

	must(run(t, []string{"DOCKER_CONFIG=" + t.TempDir()}, "make", "push", "IMG="+reference, "VERSION="+version))(t)

	for architecture, machine := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
		pulled := must(remote.Image(must(name.ParseReference(reference))(t), remote.WithPlatform(v1.Platform{OS: "linux", Architecture: architecture})))(t)
		binary := must(elf.Open(unpackBinary(t, pulled)))(t)
		if libraries := must(binary.ImportedLibraries())(t); binary.Machine != machine || len(libraries) > 0 {
			t.Errorf("the image for %s holds a binary for %s that needs %v", architecture, binary.Machine, libraries)
		}
		binary.Close()
	}
}

func unpackBinary(t *testing.T, image v1.Image) string {
	t.Helper()
	files := tar.NewReader(mutate.Extract(image))
	for entrypoint := must(image.ConfigFile())(t).Config.Entrypoint[0]; "/"+must(files.Next())(t).Name != entrypoint; {
	}
	binary := filepath.Join(t.TempDir(), "stork-lite")
	if err := os.WriteFile(binary, must(io.ReadAll(files))(t), 0o755); err != nil {
		t.Fatal(err)
	}
	return binary
}
