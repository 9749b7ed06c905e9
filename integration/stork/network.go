package stork

import (
	"strings"

	"github.com/stork-lite/stork-lite/integration/process"
)

// network maps the ports that a pod's command lines name to the addresses that stand in for them.
type network map[string]listener

type listener struct {
	flag    string
	address string
	// private marks a port that the manifests bind to loopback, which neither a Service nor a probe can reach.
	private bool
}

// relocate gives each flag that names a port to listen on a free one on loopback.
func (n network) relocate(args []string, ports *process.Ports) error {
	for i, arg := range args {
		flag, value, _ := strings.Cut(arg, "=")
		onlyPort := flag == "--port" || flag == "--secure-port"
		if !onlyPort && flag != "--extender-address" && flag != "--metrics-address" {
			continue
		}
		address, err := ports.Address()
		if err != nil {
			return err
		}
		if onlyPort {
			n[value] = listener{flag: flag, address: address}
			args[i] = flag + "=" + process.Port(address)
		} else {
			n[process.Port(value)] = listener{flag: flag, address: address, private: strings.HasPrefix(value, "127.")}
			args[i] = flag + "=" + address
		}
	}
	return nil
}

// addressOf returns the address that this flag was given.
func (n network) addressOf(flag string) string {
	for _, listener := range n {
		if listener.flag == flag {
			return listener.address
		}
	}
	return ""
}

// rewrite replaces the pod's own loopback addresses in a file.
func (n network) rewrite(content string) string {
	var pairs []string
	for port, listener := range n {
		pairs = append(pairs, "127.0.0.1:"+port, listener.address)
	}
	return strings.NewReplacer(pairs...).Replace(content)
}
