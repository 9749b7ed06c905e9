// Command image packs stork-lite's binaries into its container image, for the Makefile.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/stork-lite/stork-lite/internal/image"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(args []string) error {
	switch {
	case len(args) == 4 && args[0] == "save":
		return program(args[2]).Save(args[3], args[1])
	case len(args) > 2 && args[0] == "push":
		var platforms []image.Program
		for _, binary := range args[2:] {
			platforms = append(platforms, program(binary))
		}
		pushed, err := image.Push(context.Background(), args[1], platforms...)
		if err == nil {
			fmt.Println(pushed)
		}
		return err
	}
	return errors.New("usage: image save IMAGE BINARY ARCHIVE | image push IMAGE BINARY [BINARY]")
}

// program takes the architecture from the binary's folder, such as linux_arm64.
func program(binary string) image.Program {
	return image.StorkLite(binary, strings.TrimPrefix(filepath.Base(filepath.Dir(binary)), "linux_"))
}
