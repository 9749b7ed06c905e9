package cluster

import (
	"cmp"
	"slices"
	"unique"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"github.com/stork-lite/stork-lite/internal/model"
	"github.com/stork-lite/stork-lite/internal/watch"
	"github.com/stork-lite/stork-lite/pkg/placement"
)

// NewClaim is a claim that will be provisioned on whichever node its pod gets.
type NewClaim struct {
	model.Key
	Class string
	Size  model.Bytes
}

func (c *Cache) addUnboundClaim(input *Input, volume *placement.Volume, claim *model.PodClaim) {
	if claim.Claim.SelectedNode != "" {
		input.SelectedNode = claim.Claim.SelectedNode
		return
	}
	input.NewClaims = append(input.NewClaims, NewClaim{input.Pod.GetClaimKey(claim.Name), claim.GetClassName(), claim.Claim.Size})
	c.addClone(input, claim)
	static := c.findStaticMatches(claim)
	volume.StaticMatches = static.foreign
	if claim.IsDelayed() {
		c.addCapacityRequest(input, volume, claim.Class, placement.NewClaim{Size: claim.Claim.Size, Static: static.all})
	}
}

// CanUseCapacity reports whether the pools of class, if it has any, count for its new claims.
// They do not if the claims are bound before their pods are scheduled, or if the CSIDriver does not set storageCapacity.
func (c *Cache) CanUseCapacity(class *model.ClassInfo) bool {
	csiDriver := c.GetCSIDriver(model.TranslateProvisioner(class.Provisioner, nil))
	return class.WaitsForConsumer && (csiDriver == nil || csiDriver.PublishesCapacity)
}

// addCapacityRequest adds claim to the request for class, unless the class's capacity does not count.
func (c *Cache) addCapacityRequest(input *Input, volume *placement.Volume, class *model.ClassInfo, claim placement.NewClaim) {
	mode, err := class.ParseCapacityMode()
	if err != nil {
		input.addNotice(placement.UnreadableKey, err.Error())
	}
	csiDriver, published := c.GetCSIDriver(volume.Storage.Provisioner), c.hasPools(class.Name)
	if mode == model.CapacityOff || !c.CanUseCapacity(class) || csiDriver == nil && !published {
		return
	}
	index := slices.IndexFunc(input.CapacityRequests, func(request placement.CapacityRequest) bool { return request.Class == class.Name })
	if index < 0 {
		index = len(input.CapacityRequests)
		input.CapacityRequests = append(input.CapacityRequests, placement.CapacityRequest{
			Class: unique.Make(class.Name).Value(), Strict: mode == model.CapacityStrict, Tracked: csiDriver != nil, Published: published, Unscored: true,
		})
	}
	request := &input.CapacityRequests[index]
	request.Claims = append(request.Claims, claim)
	request.Unscored = request.Unscored && (volume.Options.SkipScoring || claim.Static != nil)
}

// ListPools returns the pools by ID, with nil where there is none. While generation stays the same, no node reaches another pool.
func (c *Cache) ListPools() (_ []*model.Pool, generation int) {
	c.RLock()
	defer c.RUnlock()
	return slices.Clone(c.topology.poolsByID), c.topology.generation
}

func (c *Cache) hasPools(class string) bool {
	c.RLock()
	defer c.RUnlock()
	return c.topology.poolCounts[class] > 0
}

// convertSnapshot keeps the name of the snapshot's content, because the claim that it names may have been replaced since.
func convertSnapshot(snapshot *unstructured.Unstructured) *string {
	return new(watch.GetNestedString(snapshot, "status", "boundVolumeSnapshotContentName"))
}

func convertSnapshotContent(content *unstructured.Unstructured) *model.VolumeID {
	return &model.VolumeID{Driver: watch.GetNestedString(content, "spec", "driver"), Handle: watch.GetNestedString(content, "spec", "source", "volumeHandle")}
}

func (c *Cache) addClone(input *Input, claim *model.PodClaim) {
	c.RLock()
	defer c.RUnlock()
	clone := placement.Clone{Claim: claim.Name}
	var original *model.VolumeInfo
	switch source := model.GetDataSource(claim.Claim.Unbound); source.Kind {
	case model.ClaimSource:
		clone.Source = "claim " + source.Name
		if sourceClaim := c.claims.Rows[source.Key]; sourceClaim != nil {
			original = c.volumes.Rows[model.Key{Name: sourceClaim.VolumeName}]
		}
	case model.SnapshotSource:
		clone.Source = "the source of snapshot " + source.Name
		id := c.snapshotContents.Rows[model.Key{Name: ptr.Deref(c.snapshots.Rows[source.Key], "")}]
		original = cmp.Or(c.pinnedByID[ptr.Deref(id, model.VolumeID{})]...)
	default:
		return
	}
	if original != nil {
		// Any label that selects one node will do, because the copy must be made within the same topology.
		for _, label := range original.ListPinLabels() {
			if nodes := c.topology.nodesByLabel[label]; len(nodes) == 1 {
				clone.Node = nodes[0]
			}
		}
	}
	input.Clones = append(input.Clones, clone)
}
