// Package disks is a small CSI driver for tests on real kubelets. A volume is a stretch of a disk, mapped
// by a loop device and holding ext4. Package plugin runs on the nodes, and package controller beside the tests.
package disks

import (
	"errors"
	"os"
)

// The two drivers. Each has a StorageClass of its name.
const (
	// Local volumes are on their node's own disk. They need no attaching, and their pools publish their capacity.
	Local = "local.disks.example.com"
	// Shared volumes are on a disk that all nodes see, and attach to one node at a time.
	Shared = "shared.disks.example.com"
)

// Paths on a node.
const (
	LocalDisk  = "/var/lib/disks/local"
	SharedDisk = "/var/lib/disks/shared"
)

// TopologyKey is the node label that pins a Local volume.
const TopologyKey = "disks.example.com/node"

// The keys that say where on its disk a volume is, in bytes. A Shared volume gets them only by being attached.
const (
	OffsetKey = "offset"
	SizeKey   = "size"
)

// diskSize is ample, because no stretch is used twice. The files are sparse.
const diskSize = 256 << 30

// MakeDisk creates the file that is a disk, and leaves one that exists as it is.
func MakeDisk(path string) error {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(file.Truncate(diskSize), file.Close())
}
