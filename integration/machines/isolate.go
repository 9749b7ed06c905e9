package machines

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"

	"github.com/stork-lite/stork-lite/integration/tools"
)

// isolatedVariable tells this program that it is the copy in the network namespace.
const isolatedVariable = "STORK_LITE_ISOLATED"

// Isolated calls use in a copy of this program, in a new network namespace with no route out. Before that it installs
// what the machines need, and calls fetch for whatever else needs the network. The copy's temporary files end with it.
func Isolated(ctx context.Context, fetch, use func(context.Context) error) error {
	if os.Getenv(isolatedVariable) != "" {
		return use(ctx)
	}
	if err := checkHost(); err != nil {
		return err
	}
	if err := installHostPrograms(ctx); err != nil {
		return err
	}
	servers, err := tools.FindServers(ctx, "")
	if err != nil {
		return err
	}
	if _, err := rootImage(ctx, servers); err != nil {
		return err
	}
	if err := fetch(ctx); err != nil {
		return err
	}
	folder, err := os.MkdirTemp("", "stork-lite-machines-")
	if err != nil {
		return err
	}
	// As process 1 of its own namespace, the copy takes every descendant with it when it ends.
	isolated := exec.CommandContext(ctx, "unshare", append([]string{"--net", "--pid", "--mount-proc", "--kill-child", "--"}, os.Args...)...)
	isolated.Env = append(os.Environ(), isolatedVariable+"=true", "TMPDIR="+folder, "NO_PROXY=*", "no_proxy=*")
	isolated.Stdout, isolated.Stderr = os.Stdout, os.Stderr
	return errors.Join(isolated.Run(), os.RemoveAll(folder))
}

// wire makes a bridge with a tap device for each machine, and routes each range of pods through its machine.
func wire(ctx context.Context, machines []*machine) error {
	if interfaces, err := net.InterfaceAddrs(); err != nil || len(interfaces) > 0 {
		return errors.Join(err, fmt.Errorf("the machines run only in a new network namespace, and this one has the addresses %v", interfaces))
	}
	commands := [][]string{
		{"ip", "link", "set", "lo", "up"},
		{"ip", "link", "add", bridge, "address", "52:54:00:00:00:01", "up", "type", "bridge"},
		{"ip", "address", "add", gateway + "/24", "dev", bridge},
	}
	for _, m := range machines {
		commands = append(commands,
			[]string{"ip", "tuntap", "add", m.name(), "mode", "tap"},
			[]string{"ip", "link", "set", m.name(), "master", bridge, "up"},
			// A host that is off then drops packets, as behind a router. Otherwise ARP would soon report it unreachable.
			[]string{"ip", "neighbour", "add", m.address(), "lladdr", m.mac(), "dev", bridge},
			[]string{"ip", "route", "add", m.pods(), "via", m.address()})
	}
	return run(ctx, commands...)
}
