# A long-lived CA signs the serving certificate, so that a renewal leaves caBundle as it is.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: stork-lite-self-signed
  namespace: stork-system
  labels: {app.kubernetes.io/name: stork-lite}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: stork-lite-ca
  namespace: stork-system
  labels: {app.kubernetes.io/name: stork-lite}
spec:
  isCA: true
  commonName: stork-lite
  duration: 87600h
  secretName: stork-lite-ca
  # With the same key, a renewed CA still vouches for the certificate in use.
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: stork-lite-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: stork-lite-ca
  namespace: stork-system
  labels: {app.kubernetes.io/name: stork-lite}
spec:
  ca: {secretName: stork-lite-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: stork-lite-serving
  namespace: stork-system
  labels: {app.kubernetes.io/name: stork-lite}
spec:
  dnsNames: [stork-service.stork-system.svc]
  secretName: stork-lite-serving
  privateKey: {algorithm: ECDSA, size: 256}
  issuerRef: {kind: Issuer, name: stork-lite-ca}
