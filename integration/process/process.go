// Package process runs child processes that cannot outlive their parent, and gives them ports on loopback.
package process

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// gracePeriod is the time from SIGTERM to SIGKILL, as for a pod.
const gracePeriod = 30 * time.Second

// Process is a command line that can be started and stopped any number of times. Its runs share one log.
type Process struct {
	// Name tells it from the others in messages.
	Name string
	// Command and Env, which is added to our own environment, take effect at the next start.
	Command, Env []string

	logPath string
	mu      sync.Mutex
	latest  *run
}

type run struct {
	process *os.Process
	ended   chan struct{}
	err     error // set before ended is closed
}

// New returns a process that has not been started, and that will log to a file in the folder.
func New(folder, name string, command ...string) *Process {
	never := &run{ended: make(chan struct{})}
	close(never.ended)
	return &Process{Name: name, Command: command, logPath: filepath.Join(folder, name+".log"), latest: never}
}

// Start starts the process, unless it is running.
func (p *Process) Start() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.latest.running() {
		return nil
	}
	log, err := os.OpenFile(p.logPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(p.Command[0], p.Command[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, childAttributes()
	cmd.Env = slices.Concat(os.Environ(), []string{"NO_PROXY=*", "no_proxy=*"}, p.Env)
	next, started := &run{ended: make(chan struct{})}, make(chan error)
	go func() {
		// Linux kills the child when the thread that started it ends, so keep that thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			next.err = cmd.Wait()
			close(next.ended)
		}
	}()
	if err := <-started; err != nil {
		return fmt.Errorf("starting %s: %w", p.Name, err)
	}
	next.process, p.latest = cmd.Process, next
	return nil
}

func (r *run) running() bool {
	select {
	case <-r.ended:
		return false
	default:
		return true
	}
}

func (p *Process) current() *run {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.latest
}

// Running reports whether it has been started and has not ended.
func (p *Process) Running() bool { return p.current().running() }

// PID returns the id of the running process, or 0.
func (p *Process) PID() int {
	if r := p.current(); r.running() {
		return r.process.Pid
	}
	return 0
}

// Signal sends a signal, such as SIGSTOP, if the process is running.
func (p *Process) Signal(signal os.Signal) {
	if r := p.current(); r.running() {
		_ = r.process.Signal(signal) // fails only if it has just ended
	}
}

// Wait waits for the latest run to end, and returns nil if it exited with status 0.
func (p *Process) Wait() error {
	r := p.current()
	<-r.ended
	return r.err
}

// Stop sends SIGTERM, and SIGKILL after 30 seconds. It returns as Wait does.
func (p *Process) Stop() error {
	p.Signal(syscall.SIGTERM)
	defer time.AfterFunc(gracePeriod, func() { p.Signal(syscall.SIGKILL) }).Stop()
	return p.Wait()
}

// Kill is kill -9, and waits for the end.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.current().ended
}

// Log returns all that it has written to stdout and stderr.
func (p *Process) Log() string {
	content, _ := os.ReadFile(p.logPath) // absent before the first start
	return string(content)
}

// Tail returns the end of its log under a heading, for a failure's report.
func (p *Process) Tail(lines int) string {
	all := strings.SplitAfter(p.Log(), "\n")
	return fmt.Sprintf("--- end of the log of %s\n%s", p.Name, strings.Join(all[max(0, len(all)-lines-1):], ""))
}

// Ended returns an error with the end of the log if the process is not running.
func (p *Process) Ended() error {
	if r := p.current(); !r.running() {
		return errors.Join(fmt.Errorf("%s is not running", p.Name), r.err, errors.New(p.Tail(20)))
	}
	return nil
}

// Output runs a short command and returns its stdout. An error quotes its stderr.
func Output(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s %s: %w\n%s", filepath.Base(cmd.Path), strings.Join(cmd.Args[1:], " "), err, bytes.TrimSpace(stderr.Bytes()))
	}
	return string(output), err
}

// Lock waits until no other process holds the file's lock, and takes it.
func Lock(path string) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return func() { file.Close() }, nil
}
