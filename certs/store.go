package certs

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
)

// Store is one replica's copy of the shared certificate. It keeps the last good one.
type Store struct {
	clients   *kube.Clients
	namespace string
	secret    *kube.Cache[*corev1.Secret]
	expiry    prometheus.Gauge

	reloading sync.Mutex
	current   atomic.Pointer[loaded]
}

type loaded struct {
	certificate *tls.Certificate
	bundle      []byte
	shared      state
}

// Follow starts a store that lives until ctx ends.
func Follow(ctx context.Context, clients *kube.Clients, namespace string, expiry prometheus.Gauge) *Store {
	s := &Store{clients: clients, namespace: namespace, expiry: expiry}
	s.current.Store(&loaded{})
	s.secret = s.follow(ctx, SecretName)
	s.secret.OnChange(s.reload)
	s.reload("")
	return s
}

func (s *Store) follow(ctx context.Context, name string) *kube.Cache[*corev1.Secret] {
	return kube.NewSource(s.clients.CoreV1().Secrets(s.namespace), kube.Whole[*corev1.Secret]).Named(name).Follow(ctx)
}

func (s *Store) reload(string) {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	secret, found := s.secret.Get(s.namespace + "/" + SecretName)
	if !found {
		return
	}
	shared, err := readState(secret)
	var certificate *tls.Certificate
	if err == nil {
		certificate, err = shared.serving.load(Host(s.namespace))
	}
	if err != nil {
		slog.Warn("keeping the last good certificate", "error", err)
		return
	}
	s.current.Store(&loaded{certificate: certificate, bundle: shared.bundle(), shared: shared})
	s.expiry.Set(float64(certificate.Leaf.NotAfter.Unix()))
}

// OnChange calls listener after the store has taken in a change.
func (s *Store) OnChange(listener func(string)) { s.secret.OnChange(listener) }

// Bundle is what callers must trust, or nothing before the first certificate.
func (s *Store) Bundle() []byte { return s.current.Load().bundle }

// GetCertificate returns the pair to serve, as tls.Config asks for it.
func (s *Store) GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if certificate := s.current.Load().certificate; certificate != nil {
		return certificate, nil
	}
	return nil, errors.New("there is no certificate yet")
}
