// Package certs keeps the serving certificate that the replicas share, and replaces it under an
// overlap, so that no caller ever meets a certificate that it does not trust.
package certs

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
)

// validity is how long a pair lasts. It is long because an outage at expiry fails closed. A pair is
// replaced at two thirds of it.
const validity = 365 * 24 * time.Hour

// pair is a serving certificate, its key and its CA, in PEM.
type pair struct{ cert, key, ca []byte }

func (p pair) equal(other pair) bool {
	return bytes.Equal(p.cert, other.cert) && bytes.Equal(p.ca, other.ca)
}

// load checks that the API server would accept the pair for host, as of now.
func (p pair) load(host string) (*tls.Certificate, error) {
	certificate, err := tls.X509KeyPair(p.cert, p.key)
	if err != nil {
		return nil, err
	}
	options := x509.VerifyOptions{DNSName: host, Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool()}
	if !options.Roots.AppendCertsFromPEM(p.ca) {
		return nil, errors.New("there is no CA certificate")
	}
	options.Intermediates.AppendCertsFromPEM(p.cert)
	if _, err := certificate.Leaf.Verify(options); err != nil {
		return nil, err
	}
	return &certificate, nil
}

// Host is the name by which the API server checks lifeguard's certificate.
func Host(namespace string) string { return names.Product + "." + namespace + ".svc" }

// selfSigned makes a CA and one certificate from it. The CA's key is thrown away, so it cannot leak.
func selfSigned(host string, now time.Time) (pair, error) {
	caKey, caErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	key, keyErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err := errors.Join(caErr, keyErr); err != nil {
		return pair{}, fmt.Errorf("making keys: %w", err)
	}
	// Backdated, for an API server whose clock is behind.
	from := now.Add(-time.Hour)
	until := now.Add(validity)
	ca := &x509.Certificate{
		Subject: pkix.Name{CommonName: names.Product + " CA " + rand.Text()[:8]}, NotBefore: from, NotAfter: until,
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	leaf := &x509.Certificate{
		Subject: pkix.Name{CommonName: names.Product}, DNSNames: []string{host}, NotBefore: from, NotAfter: until,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	caDER, caErr := x509.CreateCertificate(rand.Reader, ca, ca, caKey.Public(), caKey)
	leafDER, leafErr := x509.CreateCertificate(rand.Reader, leaf, ca, key.Public(), caKey)
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(key)
	if err := errors.Join(caErr, leafErr, keyErr); err != nil {
		return pair{}, fmt.Errorf("making certificates: %w", err)
	}
	encode := func(kind string, der []byte) []byte { return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}) }
	return pair{cert: encode("CERTIFICATE", leafDER), key: encode("PRIVATE KEY", keyDER), ca: encode("CERTIFICATE", caDER)}, nil
}
