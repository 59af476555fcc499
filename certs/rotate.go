package certs

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
)

// overlap is how long each stage of a rotation stands, for every API server and replica to see it.
const overlap = 10 * time.Second

// stage is a step of a rotation. The names go into the log.
type stage string

const (
	unchanged       stage = ""
	issued          stage = "issued"
	trustingNext    stage = "trusting the next CA"
	servingNext     stage = "serving the next pair"
	droppedPrevious stage = "dropped the previous CA"
)

// issuer returns the pair that should be served, which may be the one that is.
type issuer func(ctx context.Context, current state, now time.Time) (pair, error)

// Rotator issues and rotates the shared certificate. It runs on the leader.
type Rotator struct {
	Store       *Store
	CertManager config.CertManager
	// Published reports whether the registrations and every adopted CRD carry a bundle.
	Published func(bundle []byte) bool

	// stableSince is when the current stage was first seen in force.
	stableSince time.Time
}

// Run works until ctx ends.
func (r *Rotator) Run(ctx context.Context) {
	loop := kube.NewLoop("certificates")
	issue := r.selfManaged
	if r.CertManager.Enabled {
		issue = r.certManager(ctx, loop.Enqueue)
	}
	r.Store.OnChange(loop.Enqueue)
	loop.Enqueue("")
	loop.Run(ctx, 1, func(ctx context.Context, _ string) (time.Duration, error) { return r.step(ctx, issue) })
}

// selfManaged is the issuer that makes its own pairs.
func (r *Rotator) selfManaged(_ context.Context, current state, now time.Time) (pair, error) {
	host := Host(r.Store.namespace)
	if serving, err := current.serving.load(host); err == nil && !current.rotate {
		if life := serving.Leaf.NotAfter.Sub(serving.Leaf.NotBefore); serving.Leaf.NotAfter.Sub(now) > life/3 {
			return current.serving, nil
		}
	}
	return selfSigned(host, now)
}

// step moves the shared Secret on by one stage, if one is due.
func (r *Rotator) step(ctx context.Context, issue issuer) (time.Duration, error) {
	secrets := r.Store.clients.CoreV1().Secrets(r.Store.namespace)
	secret, err := secrets.Get(ctx, SecretName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		secret = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: SecretName}}
		// Callers still trust what is being served, so that is replaced with the usual overlap.
		last := r.Store.current.Load().shared
		last.rotate = true
		last.writeTo(secret)
	} else if err != nil {
		return 0, fmt.Errorf("reading the certificate: %w", err)
	}
	current, err := readState(secret)
	if err != nil {
		return 0, err
	}
	next, reached, err := r.advance(ctx, current, issue)
	switch {
	case err != nil:
		return 0, err
	case !kube.IsTiedToChart(secret):
		// It is new, or an earlier release gave it another owner.
	case reached == unchanged && (current.next.cert != nil || current.previousCA != nil):
		return time.Second, nil
	case reached == unchanged:
		return time.Hour, nil
	}
	if err := kube.TieToChart(ctx, r.Store.clients, r.Store.namespace, secret); err != nil {
		return 0, err
	}
	next.writeTo(secret)
	if secret.UID == "" {
		_, err = secrets.Create(ctx, secret, metav1.CreateOptions{FieldManager: names.Product})
	} else {
		_, err = secrets.Update(ctx, secret, kube.Update)
	}
	if err != nil {
		return 0, fmt.Errorf("writing the certificate: %w", err)
	}
	r.stableSince = time.Time{}
	slog.Info("certificate changed", "stage", reached)
	return time.Second, nil
}

// advance returns the state after the next stage that is due, and that stage.
func (r *Rotator) advance(ctx context.Context, s state, issue issuer) (state, stage, error) {
	host := Host(r.Store.namespace)
	if _, err := s.serving.load(host); err != nil {
		// Nothing that works is being served, so there is nothing to overlap with.
		fresh, err := issue(ctx, s, time.Now())
		return state{serving: fresh}, issued, err
	}
	if _, err := s.next.load(host); err == nil {
		if !r.stable(s) {
			return s, unchanged, nil
		}
		return state{serving: s.next, previousCA: s.serving.ca, rotate: s.rotate}, servingNext, nil
	}
	if s.previousCA != nil {
		if !r.stable(s) {
			return s, unchanged, nil
		}
		return state{serving: s.serving, rotate: s.rotate}, droppedPrevious, nil
	}
	wanted, err := issue(ctx, s, time.Now())
	if err != nil || wanted.equal(s.serving) {
		return s, unchanged, err
	}
	return state{serving: s.serving, next: wanted}, trustingNext, nil
}

// stable reports whether every caller has trusted the CAs of a state for the overlap.
func (r *Rotator) stable(s state) bool {
	if !r.Published(s.bundle()) {
		r.stableSince = time.Time{}
		return false
	}
	if r.stableSince.IsZero() {
		r.stableSince = time.Now()
	}
	return time.Since(r.stableSince) >= overlap
}
