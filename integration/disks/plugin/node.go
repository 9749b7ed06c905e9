package main

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"

	"github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/stork-lite/stork-lite/integration/disks"
)

// Each script can be run again, since the kubelet repeats calls. The kernel frees a loop device with its last mount.
const (
	// Direct I/O keeps a node from reading what it cached before another node wrote.
	stageScript = `mountpoint -q "$1" && exit
device=$(losetup --find --show --direct-io=on --offset "$3" --sizelimit "$4" "$2")
trap 'losetup --detach "$device"' EXIT
blkid --probe "$device" || mkfs.ext4 -q -E nodiscard "$device"
mount -t ext4 "$device" "$1"
chmod 777 "$1"`
	publishScript = `mountpoint -q "$1" || { mkdir -p "$1"; mount --bind "$2" "$1"; }`
	unmountScript = `if mountpoint -q "$1"; then umount "$1"; fi`
)

// node is CSI's Node service for the volumes on one disk.
type node struct {
	csi.UnimplementedNodeServer
	name, disk string
	topology   *csi.Topology
}

func (n *node) NodeGetInfo(context.Context, *csi.NodeGetInfoRequest) (*csi.NodeGetInfoResponse, error) {
	return &csi.NodeGetInfoResponse{NodeId: n.name, AccessibleTopology: n.topology}, nil
}

func (n *node) NodeGetCapabilities(context.Context, *csi.NodeGetCapabilitiesRequest) (*csi.NodeGetCapabilitiesResponse, error) {
	staging := &csi.NodeServiceCapability_Rpc{Rpc: &csi.NodeServiceCapability_RPC{Type: csi.NodeServiceCapability_RPC_STAGE_UNSTAGE_VOLUME}}
	return &csi.NodeGetCapabilitiesResponse{Capabilities: []*csi.NodeServiceCapability{{Type: staging}}}, nil
}

func (n *node) NodeStageVolume(ctx context.Context, request *csi.NodeStageVolumeRequest) (*csi.NodeStageVolumeResponse, error) {
	stretch := request.VolumeContext
	if n.disk == disks.SharedDisk {
		stretch = request.PublishContext
	}
	return &csi.NodeStageVolumeResponse{}, shell(ctx, stageScript, request.StagingTargetPath, n.disk, stretch[disks.OffsetKey], stretch[disks.SizeKey])
}

func (n *node) NodeUnstageVolume(ctx context.Context, request *csi.NodeUnstageVolumeRequest) (*csi.NodeUnstageVolumeResponse, error) {
	return &csi.NodeUnstageVolumeResponse{}, shell(ctx, unmountScript, request.StagingTargetPath)
}

func (n *node) NodePublishVolume(ctx context.Context, request *csi.NodePublishVolumeRequest) (*csi.NodePublishVolumeResponse, error) {
	return &csi.NodePublishVolumeResponse{}, shell(ctx, publishScript, request.TargetPath, request.StagingTargetPath)
}

func (n *node) NodeUnpublishVolume(ctx context.Context, request *csi.NodeUnpublishVolumeRequest) (*csi.NodeUnpublishVolumeResponse, error) {
	return &csi.NodeUnpublishVolumeResponse{}, shell(ctx, unmountScript+`; rm -df "$1"`, request.TargetPath)
}

func shell(ctx context.Context, script string, args ...string) error {
	cmd := exec.CommandContext(ctx, "/bin/sh", append([]string{"-ec", script, "sh"}, args...)...)
	cmd.Env = []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin"}
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, bytes.TrimSpace(output))
	}
	return nil
}
