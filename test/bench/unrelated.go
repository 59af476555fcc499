package main

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/helm"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

// unrelatedDeletes switches the registration on and off in turns. No server runs, so a delete that
// matched would fail.
func unrelatedDeletes(c *harness.Cluster) {
	ctx := context.Background()
	registrations := c.Clients.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	configMaps := c.Clients.CoreV1().ConfigMaps("default")
	full, err := registrations.Get(ctx, "crd-lifeguard", metav1.GetOptions{})
	harness.Check(c, err)
	report("the registration of over %d guarded releases is %d kB", guardedReleases, len(encode(full.Webhooks))/1000)
	for _, tc := range []struct {
		what string
		meta metav1.ObjectMeta
	}{
		{"an object that Helm does not manage", metav1.ObjectMeta{Name: "unrelated"}},
		{"an object of an unguarded release", metav1.ObjectMeta{
			Name: "unrelated", Labels: map[string]string{helm.ManagedByLabel: helm.ManagedByHelm},
			Annotations: map[string]string{helm.NameAnnotation: "unguarded", helm.NamespaceAnnotation: "default"},
		}},
	} {
		deletes := func(registered bool) func() time.Duration {
			return func() time.Duration {
				_, err := kube.Edit(ctx, registrations, full.Name, func(live *kube.Registration) error {
					live.Webhooks = nil
					if registered {
						live.Webhooks = full.Webhooks
					}
					return nil
				})
				harness.Check(c, err)
				time.Sleep(100 * time.Millisecond)
				return interleaved(101, func() time.Duration {
					_, err := configMaps.Create(ctx, &corev1.ConfigMap{ObjectMeta: tc.meta}, metav1.CreateOptions{})
					harness.Check(c, err)
					return timed(func() { harness.Check(c, configMaps.Delete(ctx, tc.meta.Name, metav1.DeleteOptions{})) })
				})[0]
			}
		}
		m := interleaved(15, deletes(true), deletes(false))
		report("deleting %s: %v, against %v without lifeguard (%+.1f%%)", tc.what, short(m[0]), short(m[1]), 100*(float64(m[0])/float64(m[1])-1))
	}
}
