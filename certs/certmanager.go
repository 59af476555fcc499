package certs

import (
	"context"
	"encoding/json"
	"fmt"
	"sync/atomic"
	"time"

	certmanagerv1 "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	certmanagermeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
)

// IssuedSecretName is where cert-manager puts what it issues. Lifeguard copies a pair from there
// into its own Secret, so that a renewal under a new CA gets the same overlap as any rotation.
const IssuedSecretName = names.Product + "-issued"

// certManager returns the issuer that asks cert-manager. It calls wake when that has issued a pair.
func (r *Rotator) certManager(ctx context.Context, wake func(string)) issuer {
	secrets := r.Store.follow(ctx, IssuedSecretName)
	secrets.OnChange(wake)
	// requested is false until the first request, and again once something of it has been deleted.
	var requested atomic.Bool
	for _, resource := range []string{"certificates", "issuers"} {
		client := r.Store.clients.Metadata.Resource(certmanagerv1.SchemeGroupVersion.WithResource(resource)).Namespace(r.Store.namespace)
		kube.NewSource(client, (*metav1.PartialObjectMetadata).GetUID).Named(names.Product).Follow(ctx).OnChange(func(key string) {
			requested.Store(false)
			wake(key)
		})
	}
	return func(ctx context.Context, _ state, _ time.Time) (pair, error) {
		if !requested.Swap(true) {
			if err := r.request(ctx); err != nil {
				requested.Store(false)
				return pair{}, fmt.Errorf("asking cert-manager for a certificate: %w", err)
			}
		}
		secret, found := secrets.Get(r.Store.namespace + "/" + IssuedSecretName)
		if !found {
			return pair{}, fmt.Errorf("cert-manager has not issued Secret %s yet", IssuedSecretName)
		}
		wanted := pairIn(secret.Data, "")
		if _, err := wanted.load(Host(r.Store.namespace)); err != nil {
			return pair{}, fmt.Errorf("the pair in Secret %s: %w", IssuedSecretName, err)
		}
		if kube.IsTiedToChart(secret) {
			return wanted, nil
		}
		// By default cert-manager leaves a Secret behind when its Certificate goes.
		_, err := kube.Edit(ctx, r.Store.clients.CoreV1().Secrets(r.Store.namespace), IssuedSecretName, func(live *corev1.Secret) error {
			return kube.TieToChart(ctx, r.Store.clients, r.Store.namespace, live)
		})
		return wanted, err
	}
}

// request applies the Certificate and, unless the configuration names an issuer, a self-signing one.
func (r *Rotator) request(ctx context.Context) error {
	meta := metav1.ObjectMeta{Name: names.Product}
	if err := kube.TieToChart(ctx, r.Store.clients, r.Store.namespace, &meta); err != nil {
		return err
	}
	kind := func(kind string) metav1.TypeMeta {
		return metav1.TypeMeta{APIVersion: certmanagerv1.SchemeGroupVersion.String(), Kind: kind}
	}
	ref := certmanagermeta.IssuerReference(r.CertManager.IssuerRef)
	if ref.Name == "" {
		ref = certmanagermeta.IssuerReference{Name: names.Product}
		err := r.apply(ctx, "issuers", certmanagerv1.Issuer{
			TypeMeta: kind(certmanagerv1.IssuerKind), ObjectMeta: meta,
			Spec: certmanagerv1.IssuerSpec{IssuerConfig: certmanagerv1.IssuerConfig{SelfSigned: &certmanagerv1.SelfSignedIssuer{}}},
		})
		if err != nil {
			return err
		}
	}
	return r.apply(ctx, "certificates", certmanagerv1.Certificate{
		TypeMeta: kind(certmanagerv1.CertificateKind), ObjectMeta: meta,
		Spec: certmanagerv1.CertificateSpec{
			SecretName: IssuedSecretName, IssuerRef: ref,
			CommonName: names.Product, DNSNames: []string{Host(r.Store.namespace)},
			Usages:     []certmanagerv1.KeyUsage{certmanagerv1.UsageDigitalSignature, certmanagerv1.UsageServerAuth},
			PrivateKey: &certmanagerv1.CertificatePrivateKey{Algorithm: certmanagerv1.ECDSAKeyAlgorithm, RotationPolicy: certmanagerv1.RotationPolicyAlways},
		},
	})
}

func (r *Rotator) apply(ctx context.Context, resource string, object any) error {
	body, err := json.Marshal(object)
	if err != nil {
		return err
	}
	_, err = r.Store.clients.Dynamic.Resource(certmanagerv1.SchemeGroupVersion.WithResource(resource)).Namespace(r.Store.namespace).
		Patch(ctx, names.Product, types.ApplyPatchType, body, metav1.PatchOptions{FieldManager: names.Product, Force: new(true)})
	return err
}
