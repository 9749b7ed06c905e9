package scenario

import "github.com/stork-lite/stork-lite/integration/controlplane"

// InsertWatchProxy sends the daemons' API requests through a new proxy until the test ends. It needs Spec.Severable.
func (s *Scenario) InsertWatchProxy() *controlplane.WatchProxy {
	s.T.Helper()
	proxy, err := s.ControlPlane().StartWatchProxy()
	s.Must(err)
	redirect := func(address string) {
		for _, replica := range s.Stork().Pods() {
			replica.Redirect(address)
		}
	}
	redirect(proxy.Listener.Addr().String())
	s.T.Cleanup(func() {
		redirect(s.ControlPlane().APIAddress())
		proxy.CloseClientConnections()
		proxy.Close()
	})
	return proxy
}
