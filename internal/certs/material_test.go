package certs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"math/big"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// This Secret, caught early in a rotation, is built with none of the package's code: it pins the stored format.
func TestStoredFormat(t *testing.T) {
	type issued struct {
		template        *x509.Certificate
		key             *ecdsa.PrivateKey
		certPEM, keyPEM string
	}
	build := func(serial int64, made time.Time, parent *issued) *issued {
		i := &issued{key: must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), template: &x509.Certificate{
			SerialNumber: big.NewInt(serial), NotBefore: made.Add(-time.Hour), NotAfter: made.AddDate(5, 0, 0),
			IsCA: parent == nil, BasicConstraintsValid: true, DNSNames: []string{host},
		}}
		if parent == nil {
			parent = i
		}
		der := must(x509.CreateCertificate(rand.Reader, i.template, parent.template, i.key.Public(), parent.key))
		i.certPEM = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
		i.keyPEM = string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: must(x509.MarshalECPrivateKey(i.key))}))
		return i
	}
	ca, next := build(1, epoch.AddDate(-1, 0, 0), nil), build(2, epoch, nil)
	leaf := build(3, epoch.AddDate(-1, 0, 0), ca)
	stored := data{
		"ca.crt":               []byte(ca.certPEM + next.certPEM),
		"ca.key":               []byte(ca.keyPEM),
		"next-ca.key":          []byte(next.keyPEM),
		"tls.crt":              []byte(leaf.certPEM),
		"tls.key":              []byte(leaf.keyPEM),
		"token":                []byte("4N6Q2XJ7KZ3M5PWBTRVYHCDFGA"),
		"from-a-later-release": []byte("kept"),
	}

	written, _ := step(t, stored, material{}, []string{host}, epoch.Add(10*time.Minute-time.Second))
	if diff := cmp.Diff(stored, written); diff != "" {
		t.Errorf("the Secret was rewritten before its time:\n%s", diff)
	}

	written, _ = step(t, stored, material{}, []string{host}, epoch.Add(10*time.Minute))
	delete(stored, "next-ca.key")
	stored["ca.key"], stored["tls.crt"], stored["tls.key"] = []byte(next.keyPEM), written["tls.crt"], written["tls.key"]
	if diff := cmp.Diff(stored, written); diff != "" {
		t.Errorf("the rotation was not carried on:\n%s", diff)
	}
}
