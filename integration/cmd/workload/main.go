// Command workload is what the pods of the tests on real nodes run. What it reads from its disks goes to its log.
//
//	workload serve   keeps a record on each volume under /mnt, and waits for SIGTERM
//	workload read    prints those records
//	workload kill ID kills the first process of the container with this ID; needs the node's process namespace
//
// With any other argument it only waits, like the pause image.
package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"syscall"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	if err := run(ctx, append(os.Args[1:], "", "")); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, args []string) error {
	switch args[0] {
	case "read":
		return eachRecord(show)
	case "kill":
		return kill(args[1])
	case "serve":
		if err := errors.Join(eachRecord(writeOnce), eachRecord(show)); err != nil {
			return err
		}
	}
	<-ctx.Done()
	return nil
}

func eachRecord(do func(path string) error) error {
	volumes, err := os.ReadDir("/mnt")
	for _, volume := range volumes {
		err = errors.Join(err, do(filepath.Join("/mnt", volume.Name(), "record")))
	}
	return err
}

// writeOnce leaves a record that is there, so a pod that prints an earlier pod's record has that pod's data.
func writeOnce(path string) error {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o644)
	if errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	_, err = file.WriteString(rand.Text())
	return errors.Join(err, file.Sync(), file.Close())
}

func show(path string) error {
	record, err := os.ReadFile(path)
	if err == nil {
		fmt.Printf("record %s\n", record)
	}
	return err
}

func kill(container string) error {
	groups, err := filepath.Glob("/proc/[0-9]*/cgroup")
	if err != nil {
		return err
	}
	for _, group := range groups {
		if content, _ := os.ReadFile(group); container != "" && bytes.Contains(content, []byte(container)) { // the process may have ended
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(group))) // the pattern matches only numbers
			return syscall.Kill(pid, syscall.SIGKILL)
		}
	}
	return fmt.Errorf("no process is in the container %q", container)
}
