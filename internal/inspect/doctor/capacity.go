package doctor

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/stork-lite/stork-lite/internal/inspect/load"
	"github.com/stork-lite/stork-lite/internal/inspect/printer"
	"github.com/stork-lite/stork-lite/internal/inspect/report"
	"github.com/stork-lite/stork-lite/internal/keys"
	"github.com/stork-lite/stork-lite/internal/model"
	"github.com/stork-lite/stork-lite/pkg/placement"
)

// checkCapacity warns where strict would have spared a pod. Nothing tells a thin pool from one that can fill
// up, so without such a sign it only names the classes, in a remark for the line that says that all is well.
func checkCapacity(n *notes, snapshot *load.Snapshot, status *report.Status) (remark string) {
	const setStrict = "Unless its pools are thin: kubectl annotate storageclass %s " + keys.Capacity + "=strict"
	published := sets.Set[string]{}
	for _, pool := range status.Pools {
		published.Insert(pool.Class)
	}
	// The capacity of an advisory class affects placement without being enforced.
	var advisory, ineffective []string
	for class := range snapshot.Classes.ListInNamespace("") {
		info := model.NewClassInfo(class)
		mode, _ := info.ParseCapacityMode() // An invalid mode is the default.
		switch isUsed := published.Has(class.Name) && snapshot.Cache.CanUseCapacity(info); {
		case isUsed && mode == model.CapacityDefault:
			advisory = append(advisory, class.Name)
		case !isUsed && mode == model.CapacityStrict:
			ineffective = append(ineffective, class.Name)
		}
	}
	for _, pool := range status.Pools {
		if slices.Contains(advisory, pool.Class) && pool.Left() < 0 {
			n.warn(fmt.Sprintf("pending claims of class %s exceed the free capacity of a pool, which strict would refuse", pool.Class), fmt.Sprintf(setStrict, pool.Class))
		}
	}
	for _, pod := range status.Waiting {
		if pod.Cause.Code != placement.ProvisioningFailed || !strings.Contains(pod.Reason, "ResourceExhausted") {
			continue
		}
		if class := storagehelpers.GetPersistentVolumeClaimClass(snapshot.Claims.Get(pod.Namespace, path.Base(pod.Cause.Object))); slices.Contains(advisory, class) {
			n.warn(fmt.Sprintf("claims of class %s are sent to pools that have no room, which strict would refuse", class), fmt.Sprintf(setStrict, class))
		}
	}
	if len(ineffective) > 0 {
		n.warn(fmt.Sprintf("%s: strict has no effect in %s", keys.Capacity, printer.FormatTruncatedList(ineffective)), "It needs a class with WaitForFirstConsumer, and a driver that publishes CSIStorageCapacity objects")
	}
	if len(advisory) == 0 {
		return ""
	}
	return fmt.Sprintf("; %s: strict would keep pools from being overfilled in %s", keys.Capacity, printer.FormatTruncatedList(advisory))
}
