//go:build faults

package faults_test

import (
	"bytes"
	"testing"
	"time"

	"github.com/stork-lite/stork-lite/integration/stork"
	"github.com/stork-lite/stork-lite/internal/certs"
)

func TestCARotationUnderLoadFailsNoCall(t *testing.T) {
	s := suite.StartFresh(t, stork.Spec{Replicas: 3, Flags: []string{"--verbose"}})
	before := awaitSecret(s, 1)
	traffic, stopShaking := startTraffic(s), keepShakingHands(s)

	shorten(s, before, certs.BundleKey, 40*time.Second)

	if early := awaitSecret(s, 2); !bytes.Equal(early.Data[certs.LeafKey], before.Data[certs.LeafKey]) {
		t.Error("the leaf was switched as soon as the next CA was published")
	}
	if after := awaitSecret(s, 1); bytes.Equal(after.Data[certs.CAKeyKey], before.Data[certs.CAKeyKey]) {
		t.Error("the old CA still signs")
	}
	traffic.finish(tally{})
	s.Must(stopShaking())
}
