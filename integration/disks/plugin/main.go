// Command plugin is the node plugin of both drivers of package disks, and registers them with the kubelet.
package main

import (
	"context"
	"log"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"github.com/stork-lite/stork-lite/integration/disks"
)

// host is where the node's root is mounted. The image is bare, so the node's own programs do the work.
const host = "/host"

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	if err := run(ctx, os.Getenv("NODE")); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, name string) error {
	if err := syscall.Chroot(host); err != nil {
		return err
	}
	if err := os.Chdir("/"); err != nil {
		return err
	}
	if err := disks.MakeDisk(disks.LocalDisk); err != nil {
		return err
	}
	servers, ctx := errgroup.WithContext(ctx)
	servers.Go(func() error {
		return serve(ctx, disks.Local, &node{name: name, disk: disks.LocalDisk, topology: &csi.Topology{Segments: map[string]string{disks.TopologyKey: name}}})
	})
	servers.Go(func() error { return serve(ctx, disks.Shared, &node{name: name, disk: disks.SharedDisk}) })
	return servers.Wait()
}

// serve answers on a socket in the folder that the kubelet watches. Closing it removes it, which unregisters the driver.
func serve(ctx context.Context, driver string, plugin *node) error {
	socket := filepath.Join("/var/lib/kubelet/plugins_registry", driver+".sock")
	if err := os.RemoveAll(socket); err != nil {
		return err
	}
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	server := grpc.NewServer()
	registration.RegisterRegistrationServer(server, registrar{driver: driver, socket: socket})
	csi.RegisterNodeServer(server, plugin)
	context.AfterFunc(ctx, server.Stop)
	return server.Serve(listener)
}

type registrar struct {
	registration.UnimplementedRegistrationServer
	driver, socket string
}

func (r registrar) GetInfo(context.Context, *registration.InfoRequest) (*registration.PluginInfo, error) {
	return &registration.PluginInfo{Type: registration.CSIPlugin, Name: r.driver, Endpoint: r.socket, SupportedVersions: []string{"1.0.0"}}, nil
}

func (r registrar) NotifyRegistrationStatus(_ context.Context, status *registration.RegistrationStatus) (*registration.RegistrationStatusResponse, error) {
	log.Printf("%s: registered %t %s", r.driver, status.PluginRegistered, status.Error)
	return &registration.RegistrationStatusResponse{}, nil
}
