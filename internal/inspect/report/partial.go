package report

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/stork-lite/stork-lite/internal/inspect/diagnosis"
	"github.com/stork-lite/stork-lite/internal/inspect/printer"
	"github.com/stork-lite/stork-lite/internal/routing"
)

// Unread is load.Snapshot.Unread.
type Unread []string

func (u Unread) print(page *printer.Page) {
	if len(u) > 0 {
		page.Heading("NOT READ")
		page.Line(printer.Yellow.Of("%s", strings.Join(u, ", ")))
		page.Line(printer.Faint.Of("A fault may not show without these. They need a whole dump, or the ClusterRole stork-lite-reader."))
	}
}

// UnknownRouting is the outcome for a pod whose volumes could not be read.
const UnknownRouting routing.Outcome = "unknown"

// describeClaims returns what the claims alone tell of the pod's volumes.
func describeClaims(s *diagnosis.PodContext) []Volume {
	volumes := make([]Volume, len(s.Claims))
	for i, claim := range s.Claims {
		volumes[i] = Volume{Claim: claim.Name, Name: cmp.Or(claim.Object, &corev1.PersistentVolumeClaim{}).Spec.VolumeName, Missing: claim.Object == nil}
	}
	return volumes
}
