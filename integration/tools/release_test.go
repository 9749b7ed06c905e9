package tools

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
)

const program = "#!/bin/sh\n"

func serveRelease(t *testing.T) string {
	var archive bytes.Buffer
	zipper := gzip.NewWriter(&archive)
	packer := tar.NewWriter(zipper)
	content := fstest.MapFS{"v1/README": {Data: []byte("read me")}, "v1/tool": {Data: []byte(program)}}
	if err := errors.Join(packer.AddFS(content), packer.Close(), zipper.Close()); err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(http.FileServerFS(fstest.MapFS{
		"tool":        {Data: []byte(program)},
		"tool.tar.gz": {Data: archive.Bytes()},
		"damaged":     {Data: []byte(program[1:])},
		"SUMS":        {Data: fmt.Appendf(nil, "%x  tool\n%x  tool.tar.gz\n", sha256.Sum256([]byte(program)), sha256.Sum256(archive.Bytes()))},
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestMissingProgramIsDownloadedOnlyIfItsChecksumIsListed(t *testing.T) {
	release := serveRelease(t)
	for file, complaint := range map[string]string{"tool": "", "tool.tar.gz": "", "damaged": "does not list", "absent": "404"} {
		t.Run(file, func(t *testing.T) {
			for _, variable := range []string{"PATH", "HOME", "XDG_CACHE_HOME", FolderVariable} {
				t.Setenv(variable, t.TempDir())
			}
			path, err := archived("tool", "tool", "1.0.0", release+"/"+file, release+"/SUMS").findOne(t.Context())
			if complaint != "" {
				if err == nil || !strings.Contains(err.Error(), complaint) || !strings.Contains(err.Error(), "put tool on PATH") {
					t.Errorf("got %v; want %q, and what to install", err, complaint)
				}
			} else if got, readErr := os.ReadFile(path); string(got) != program {
				t.Errorf("got %q, %v, %v", got, err, readErr)
			}
		})
	}
}

func TestNamedFolderComesBeforePATH(t *testing.T) {
	for _, variable := range []string{"PATH", FolderVariable} {
		t.Setenv(variable, t.TempDir())
		if err := os.WriteFile(filepath.Join(os.Getenv(variable), "kubectl"), []byte(program), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := Kubectl(t.Context()); got != filepath.Join(os.Getenv(FolderVariable), "kubectl") {
		t.Errorf("got %s, %v", got, err)
	}
}
