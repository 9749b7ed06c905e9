package process

import (
	"io"
	"net"
	"sync"
)

// Proxy forwards TCP connections on loopback.
type Proxy struct {
	listener net.Listener
	backend  func() string

	mu   sync.Mutex
	open map[net.Conn]struct{}
}

// NewProxy asks backend where to send each new connection. An empty answer closes the connection.
func NewProxy(backend func() string) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{listener: listener, backend: backend, open: map[net.Conn]struct{}{}}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.Forward(client)
		}
	}()
	return p, nil
}

// Address is where the proxy listens.
func (p *Proxy) Address() string { return p.listener.Addr().String() }

// Forward serves a connection until either side closes it.
func (p *Proxy) Forward(client net.Conn) {
	p.mu.Lock()
	p.open[client] = struct{}{}
	p.mu.Unlock()
	defer func() {
		client.Close()
		p.mu.Lock()
		delete(p.open, client)
		p.mu.Unlock()
	}()
	address := p.backend()
	if address == "" {
		return
	}
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(server, client)
		server.Close()
	}()
	_, _ = io.Copy(client, server)
}

// Drop closes the connections that are open.
func (p *Proxy) Drop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for client := range p.open {
		client.Close()
	}
}

// Close stops the proxy.
func (p *Proxy) Close() {
	p.listener.Close()
	p.Drop()
}
