// Package image makes container images from programs for Linux, with no container engine and no base image.
// The same files always give the same bytes.
package image

import (
	"archive/tar"
	"bytes"
	"cmp"
	"encoding/pem"
	"io"
	"maps"
	"os"
	"path"
	"runtime"
	"slices"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

const (
	binFolder = "/usr/local/bin"
	// rootsPath is the first place where Go looks for CA roots on Linux.
	rootsPath = "/etc/ssl/certs/ca-certificates.crt"
	// nonRoot is a number, so that the kubelet can check runAsNonRoot.
	nonRoot = "65532:65532"
)

// Program describes an image that runs one program.
type Program struct {
	// Name is what the program is called in the image, and Binary its file here.
	Name, Binary string
	// Architecture is the binary's, as Go spells it. Empty means this machine's.
	Architecture string
	// Args are its default arguments.
	Args []string
	// Files are further contents, by their absolute paths.
	Files map[string][]byte
}

// StorkLite is the one definition of stork-lite's image. The CA roots are for storage systems that it polls over HTTPS.
func StorkLite(binary, architecture string) Program {
	return Program{Name: "stork-lite", Binary: binary, Architecture: architecture, Args: []string{"serve"}, Files: map[string][]byte{rootsPath: caRoots()}}
}

// caRoots are Mozilla's. A root that is trusted only up to a date is left out, since PEM cannot state the limit.
func caRoots() (roots []byte) {
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			roots = append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return roots
}

// Build makes the image, in memory.
func (p Program) Build() (v1.Image, error) {
	binary, err := os.ReadFile(p.Binary)
	if err != nil {
		return nil, err
	}
	entrypoint := path.Join(binFolder, p.Name)
	files := map[string][]byte{entrypoint: binary}
	maps.Copy(files, p.Files)
	layer, err := layerOf(files)
	if err != nil {
		return nil, err
	}
	base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: cmp.Or(p.Architecture, runtime.GOARCH), Created: v1.Time{Time: time.Unix(0, 0).UTC()}, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{User: nonRoot, Entrypoint: []string{entrypoint}, Cmd: p.Args, Env: []string{"PATH=" + binFolder}, WorkingDir: "/"},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}

// layerOf gives every file and folder to root, for anyone to read and run.
func layerOf(files map[string][]byte) (v1.Layer, error) {
	headers := map[string]*tar.Header{}
	for file, content := range files {
		headers[file] = &tar.Header{Typeflag: tar.TypeReg, Name: file[1:], Mode: 0o755, Size: int64(len(content))}
		for folder := path.Dir(file); folder != "/"; folder = path.Dir(folder) {
			headers[folder] = &tar.Header{Typeflag: tar.TypeDir, Name: folder[1:] + "/", Mode: 0o755}
		}
	}
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		if err := archive.WriteHeader(headers[name]); err != nil {
			return nil, err
		}
		if _, err := archive.Write(files[name]); err != nil {
			return nil, err
		}
	}
	if err := archive.Close(); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(layer.Bytes())), nil }
	return tarball.LayerFromOpener(open, tarball.WithCompressedCaching)
}
