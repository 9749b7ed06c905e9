package image_test

import (
	"archive/tar"
	"bytes"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/validate"

	"github.com/stork-lite/stork-lite/internal/image"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// storkLite has a binary whose content is its architecture.
func storkLite(t *testing.T, architecture string) image.Program {
	t.Helper()
	binary := filepath.Join(t.TempDir(), "binary")
	check(t, os.WriteFile(binary, []byte(architecture), 0o600))
	return image.StorkLite(binary, architecture)
}

func wantStorkLite(t *testing.T, built v1.Image, architecture string) {
	t.Helper()
	check(t, validate.Image(built))
	config, err := built.ConfigFile()
	check(t, err)
	got := fmt.Sprint(config.Platform(), " ", config.Config.User, config.Config.Entrypoint, config.Config.Cmd)
	if want := "linux/" + architecture + " 65532:65532[/usr/local/bin/stork-lite] [serve]"; got != want {
		t.Errorf("the image is %s, want %s", got, want)
	}
	files := map[string][]byte{}
	for archive := tar.NewReader(mutate.Extract(built)); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		check(t, err)
		if header.Uid != 0 || header.Mode != 0o755 {
			t.Errorf("%s has the owner %d and the mode %o", header.Name, header.Uid, header.Mode)
		}
		files[header.Name], err = io.ReadAll(archive)
		check(t, err)
	}
	if binary := files["usr/local/bin/stork-lite"]; string(binary) != architecture {
		t.Errorf("the binary is %q", binary)
	}
	roots := files["etc/ssl/certs/ca-certificates.crt"]
	if count := bytes.Count(roots, []byte("BEGIN CERTIFICATE")); count < 100 || !x509.NewCertPool().AppendCertsFromPEM(roots) {
		t.Errorf("the image has %d CA roots, or unreadable ones", count)
	}
}

func TestAnArchiveHoldsTheImageAndIsAlwaysTheSame(t *testing.T) {
	var archives [2][]byte
	for i := range archives {
		program, path := storkLite(t, "arm64"), filepath.Join(t.TempDir(), "new", "image.tar")
		check(t, os.Chtimes(program.Binary, time.Time{}, time.Unix(int64(i)*1000, 0)))
		check(t, program.Save(path, "example.com/team/stork-lite:v1"))
		tag, err := name.NewTag("example.com/team/stork-lite:v1")
		check(t, err)
		saved, err := tarball.ImageFromPath(path, &tag)
		check(t, err)
		wantStorkLite(t, saved, "arm64")
		archives[i], err = os.ReadFile(path)
		check(t, err)
	}
	if !bytes.Equal(archives[0], archives[1]) {
		t.Error("two builds differ")
	}
}

func TestABadNameIsRefusedByName(t *testing.T) {
	err := storkLite(t, "amd64").Save(filepath.Join(t.TempDir(), "image.tar"), "Stork Lite")
	if err == nil || !strings.Contains(err.Error(), `"Stork Lite" is no image name`) {
		t.Errorf("got %v", err)
	}
}

func TestPushSendsEachPlatformWithDockersCredentials(t *testing.T) {
	inner := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "ci" || password != "secret" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		inner.ServeHTTP(w, r)
	}))
	defer server.Close()
	host, home := server.Listener.Addr().String(), t.TempDir()
	reference, programs := host+"/stork-lite:v1", []image.Program{storkLite(t, "amd64"), storkLite(t, "arm64")}
	t.Setenv("HOME", home)
	t.Setenv("DOCKER_CONFIG", home)
	if _, err := image.Push(t.Context(), reference, programs...); err == nil || !strings.Contains(err.Error(), "401") {
		t.Errorf("with no credentials: %v", err)
	}
	check(t, os.WriteFile(filepath.Join(home, "config.json"), fmt.Appendf(nil, `{"auths":{%q:{"username":"ci","password":"secret"}}}`, host), 0o600))

	byDigest, err := image.Push(t.Context(), reference, programs...)

	check(t, err)
	for _, architecture := range []string{"amd64", "arm64"} {
		for _, spelling := range []string{reference, byDigest} {
			parsed, err := name.ParseReference(spelling)
			check(t, err)
			pulled, err := remote.Image(parsed, remote.WithAuthFromKeychain(authn.DefaultKeychain), remote.WithPlatform(v1.Platform{OS: "linux", Architecture: architecture}))
			check(t, err)
			wantStorkLite(t, pulled, architecture)
		}
	}
}
