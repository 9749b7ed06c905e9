package process

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
)

// These lie below the ports that the kernel gives to outgoing connections and to listeners on port 0.
const firstPort, portCount = 20000, 10000

// Ports hands out TCP ports that stay ours while their server is down, however many control planes run at once.
// Holding the UDP port of the same number is the reservation, which thus ends with this program.
type Ports struct {
	mu   sync.Mutex
	held []net.PacketConn
}

// Address reserves a port, and returns it as "127.0.0.1:port".
func (p *Ports) Address() (string, error) {
	for range 1000 {
		address := fmt.Sprintf("127.0.0.1:%d", firstPort+rand.IntN(portCount))
		reservation, err := net.ListenPacket("udp", address)
		if err != nil {
			continue
		}
		trial, err := net.Listen("tcp", address)
		if err != nil {
			reservation.Close()
			continue
		}
		p.mu.Lock()
		p.held = append(p.held, reservation)
		p.mu.Unlock()
		return address, trial.Close()
	}
	return "", errors.New("found no free port on 127.0.0.1")
}

// Release gives all the ports back.
func (p *Ports) Release() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, reservation := range p.held {
		reservation.Close()
	}
	p.held = nil
}

// Port returns the port of an address that Ports gave.
func Port(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return port
}
